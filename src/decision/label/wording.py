"""Knowing a row again by its words, in the sheet or in a file that another program has saved since."""

import hashlib
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from decision.datasets.rows import cell_text, with_paths

_MARKS = re.compile(r"[\W_]+")
_COMPARED = 10_000  # Characters. A workbook cuts a cell that is much longer.


@dataclass(frozen=True)
class Wording:
    state: tuple[str, ...]  # The columns or dotted paths that the model reads.
    others: tuple[str, ...]  # Those that tell apart the rows which are blank there.

    def of(self, fields: Mapping[str, Any]) -> str:
        fields = with_paths(fields, self.state) if any("." in column for column in self.state) else fields
        cells = [_plain(fields.get(column)) for column in self.state]
        return "\t".join(cells if any(cells) else ["", "", *(_plain(fields.get(each)) for each in self.others)])

    @staticmethod
    def key(wording: str) -> str:
        """What the ledger knows a text by."""
        return hashlib.sha256(wording.encode(errors="backslashreplace")).hexdigest()[:20]

    @staticmethod
    def loose(wording: str) -> str:
        """Only its letters and digits, which near copies share."""
        return _MARKS.sub("", wording[:_COMPARED]).casefold() or wording


def _plain(cell: object) -> str:
    """Without what saving changes: spacing, Unicode's form, and the apostrophe before what looks like a formula."""
    text = " ".join(cell_text(cell).lstrip("'").split())
    return text if text.isascii() else unicodedata.normalize("NFC", text)
