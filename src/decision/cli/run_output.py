"""What ``eval`` and ``report`` print about a run."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from decision.cli import output
from decision.datasets.options import DataOptions
from decision.evaluate.summary import Summary
from decision.loading.options import ModelOptions
from decision.reports.run_findings import cautions
from decision.reports.run_report import run_document, run_json
from decision.reports.terminal import to_terminal

_ENOUGH_LABELS = 100
_WEAK_ACCURACY = 0.9


def show_run(summary: Summary, folder: Path, slices: Sequence[str], *, as_json: bool) -> None:
    if as_json:
        output.show_json({**run_json(summary), "run": str(folder)})
    else:
        output.show(to_terminal(run_document(summary, slices=slices, with_cautions=False)), "")
    for caution in cautions(summary):
        output.warn(caution.text)


def suggest_training(summary: Summary, data: str, data_options: DataOptions, options: ModelOptions) -> None:
    """Where a local model is weak on a question that has enough labels to fit a head."""
    provenance = summary.info.provenance
    weak = any(q.labelled >= _ENOUGH_LABELS and q.correct < _WEAK_ACCURACY * q.labelled for q in summary.questions)
    if not weak or not provenance.verified or provenance.adapter or summary.info.data.suite:
        return
    flags = [
        ("--questions", data_options.questions),
        *(("--state-column", column) for column in data_options.state_columns),
        ("--id-column", data_options.id_column),
        ("--group-column", data_options.group_column),
        *(("--label", f"{name}={column}") for name, column in data_options.labels.items()),
        ("--sheet", data_options.sheet),
        ("--data-dir", data_options.data_dir),
        ("--model", options.model),
        ("--revision", options.revision),
        ("--out", "adapter"),
    ]
    words = [word for flag, value in flags if value for word in (flag, str(value))]
    output.next_step(shlex.join(["decision", "train", data, *words]), "to make it more accurate with these labels")


def name_next_step(summary: Summary, folder: Path) -> None:
    run = shlex.quote(str(folder))
    if summary.metrics.n:
        output.next_step(f"decision calibrate {run}", "to learn what can be automated")
    else:
        output.next_step(f"decision compare {run} OTHER_RUN", "to see which answers another model changes")
