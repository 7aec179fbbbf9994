"""Tokenizing a prompt piece by piece, for the models that were trained on prompts that were built that way."""

from functools import lru_cache
from typing import Any

from decision.backends.text.control import ControlTokens

# Questions and options recur over a whole file, and a state only within its request. A few tens of megabytes at most.
_SHORT_CHARACTERS, _SHORT_KEPT, _LONG_KEPT = 512, 8192, 8


class Pieces:
    """Each method gives the tokens of one piece alone, with no start or end token. Safe from any thread."""

    def __init__(self, tokenizer: Any, control: ControlTokens) -> None:
        """``tokenizer`` is transformers' own."""
        self._tokenizer, self._control = tokenizer, control
        self._rust = getattr(tokenizer, "backend_tokenizer", None)
        self._short, self._long = (lru_cache(size)(self._as_text) for size in (_SHORT_KEPT, _LONG_KEPT))
        self._markup = lru_cache(_SHORT_KEPT)(self._encode)

    def text(self, text: str) -> tuple[int, ...]:
        """For users' text, in which a control token's spelling stays ordinary text."""
        return (self._short if len(text) <= _SHORT_CHARACTERS else self._long)(text)

    def markup(self, text: str) -> tuple[int, ...]:
        """For a format's own text, whose control tokens are meant."""
        return self._markup(text)

    def _encode(self, text: str) -> tuple[int, ...]:
        if self._rust is None:
            return tuple(self._tokenizer.encode(text, add_special_tokens=False))
        return tuple(self._rust.encode(text, add_special_tokens=False).ids)

    def _as_text(self, text: str) -> tuple[int, ...]:
        ids = self._encode(text)
        if self._control.ids.isdisjoint(ids):
            return ids
        if self._rust is None:
            return self._encode(self._control.break_up(text))
        return tuple(self._control.aliased_tokenizer.encode(text, add_special_tokens=False).ids)
