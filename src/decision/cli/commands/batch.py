"""``decision batch``"""

from typing import TYPE_CHECKING

import typer

from decision import api
from decision.cli import exit_codes
from decision.cli.command import Given, command
from decision.cli.flags.cluster import CLUSTER_FLAGS
from decision.cli.flags.data import DATA_FLAGS, data_flags
from decision.cli.flags.model import ANSWER_FLAGS
from decision.cli.flags.parameters import argument, flag, switch
from decision.support.errors import InputError

if TYPE_CHECKING:
    from decision.batch.summary import BatchSummary

_WITHOUT_A_LEVEL = " Without --max-error, only the option thresholds certify any."


@command(
    argument("source", str, "INPUT", "JSONL, JSON, CSV, TSV, XLSX or Parquet, hf:OWNER/NAME, or -."),
    flag("out", str, "FILE", "A .jsonl, .csv, .tsv, .xlsx, .parquet or .json file, or -.", ...),
    switch("overwrite", "Replace whatever FILE holds, and score every row again."),
    switch("json", "Print the summary as one JSON object."),
    *DATA_FLAGS,
    *CLUSTER_FLAGS,
    model=ANSWER_FLAGS,
)
def batch(given: Given) -> None:
    """Answer every row of a file. If it stops, run the same command again to resume."""
    from decision.cli import next_steps, output

    if given.json and given["out"] == "-":
        raise InputError("--json and --out - would share standard output. Write the answers to a file.")
    result = api.batch(**given.keywords, progress=output.progress)
    summary = result.findings
    if given.json:
        output.show_json(result.as_json)
    _describe(summary, given["out"], given.model.max_error)
    if summary.failed:
        raise typer.Exit(exit_codes.MODEL_FAILED if summary.model_failures == summary.rows else exit_codes.FAILED)
    if summary.automated is None and given["source"] != "-":
        following = next_steps.spelled(["eval", given["source"], *data_flags(given.data)], given.model)
        output.next_step(following, "if some rows have labels, see how far to trust these answers")


def _describe(summary: "BatchSummary", out: str, max_error: float | None) -> None:
    from decision.batch.review import CONFLICT, LABELLED
    from decision.cli import output

    for error in summary.errors:
        output.error(error)
    count = f"{summary.rows - summary.failed:,} of {summary.rows:,}" if summary.failed else f"{summary.rows:,}"
    reused = f", {summary.reused:,} from saved progress" if summary.reused else ""
    where = "" if out == "-" else f" Wrote {out}."
    output.note(f"Answered {count} row{'s' * (summary.rows != 1)} in {summary.seconds:,.1f} s{reused}.{where}")
    if summary.automated is not None and summary.answers:
        share = summary.automated / summary.answers
        unsettled = (each for each in summary.reasons.most_common() if each[0] not in (LABELLED, CONFLICT))
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in unsettled)
        rest = f" For a person: {reasons}." if reasons else ""
        output.note(f"{summary.automated:,} of {summary.answers:,} answers ({share:.0%}) may be automated.{rest}")
    if summary.labelled:
        sure = f", of which it was sure of {summary.confident_conflicts:,}" if summary.confident_conflicts else ""
        conflicts = f"conflicts with {summary.conflicts:,}{sure}" if summary.conflicts else "conflicts with none"
        have = "has" if summary.labelled == 1 else "have"
        output.note(f"{summary.labelled:,} {have} a person's label, which is final. The model {conflicts}.")
    if summary.reasons["uncertified"]:
        cause = "calibrate found no threshold for it, or if its question was reworded since"
        output.note(f"An answer is uncertified if {cause}." + _WITHOUT_A_LEVEL * (max_error is None))
    if summary.failed:
        retry = "" if out == "-" else " Fix them and run the command again, which scores only what is missing."
        output.note(f"{summary.failed:,} failed, each with its error in the output.{retry}")
