"""``decision eval``"""

from pathlib import Path

import typer

from decision import api
from decision.cli import exit_codes
from decision.cli.command import Given, command
from decision.cli.flags.cluster import CLUSTER_FLAGS
from decision.cli.flags.data import DATA_FLAGS
from decision.cli.flags.model import MODEL_FLAGS
from decision.cli.flags.parameters import JSON, LIMIT, SLICES, argument, flag, switch


@command(
    argument("data", str, "DATA", "A labelled file, -, jevbench, typed-decisions or hf:OWNER/NAME."),
    flag("predictions", str, "FILE", "Score the answers in this file, and load no model."),
    flag("out", Path, "RUN", "The run folder. Default: a new one in runs/."),
    switch("overwrite", "Replace a run of other data or another model, and resume nothing."),
    LIMIT,
    switch("unlabelled", "Also answer the rows that have no label."),
    switch("no_text", "Keep the states out of the run and its reports."),
    switch("order_sensitivity", "Ask each choice again, reordered, and count changed answers."),
    SLICES,
    JSON,
    *DATA_FLAGS,
    *CLUSTER_FLAGS,
    model=MODEL_FLAGS,
)
def eval(given: Given) -> None:
    """Measure a model on labelled data, and write a run with its reports."""
    from decision.cli import next_steps, output
    from decision.reports.run_findings import cautions

    result = api.evaluate(**given.keywords, progress=output.progress)
    summary, folder = result.findings, result.written[0].parent
    output.show_result(result, given.json, cautions(summary))
    output.note(f"The full report is {folder / 'report.html'}")
    if summary.failed and given["predictions"] is None:
        output.note(f"The same command with --out {folder} tries only the failed cases again.")
    next_steps.suggest_training(summary, given["data"], given.data, given.model)
    next_steps.after_run(summary, folder)
    if summary.failed:
        raise typer.Exit(exit_codes.FAILED)
