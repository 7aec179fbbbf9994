"""A response as probability bars."""

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from decision.core.answers import Answer, ChoiceAnswer, NoulAnswer, Response, ScoreAnswer
from decision.core.questions import as_text
from decision.reports.render.text import printable

_BAR_WIDTH = 30
_EIGHTHS = " ▏▎▍▌▋▊▉"
_LABEL_WIDTH = 36
_MOST_OPTIONS = 12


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
            table.add_row(Text(label, weight), Text(f"{probability:.1%}", weight), Text(_bar(probability), colour))
        parts += [_headline(name, answer), Padding(table, (0, 0, 0, 2), expand=False), Text()]
    return Group(*parts[:-1])


def _label(answer: Answer, option: str) -> str:
    level = as_text(answer.legend[option]) if isinstance(answer, ScoreAnswer) else None
    return printable(f"{option} {level}" if level and level != option else option)


def _chosen(answer: Answer) -> str | None:
    return answer.choice if isinstance(answer, ChoiceAnswer) else answer.option


def _bars(answer: Answer) -> list[tuple[str, float, bool]]:
    """Label, probability and whether it won. A long list shows its most probable options, and the rest as one."""
    shown, rest = list(answer.probabilities.items()), []
    if len(shown) > _MOST_OPTIONS:
        shown.sort(key=lambda item: -item[1])
        shown, rest = shown[: _MOST_OPTIONS - 2], shown[_MOST_OPTIONS - 2 :]
    rows = [(_label(answer, option), p, option == _chosen(answer)) for option, p in shown]
    return [*rows, (f"{len(rest):,} others", sum(p for _, p in rest), False)] if rest else rows


def _bar(probability: float) -> str:
    whole, part = divmod(round(probability * _BAR_WIDTH * 8), 8)
    return "█" * whole + _EIGHTHS[part].strip()


def _headline(name: str, answer: Answer) -> Text:
    notes = [f"expected level {answer.score:.2f}"] if isinstance(answer, ScoreAnswer) else []
    if not isinstance(answer, NoulAnswer):
        notes.append(f"confidence {answer.confidence:.2f}")
    if isinstance(answer, ChoiceAnswer) and answer.none_probability is not None:
        notes.append(f"none of the above {answer.none_probability:.1%}")
    if answer.model:
        notes.append(f"by {printable(answer.model)}")
    line = Text.assemble(
        (f"{printable(name)}: ", "bold"),
        ("no listed option" if _chosen(answer) is None else _label(answer, answer.option), "bold green"),
    )
    if notes:
        line.append(f"  ({', '.join(notes)})", "dim")
    if answer.automate is not None:
        line.append(*(("  automate", "green") if answer.automate else (f"  review: {answer.reason}", "yellow")))
    return line
