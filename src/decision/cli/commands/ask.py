"""``decision ask``"""

from decision import api
from decision.cli.command import Given, command
from decision.cli.flags.model import ANSWER_FLAGS
from decision.cli.flags.parameters import argument, flag, switch
from decision.support.shell import shell_word


@command(
    argument("state", str, "[STATE]", "Text, or a JSON object or array. - reads standard input."),
    flag("choice", list[str], "NAME=QUESTION|A,B", "Pick one option. Describe one as 'A: text'. Repeatable."),
    flag("score", list[str], "NAME=QUESTION|LOW,HIGH", "Rate on ordered levels. Repeatable."),
    flag("noul", list[str], "NAME=QUESTION", "Yes or no. Repeatable."),
    flag("multi", list[str], "NAME=QUESTION|A,B", "Select any number of tags. Repeatable."),
    flag("questions", str, "FILE", "Named questions, as JSON or YAML. Default: a trained folder's own."),
    flag("request", str, "FILE", "A whole request: state and questions. - reads standard input."),
    flag("image", list[str], "FILE", "An image, shown first or at an <image> mark in the state. Repeatable."),
    flag("audio", list[str], "FILE", "An audio clip of up to 30 seconds, heard first. Repeatable."),
    switch("json", "Print the response as one JSON object."),
    model=ANSWER_FLAGS,
)
def ask(given: Given) -> None:
    """Answer questions about one state.

    \b
    decision ask "I was charged twice." --choice "team=Which team?|billing,technical" --noul "angry=Are they angry?"
    """
    from decision.cli import next_steps, output
    from decision.reports.answers import answer_bars

    response = api.ask(**given.keywords)
    for warning in response.warnings:
        output.warn(warning.message)
    if given.json:
        output.show_json(response.to_wire())
        return
    output.show(answer_bars(response))
    named = f" --questions {shell_word(given['questions'])}" if given["questions"] not in (None, "", "-") else ""
    following = f"decision eval LABELLED_FILE{named}{next_steps.model_flags(given.model)}"
    output.next_step(following, "measure it on your own labels")
