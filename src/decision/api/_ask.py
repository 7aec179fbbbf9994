"""``decision ask``"""

from collections.abc import Sequence
from typing import Any

from decision.api.request_input import gather_request
from decision.core.answers import Response
from decision.loading.options import ModelOptions
from decision.loading.plan import plan
from decision.support.errors import or_raise


def ask(
    state: str | None = None,
    *,
    choice: Sequence[str] | None = None,
    score: Sequence[str] | None = None,
    noul: Sequence[str] | None = None,
    questions: str | None = None,
    request: str | None = None,
    image: Sequence[str] | None = None,
    **options: Any,
) -> Response:
    """Answer questions about one state."""
    given = {"--choice": choice, "--score": score, "--noul": noul}
    written = [(flag, value) for flag, values in given.items() for value in values or ()]
    asked = gather_request(state, written, questions, request, image or ())
    model = plan(ModelOptions.of(options))
    if asked.images:
        model.require_images()
    with model.load() as decider:
        return or_raise(decider.answer([asked])[0])
