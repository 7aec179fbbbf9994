"""Writing a document to a file, in the format that the file's name asks for."""

import json
from collections.abc import Callable, Collection
from pathlib import Path

from decision.reports.render import SIGNATURE, Document
from decision.reports.render.html import to_html
from decision.reports.render.markdown import to_markdown
from decision.runs.folder import REPORT_FILES
from decision.support.errors import InputError
from decision.support.storage import require_room, write_text

_RENDERERS: dict[str, Callable[[Document], str]] = {
    ".html": to_html,
    ".md": lambda document: f"<!-- {SIGNATURE} -->\n{to_markdown(document)}",
}
WITH_JSON = (".json", *_RENDERERS)
_HEAD_BYTES = 300


def check_report_path(path: Path, suffixes: Collection[str] = tuple(_RENDERERS)) -> None:
    """Refuse a path that the user named, if its format is unknown or it holds anything but an earlier report."""
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: a report is written as {' or '.join(suffixes)}. End the name that way.")
    if path.exists():
        with path.open("rb") as file:
            if (head := file.read(_HEAD_BYTES)) and SIGNATURE.encode() not in head:
                raise InputError(f"{path}: exists and is not a report, so it was left alone. Name another file.")
    require_room(path)


def write_document(document: Document, *paths: Path, as_json: object = None) -> None:
    """A path that ends in .json gets ``as_json``."""
    for path in paths:
        if path.suffix.lower() == ".json":
            write_text(path, json.dumps(as_json, indent=2, allow_nan=False) + "\n")
        else:
            write_text(path, _RENDERERS[path.suffix.lower()](document))


def reports_in(folder: Path) -> list[Path]:
    return [folder / name for name in REPORT_FILES]
