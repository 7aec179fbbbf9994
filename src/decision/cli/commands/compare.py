"""``decision compare``"""

from pathlib import Path
from typing import Annotated

import typer

from decision.support.shell import shell_line

_CASES_IN_TERMINAL = 10
_CASES_IN_FILE = 200


def compare(
    base_run: Annotated[Path, typer.Argument(metavar="BASE_RUN", help="The run to compare with.")],
    run: Annotated[Path, typer.Argument(metavar="RUN", help="The new run.")],
    calibration: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Put both runs under this calibration, in place of their own.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a report, as .html or .md.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object, with every changed answer.")] = False,
) -> None:
    """Show what changed between two runs, with or without labels."""
    from decision.analysis.automation import with_calibration_file
    from decision.analysis.compare.comparison import compare_runs
    from decision.cli import output
    from decision.reports.comparison import comparison_document, comparison_json
    from decision.reports.render.files import check_report_path, write_document
    from decision.reports.render.terminal import to_terminal
    from decision.runs.folder import read_run

    if out:
        check_report_path(out)
    base, new = (with_calibration_file(read_run(folder), calibration) for folder in (base_run, run))
    comparison = compare_runs(base, new)
    if out:
        write_document(comparison_document(comparison, base.info, new.info, cases=_CASES_IN_FILE), out)
        output.note(f"Wrote {out}.")
    if as_json:
        output.show_json(comparison_json(comparison))
    else:
        output.show(to_terminal(comparison_document(comparison, base.info, new.info, cases=_CASES_IN_TERMINAL)))
    if comparison.only_in_base:  # A gate would be inconclusive.
        output.note("To check this in CI with decision gate, evaluate both on the same rows.")
        return
    rule = ["--max-accuracy-drop", "0.01"] if comparison.labelled else ["--min-agreement", "0.98"]
    output.next_step(
        shell_line(["decision", "gate", str(run), "--baseline", str(base_run), *rule]), "to check this in CI"
    )
