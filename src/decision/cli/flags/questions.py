"""Questions written as flags: ``--choice "team=Which team?|billing,technical"``."""

import re
from collections.abc import Sequence

from decision.core.questions import Choice, Noul, Question, Score
from decision.support.errors import InputError, located, quote

_SHAPES = {
    "--choice": "NAME=QUESTION|OPTION,OPTION",
    "--score": "NAME=QUESTION|LOWEST,...,HIGHEST",
    "--noul": "NAME=QUESTION",
}
_ESCAPED = re.compile(r"\\([,|:\\])")


def parse_question_flags(flags: Sequence[tuple[str, str]]) -> list[tuple[str, Question]]:
    """Named questions from ``(flag, value)`` pairs."""
    questions = []
    for flag, value in flags:
        with located(f"{flag} {quote(value)}"):
            name, equals, rest = value.partition("=")
            if not (equals and name.strip() and rest.strip()):
                raise InputError(f"expected {_SHAPES[flag]}.")
            questions.append(
                (name.strip(), Noul(instructions=rest.strip()) if flag == "--noul" else _listed(flag, rest))
            )
    return questions


def _listed(flag: str, text: str) -> Question:
    *asked, listed = _split(text, "|")
    if not asked:
        raise InputError(f"it has no '|' before its options. Write {_SHAPES[flag]}.")
    instructions = _plain("|".join(asked))
    items = _split(listed, ",")
    if not all(item.strip() for item in items):
        raise InputError("an option is blank. Remove the spare comma, or write \\, for a comma inside an option.")
    if flag == "--score":
        return Score(instructions=instructions, criteria=[_plain(item) for item in items])
    parts = [_split(item.strip(), ": ") for item in items]
    names = Choice(criteria=[_plain(name) for name, *_ in parts]).option_ids  # As a list, so that a repeat is refused.
    descriptions = (_plain(": ".join(rest)) or None for _, *rest in parts)
    return Choice(instructions=instructions, criteria=dict(zip(names, descriptions, strict=True)))


def _split(text: str, separator: str) -> list[str]:
    """Split wherever no backslash protects the separator. Escapes stay in the pieces."""
    pieces, start = [], 0
    for match in re.finditer(f"{_ESCAPED.pattern}|{re.escape(separator)}", text):
        if match[0] == separator:
            pieces.append(text[start : match.start()])
            start = match.end()
    return [*pieces, text[start:]]


def _plain(text: str) -> str:
    return _ESCAPED.sub(r"\1", text.strip())
