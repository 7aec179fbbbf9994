"""``decision report``"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from decision.analysis.automation import read_run_under
from decision.api.result import Result
from decision.evaluate.summary import Summary, summarise
from decision.reports.render.files import WITH_JSON, check_report_path, reports_in, write_document
from decision.reports.run_report import run_document, run_json
from decision.support.memory import collector_paused
from decision.support.paths import Place, expanded
from decision.support.values import listed


class Evaluation(Result[Summary]):
    @property
    def metrics(self) -> dict[str, Any]:
        """The headline figures, such as ``accuracy``."""
        return dict(self.json["metrics"])

    @property
    def run(self) -> Path:
        """The run's folder, for ``calibrate``, ``gate`` and ``compare``."""
        return Path(self.as_json["run"])


def report(
    run: Place,
    *,
    out: Place | Sequence[Place] | None = None,
    no_text: bool = False,
    calibration: Place | None = None,
    slice: str | Sequence[str] = (),
) -> Evaluation:
    """Summarise a stored run. Its reports are written to ``out``, or by default into the run."""
    run, slices = expanded(run), tuple(map(str, listed(slice)))
    paths = [Path(expanded(each)) for each in listed(out)]
    for path in paths:
        check_report_path(path, WITH_JSON)
    if out is None and calibration is None:  # The run's own reports always describe the run as it was made.
        paths = reports_in(Path(run))
    summary = summarise(read_run_under(run, calibration), slices=slices, text=not no_text)
    return reported(summary, Path(run), slices, paths)


@collector_paused()  # Loading matplotlib would set it walking through every case.
def reported(summary: Summary, folder: Path, slices: Sequence[str], paths: Sequence[Path]) -> Evaluation:
    """Write the report of the run in ``folder`` to each path."""
    as_json = run_json(summary)
    write_document(page := run_document(summary), *paths, as_json=as_json)
    document = run_document(summary, slices=slices, with_cautions=False)
    in_full = run_document(summary, slices=slices) if slices else page
    return Evaluation(summary, {**as_json, "run": str(folder)}, document, tuple(paths), in_full)
