"""The two seams: a scorer answers requests with raw scores, and a backend reads label logits for the letter scorer."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from decision.core.answers import Notice
from decision.core.prompts import Prompt
from decision.core.provenance import Provenance
from decision.core.questions import Question
from decision.core.requests import Request
from decision.core.scores import Floats, Scores, Temperatures
from decision.core.state_recipe import StateRecipe
from decision.support.errors import DecisionError, InputError


def estimate_tokens(text: str) -> int:
    """For when the tokenizer is out of reach."""
    return len(text) // 4 + 1


TEXT_ONLY = "reads text only"


def no_images(model: str, obstacle: str) -> InputError:
    remedy = "Leave them out, or use a Qwen3.5, StartLux-Decision, Gemma 4 or SmolVLM checkpoint in PyTorch."
    return InputError(f"{model} {obstacle}, so it cannot be asked about images. {remedy}", ("images",))


def no_audio(model: str) -> InputError:
    remedy = "Leave it out, or use a Gemma 4 checkpoint with an audio config, such as E2B, in PyTorch."
    return InputError(f"{model} does not hear audio. {remedy}", ("audio",))


@dataclass(frozen=True, slots=True)
class Scored:
    """A scorer's result for one request."""

    scores: Mapping[str, Scores]  # By question name, in the request's order.
    input_tokens: int
    warnings: tuple[Notice, ...] = ()
    unfamiliar: frozenset[str] = frozenset()  # The questions for which this state is unlike a trained head's rows.
    escalated: frozenset[str] = frozenset()  # The questions that a cascade's second model answered.


@dataclass(frozen=True)
class Runtime:
    """What runs the model. None where that is another program's business."""

    backend: str
    device: str | None = None
    precision: str | None = None
    fast_kernels: bool | None = None  # False when something slower stands in for the fast path or its kernels.


@dataclass(frozen=True)
class ScorerInfo:
    """What a scorer is. One that wraps another starts from that one's record, and changes fields with ``replace``."""

    name: str  # The model, as the user named it.
    runtime: Runtime
    concurrency: int = 1  # The requests that it takes to keep all of its workers or connections busy.
    temperatures: Temperatures = field(default_factory=Temperatures)  # The checkpoint's own.
    questions_with_heads: frozenset[str] = frozenset()  # Fingerprints of those that a head answers, and not letters.
    # By unordered fingerprint, and as they were trained: those whose head answers them in any order of the options.
    trained_questions: Mapping[str, Question] = field(default_factory=dict)
    stored_questions: Mapping[str, Question] = field(default_factory=dict)  # By name, for requests that give none.
    trained_on: frozenset[str] = frozenset()  # Hashes of an adapter's training rows, which certify nothing.
    state_recipe: StateRecipe | None = None  # By which an adapter's training rows became states.
    checks_none: bool = False  # Whether it can offer a choice's "None of the above".
    members: tuple[str, str] | None = None  # The names of a cascade's two models.
    members_calibrated_on: frozenset[str] = frozenset()  # State hashes of the rows that gave those their temperatures.
    uncalibrated: Notice | None = None  # For answers without a head or a calibration, where raw scores only rank.
    heads_only_rank: bool = False  # Whether that goes for its heads too, since no label shaped them.
    hears_audio: bool = False
    # Whether several threads may score at once, and so quickly that a job gains by reading and writing meanwhile.
    overlaps: bool = False
    # From its logits for a rank's candidates to the log-odds that each fits. None where it must be asked in words.
    relevance: Callable[[Floats], Floats] | None = None


