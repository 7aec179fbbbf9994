"""The batch job: answer every row of a source, in order and in flat memory, resuming where an earlier run stopped.

Every run goes through the whole input and writes the whole output. Only scores carry over, by request content, so the
input may be sorted or edited between runs.
"""

import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from decision.batch.formats import STDOUT, TableWriter, output_format, wire_chunks
from decision.batch.input import Input, InputChangedError, Item
from decision.batch.output import OutputFile
from decision.batch.review import Outcome
from decision.batch.summary import BatchSummary, Tally
from decision.core.answers import Response
from decision.core.decider import Decider
from decision.core.requests import Request
from decision.datasets.cases import BadRow, Case
from decision.datasets.in_memory import Column, InMemory
from decision.datasets.options import DataOptions
from decision.datasets.sources import Source
from decision.jobs.journal import Journal, open_journal
from decision.jobs.scoring import Scoring
from decision.loading.plan import ModelPlan
from decision.support.errors import DecisionError, InputError
from decision.support.progress import Report, unreported


def run_batch(
    source: str | InMemory,
    out: str | dict[str, Column],
    options: DataOptions,
    model: ModelPlan,
    *,
    overwrite: bool = False,
    report: Report = unreported,
) -> BatchSummary:
    """The model is loaded once the input and the output have passed their checks. A dict ``out`` gets the columns."""
    kind, automate = output_format(out) if isinstance(out, str) else "columns", model.automates
    named = Source(source, options)
    with ExitStack() as stack:
        journal = output = None
        if isinstance(out, str) and out != STDOUT:
            journal, output = stack.enter_context(_claim(Path(out), named, options, overwrite))
        found = Input(named, stack, automate=automate, may_stream=kind == "jsonl")
        parts = ["answer", "probability", "confidence", *["automate", "reason"] * automate]
        parts += ["answer_set"] * bool(model.guarantees.answer_sets or found.asks_for_sets)
        parts += [*["model"] * (len(model.members) > 1), *["final", "source"] * found.has_labels]
        table = None if kind == "jsonl" else TableWriter(kind, found, parts)

        if found.first_case:
            model.require_questions(found.first_case.request)
        if found.survey and found.survey.first_clip:
            model.require_audio(found.survey.first_clip)
        if found.survey and found.survey.first_image:
            model.require_images(found.survey.first_image)
        decider = stack.enter_context(model.load())
        if journal and output:
            if overwrite or (output.was_discarded and not journal.is_bound_to(decider.scorer.provenance)):
                journal.forget_scores()
            remedy = "Go back to those, choose another --out, or start again with --overwrite."
            journal.bind(decider.scorer.provenance, str(out), remedy)
            output.begin()
        scoring = Scoring(decider, journal, at_hand=found.survey is not None)
        tally, start = Tally(decider, automate=automate), time.monotonic()
        windows = _answered(found, decider, scoring, tally, report)
        if table and isinstance(out, dict):
            out |= table.added_columns(windows)
        else:
            _write(windows, output, table)
        return tally.finish(scoring.reused, time.monotonic() - start)


def _answered(
    found: Input, decider: Decider, scoring: Scoring, tally: Tally, report: Report
) -> Iterator[list[Outcome]]:
    total = found.survey.rows if found.survey else None
    report(0, total)
    for window in scoring.windows(found.items, _request, lambda item: item[0].record.size):
        found.require_same_stamps()
        outcomes = []
        for (entry, review), scored in window:
            result: Response | DecisionError
            if isinstance(scored, DecisionError):
                result = scored.at(entry.case.place) if isinstance(entry.case, Case) else scored
            else:
                assert isinstance(entry.case, Case)
                result = decider.respond(entry.case.request, scored)
            outcomes.append(review.settle(entry, result))
            tally.count(outcomes[-1])
        yield outcomes
        report(tally.summary.rows, total)
    found.require_same_content()


def _request(item: Item) -> Request | DecisionError:
    case = item[0].case
    return case.error if isinstance(case, BadRow) else case.request


def _write(windows: Iterable[list[Outcome]], output: OutputFile | None, table: TableWriter | None) -> None:
    if output is None:
        for chunk in wire_chunks(windows):
            sys.stdout.write(chunk.decode())
            sys.stdout.flush()
        return
    try:
        if table:
            table.write(output, windows)
        else:
            output.grow(wire_chunks(windows))
    except InputChangedError:
        output.withdraw()
        raise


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
