"""Writing a document to a file, in the format that the file's name asks for."""

from pathlib import Path

from decision.core.errors import InputError
from decision.core.storage import write_text
from decision.reports.document import Document
from decision.reports.html import to_html
from decision.reports.markdown import to_markdown

_RENDERERS = {".html": to_html, ".md": to_markdown}


def write_document(document: Document, path: Path) -> None:
    if path.suffix.lower() not in _RENDERERS:
        raise InputError(f"{path}: a report is written as {' or '.join(_RENDERERS)}. Name the file with one of these.")
    write_text(path, _RENDERERS[path.suffix.lower()](document))
