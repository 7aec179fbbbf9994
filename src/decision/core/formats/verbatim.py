"""A state as basal and Julia read it."""

import json

from decision.core.values import Json


def verbatim_text(state: Json) -> str:
    """Text as it is, and anything else as JSON."""
    return state if isinstance(state, str) else json.dumps(state, ensure_ascii=False)
