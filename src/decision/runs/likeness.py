"""A hash that near copies of a state share."""

import unicodedata
from collections.abc import Mapping

from decision.core.requests import Request
from decision.support.values import Json, digest

_OWN_TEXT = 20  # Characters. A shorter value, such as "yes", means little without its key.


def likeness(request: Request) -> str:
    """Ignores case, white space, a closing full stop, and the order and names of a row's columns.

    It is stored with runs and adapters, so it is part of their format.
    """
    state = _folded(request.state)
    return digest(Request(state, {}, request.images).evidence if request.images else state)


def _folded(value: Json) -> Json:
    if isinstance(value, str):
        text = " ".join(unicodedata.normalize("NFKC", value).casefold().split())
        return text.rstrip(".!?。 ") or text
    if isinstance(value, Mapping):
        members = [(key.casefold(), _folded(item)) for key, item in value.items()]
        has_text = any(isinstance(item, str) and len(item) >= _OWN_TEXT for _, item in members)
        return {"": sorted((item if has_text else [key, item] for key, item in members), key=repr)}
    return [_folded(item) for item in value] if isinstance(value, list | tuple) else value
