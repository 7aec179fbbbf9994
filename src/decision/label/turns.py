"""When a round's file counts as answered, and what its blanks mean.

A blank may be a row that the person cannot label, or one that they never reached. The first kind is put off until the
end, and then asked for once more. The second kind simply comes again.
"""

from collections.abc import Sequence
from pathlib import Path

from decision.label.ledger import GIVEN_UP, PASSED, Ask, Round
from decision.label.standing import Standing

_FEW = 10  # So few blanks in a saved file were left on purpose.


def pending(asked: Round, now: Standing) -> list[Ask]:
    """Those of its rows that the sheet still has, and that still want a label."""
    wanted = (now.unlabelled | now.outdated) & ~now.given_up
    texts = ((ask, now.texts.index.get(ask.text)) for ask in asked.asks)
    return [
        ask for ask, at in texts if at is not None and wanted[at] and (ask.why == "again" or not now.left_blank[at])
    ]


def close_if_answered(folder: Path, asked: Round, now: Standing, order: Sequence[str]) -> None:
    """``order`` holds the texts as the person's file has them, if it was read just now."""
    ledger, blank = now.ledger, [ask.text for ask in pending(asked, now)]
    asked.closed = not blank or asked.questions != now.texts.fingerprint
    if asked.closed or asked.file is None or not (folder / asked.file).exists():
        return
    is_saved = bool(order) or (folder / asked.file).stat().st_mtime_ns != ledger.handouts[asked.file].written
    filled = len(blank) < asked.handed
    earlier = {ask.text for each in ledger.rounds if each.closed and each.file for ask in each.asks}
    if asked.last_call and not (filled and len(blank) > _FEW):
        ledger.blanks |= dict.fromkeys(blank, GIVEN_UP)
    elif is_saved and (len(blank) <= _FEW or (not filled and earlier.issuperset(blank))):
        _put_off(blank, now)
    elif filled:
        left = set(blank)
        reached = max((at for at, text in enumerate(order) if text not in left), default=0)
        if 2 * len(passed := [text for text in order[:reached] if text in left]) <= reached:
            _put_off(passed, now)
    else:
        return
    asked.closed = True


def _put_off(texts: Sequence[str], now: Standing) -> None:
    for text in texts:
        now.ledger.blanks.setdefault(text, PASSED)
