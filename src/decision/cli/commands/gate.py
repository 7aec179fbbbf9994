"""``decision gate``"""

import inspect
import os
from pathlib import Path
from typing import Annotated, Any

import typer

from decision.analysis.gates.rules import KINDS, Rules, parse_rules, read_rules
from decision.cli import exit_codes
from decision.cli.flags.parameters import Command, expand_parameter
from decision.support.shell import shell_line

_SETTINGS = [
    ("slice", str, "KEY[=VALUE]", "Apply the flags' rules to one slice, such as question=team, or to each of KEY's."),
    ("confidence_level", float, "LEVEL", "Judge intervals at this level, such as 0.95, and not the observed values."),
    ("max_error", float, "RATE", "The calibration's error level that the automation rules are about."),
]


def _with_rule_flags(command: Command) -> Command:
    def parameter(name: str, kind: Any, metavar: str, text: str) -> inspect.Parameter:
        annotation = Annotated[kind | None, typer.Option(f"--{name.replace('_', '-')}", metavar=metavar, help=text)]
        return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)

    flags = [*((name, float, "X", kind.help) for name, kind in KINDS.items()), *_SETTINGS]
    return expand_parameter(command, "flags", [parameter(*flag) for flag in flags], parse_rules)


@_with_rule_flags
def gate(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A folder that decision eval wrote.")],
    baseline: Annotated[Path | None, typer.Option(metavar="RUN", help="The run to compare with.")] = None,
    rules: Annotated[Path | None, typer.Option(metavar="FILE", help="Rules in TOML. Flags add to them.")] = None,
    calibration: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Judge RUN under this calibration, in place of its own.")
    ] = None,
    latency: Annotated[
        Path | None, typer.Option(metavar="FILE", help="From decision latency --json. Default: RUN's own timings.")
    ] = None,
    baseline_latency: Annotated[Path | None, typer.Option(metavar="FILE", help="The same, for the baseline.")] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    *,
    flags: Rules,
) -> None:
    """Fail CI when a run breaks a rule.

    Exits with 0 when every rule passes, 1 when one fails, and 3 when none fails but one is inconclusive.
    """
    from decision.analysis.automation import with_calibration_file
    from decision.analysis.gates.latency import read_latency
    from decision.analysis.gates.measures import Evidence
    from decision.analysis.gates.verdicts import gate_run
    from decision.cli import output
    from decision.reports.gate import gate_document, gate_json, gate_junit
    from decision.reports.render.files import check_report_path
    from decision.reports.render.markdown import to_markdown
    from decision.reports.render.terminal import to_terminal
    from decision.runs.folder import read_run
    from decision.support.storage import write_text

    if junit:
        check_report_path(junit, [".xml"])
    wanted = read_rules(rules).overridden_by(flags) if rules else flags
    judged = with_calibration_file(read_run(run, allow_incomplete=True), calibration)
    latencies = (read_latency(path) if path else None for path in (latency, baseline_latency))
    result = gate_run(Evidence(judged, read_run(baseline) if baseline else None, *latencies), wanted)

    document = gate_document(result, judged.info)
    if junit:
        write_text(junit, gate_junit(result))
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(summary).open("a", encoding="utf-8") as file:  # Earlier commands of the step may have written there.
            file.write(f"\n{to_markdown(document)}")
    if as_json:
        output.show_json(gate_json(result))
        for warning in result.warnings:
            output.warn(warning)
    else:
        output.show(to_terminal(document))
    if result.status == "passed":
        return
    if not result.unfit:
        words = ["compare", str(baseline)] if baseline else ["report"]
        output.next_step(shell_line(["decision", *words, str(run)]), "to see the cases")
    raise typer.Exit(exit_codes.FAILED if result.status == "failed" else exit_codes.INCONCLUSIVE)
