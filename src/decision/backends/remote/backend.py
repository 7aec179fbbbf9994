"""What the remote letter backends share: one HTTP request a prompt, and logits from a reply that may lack labels."""

import base64
import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import PIL.Image

from decision.backends.remote.service import RefusedError, RequestFailedError, Service
from decision.backends.text.tokenizer import PromptTokenizer, Tokens
from decision.core.answers import Notice
from decision.core.images import Image
from decision.core.prompts import Prompt
from decision.core.seams import Backend, Reading
from decision.support.errors import DecisionError, or_raise, quote

_PLACEHOLDER = -9000.0  # Hosts write -9999, or the like, for a log-probability that they did not compute.
_NEGLIGIBLE_SHARE = 0.001
_LEAST_LEFT_OVER = 1e-6  # What rounding may hide of the probability that a reply leaves unlisted.


@dataclass(frozen=True)
class NextToken:
    """The part of the next token's distribution that a reply lists."""

    labels: Sequence[float | None]  # Log-probabilities, None for a label that is not listed.
    listed: Sequence[float]  # Those of every listed token.
    likeliest: str

    @classmethod
    def of(cls, labels: Sequence[str], entries: Sequence[tuple[str, float | None]]) -> Self:
        """From (token, log-probability) entries. Entries that name the same token add up."""
        known = [(token, value) for token, value in entries if value is not None and _PLACEHOLDER < value < math.inf]
        totals: dict[str, float] = {}
        for token, value in known:
            totals[token] = float(np.logaddexp(totals.get(token, -math.inf), value))
        likeliest = max(totals, key=totals.__getitem__, default="")
        return cls([totals.get(label) for label in labels], [value for _, value in known], likeliest)

    @property
    def label_mass(self) -> float:
        return sum(math.exp(min(value, 0.0)) for value in self.labels if value is not None)

    def reading(self, tokens: int) -> Reading:
        """A label that is not listed gets the most that it could have, and the row is flagged if that matters."""
        missing = self.labels.count(None)
        if missing == len(self.labels):
            raise RequestFailedError(self.no_label_message())
        if not missing:
            return Reading(np.array(self.labels, np.float32), tokens)
        left_over = max(1 - sum(math.exp(min(value, 0.0)) for value in self.listed), _LEAST_LEFT_OVER)
        most = min(*self.listed, math.log(left_over / missing))
        logits = np.array([most if value is None else value for value in self.labels], np.float32)
        share = missing * math.exp(most - float(np.logaddexp.reduce(logits)))
        message = (
            f"the host listed no probability for {missing} of {len(self.labels)} options. Together they have at most "
            f"{share:.1%}, which they were given in equal parts."
        )
        return Reading(logits, tokens, (Notice("missing_labels", message),) if share >= _NEGLIGIBLE_SHARE else ())

    def no_label_message(self) -> str:
        return (
            f"no option letter is among the model's {len(self.listed)} likeliest first tokens; the likeliest is "
            f"{quote(self.likeliest)}. If the model thinks first, switch that off with --extra-body."
        )


class RemoteBackend(Backend):
    def __init__(self, service: Service) -> None:
        self.service = service
        self.concurrency = service.endpoint.connections

    @abstractmethod
    def _read(self, prompt: Prompt) -> Reading: ...

    @abstractmethod
    def _mass(self, prompt: Prompt) -> float: ...

    def read(self, prompts: Sequence[Prompt]) -> list[Reading | DecisionError]:
        return self.service.map(self._read, prompts)

    def label_mass(self, prompts: Sequence[Prompt]) -> list[float]:
        return [mass for mass in self.service.map(self._mass, prompts) if isinstance(mass, float)]

    def close(self) -> None:
        self.service.close()


class TokenBackend(RemoteBackend):
    """For a server that takes token ids. A prompt's labels are the first few of ``label_ids``."""

    def __init__(self, service: Service, tokenizer: PromptTokenizer, label_ids: Sequence[int]) -> None:
        super().__init__(service)
        self.tokenizer = tokenizer
        self.label_ids = list(label_ids)
        self.max_labels = len(label_ids)

    @abstractmethod
    def _next_token(self, ids: list[int], labels: list[int], *, whole_vocabulary: bool) -> Mapping[int, float | None]:
        """Log-probabilities by token id. They need only be right among the labels, unless ``whole_vocabulary``."""

    def count_tokens(self, prompts: Sequence[Prompt]) -> list[int]:
        return [len(self._tokens(prompt).ids) for prompt in prompts]

    def _read(self, prompt: Prompt) -> Reading:
        tokens = self._tokens(prompt)
        reading = self._ask(prompt, tokens, whole_vocabulary=False).reading(len(tokens.ids))
        return replace(reading, warnings=tokens.warnings + reading.warnings)

    def _mass(self, prompt: Prompt) -> float:
        return float(self._ask(prompt, self._tokens(prompt), whole_vocabulary=True).label_mass)

    def _ask(self, prompt: Prompt, tokens: Tokens, *, whole_vocabulary: bool) -> NextToken:
        labels = self.label_ids[: len(prompt.labels)]
        found = self._next_token(tokens.ids, labels, whole_vocabulary=whole_vocabulary)
        return NextToken.of([f"#{id_}" for id_ in labels], [(f"#{id_}", value) for id_, value in found.items()])

    def _tokens(self, prompt: Prompt) -> Tokens:
        return or_raise(self.tokenizer.encode([prompt])[0])


_DAMAGED = "data:image/png;base64," + base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(64)).decode()


def probe_images(send: Callable[[str], object]) -> str | None:
    """The obstacle, if any. ``send`` asks about one data URI. A server that looks refuses only the damaged one."""
    try:
        send(Image.of_picture(PIL.Image.new("RGB", (64, 64), "red")).data_uri())
    except (RefusedError, RequestFailedError) as error:
        return f"refused a trial image ({error.message.rstrip('.')})"
    try:
        send(_DAMAGED)
    except (RefusedError, RequestFailedError):
        return None
    return "ignores images (it answered about a damaged one)"
