"""The batch job: answer every row of a source, in order and in flat memory, resuming where an earlier run stopped.

Every run goes through the whole input and writes the whole output. Only scores carry over, by request content, so the
input may be sorted or edited between runs.
"""

import logging
import os
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from decision.batch.columns import Outcome
from decision.batch.formats import STDOUT, output_format, plan_table, wire_chunks, write_table
from decision.batch.output import OutputFile
from decision.core.answers import Response
from decision.core.decider import Decider
from decision.core.requests import Request
from decision.datasets.cases import BadRow, Case
from decision.datasets.options import DataOptions
from decision.datasets.reader import Entry
from decision.datasets.sources import Source
from decision.datasets.survey import Survey, survey_rows
from decision.jobs.journal import Journal, open_journal
from decision.jobs.scoring import Scoring
from decision.loading.plan import ModelPlan
from decision.support.errors import DecisionError, InputError, LimitError, ModelError
from decision.support.progress import Report, unreported

logger = logging.getLogger(__name__)

_ERRORS_KEPT = 5


@dataclass
class BatchSummary:
    rows: int = 0
    failed: int = 0
    model_failures: int = 0  # The failed rows that may succeed when they are tried again.
    reused: int = 0  # Rows that an earlier run had scored.
    seconds: float = 0.0  # After the model was loaded.
    answers: int = 0
    automated: int | None = None  # None without an error level.
    reasons: Counter[str] = field(default_factory=Counter)  # Answers that are not automated, by reason.
    errors: list[str] = field(default_factory=list)  # The first few.
    warnings: Counter[str] = field(default_factory=Counter)  # Rows, by code.


def run_batch(
    source: str,
    out: str,
    options: DataOptions,
    model: ModelPlan,
    *,
    overwrite: bool = False,
    report: Report = unreported,
) -> BatchSummary:
    """The model is loaded once the input and the output have passed their checks."""
    automate, cascade = model.options.max_error is not None, len(model.members) > 1
    kind = output_format(out)
    found = Source(source, options)
    with ExitStack() as stack:
        journal = output = None
        if out != STDOUT:
            journal, output = stack.enter_context(_claim(Path(out), found, options, overwrite))
        survey, entries = _open_input(found, stack, may_stream=kind == "jsonl")
        if survey and survey.overflowed and kind != "jsonl":
            raise LimitError(f"{found.name}: its rows have too many different keys and questions. Write JSONL.")
        table = plan_table(kind, survey, automate=automate, cascade=cascade) if survey and kind != "jsonl" else None

        if survey and survey.first_image:
            model.require_images(survey.first_image)
        decider = stack.enter_context(model.load())
        if journal and output:
            if overwrite or (output.was_discarded and not journal.is_bound_to(decider.scorer.provenance)):
                journal.forget_scores()
            remedy = "Go back to those, choose another --out, or start again with --overwrite."
            journal.bind(decider.scorer.provenance, out, remedy)
            output.begin()
        job = _Job(decider, journal, lambda done: report(done, survey.rows if survey else None))
        windows = job.windows(entries)
        if output is None:
            _print(wire_chunks(windows))
        elif table and survey:
            write_table(output, kind, table, survey, windows)
        else:
            output.grow(wire_chunks(windows))
        return job.finish()


@contextmanager
def _claim(path: Path, source: Source, options: DataOptions, overwrite: bool) -> Iterator[tuple[Journal, OutputFile]]:
    if path.exists():
        if not path.is_file():
            raise InputError(f"--out: {path} is not a file. Name a file, or pass - for standard output.")
        for file in (*source.files, options.questions):
            if file and _is_same_file(path, str(file)):
                raise InputError(f"--out: {path} is the input, which is never overwritten. Choose another name.")
    is_file = len(source.files) == 1 and not source.is_pipe
    input_name = _relative(source.files[0], path.parent) if is_file else source.name
    real = path.resolve() if path.is_symlink() else path
    with open_journal(real.with_name(f"{real.name}.progress")) as journal:
        output = OutputFile(path, journal, ascii(input_name))
        if not overwrite:
            output.require_ours()
        yield journal, output


