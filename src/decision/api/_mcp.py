"""``decision mcp``"""

from typing import Unpack

from decision.api.keywords import AnswerKeywords, Asked
from decision.core.requests import Request
from decision.datasets.documents import questions_from
from decision.loading.options import ModelOptions
from decision.loading.plan import plan
from decision.loading.trained import stored_questions
from decision.support.errors import InputError
from decision.support.extras import needing_extra


def mcp(*, questions: Asked | None = None, **options: Unpack[AnswerKeywords]) -> None:
    """Offer the model as MCP tools on standard input and output, until the client closes the input."""
    with needing_extra("mcp", "decision mcp"):
        from decision.serve.mcp.stdio import serve_stdio

    if questions == "-":
        raise InputError("standard input is for the client's messages. Put the questions in a file.")
    planned = plan(ModelOptions.of(options, answering=True)).lent_by(options.get("model"))
    asked = questions_from(questions, stored_questions(planned.options))
    planned.require_questions(Request(None, asked))
    serve_stdio(planned.load, asked)
