"""What ``eval`` and ``report`` print about a run."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from decision.cli import output
from decision.evaluate.summary import Summary
from decision.reports.run_findings import cautions
from decision.reports.run_report import run_document, run_json
from decision.reports.terminal import to_terminal


def show_run(summary: Summary, folder: Path, slices: Sequence[str], *, as_json: bool) -> None:
    if as_json:
        output.show_json({**run_json(summary), "run": str(folder)})
    else:
        output.show(to_terminal(run_document(summary, slices=slices, with_cautions=False)), "")
    for caution in cautions(summary):
        output.warn(caution.text)


def name_next_step(summary: Summary, folder: Path) -> None:
    run = shlex.quote(str(folder))
    if summary.metrics.n:
        output.next_step(f"decision calibrate {run}", "to learn what can be automated")
    else:
        output.next_step(f"decision compare {run} OTHER_RUN", "to see which answers another model changes")
