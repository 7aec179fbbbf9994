"""``decision compare``"""

from pathlib import Path

from decision.analysis.automation import read_run_under
from decision.analysis.compare.comparison import Comparison, compare_runs
from decision.api.result import Result
from decision.reports.comparison import comparison_document, comparison_json
from decision.reports.render.files import check_report_path, write_document
from decision.support.paths import Place, expanded

_CASES_SHOWN, _CASES_IN_FILE = 10, 200


def compare(
    base_run: Place, run: Place, *, calibration: Place | None = None, out: Place | None = None
) -> Result[Comparison]:
    """Find what changed between two runs, with or without labels."""
    if out:
        check_report_path(Path(out))
    base, new = (read_run_under(expanded(each), calibration) for each in (base_run, run))
    comparison = compare_runs(base, new)
    if out:
        write_document(comparison_document(comparison, base.info, new.info, cases=_CASES_IN_FILE), Path(out))
    document = comparison_document(comparison, base.info, new.info, cases=_CASES_SHOWN)
    return Result(comparison, comparison_json(comparison), document, (Path(out),) if out else ())
