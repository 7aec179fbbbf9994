"""What the functions that make a report return."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from decision.reports.render import Document

Findings = TypeVar("Findings")


@dataclass(frozen=True)
class Result(Generic[Findings]):
    findings: Findings
    json: dict[str, Any]  # What the command prints with --json.
    document: Document  # What it shows otherwise.
    written: tuple[Path, ...] = ()  # What it wrote, the main file or folder first.
