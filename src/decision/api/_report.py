"""``decision report``"""

from collections.abc import Sequence
from pathlib import Path

from decision.analysis.automation import read_run_under
from decision.api.result import Result
from decision.evaluate.summary import Summary, summarise
from decision.reports.render.files import WITH_JSON, check_report_path, reports_in, write_document
from decision.reports.run_report import run_document, run_json
from decision.support.memory import collector_paused
from decision.support.paths import Place


def report(
    run: Place,
    *,
    out: Sequence[Place] | None = None,
    no_text: bool = False,
    calibration: Place | None = None,
    slice: Sequence[str] = (),
) -> Result[Summary]:
    """Summarise a stored run. Its reports are written to ``out``, or by default into the run."""
    paths = [Path(each) for each in out or ()]
    for path in paths:
        check_report_path(path, WITH_JSON)
    if out is None and calibration is None:  # The run's own reports always describe the run as it was made.
        paths = reports_in(Path(run))
    summary = summarise(read_run_under(run, calibration), slices=slice, text=not no_text)
    return reported(summary, Path(run), slice, paths)


@collector_paused()  # Loading matplotlib would set it walking through every case.
def reported(summary: Summary, folder: Path, slices: Sequence[str], paths: Sequence[Path]) -> Result[Summary]:
    """Write the report of the run in ``folder`` to each path."""
    as_json = run_json(summary)
    write_document(run_document(summary), *paths, as_json=as_json)
    document = run_document(summary, slices=slices, with_cautions=False)
    return Result(summary, {**as_json, "run": str(folder)}, document, tuple(paths))
