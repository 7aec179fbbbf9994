"""``decision gate``"""

import os
from pathlib import Path

import typer

from decision import api
from decision.analysis.gates.rules import DEFAULT_K, KINDS
from decision.analysis.option_targets import METAVAR
from decision.cli import exit_codes
from decision.cli.command import Given, command
from decision.cli.flags.parameters import JSON, RUN, flag
from decision.support.errors import InputError


@command(
    RUN,
    flag("baseline", Path, "RUN", "The run to compare with."),
    flag("rules", Path, "FILE", "Rules in TOML. Flags add to them."),
    flag("calibration", Path, "FILE", "Judge RUN under this calibration, in place of its own."),
    flag("latency", Path, "FILE", "From decision latency --json. Default: RUN's own timings."),
    flag("baseline_latency", Path, "FILE", "The same, for the baseline."),
    flag("junit", Path, "FILE", "Also write JUnit XML."),
    JSON,
    *(
        flag(name, list[str] if kind.by_option else list[float], METAVAR if kind.by_option else "X", kind.help)
        for name, kind in KINDS.items()
    ),
    flag(
        "slice",
        list[str],
        "KEY[=VALUE]",
        "Apply the flags' rules to a slice, such as question=team, or each of KEY's. Repeatable.",
    ),
    flag("confidence_level", float, "LEVEL", "Judge intervals at this level, such as 0.95, not the observed values."),
    flag("max_error", float, "RATE", "The calibration's error level that the automation rules are about."),
    flag(
        "k", int, "N", f"How many of a ranking's best --min-ndcg and --min-recall-at-k look at. Default: {DEFAULT_K}."
    ),
)
def gate(given: Given) -> None:
    """Fail CI when a run breaks a rule.

    Exits with 0 when every rule passes, 1 when one fails, and 3 when none fails but one is inconclusive.
    """
    from decision.cli import next_steps, output
    from decision.reports.render.markdown import to_markdown

    limits = {name: given[name] for name, kind in KINDS.items() if given[name] and not kind.by_option}
    for repeated in (f"--{name.replace('_', '-')}" for name, values in limits.items() if len(set(values)) > 1):
        remedy = "For another limit on each slice, write a rules file."
        if len(given["slice"] or ()) > 1:
            raise InputError(f"{repeated} is given more than once, but every flag applies to every --slice. {remedy}")
        output.warn(f"{repeated} is given more than once, and only the last counts. {remedy}")
    result = api.gate(**given.keywords | {name: values[-1] for name, values in limits.items()})
    judged = result.findings
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(summary).open("a", encoding="utf-8") as file:  # Earlier commands of the step may have written there.
            file.write(f"\n{to_markdown(result.document)}")
    output.show_result(result, given.json)
    for warning in judged.warnings if given.json else ():  # The document has them too.
        output.warn(warning)
    if judged.status == "passed":
        return
    if not judged.unfit:
        words = ["compare", given["baseline"]] if given["baseline"] else ["report"]
        output.next_step(next_steps.spelled([*words, given["run"]]), "to see the cases")
    raise typer.Exit(exit_codes.FAILED if judged.status == "failed" else exit_codes.INCONCLUSIVE)
