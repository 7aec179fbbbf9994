"""``decision report``"""

import sys
from pathlib import Path
from typing import Any

from decision import api
from decision.cli.command import Given, command
from decision.cli.flags.parameters import JSON, RUN, SLICES, flag, switch
from decision.support.errors import InputError

_OUT = "Write a .html, .md or .json file, or - for Markdown. Repeatable. Default: all three, in the run."


@command(
    RUN,
    flag("out", list[Path], "FILE", _OUT),
    switch("no_text", "Quote no state, so that it can be shared."),
    flag("calibration", Path, "FILE", "Show the run under this calibration, in place of its own."),
    SLICES,
    JSON,
)
def report(given: Given) -> None:
    """Show a run's results and write its reports again, with no model."""
    from decision.cli import next_steps, output
    from decision.reports.render.markdown import to_markdown
    from decision.reports.run_findings import cautions
    from decision.reports.run_report import run_document

    if (piped := Path("-") in (given["out"] or ())) and given.json:
        raise InputError("--out - and --json both print the report. Leave one out.")
    files: dict[str, Any] = {"out": [path for path in given["out"] if path != Path("-")]} if piped else {}
    result = api.report(**given.keywords | files)
    if piped:
        sys.stdout.write(to_markdown(run_document(result.findings)))
    else:
        output.show_result(result, given.json, cautions(result.findings))
    output.wrote(result)
    next_steps.after_run(result.findings, given["run"])
