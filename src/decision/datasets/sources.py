"""What a command's data argument names: a file, standard input, a suite, a hub data set, or rows in memory."""

import shutil
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from decision.core.compound.parts import wholes_of
from decision.datasets import suites
from decision.datasets.decision_log import copy_log, is_log, warn_of_outcomes
from decision.datasets.documents import questions_from
from decision.datasets.hub import HUB_PREFIX, HubSet, HubSplits, hub_cache
from decision.datasets.in_memory import InMemory
from decision.datasets.names import Expected
from decision.datasets.options import ONLY_QUESTION, DataOptions
from decision.datasets.reader import CaseReader
from decision.datasets.records import open_rows, refuse_unused
from decision.datasets.rows import Rows
from decision.datasets.shapes import JEVBENCH
from decision.datasets.text import STDIN, open_bytes, source_name
from decision.support.errors import InputError, quote
from decision.support.shell import shell_word


class Source:
    """Creating one reads the questions file and fetches a suite's files, but reads no rows."""

    def __init__(self, source: str | InMemory, options: DataOptions) -> None:
        if source == STDIN == options.questions:
            raise InputError("the rows and --questions cannot both come from standard input. Put one in a file.")
        if options.data_dir and not options.data_dir.is_dir():
            raise InputError(f"--data-dir: {options.data_dir} is not a folder.")
        self.questions = questions_from(options.questions or options.given_questions, options.stored_questions) or None
        self.name = source if isinstance(source, str) else source.name
        self.in_memory = None if isinstance(source, str) else source
        self.files: list[str | Path] = []
        self._hub_set: HubSet | None = None
        self.options = _with_question_named(options, list(wholes_of(self.questions or {})))
        self._spooled = False
        self._splits: HubSplits | None = None
        self._label_columns: list[str] = []
        self.state_columns: Mapping[str, str] = {}  # By key, once a table has been read.
        if not isinstance(source, str):
            of_files = {name: getattr(options, name) for name in ("sheet", "header_row", "encoding", "data_dir")}
            refuse_unused(self.name, "no file", **of_files)
        elif source.startswith(HUB_PREFIX):
            self._hub_set = HubSet.parse(source)
        elif not Path(source).is_file() and (named := suites.parse_suite(source)):
            self._find_suite(*named)
        elif options.data_dir:
            raise InputError(f"--data-dir holds a suite or a hub data set, and {source} is neither. Leave it out.")
        else:
            self.name, self.files = source_name(source), [source]

    def _find_suite(self, suite: str, part: str) -> None:
        data_dir = self.options.data_dir
        if suite == JEVBENCH:
            self.files += suites.jevbench_files(part, data_dir)
        elif data_dir:
            self.files += suites.typed_decisions_files(part or "test", data_dir)
        else:
            self._hub_set = suites.typed_decisions_on_hub(part or "test")

    @property
    def is_pipe(self) -> bool:
        """Whether it can be read only once."""
        return any(file == STDIN or Path(file).is_fifo() for file in self.files)

    @property
    def is_log(self) -> bool:
        """Whether it is a server's log, which may grow while it is read."""
        return any(map(is_log, self.files))

    def spool(self, folder: Path) -> None:
        """Copy a pipe or a log into ``folder``, and read it from there from now on."""
        (file,) = self.files
        if self.is_log:
            copy_log(Path(file), folder / self.name)
        else:
            with open_bytes(file) as stream, (folder / self.name).open("wb") as copy:
                shutil.copyfileobj(stream, copy)
        self.files, self._spooled = [folder / self.name], True

    def readers(self, *, labelled: bool = True) -> Iterator[CaseReader]:
        """One for each file, which stays open until the next is asked for."""
        if self.in_memory:
            yield self._reader(self.in_memory.rows(), labelled, Path())
        if self._hub_set:
            self._splits = HubSplits(self._hub_set, self.name, self.options.data_dir)
            yield self._reader(self._splits.rows(), labelled, self.options.data_dir or hub_cache())
        expected = Expected.of(self.questions or {}, self.options)
        for file in self.files:
            with open_rows(file, expected, self.options) as rows:
                if labelled and rows.format == "log":
                    warn_of_outcomes(Path(file))
                yield self._reader(rows, labelled, Path() if self._spooled or self.is_pipe else Path(file).parent)

    def why_unlabelled(self) -> str | None:
        """For a source that was read and gave no label: the cause and the remedy, if it has a column for them."""
        if self.is_log:
            return "Send outcomes to the server, or pass --unlabelled."
        if not self._label_columns:
            return None
        column = self._label_columns[0]
        if not self._splits:
            return f"The column {quote(column)} is blank in every row. Fill it in, or pass --unlabelled."
        address = self.name.removesuffix(f":{self._splits.chosen}")
        others = " or ".join(f"{address}:{split}" for split in self._splits.labelled(column))
        remedy = f"Read {others}, or pass --unlabelled." if others else "Pass --unlabelled."
        return f"The labels of the split {quote(self._splits.chosen)} are withheld. {remedy}"

    def _reader(self, rows: Rows, labelled: bool, folder: Path) -> CaseReader:
        reader = CaseReader(rows, self.questions, self.options, labelled=labelled, folder=folder)
        self._label_columns = reader.layout.label_columns if reader.layout else []
        self.state_columns = reader.layout.state if reader.layout else {}
        return reader


def _with_question_named(options: DataOptions, questions: list[str]) -> DataOptions:
    if ONLY_QUESTION not in options.labels:
        return options
    column = options.labels[ONLY_QUESTION]
    if len(questions) != 1 or len(options.labels) > 1:
        example = shell_word(f"{questions[0] if questions else 'QUESTION'}={column}")
        raise InputError(f"--label: say whose labels these are, as in --label {example}")
    return replace(options, labels={questions[0]: column})
