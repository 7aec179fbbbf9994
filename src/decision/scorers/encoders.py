"""What the scorers on small encoders share."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from decision.core.answers import Notice
from decision.core.encoding import TextEncoder, Vectors
from decision.core.provenance import Provenance
from decision.core.questions import Question
from decision.core.requests import Request
from decision.core.scores import Floats, Scores
from decision.core.seams import Hidden, Scored, Scorer, ScorerInfo
from decision.scorers.option_texts import state_text
from decision.support.errors import DecisionError, InputError, LimitError

UNFAMILIAR = Notice("unfamiliar", "the state is unlike the rows that the head was trained on. Its answer is a guess.")


class EncoderScorer(Scorer):
    reading: ClassVar[str]  # Provenance's ``prompt``.
    version: ClassVar[int] = 1  # It rises whenever the texts that the model reads, or their scores, change.
    caveat: ClassVar[Notice | None] = None

    def __init__(self, name: str, encoder: TextEncoder, provenance: Callable[[], Provenance]) -> None:
        self.encoder = encoder
        self.info = ScorerInfo(
            name, encoder.runtime, uncalibrated=self.caveat, overlaps=encoder.overlaps, relevance=self.relevance
        )
        self._provenance = provenance

    @staticmethod
    def relevance(logits: Floats) -> Floats:
        """From the logits of a rank's candidates to the log-odds that each fits."""
        return logits

    @cached_property
    def provenance(self) -> Provenance:
        runtime = self.info.runtime
        where = {"backend": runtime.backend, "device": runtime.device, "precision": runtime.precision}
        return self._provenance().model_copy(update={"prompt": self.reading, "prompt_version": self.version, **where})

    def close(self) -> None:
        self.encoder.close()

    def cannot_answer(self, question_name: str, why: str) -> InputError:
        return InputError(f"{self.info.name} {why}", ("questions", question_name))


@dataclass(frozen=True, slots=True)
class VectorReader:
    """How one question is answered from a state's vector."""

    logits: Callable[[Vectors], Vectors]  # From [width] to [options].
    unfamiliar_at: int | None = None  # The place in the vector that is 1 for an unfamiliar state.


def score_vectors(
    encoder: TextEncoder, requests: Sequence[Request], reader_of: Callable[[str, Question], VectorReader]
) -> list[Scored | DecisionError]:
    """Each state is read once, whatever its questions. ``reader_of`` raises for a question that has no answer."""
    known: dict[str, VectorReader] = {}  # By fingerprint.
    texts: list[str | DecisionError] = []
    for request in requests:
        try:
            for name, question in request.questions.items():
                if question.fingerprint not in known:
                    known[question.fingerprint] = reader_of(name, question)
            texts.append(state_text(request.state))
        except DecisionError as error:
            texts.append(error)
    distinct = list(dict.fromkeys(text for text in texts if isinstance(text, str)))
    found = dict(zip(distinct, encoder.pooled(distinct), strict=True))
    return [
        _scored(request, found[text], known) if isinstance(text, str) else text
        for request, text in zip(requests, texts, strict=True)
    ]


def _scored(
    request: Request, found: Hidden | DecisionError, readers: dict[str, VectorReader]
) -> Scored | DecisionError:
    if isinstance(found, DecisionError):
        return found.under("state")
    vector, scores, unfamiliar = found.states[0], {}, []
    for name, question in request.questions.items():
        reader = readers[question.fingerprint]
        scores[name] = Scores(reader.logits(vector).astype(np.float64))
        if reader.unfamiliar_at is not None and vector[reader.unfamiliar_at]:
            unfamiliar.append(name)
    warnings = (*found.warnings, UNFAMILIAR) if unfamiliar else found.warnings
    return Scored(scores, found.tokens, warnings, frozenset(unfamiliar))


def state_tokens(encoder: TextEncoder, request: Request) -> list[int]:
    """As ``Scorer.prompt_tokens``, for a model that reads the state once."""
    with suppress(LimitError):  # Scoring refuses it.
        return encoder.count_tokens([state_text(request.state)])
    return [0]


def uncalibrated(source: str) -> Notice:
    remedy = "Fit them to your labels with decision calibrate, or train a head on them."
    return Notice("uncalibrated", f"these probabilities only rank the options: they come from {source}. {remedy}")


def one_of_each(warnings: Iterable[Notice]) -> tuple[Notice, ...]:
    return tuple({warning.code: warning for warning in warnings}.values())
