"""``decision check``."""

from dataclasses import asdict, replace
from typing import Annotated

import typer

from decision.cli import exit_codes
from decision.cli.flags.model import with_model_options
from decision.loading.options import ModelOptions


@with_model_options
def check(
    name: Annotated[str | None, typer.Argument(metavar="[MODEL]", help="The same as --model.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the checks as one JSON object.")] = False,
    *,
    options: ModelOptions,
) -> None:
    """Check that a model is whole, runs well here, and can answer."""
    from decision.cli import output
    from decision.cli.next_steps import model_flags
    from decision.diagnose.checks.model import check_model
    from decision.reports.checks import check_table

    options = options if name is None else replace(options, model=name)
    with output.progress("Checks done") as report:
        result = check_model(options, report)
    if as_json:
        output.show_json({"ok": result.ok, **asdict(result)})
    else:
        output.show(check_table(result))
    if not result.ok:
        raise typer.Exit(exit_codes.FAILED)
    question = "'I was charged twice.' --choice 'team=Which team?|billing: Charges,technical: Errors and bugs'"
    output.next_step(f"decision ask {question}{model_flags(options)}")
