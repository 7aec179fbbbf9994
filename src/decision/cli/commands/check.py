"""``decision check``"""

import typer

from decision import api
from decision.cli import exit_codes
from decision.cli.command import Given, command
from decision.cli.flags.model import MODEL_ARGUMENT, MODEL_FLAGS
from decision.cli.flags.parameters import switch


@command(MODEL_ARGUMENT, switch("json", "Print the checks as one JSON object."), model=MODEL_FLAGS)
def check(given: Given) -> None:
    """Check that a model is whole, runs well here, and can answer."""
    from decision.cli import next_steps, output
    from decision.reports.checks import check_table

    checked = api.check(**given.keywords, progress=output.progress)
    result = checked.findings
    if given.json:
        output.show_json(checked.as_json)
    else:
        output.show(check_table(result))
    if not result.ok:
        raise typer.Exit(exit_codes.FAILED)
    question = " --choice 'team=Which team?|billing: Charges,technical: Errors and bugs'"
    if any(each.name == "own questions" for each in result.checks):  # It may answer no others.
        question = ""
    output.next_step(f"decision ask 'I was charged twice.'{question}{next_steps.model_flags(given.model)}")