class Scorer(ABC):
    """``provenance`` and ``image_obstacle`` are not in ``info``, since they may hash weights or ask a server."""

    info: ScorerInfo

    @property
    @abstractmethod
    def provenance(self) -> Provenance:
        """What produces the scores, to be stored beside them."""

    @abstractmethod
    def score(self, requests: Sequence[Request]) -> list[Scored | DecisionError]:
        """One result a request. A request's own fault is returned; a fault that would meet every request is raised."""

    def image_obstacle(self) -> str | None:
        """Why this scorer cannot read images, in words that follow its name. None when it can."""
        return TEXT_ONLY

    def refusal(self, request: Request) -> InputError | None:
        if not self.info.checks_none and (asking := [name for name, q in request.questions.items() if q.checks_none]):
            remedy = "Leave out none_check and allow_none, and list an option of your own."
            return InputError(
                f"{self.info.name} cannot be offered 'None of the above'. {remedy}", ("questions", asking[0])
            )
        if request.has_audio and not self.info.hears_audio:
            return no_audio(self.info.name)
        obstacle = self.image_obstacle() if request.images else None
        return no_images(self.info.name, obstacle) if obstacle else None

    def score_or_refuse(self, requests: Sequence[Request]) -> list[Scored | DecisionError]:
        """``score``, but images never reach a scorer that would answer without looking at them."""
        refusals = [self.refusal(request) for request in requests]
        readable = [request for request, refusal in zip(requests, refusals, strict=True) if refusal is None]
        results = iter(self.score(readable) if readable else ())
        return [refusal or next(results) for refusal in refusals]

    def prompt_tokens(self, request: Request) -> list[int]:
        """The length of each prompt of the request's first round, without running the model. Safe from any thread."""
        return [estimate_tokens(json.dumps([request.state, q.to_wire()])) for q in request.questions.values()]

    def letter_mass(self, requests: Sequence[Request]) -> list[float]:
        """For each question that can tell, the probability that the model's next token is one of its labels."""
        return []

    def is_alive(self) -> bool:
        """False while a process that was started to run the model is dead or not yet ready. Safe from any thread."""
        return True

    def close(self) -> None:  # noqa: B027
        """Release the model, and any process or connection."""


@dataclass(frozen=True, slots=True)
class Reading:
    """A backend's result for one prompt."""

    logits: NDArray[np.float32]  # [labels]
    tokens: int
    warnings: tuple[Notice, ...] = ()


@dataclass(frozen=True)
class Layers:
    """The hidden states that a backend offers, numbered from 1 to ``depth``.

    The first ``pooled`` are an encoder's: the mean of every token's direction. The rest lie at the answer position.
    """

    depth: int
    pooled: int = 0


@dataclass(frozen=True, slots=True)
class Hidden:
    """A backend's hidden states for one prompt."""

    states: NDArray[np.float32]  # [layers, width]
    tokens: int
    warnings: tuple[Notice, ...] = ()


class Backend(ABC):
    max_labels: int  # How many labels one prompt may have.
    runtime: Runtime
    concurrency: int = 1  # The prompts that it takes to keep all of its connections busy.
    hears_audio = False
    layers: Layers | None = None  # None where hidden states are out of reach.

    @abstractmethod
    def read(self, prompts: Sequence[Prompt]) -> list[Reading | DecisionError]:
        """One result a prompt. A prompt's own fault is returned; a fault that would meet every prompt is raised."""

    def image_obstacle(self) -> str | None:
        """Why it cannot read images, in words that follow the model's name. It is then given no prompt with any."""
        return TEXT_ONLY

    def hidden_states(self, prompts: Sequence[Prompt], layers: Sequence[int]) -> list[Hidden | DecisionError]:
        """One result or fault a prompt. The forward may stop at the deepest of ``layers``."""
        raise InputError(f"the {self.runtime.backend} backend offers no hidden states.")

    def count_tokens(self, prompts: Sequence[Prompt]) -> list[int]:
        return [estimate_tokens("".join(message.content for message in prompt.messages)) for prompt in prompts]

    def label_mass(self, prompts: Sequence[Prompt]) -> list[float]:
        """The labels' share of the whole vocabulary's probability, for each prompt that can be read."""
        return []

    def is_alive(self) -> bool:
        """False while a process that was started to run the model is dead or not yet ready. Safe from any thread."""
        return True

    def close(self) -> None:  # noqa: B027
        """Release the model, and any process or connection."""
