"""What a command's data argument names: a file, standard input, a suite or a hub data set."""

from collections.abc import Iterator
from pathlib import Path

from decision.core.errors import InputError
from decision.datasets import suites
from decision.datasets.columns import header_names
from decision.datasets.documents import read_questions
from decision.datasets.options import DataOptions
from decision.datasets.reader import CaseReader
from decision.datasets.records import open_rows
from decision.datasets.text import STDIN, source_name


class Source:
    def __init__(self, source: str, options: DataOptions) -> None:
        if source == STDIN == options.questions:
            raise InputError("the rows and --questions cannot both come from standard input. Put one in a file.")
        self._options = options
        self.questions = read_questions(options.questions) if options.questions else None
        suite = suites.parse_suite(source)
        self.name = source if suite else source_name(source)
        self.files = suites.jevbench_files(suite[1], options.data_dir) if suite else [Path(source)]

    def readers(self, *, labelled: bool = True) -> Iterator[CaseReader]:
        names = header_names(self.questions or (), self._options)
        for file in self.files:
            with open_rows(file, names=names, sheet=self._options.sheet) as rows:
                yield CaseReader(rows, self.questions, self._options, labelled=labelled)
