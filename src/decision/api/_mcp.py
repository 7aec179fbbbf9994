"""``decision mcp``"""

import os
from typing import Any

from decision.core.requests import Request
from decision.datasets.documents import read_questions
from decision.loading.options import ModelOptions
from decision.loading.plan import plan
from decision.loading.trained import stored_questions
from decision.support.errors import InputError
from decision.support.extras import needing_extra
from decision.support.paths import Place


def mcp(*, questions: Place | None = None, **options: Any) -> None:
    """Offer the model as MCP tools on standard input and output, until the client closes the input."""
    with needing_extra("mcp", "decision mcp"):
        from decision.serve.mcp.stdio import serve_stdio

    if questions == "-":
        raise InputError("standard input is for the client's messages. Put the questions in a file.")
    planned = plan(ModelOptions.of(options))
    asked = stored_questions(planned.options) if questions is None else read_questions(os.fspath(questions))
    planned.require_questions(Request(None, asked))
    serve_stdio(planned.load, asked)
