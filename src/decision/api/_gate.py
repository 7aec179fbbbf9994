"""``decision gate``"""

from dataclasses import replace
from pathlib import Path
from typing import Any

from decision.analysis.automation import read_run_under
from decision.analysis.gates.latency import read_latency
from decision.analysis.gates.measures import Evidence
from decision.analysis.gates.rules import parse_rules, read_rules
from decision.analysis.gates.verdicts import GateResult, gate_run
from decision.api.result import Result
from decision.reports.gate import gate_document, gate_json, gate_junit
from decision.reports.render.files import check_report_path
from decision.runs.folder import read_run
from decision.support.paths import Place, expanded
from decision.support.storage import write_text


def gate(
    run: Place,
    *,
    baseline: Place | None = None,
    rules: Place | None = None,
    calibration: Place | None = None,
    latency: Place | None = None,
    baseline_latency: Place | None = None,
    junit: Place | None = None,
    **limits: Any,
) -> Result[GateResult]:
    """Judge a run by the rules in a file and by ``limits``, such as ``min_accuracy=0.9``."""
    wanted = read_rules(Path(rules)).overridden_by(parse_rules(limits)) if rules else parse_rules(limits)
    if junit:
        check_report_path(Path(junit), [".xml"])
    judged = read_run_under(expanded(run), calibration, allow_incomplete=True)
    latencies = (read_latency(Path(path)) if path else None for path in (latency, baseline_latency))
    result = gate_run(Evidence(judged, read_run(Path(expanded(baseline))) if baseline else None, *latencies), wanted)
    if baseline and not calibration and Path(expanded(baseline)).samefile(expanded(run)):
        result = replace(result, warnings=("The baseline is the run itself, so nothing can differ.", *result.warnings))
    if junit:
        write_text(Path(junit), gate_junit(result))
    return Result(result, gate_json(result), gate_document(result, judged.info), (Path(junit),) if junit else ())
