"""A model's checks as a table."""

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from decision.diagnose.checks.results import ModelCheck
from decision.reports.render import Document, Finding, Tone
from decision.reports.render.text import printable

_STYLES = {"pass": "green", "warn": "bold yellow", "fail": "bold red"}
_TONES: dict[str, Tone] = {"pass": "good", "warn": "warn", "fail": "bad"}


def check_document(result: ModelCheck) -> Document:
    found = (Finding(f"{e.name}: {e.detail} {e.remedy or ''}".strip(), _TONES[e.status]) for e in result.checks)
    return Document(result.model, "No check failed" if result.ok else "A check failed", list(found))


def check_table(result: ModelCheck) -> RenderableType:
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for check in result.checks:
        detail = Text(printable(check.detail))
        if check.remedy:
            detail.append(f"\n{printable(check.remedy)}", "cyan")
        table.add_row(Text(check.status, _STYLES[check.status]), Text(check.name), detail)
    return Group(Text(printable(result.model), "bold"), Text(), table)
