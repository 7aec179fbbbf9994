"""``decision batch``."""

from typing import TYPE_CHECKING, Annotated

import typer

from decision.cli import exit_codes
from decision.cli.flags import cluster as cluster_options
from decision.cli.flags.data import data_flags, with_data_options
from decision.cli.flags.model import with_answer_options
from decision.datasets.options import DataOptions
from decision.jobs.cluster.options import ClusterOptions
from decision.loading.options import ModelOptions
from decision.support.errors import InputError
from decision.support.shell import shell_line

if TYPE_CHECKING:
    from decision.batch.job import BatchSummary


@with_answer_options
@cluster_options.with_cluster_options
@with_data_options
def batch(
    source: Annotated[
        str, typer.Argument(metavar="INPUT", help="JSONL, JSON, CSV, TSV, XLSX or Parquet, hf:OWNER/NAME, or -.")
    ],
    out: Annotated[
        str,
        typer.Option("--out", metavar="FILE", help="A .jsonl, .csv, .tsv, .xlsx, .parquet or .json file, or -."),
    ],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace whatever FILE holds, and score every row again.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary as one JSON object.")] = False,
    *,
    data_options: DataOptions,
    cluster: ClusterOptions | None,
    options: ModelOptions,
) -> None:
    """Answer every row of a file. If it stops, run the same command again to resume."""
    from decision.batch.job import run_batch
    from decision.cli import output
    from decision.cli.image_support import require_reader_at
    from decision.cli.next_steps import how_to_resume, model_flags

    if as_json and out == "-":
        raise InputError("--json and --out - would share standard output. Write the answers to a file.")
    try:
        with output.progress("Answering") as report:
            summary = run_batch(
                source,
                out,
                data_options,
                lambda: cluster_options.job_decider(options, cluster),
                automate=options.max_error is not None,
                cascade=options.cascade_to is not None,
                overwrite=overwrite,
                report=report,
                on_images=lambda place: require_reader_at(place, options),
            )
    except KeyboardInterrupt as interrupt:
        if out != "-":
            interrupt.add_note(how_to_resume(overwrite=overwrite))
        raise

    if as_json:
        output.show_json(vars(summary))
    _describe(summary, out)
    if summary.failed:
        raise typer.Exit(exit_codes.MODEL_FAILED if summary.model_failures == summary.rows else exit_codes.FAILED)
    if options.max_error is None and source != "-":
        command = shell_line(["decision", "eval", source, *data_flags(data_options)]) + model_flags(options)
        output.next_step(command, "if some rows have labels, see how far to trust these answers")


def _describe(summary: "BatchSummary", out: str) -> None:
    from decision.cli import output

    for error in summary.errors:
        output.error(error)
    count = f"{summary.rows - summary.failed:,} of {summary.rows:,}" if summary.failed else f"{summary.rows:,}"
    reused = f", {summary.reused:,} from saved progress" if summary.reused else ""
    where = "" if out == "-" else f" Wrote {out}."
    output.note(f"Answered {count} row{'s' * (summary.rows != 1)} in {summary.seconds:,.1f} s{reused}.{where}")
    if summary.automated is not None and summary.answers:
        share = summary.automated / summary.answers
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in summary.reasons.most_common())
        rest = f" For a person: {reasons}." if reasons else ""
        output.note(f"{summary.automated:,} of {summary.answers:,} answers ({share:.0%}) may be automated.{rest}")
    if summary.reasons["uncertified"]:
        output.note("A question is uncertified if calibrate found no threshold for it, or if it was reworded since.")
    if summary.failed:
        retry = "" if out == "-" else " Fix them and run the command again, which scores only what is missing."
        output.note(f"{summary.failed:,} failed, each with its error in the output.{retry}")
