"""``decision compare``"""

from pathlib import Path

from decision import api
from decision.cli.command import Given, command
from decision.cli.flags.parameters import argument, flag, switch


@command(
    argument("base_run", Path, "BASE_RUN", "The run to compare with."),
    argument("run", Path, "RUN", "The new run."),
    flag("calibration", Path, "FILE", "Put both runs under this calibration, in place of their own."),
    flag("out", Path, "FILE", "Also write a report, as .html or .md."),
    switch("json", "Print one JSON object, with every changed answer."),
)
def compare(given: Given) -> None:
    """Show what changed between two runs, with or without labels."""
    from decision.cli import next_steps, output

    result = api.compare(**given.keywords)
    output.show_result(result, given.json)
    output.wrote(result)
    if result.findings.only_in_base:  # A gate would be inconclusive.
        output.note("To check this in CI with decision gate, evaluate both on the same rows.")
        return
    if not result.findings.paired:  # Rankings alone, for which a gate has limits and no baseline.
        output.next_step(next_steps.spelled(["gate", given["run"], "--min-ndcg", "X"]), "to check this in CI")
        return
    rule = ["--max-accuracy-drop", "0.01"] if result.findings.labelled else ["--min-agreement", "0.98"]
    following = ["gate", given["run"], "--baseline", given["base_run"], *rule]
    output.next_step(next_steps.spelled(following), "to check this in CI")
