"""``decision report``"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from decision.cli.commands.eval import AsJson, Slices
from decision.support.errors import InputError


def report(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A folder that decision eval wrote.")],
    out: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="Write a .html, .md or .json file, or - for Markdown. Repeatable. Default: all three, in the run.",
        ),
    ] = None,
    no_text: Annotated[bool, typer.Option("--no-text", help="Quote no state, so that it can be shared.")] = False,
    calibration: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Show the run under this calibration, in place of its own.")
    ] = None,
    slices: Slices = None,
    as_json: AsJson = False,
) -> None:
    """Show a run's results and write its reports again, with no model."""
    from decision.analysis.automation import with_calibration_file
    from decision.cli import output
    from decision.cli.run_output import name_next_step, show_run
    from decision.evaluate.summary import summarise
    from decision.reports.render.files import check_report_path
    from decision.reports.render.markdown import to_markdown
    from decision.reports.run_report import run_document, write_run_report
    from decision.runs.folder import REPORT_FILES, read_run

    piped = Path("-") in (out or ())
    if piped and as_json:
        raise InputError("--out - and --json both print the report. Leave one out.")
    named = [path for path in out or () if path != Path("-")]
    for path in named:
        check_report_path(path, [Path(name).suffix for name in REPORT_FILES])
    summary = summarise(with_calibration_file(read_run(run), calibration), slices=slices or (), text=not no_text)
    # The run's own reports always describe the run as it was made.
    paths = named if out or calibration else [run / name for name in REPORT_FILES]
    for path in paths:
        write_run_report(summary, path)
    if piped:
        sys.stdout.write(to_markdown(run_document(summary)))
    else:
        show_run(summary, run, slices or (), as_json=as_json)
    if paths:
        output.note(f"Wrote {', '.join(map(str, paths))}")
    name_next_step(summary, run)
