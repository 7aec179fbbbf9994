"""Noticing that a chat host has cut a long prompt short and answered all the same, as Ollama does.

No field of OpenAI's route forbids that, or reports it. But a host that cuts counts the same number of tokens for every
prompt that is too long. So a prompt in doubt is sent again with some words added, and the count must change.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from pydantic import BaseModel

from decision.backends.remote.completion import Completion
from decision.backends.remote.service import RefusedError, Service
from decision.core.prompts import Prompt
from decision.support.errors import DecisionError, LimitError

_ADDED = "\n\nAnswer with one letter."
_SMALLEST_CUT = 128  # Tokens. A lower count may be a stand-in's constant.
_MOST_CHARACTERS_A_TOKEN = 6  # English has about 4, and other text fewer.


class _LoadedModel(BaseModel):
    context_length: int


class _Loaded(BaseModel):
    """Ollama's ``GET /api/ps``"""

    models: list[_LoadedModel]


class TruncationGuard:
    def __init__(self, service: Service, first: Completion, complete: Callable[[Prompt], Completion]) -> None:
        """``first`` is any reply of the host's, and ``complete`` sends it a prompt."""
        self._complete = complete
        self._in_doubt_from = _least_kept_by_ollama(service) if first.system_fingerprint == "fp_ollama" else None

    def require_whole(self, prompt: Prompt, completion: Completion) -> None:
        counted = completion.prompt_tokens
        if not self._in_doubt(prompt, counted):
            return
        *earlier, last = prompt.messages
        longer = replace(prompt, messages=(*earlier, replace(last, content=last.content + _ADDED)))
        try:
            again = self._complete(longer).prompt_tokens
        except RefusedError:  # A host that refuses what is too long has cut nothing.
            return
        if again == counted:
            raise LimitError(
                f"the prompt is longer than the host's context, and the host read only {counted:,} of its tokens. "
                "Shorten the state, or give the host more: for Ollama, restart it with a larger OLLAMA_CONTEXT_LENGTH."
            )

    def _in_doubt(self, prompt: Prompt, counted: int) -> bool:
        if self._in_doubt_from is not None:
            return counted >= self._in_doubt_from
        characters = sum(len(message.content) for message in prompt.messages)
        return _SMALLEST_CUT <= counted < characters / _MOST_CHARACTERS_A_TOKEN


def _least_kept_by_ollama(service: Service) -> int:
    """It cuts to the whole context or to half of it, by version. Behind a gateway the context may be unknown."""
    contexts = []
    with suppress(DecisionError):
        contexts = [model.context_length for model in service.call("/../api/ps", _Loaded).models]
    return max(1, min(contexts, default=0) // 2 - 1)
