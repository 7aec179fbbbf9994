"""Writing a table as the one that it was made from: in its format, with its delimiter, and in its own workbook."""

import codecs
import json
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

from decision.datasets.formats.delimited import encode_rows
from decision.datasets.rows import Rows, cell_json

logger = logging.getLogger("decision.output")  # batch silences the readers' loggers while it writes.


class TableRow(NamedTuple):
    place: str  # Where it was read.
    cells: Mapping[str, object]  # By column.


def kind_of(rows: Rows) -> str:
    """The suffix of a file that is written like this one."""
    return "tsv" if rows.delimiter == "\t" else rows.format


@dataclass(frozen=True)
class Table:
    kind: str  # "csv", "tsv", "xlsx", "parquet", "json" or "jsonl"
    like: Rows
    columns: Mapping[str, set[type]]  # In their order, each with the classes of its values.
    added: Sequence[str] = ()  # Those whose cells are new.

    def write(self, path: Path, rows: Iterable[TableRow], choices: Mapping[str, Sequence[str]] | None = None) -> None:
        """In a workbook, the cells of each column of ``choices`` are drop-down lists."""
        if self.kind == "xlsx":
            self._write_plain_sheet(path, rows, choices or {})
        elif self.kind == "parquet":
            self._write_parquet(path, rows)
        elif self.kind in ("json", "jsonl"):
            self._write_json(path, rows)
        else:
            with path.open("wb") as file:
                file.writelines(self.delimited_chunks([rows]))

    def write_over(self, source: str | Path, path: Path, rows: Iterable[TableRow]) -> None:
        """For all the rows of ``source``. If that is a workbook, the result is a copy with the added cells."""
        if not self.kind == self.like.format == "xlsx":
            self.write(path, rows)
            return
        from decision.datasets.formats.sheet_xml import UneditableError
        from decision.datasets.formats.workbook_editor import WorkbookEditor

        with ZipFile(source) as book:
            try:
                editor = WorkbookEditor(book, self.like, [column for column in self.columns if column in self.added])
            except UneditableError as error:
                lost = "without the title rows, styles, formulas and other sheets"
                logger.warning("%s: the output is a plain sheet of values, %s, since %s.", self.like.name, lost, error)
                self.write(path, rows)
                return
            lines = ((int(row.place.rpartition(":")[2]), row.cells) for row in rows)
            editor.write(path, ((line, {key: cells.get(key) for key in self.added}) for line, cells in lines))
        for warning in editor.warnings:
            logger.warning("%s", warning)

    def delimited_chunks(self, windows: Iterable[Iterable[TableRow]]) -> Iterator[bytes]:
        """With the input's delimiter and byte-order mark, so that the program which saved that can open this."""
        delimiter = "\t" if self.kind == "tsv" else (self.like.delimiter or ",").replace("\t", ",")
        lead = (codecs.BOM_UTF8 if self.like.marked else b"") + encode_rows([self._header()], delimiter)
        for window in windows:
            yield lead + encode_rows(self._in_order(window), delimiter)
            lead = b""

    def _in_order(self, rows: Iterable[TableRow]) -> Iterator[list[object]]:
        return (list(map(row.cells.get, self.columns)) for row in rows)

    def _header(self) -> list[str]:
        """With the names that the input repeats, as it has them."""
        return [self.like.titles.get(column, column) for column in self.columns]

    def _write_json(self, path: Path, rows: Iterable[TableRow]) -> None:
        """A line has only its own row's keys, and an array's objects have all."""
        with path.open("w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
            if self.kind == "jsonl":
                lines = ({key: cell for key, cell in row.cells.items() if key in self.columns} for row in rows)
                file.writelines(json.dumps(cell_json(line), ensure_ascii=False) + "\n" for line in lines)
                return
            file.write("[")
            for index, row in enumerate(rows):
                cells = {column: cell_json(row.cells.get(column)) for column in self.columns}
                file.write((",\n" if index else "\n") + json.dumps(cells))
            file.write("\n]\n")

    def _write_parquet(self, path: Path, rows: Iterable[TableRow]) -> None:
        from decision.datasets.formats.arrow import arrow_type, write_parquet

        own = {name: kind for name, kind in self.like.arrow_types.items() if name not in self.added}
        types = {name: own.get(name, arrow_type(kinds)) for name, kinds in self.columns.items()}
        write_parquet(path, types, self._in_order(rows))

    def _write_plain_sheet(self, path: Path, rows: Iterable[TableRow], choices: Mapping[str, Sequence[str]]) -> None:
        from decision.datasets.formats.workbook_writer import MAX_CELL_CHARACTERS, write_workbook

        lists = {at: choices[column] for at, column in enumerate(self.columns) if column in choices}
        if cut := write_workbook(path, self._header(), self._in_order(rows), lists):
            logger.warning(
                "A workbook's cell holds %s characters, so text is cut in %s of the output's rows, first in row %d. "
                "The input is unchanged. CSV, JSONL and Parquet have no such limit.",
                f"{MAX_CELL_CHARACTERS:,}",
                f"{len(cut):,}",
                cut[0],
            )
