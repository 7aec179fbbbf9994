"""``decision ask``."""

from typing import Annotated

import typer

from decision.cli.flags.model import with_answer_options
from decision.loading.options import ModelOptions
from decision.support.shell import shell_word


@with_answer_options
def ask(
    state: Annotated[
        str | None, typer.Argument(metavar="[STATE]", help="Text, or a JSON object or array. - reads standard input.")
    ] = None,
    choice: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=QUESTION|A,B", help="Pick one option. Describe one as 'A: text'. Repeatable."),
    ] = None,
    score: Annotated[
        list[str] | None, typer.Option(metavar="NAME=QUESTION|LOW,HIGH", help="Rate on ordered levels. Repeatable.")
    ] = None,
    noul: Annotated[list[str] | None, typer.Option(metavar="NAME=QUESTION", help="Yes or no. Repeatable.")] = None,
    questions: Annotated[str | None, typer.Option(metavar="FILE", help="Named questions, as JSON or YAML.")] = None,
    request: Annotated[
        str | None, typer.Option(metavar="FILE", help="A whole request: state and questions. - reads standard input.")
    ] = None,
    image: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="An image, shown first or at an <image> mark in the state. Repeatable."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the response as one JSON object.")] = False,
    *,
    options: ModelOptions,
) -> None:
    """Answer questions about one state.

    \b
    decision ask "I was charged twice." --choice "team=Which team?|billing,technical" --noul "angry=Are they angry?"
    """
    from decision.cli import output
    from decision.cli.ask_input import gather_request
    from decision.cli.next_steps import model_flags
    from decision.loading.images import require_image_reader
    from decision.loading.load import build_decider
    from decision.reports.answers import answer_bars

    given = {"--choice": choice, "--score": score, "--noul": noul}
    asked = gather_request(
        state, [(flag, v) for flag, values in given.items() for v in values or ()], questions, request, image or ()
    )
    if asked.images:
        require_image_reader(options)
    with build_decider(options) as decider:
        (response,) = decider.answer([asked])
    if isinstance(response, Exception):
        raise response
    for warning in response.warnings:
        output.warn(warning.message)
    if as_json:
        output.show_json(response.to_wire())
    else:
        output.show(answer_bars(response))
        named = f" --questions {shell_word(questions)}" if questions and questions != "-" else ""
        output.next_step(f"decision eval LABELLED_FILE{named}{model_flags(options)}", "measure it on your own labels")
