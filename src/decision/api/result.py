"""What the functions that make a report return."""

import html
import io
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, NoReturn, TypeVar

from decision.reports.render import Document

Findings = TypeVar("Findings")

# A frame keeps the page's styles from the notebook's. The page runs no script, and is measured from outside.
_FRAME = (
    '<iframe title="{title}" srcdoc="{page}" sandbox="allow-same-origin" style="width:100%;height:720px;border:0" '
    "onload=\"this.style.height=Math.min(720,this.contentDocument.body.scrollHeight||720)+'px'\"></iframe>"
)
_WIDTH = 100


@dataclass(frozen=True, repr=False)
class Result(Generic[Findings]):
    """It prints as its command's report, and a notebook draws its page. ``json`` and ``written`` are public."""

    findings: Findings
    as_json: dict[str, Any]  # It may still hold tuples.
    document: Document  # What the command shows without --json.
    written: tuple[Path, ...] = ()  # What it wrote, the main file or folder first.
    in_full: Document | None = None  # Where the command's leaves out warnings, to print them apart.

    @cached_property
    def json(self) -> dict[str, Any]:
        """What the command prints with ``--json``."""
        return dict(json.loads(json.dumps(self.as_json)))

    def __repr__(self) -> str:
        from rich.console import Console

        from decision.reports.render.terminal import to_terminal

        console = Console(file=(text := io.StringIO()), width=_WIDTH, force_jupyter=False, color_system=None)
        console.print(to_terminal(self.in_full or self.document))
        return "\n".join(line.rstrip() for line in text.getvalue().splitlines())

    def _repr_html_(self) -> str:
        from decision.reports.render.html import to_html

        document = self.in_full or self.document
        return _FRAME.format(title=html.escape(document.title), page=html.escape(to_html(document)))

    def __bool__(self) -> NoReturn:
        """Or ``assert api.gate(...)`` would pass whatever the gate found."""
        raise TypeError("a result is neither true nor false. Test a key of its .json, such as a gate's 'status'.")
