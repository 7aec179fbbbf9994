"""Declaring a command's arguments and flags as a list, from which Typer gets a signature."""

import inspect
from pathlib import Path
from typing import Annotated, Any

import typer


def argument(name: str, kind: Any, metavar: str, text: str) -> inspect.Parameter:
    """One whose ``metavar`` is in brackets may be left out."""
    return _parameter(name, kind, typer.Argument(metavar=metavar, help=text), None if "[" in metavar else ...)


def flag(name: str, kind: Any, metavar: str | None, text: str, default: Any = None, **more: Any) -> inspect.Parameter:
    """``--name``. A default of ``...`` makes it required, and ``more`` goes to ``typer.Option``."""
    option = typer.Option(f"--{name.replace('_', '-')}", metavar=metavar, help=text, **more)
    return _parameter(name, kind, option, default)


def switch(name: str, text: str) -> inspect.Parameter:
    return flag(name, bool, None, text, False)


def _parameter(name: str, kind: Any, info: object, default: Any) -> inspect.Parameter:
    annotation: Any = Annotated[kind | None if default is None else kind, info]
    default = inspect.Parameter.empty if default is ... else default
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


JSON = switch("json", "Print one JSON object.")
LIMIT = flag("limit", int, "N", "Take a seeded sample of N cases.", min=1)
SLICES = flag("slice", list[str], "COLUMN", "Also show results by this column. Repeatable.")
AUDIT_RECORD = flag("audit_record", Path, "FILE", "Where audits are remembered. Default: beside the calibration.")
RUN = argument("run", Path, "RUN", "A folder that decision eval wrote.")
