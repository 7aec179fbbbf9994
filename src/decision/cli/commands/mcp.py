"""``decision mcp``"""

import sys

from decision import api
from decision.cli.command import Given, command
from decision.cli.flags.model import ANSWER_FLAGS
from decision.cli.flags.parameters import flag


@command(
    flag("questions", str, "FILE", "Questions for calls that give none, or only names. Default: the model's own."),
    model=ANSWER_FLAGS,
)
def mcp(given: Given) -> None:
    """Offer the model to an agent as MCP tools, on standard input and output."""
    from decision.cli import output

    if sys.stdin.isatty():
        output.note(
            "This waits for an MCP client's messages. Put the command in that client's settings. Ctrl-C ends it."
        )
    api.mcp(**given.keywords)
