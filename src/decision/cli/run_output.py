"""What ``eval`` and ``report`` print about a run."""

from collections.abc import Sequence
from pathlib import Path

from decision.cli import output
from decision.cli.flags.data import data_flags
from decision.cli.next_steps import model_flags
from decision.datasets.options import DataOptions
from decision.evaluate.summary import Summary
from decision.loading.options import ModelOptions
from decision.reports.render.terminal import to_terminal
from decision.reports.run_findings import cautions
from decision.reports.run_report import run_document, run_json
from decision.support.shell import shell_line, shell_word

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
    command = shell_line(["decision", "train", data, *data_flags(data_options)])
    model = model_flags(options, without=("calibration", "force_calibration"))
    output.next_step(f"{command}{model} --out adapter", "to make it more accurate with these labels")


def name_next_step(summary: Summary, folder: Path) -> None:
    run = shell_word(str(folder))
    if summary.metrics.n:
        output.next_step(f"decision calibrate {run}", "to learn what can be automated")
    else:
        output.next_step(f"decision compare {run} OTHER_RUN", "to see which answers another model changes")
