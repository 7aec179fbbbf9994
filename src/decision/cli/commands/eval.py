"""``decision eval``"""

from pathlib import Path
from typing import Annotated

import typer

from decision.cli import exit_codes
from decision.cli.flags import cluster as cluster_options
from decision.cli.flags.data import with_data_options
from decision.cli.flags.model import with_model_options
from decision.datasets.options import DataOptions
from decision.jobs.cluster.options import ClusterOptions
from decision.loading.options import ModelOptions
from decision.support.errors import InputError

Slices = Annotated[
    list[str] | None, typer.Option("--slice", metavar="COLUMN", help="Also show results by this column. Repeatable.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


@with_model_options
@cluster_options.with_cluster_options
@with_data_options
def eval(
    data: Annotated[
        str, typer.Argument(metavar="DATA", help="A labelled file, -, jevbench, typed-decisions or hf:OWNER/NAME.")
    ],
    predictions: Annotated[
        str | None, typer.Option(metavar="FILE", help="Score the answers in this file, and load no model.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="RUN", help="The run folder. Default: a new one in runs/.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a run of other data or another model, and resume nothing.")
    ] = False,
    limit: Annotated[int | None, typer.Option(metavar="N", min=1, help="Take a seeded sample of N cases.")] = None,
    unlabelled: Annotated[bool, typer.Option("--unlabelled", help="Also answer the rows that have no label.")] = False,
    no_text: Annotated[bool, typer.Option("--no-text", help="Keep the states out of the run and its reports.")] = False,
    order_sensitivity: Annotated[
        bool, typer.Option("--order-sensitivity", help="Ask each choice again, reordered, and count changed answers.")
    ] = False,
    slices: Slices = None,
    as_json: AsJson = False,
    *,
    data_options: DataOptions,
    cluster: ClusterOptions | None,
    options: ModelOptions,
) -> None:
    """Measure a model on labelled data, and write a run with its reports."""
    from decision.cli import output
    from decision.cli.image_support import require_reader_of
    from decision.cli.next_steps import how_to_resume
    from decision.cli.run_output import name_next_step, show_run, suggest_training
    from decision.datasets.dataset import read_dataset
    from decision.datasets.predictions import read_predictions
    from decision.evaluate.evaluation import Destination, evaluate_model, evaluate_predictions
    from decision.evaluate.selection import select_cases
    from decision.evaluate.summary import summarise
    from decision.reports.run_report import write_run_reports

    if predictions and order_sensitivity:
        raise InputError("--order-sensitivity asks a model again, which --predictions cannot do. Leave one out.")
    if predictions and cluster:
        raise InputError("--ray runs a model, and --predictions loads none. Leave one out.")
    if predictions == "-" and "-" in (data, data_options.questions):
        raise InputError("only one file can come from standard input. Put the predictions in a file.")
    if out == Path("-"):
        raise InputError("--out names a folder. For the results on standard output, pass --json.")
    slices = slices or []
    dataset = read_dataset(data, data_options)
    selection = select_cases(dataset, unlabelled=unlabelled, limit=limit, keep_text=not no_text, slices=slices)
    destination = Destination(out, overwrite)
    destination.check(selection.source)
    if predictions is not None:
        run, folder = evaluate_predictions(read_predictions(predictions, dataset), selection, destination, options)
    else:
        require_reader_of(selection.cases, options)
        with cluster_options.job_decider(options, cluster) as decider, output.progress("Evaluating") as report:
            try:
                run, folder = evaluate_model(decider, selection, destination, reorder=order_sensitivity, report=report)
            except KeyboardInterrupt as interrupt:
                interrupt.add_note(how_to_resume(overwrite=overwrite))
                raise

    summary = summarise(run, slices=slices)
    write_run_reports(summary, folder)
    show_run(summary, folder, slices, as_json=as_json)
    output.note(f"The full report is {folder / 'report.html'}")
    if summary.failed and predictions is None:
        output.note(f"The same command with --out {folder} tries only the failed cases again.")
    suggest_training(summary, data, data_options, options)
    name_next_step(summary, folder)
    if summary.failed:
        raise typer.Exit(exit_codes.FAILED)
