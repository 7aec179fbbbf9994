"""Any server with OpenAI's ``/chat/completions``, read through ``top_logprobs``."""

import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from pydantic import BaseModel, Field

from decision.backends.remote.backend import NextToken, RemoteBackend, probe_images
from decision.backends.remote.service import RefusedError, RequestFailedError, Service
from decision.core.answers import Notice
from decision.core.prompts import IMAGE_SLOT, LETTERS, Prompt
from decision.core.seams import Reading, Runtime
from decision.support.errors import InputError, ModelError, quote

CEILINGS = (20, 11, 10, 8, 5)  # How many log-probabilities hosts allow: OpenAI 20, mlx_lm.server 11.

_SPACE_MARKS = " \tĠ▁"  # A leading space, as text, byte-level BPE and SentencePiece spell it.
# The host tokenizes, so the common control tokens' texts can only be spoiled, with a zero-width space.
_CONTROL_START = re.compile(
    r"<(?=[|｜][^<>\s]{1,60}>|\w{1,30}\|>|/?(?:think|tool_call|tool_response)>|(?:start|end)_of_turn>|/s>|[be]os>|image>)"
    r"|\[(?=/?(?:INST|SYSTEM_PROMPT)\])"
)


class _Alternative(BaseModel):
    token: str
    logprob: float | None = None


class _Position(BaseModel):
    top_logprobs: list[_Alternative] | None = None


class _Logprobs(BaseModel):
    content: list[_Position] | None = None


class _Message(BaseModel):
    content: object = None


class _Choice(BaseModel):
    message: _Message = _Message()
    logprobs: _Logprobs | None = None
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: int = 0
    cost: float | None = Field(default=None, ge=0, allow_inf_nan=False)


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    model: str | None = None
    provider: str | None = None
    usage: _Usage | None = None


class ChatBackend(RemoteBackend):
    def __init__(
        self, service: Service, engine: str, fields: Mapping[str, Any], probe: Prompt, max_spend: float | None
    ) -> None:
        """``fields`` go into every request. ``probe`` is sent now, to learn the host's limits before a job starts."""
        super().__init__(service)
        self.runtime = Runtime(engine)
        self.spent = 0.0
        self._fields = fields
        self._probe = probe
        self._max_spend = max_spend
        self._spending = threading.Lock()
        self._ceiling, self._first = self._find_ceiling(probe)
        self.max_labels = min(self._ceiling, len(LETTERS))
        self.served_model = self._first.model
        if not (first := self._next_token(probe, self._first)).label_mass:
            raise ModelError(first.no_label_message())

    def image_obstacle(self) -> str | None:
        return self._image_obstacle

    @cached_property
    def _image_obstacle(self) -> str | None:
        *earlier, last = self._probe.messages
        prompt = replace(self._probe, messages=(*earlier, replace(last, content=IMAGE_SLOT + last.content)))
        return probe_images(lambda image: self._send(prompt, [image], self._ceiling))

    def _find_ceiling(self, probe: Prompt) -> tuple[int, _Completion]:
        chosen = self.service.endpoint.extra_body.get("top_logprobs")
        if chosen is not None and (not isinstance(chosen, int) or chosen < 2):
            raise InputError(f"'top_logprobs' must be a whole number from 2, not {quote(chosen)}.", ("extra_body",))
        refusals = []
        for ceiling in [chosen] if chosen else CEILINGS:
            try:
                completion = self._complete(probe, ceiling)
            except RefusedError as error:
                refusals.append(error)
                continue
            listed = len(self._next_token(probe, completion).listed)
            # Some hosts cut the list short and say nothing. Any other count may be this one prompt's doing.
            return (listed if not chosen and listed in CEILINGS and listed < ceiling else ceiling), completion
        raise ModelError(f"{refusals[-1]} It refuses even a short question. Check the model's name and --extra-body.")

    def _read(self, prompt: Prompt) -> Reading:
        completion = self._complete(prompt, self._ceiling)
        first = self._first
        if completion.model != first.model:
            raise ModelError(f"the host changed its model from {first.model} to {completion.model}. Name one version.")
        choice = completion.choices[0]
        if choice.finish_reason in ("stop", "content_filter") and not choice.message.content and not _listed(choice):
            raise RequestFailedError(f"the host ended its answer ({choice.finish_reason}) before any token.")
        reading = self._next_token(prompt, completion).reading((completion.usage or _Usage()).prompt_tokens)
        if completion.provider == first.provider:
            return reading
        message = (
            f"answered by the provider {completion.provider}, and earlier by {first.provider}. Providers differ in "
            "precision and template. Pin one: --model openrouter:NAME@PROVIDER"
        )
        return replace(reading, warnings=(*reading.warnings, Notice("provider_changed", message)))

    def _mass(self, prompt: Prompt) -> float:
        return float(self._next_token(prompt, self._complete(prompt, self._ceiling)).label_mass)

    def _complete(self, prompt: Prompt, top: int) -> _Completion:
        return self._send(prompt, [image.data_uri() for image in prompt.images], top)

    def _send(self, prompt: Prompt, images: Sequence[str], top: int) -> _Completion:
        if self._max_spend is not None and self.spent >= self._max_spend:
            raise ModelError(f"spent ${self.spent:g}, which reaches --max-spend. Run again to spend as much more.")
        unsent = iter(images)
        messages = [{"role": m.role, "content": _content(m.content, unsent)} for m in prompt.messages]
        # Some hosts report probabilities after the sampler, and these settings leave them as they were.
        body = {"messages": messages, "logprobs": True, "top_logprobs": top, "temperature": 1, "top_p": 1}
        body = self.service.endpoint.extended({**body, **self._fields})
        completion = self.service.call("/chat/completions", _Completion, body)
        cost = (completion.usage or _Usage()).cost
        if cost is None and self._max_spend is not None:
            raise ModelError("the host does not say what a request costs, so --max-spend cannot be kept. Leave it out.")
        with self._spending:
            self.spent += cost or 0.0
        return completion

    def _next_token(self, prompt: Prompt, completion: _Completion) -> NextToken:
        alternatives = _listed(completion.choices[0])
        found = NextToken.of(prompt.labels, [(a.token.lstrip(_SPACE_MARKS), a.logprob) for a in alternatives])
        if not found.listed:
            what = "only placeholders for log-probabilities" if alternatives else "no log-probabilities"
            provider = f" (provider {completion.provider})" if completion.provider else ""
            raise ModelError(
                f"{self.service.endpoint.url}{provider} answered with {what}, and decisions are read from them. "
                "Choose a model and host that support top_logprobs, and switch thinking off with --extra-body."
            )
        return found


def _content(text: str, images: Iterator[str]) -> object:
    """Text, or where it has slots, parts."""
    first, *rest = _CONTROL_START.sub("\\g<0>\u200b", text).split(IMAGE_SLOT)
    if not rest:
        return first
    parts: list[dict[str, object]] = [{"type": "text", "text": first}]
    for piece in rest:
        parts += [{"type": "image_url", "image_url": {"url": next(images)}}, {"type": "text", "text": piece}]
    return [part for part in parts if part.get("text") != ""]


def _listed(choice: _Choice) -> list[_Alternative]:
    positions = choice.logprobs.content if choice.logprobs else None
    return (positions[0].top_logprobs or []) if positions else []
