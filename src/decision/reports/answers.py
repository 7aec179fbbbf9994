"""A response as probability bars."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from decision.core.answers import Answer, ChoiceAnswer, NoulAnswer, Response, ScoreAnswer, options_in_set
from decision.core.compound.act import ActAnswer
from decision.core.compound.multi import MultiAnswer
from decision.core.compound.rank import RankAnswer
from decision.core.questions import as_text
from decision.reports.numbers import amount, stated
from decision.reports.render.text import printable

_BAR_WIDTH = 30
_EIGHTHS = " ▏▎▍▌▋▊▉"
_LABEL_WIDTH = 36
_MOST_OPTIONS = 12
_MOST_COSTS = 4


def answer_bars(response: Response) -> RenderableType:
    bars = {name: _bars(answer) for name, answer in response.answers.items()}
    width = min(_LABEL_WIDTH, max(Text(label).cell_len for rows in bars.values() for label, _, _ in rows))
    parts: list[RenderableType] = []
    for name, answer in response.answers.items():
        table = Table.grid(padding=(0, 2))
        table.add_column(width=width, no_wrap=True, overflow="ellipsis")
        table.add_column(justify="right", width=6, no_wrap=True)
        table.add_column(no_wrap=True, overflow="crop")
        for label, probability, chosen in bars[name]:
            weight, colour = ("bold", "green") if chosen else ("", "dim")
            share = "" if probability is None else f"{probability:.1%}"
            table.add_row(Text(label, weight), Text(share, weight), Text(_bar(probability or 0), colour))
        parts += [_headline(name, answer), Padding(table, (0, 0, 0, 2), expand=False), Text()]
    return Group(*parts[:-1])


def _label(answer: Answer, option: str) -> str:
    level = as_text(answer.legend[option]) if isinstance(answer, ScoreAnswer) else None
    return printable(f"{option} {level}" if level and level != option else option)


def _chosen(answer: Answer) -> Sequence[str]:
    match answer:
        case ChoiceAnswer(choice=None):
            return ()
        case MultiAnswer():
            return answer.selected
        case RankAnswer():
            return (answer.top,)
    return (answer.option,)


def _bars(answer: Answer) -> list[tuple[str, float | None, bool]]:
    """Label, probability and whether it won. A long list shows its most probable options, and the rest as one."""
    shown, rest, chosen = list(answer.probabilities.items()), [], _chosen(answer)
    if len(shown) > _MOST_OPTIONS:
        shown.sort(key=lambda item: 0 if isinstance(answer, RankAnswer) else -item[1])
        shown, rest = shown[: _MOST_OPTIONS - 2], shown[_MOST_OPTIONS - 2 :]
    rows: list[tuple[str, float | None, bool]] = [(_label(answer, each), p, each in chosen) for each, p in shown]
    share = None if isinstance(answer, MultiAnswer | RankAnswer) else sum(p for _, p in rest)  # Theirs do not add up.
    return [*rows, (f"{len(rest):,} others", share, False)] if rest else rows


def _bar(probability: float) -> str:
    whole, part = divmod(round(min(probability, 1) * _BAR_WIDTH * 8), 8)
    return "█" * whole + _EIGHTHS[part].strip()


def _verdict(answer: Answer) -> tuple[str, list[str]]:
    """What was answered, and notes on that."""
    chosen = "; ".join(_label(answer, option) for option in _chosen(answer))
    match answer:
        case NoulAnswer():
            return chosen, []
        case ScoreAnswer():
            return chosen, [f"expected level {answer.score:.2f}", f"confidence {answer.confidence:.2f}"]
        case MultiAnswer():
            return chosen or "no tags", [f"whole set {answer.set_confidence:.1%}"]
        case RankAnswer():
            reordered = answer.ranking[0].choice
            return chosen, [
                f"best of {answer.candidates:,}",
                *([f"{reordered:.1%} in the final choice"] if reordered else []),
            ]
        case ActAnswer():
            costs = sorted(answer.expected_costs.items(), key=lambda item: item[1])[:_MOST_COSTS]
            listed = ", ".join(f"{printable(action)} {amount(cost)}" for action, cost in costs)
            return printable(answer.action), [f"expected costs: {listed}"]
    notes = [f"confidence {answer.confidence:.2f}"]
    if isinstance(answer, ChoiceAnswer) and answer.none_probability is not None:
        notes.append(f"none of the above {answer.none_probability:.1%}")
    return chosen or "no listed option", notes


def _set_text(answer: Answer) -> str:
    if answer.coverage_note:
        return "every option, as it is not calibrated"
    options = [_label(answer, option) for option in options_in_set(answer)]
    rest = [f"{len(options) - _MOST_OPTIONS:,} more"] if len(options) > _MOST_OPTIONS else []
    return "; ".join(options[:_MOST_OPTIONS] + rest)


def _headline(name: str, answer: Answer) -> Text:
    verdict, notes = _verdict(answer)
    if answer.coverage:
        notes.append(f"{stated(answer.coverage)} set: {_set_text(answer)}")
    if answer.model:
        notes.append(f"by {printable(answer.model)}")
    line = Text.assemble((f"{printable(name)}: ", "bold"), (verdict, "bold green"))
    if notes:
        line.append(f"  ({', '.join(notes)})", "dim")
    if answer.automate is not None:
        line.append(*(("  automate", "green") if answer.automate else (f"  review: {answer.reason}", "yellow")))
    return line
