"""``decision monitor``"""

from pathlib import Path

import typer

from decision import api
from decision.cli import exit_codes
from decision.cli.command import Given, command
from decision.cli.flags.data import DATA_FLAGS
from decision.cli.flags.model import ANSWER_FLAGS
from decision.cli.flags.parameters import AUDIT_RECORD, JSON, argument, flag


@command(
    argument("source", str, "[ROWS]", "New rows, an output of batch, or the log of serve. Optional with --audit."),
    flag("sample", int, "N", "Draw N automated rows at random, for a person to label.", min=1),
    flag("out", Path, "FILE", "The sample, as a new .csv, .tsv, .xlsx or .jsonl file."),
    flag("audit", str, "FILE", "A sample with its labels, to add to the running test."),
    AUDIT_RECORD,
    flag("report", Path, "FILE", "Also write the course over time and the new topics, as .html or .md."),
    JSON,
    *DATA_FLAGS,
    model=ANSWER_FLAGS,
)
def monitor(given: Given) -> None:
    """Notice when a calibration stops holding: test for drift, and audit automated answers.

    Exits with 1 on an alarm, and with 3 when only rows that still lack a label keep the audit from raising one.
    """
    from decision.cli import next_steps, output

    result = api.monitor(**given.keywords, progress=output.progress)
    found = result.findings
    output.show_result(result, given.json)
    output.wrote(result)
    record = ["--audit-record", str(given["audit_record"])] if given["audit_record"] else []
    if found.drawn:
        words = ["monitor", "--audit", str(given["out"]), *record]
        purpose = f"when a person has labelled its {found.drawn:,} rows (none, where no option fits)"
        output.next_step(next_steps.spelled(words, given.model), purpose)
    if found.alarm:
        raise typer.Exit(exit_codes.FAILED)
    if any(each.undecided for each in found.audits):
        raise typer.Exit(exit_codes.INCONCLUSIVE)
