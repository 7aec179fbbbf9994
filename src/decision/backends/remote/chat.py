"""Any server with OpenAI's ``/chat/completions``, read through ``top_logprobs``."""

import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from decision.backends.remote.backend import NextToken, RemoteBackend, probe_images
from decision.backends.remote.completion import Completion
from decision.backends.remote.service import RefusedError, RequestFailedError, Service
from decision.backends.remote.truncation import TruncationGuard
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


class _NoProbabilitiesError(ModelError):
    """The host answered, but not with what decisions are read from."""


class ChatBackend(RemoteBackend):
    def __init__(
        self,
        service: Service,
        engine: str,
        dialects: Sequence[Mapping[str, Any]],
        probe: Prompt,
        max_spend: float | None,
    ) -> None:
        """``probe`` is sent now, to learn the host's limits before a job starts.

        Each of ``dialects`` is a set of fields. The first under which the probe is answered goes into every request.
        """
        super().__init__(service)
        self.runtime = Runtime(engine)
        self.spent = 0.0
        self._probe = probe
        self._max_spend = max_spend
        self._spending = threading.Lock()
        self._ceiling, self._first = self._find_dialect(dialects)
        self.max_labels = min(self._ceiling, len(LETTERS))
        self.served_model = self._first.model
        self._truncation = TruncationGuard(service, self._first, lambda prompt: self._complete(prompt, self._ceiling))

    def image_obstacle(self) -> str | None:
        return self._image_obstacle

    @cached_property
    def _image_obstacle(self) -> str | None:
        *earlier, last = self._probe.messages
        prompt = replace(self._probe, messages=(*earlier, replace(last, content=IMAGE_SLOT + last.content)))
        return probe_images(lambda image: self._send(prompt, [image], self._ceiling))

    def _find_dialect(self, dialects: Sequence[Mapping[str, Any]]) -> tuple[int, Completion]:
        """Sets the fields, and gives the host's ceiling and its answer to the probe."""
        refusals: list[str] = []
        unreadable: ModelError | None = None
        for self._fields in dialects:
            try:
                ceiling, completion = self._find_ceiling()
                if not (first := self._next_token(self._probe, completion)).label_mass:
                    raise _NoProbabilitiesError(first.no_label_message())
            except RefusedError as error:
                refusals.append(error.message)
            except _NoProbabilitiesError as error:
                unreadable = unreadable or error
            else:
                return ceiling, completion
        if unreadable:
            raise unreadable
        said = " ".join(dict.fromkeys(refusals))
        raise ModelError(f"{said} It refuses even a short question. Check the model's name and --extra-body.")

    def _find_ceiling(self) -> tuple[int, Completion]:
        chosen = self.service.endpoint.extra_body.get("top_logprobs")
        if chosen is not None:
            if not isinstance(chosen, int) or chosen < 2:
                fault = f"'top_logprobs' must be a whole number from 2, not {quote(chosen)}."
                raise InputError(fault, ("extra_body",))
            return chosen, self._complete(self._probe, chosen)
        highest, *between, lowest = CEILINGS
        try:
            ceiling, completion = highest, self._complete(self._probe, highest)
        except RefusedError:  # If the lowest is refused too, the cause is another.
            ceiling, completion = lowest, self._complete(self._probe, lowest)
            for each in between:
                with suppress(RefusedError):
                    ceiling, completion = each, self._complete(self._probe, each)
                    break
        listed = len(self._next_token(self._probe, completion).listed)
        # Some hosts cut the list short and say nothing. Any other count may be this one prompt's doing.
        return (min(listed, ceiling) if listed in CEILINGS else ceiling), completion

    def _read(self, prompt: Prompt) -> Reading:
        completion = self._complete(prompt, self._ceiling)
        first = self._first
        if completion.model != first.model:
            raise ModelError(f"the host changed its model from {first.model} to {completion.model}. Name one version.")
        self._truncation.require_whole(prompt, completion)
        choice = completion.choices[0]
        if choice.finish_reason in ("stop", "content_filter") and not (
            choice.message.content or completion.alternatives
        ):
            raise RequestFailedError(f"the host ended its answer ({choice.finish_reason}) before any token.")
        reading = self._next_token(prompt, completion).reading(completion.prompt_tokens)
        if completion.provider == first.provider:
            return reading
        message = (
            f"answered by the provider {completion.provider}, and earlier by {first.provider}. Providers differ in "
            "precision and template. Pin one: --model openrouter:NAME@PROVIDER"
        )
        return replace(reading, warnings=(*reading.warnings, Notice("provider_changed", message)))

    def _mass(self, prompt: Prompt) -> float:
        return float(self._next_token(prompt, self._complete(prompt, self._ceiling)).label_mass)

    def _complete(self, prompt: Prompt, top: int) -> Completion:
        return self._send(prompt, [image.data_uri() for image in prompt.images], top)

    def _send(self, prompt: Prompt, images: Sequence[str], top: int) -> Completion:
        if self._max_spend is not None and self.spent >= self._max_spend:
            raise ModelError(f"spent ${self.spent:g}, which reaches --max-spend. Run again to spend as much more.")
        unsent = iter(images)
        messages = [{"role": m.role, "content": _content(m.content, unsent)} for m in prompt.messages]
        # Some hosts report probabilities after the sampler, and these settings leave them as they were.
        body = {"messages": messages, "logprobs": True, "top_logprobs": top, "temperature": 1, "top_p": 1}
        body = self.service.endpoint.extended({**body, **self._fields})
        completion = self.service.call("/chat/completions", Completion, body)
        cost = completion.usage.cost if completion.usage else None
        if cost is None and self._max_spend is not None:
            raise ModelError("the host does not say what a request costs, so --max-spend cannot be kept. Leave it out.")
        with self._spending:
            self.spent += cost or 0.0
        return completion

    def _next_token(self, prompt: Prompt, completion: Completion) -> NextToken:
        alternatives = completion.alternatives
        found = NextToken.of(prompt.labels, [(a.token.lstrip(_SPACE_MARKS), a.logprob) for a in alternatives])
        if not found.listed:
            what = "only placeholders for log-probabilities" if alternatives else "no log-probabilities"
            provider = f" (provider {completion.provider})" if completion.provider else ""
            raise _NoProbabilitiesError(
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