def _relative(file: str | Path, folder: Path) -> str:
    """So that the input and the output can be moved together."""
    try:
        return Path(os.path.relpath(file, folder)).as_posix()
    except ValueError:  # Windows has no path from one drive to another.
        return Path(file).resolve().as_posix()


def _is_same_file(path: Path, file: str) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(sys.stdin.fileno()) if file == "-" else Path(file).stat())
    except (OSError, ValueError):  # The file is missing, which its reader reports, or standard input is no file.
        return False


def _open_input(source: Source, stack: ExitStack, *, may_stream: bool) -> tuple[Survey | None, Iterator[Entry]]:
    """A first pass counts the rows and finds the columns. A pipe goes without, or is copied if a table needs them."""
    if source.is_pipe and may_stream:
        entries = chain.from_iterable(source.readers(labelled=False))
        return None, chain([next(entries)], entries)  # Reading one row checks the header.
    if source.is_pipe:
        # After a fault its reader still has the copy open, and Windows will not delete an open file.
        source.spool(Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))))
    survey = survey_rows(source.readers(labelled=False))
    notes = logging.getLogger("decision.datasets")  # The second pass would repeat those of the first.
    stack.callback(notes.setLevel, notes.level)
    notes.setLevel(logging.ERROR)
    return survey, chain.from_iterable(source.readers(labelled=False))


def _print(chunks: Iterable[bytes]) -> None:
    for chunk in chunks:
        sys.stdout.write(chunk.decode())
        sys.stdout.flush()


class _Job:
    """Turns rows into outcomes, and counts them."""

    def __init__(self, decider: Decider, journal: Journal | None, report: Callable[[int], None]) -> None:
        self._decider = decider
        self._scoring = Scoring(decider, journal)
        self._report = report
        self._summary = BatchSummary(automated=None if decider.max_error is None else 0)
        self._first_warnings: dict[str, str] = {}
        self._start = time.monotonic()

    def windows(self, entries: Iterable[Entry]) -> Iterator[list[Outcome]]:
        self._report(0)
        for window in self._scoring.windows(entries, _request, lambda entry: entry.record.size):
            outcomes = []
            for entry, scored in window:
                result: Response | DecisionError
                if isinstance(scored, DecisionError):
                    result = scored.at(entry.case.place) if isinstance(entry.case, Case) else scored
                else:
                    assert isinstance(entry.case, Case)
                    result = self._decider.respond(entry.case.request, scored)
                self._count(entry.record.place, result)
                outcomes.append(Outcome(entry, result))
            yield outcomes
            self._report(self._summary.rows)

    def _count(self, place: str, result: Response | DecisionError) -> None:
        summary = self._summary
        summary.rows += 1
        if isinstance(result, DecisionError):
            summary.failed += 1
            summary.model_failures += isinstance(result, ModelError)
            if len(summary.errors) < _ERRORS_KEPT:
                summary.errors.append(str(result))
            return
        summary.answers += len(result.answers)
        if summary.automated is not None:
            summary.automated += sum(bool(answer.automate) for answer in result.answers.values())
            summary.reasons.update(answer.reason for answer in result.answers.values() if answer.reason)
        for code, message in {each.code: each.message for each in result.warnings}.items():
            summary.warnings[code] += 1
            self._first_warnings.setdefault(code, f"{place}: {message}")

    def finish(self) -> BatchSummary:
        summary = self._summary
        summary.reused, summary.seconds = self._scoring.reused, time.monotonic() - self._start
        for code, first in self._first_warnings.items():
            logger.warning("%s (%s of %s rows)", first, f"{summary.warnings[code]:,}", f"{summary.rows:,}")
        return summary


def _request(entry: Entry) -> Request | DecisionError:
    return entry.case.error if isinstance(entry.case, BadRow) else entry.case.request
