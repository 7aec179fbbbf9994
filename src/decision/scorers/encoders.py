"""What the scorers on small encoders share."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import ClassVar

from decision.core.answers import Notice
from decision.core.encoding import TextEncoder
from decision.core.provenance import Provenance
from decision.core.seams import Scorer, ScorerInfo
from decision.support.errors import InputError


class EncoderScorer(Scorer):
    reading: ClassVar[str]  # Provenance's ``prompt``.
    version: ClassVar[int] = 1  # It rises whenever the texts that the model reads, or their scores, change.
    caveat: ClassVar[Notice | None] = None

    def __init__(self, name: str, encoder: TextEncoder, provenance: Callable[[], Provenance]) -> None:
        self.encoder = encoder
        self.info = ScorerInfo(name, encoder.runtime, uncalibrated=self.caveat)
        self._provenance = provenance

    @cached_property
    def provenance(self) -> Provenance:
        runtime = self.info.runtime
        where = {"backend": runtime.backend, "device": runtime.device, "precision": runtime.precision}
        return self._provenance().model_copy(update={"prompt": self.reading, "prompt_version": self.version, **where})

    def close(self) -> None:
        self.encoder.close()

    def cannot_answer(self, question_name: str, why: str) -> InputError:
        return InputError(f"{self.info.name} {why}", ("questions", question_name))


def uncalibrated(source: str) -> Notice:
    remedy = "Fit them to your labels with decision calibrate, or train a head."
    return Notice("uncalibrated", f"these probabilities only rank the options: they come from {source}. {remedy}")


def one_of_each(warnings: Iterable[Notice]) -> tuple[Notice, ...]:
    return tuple({warning.code: warning for warning in warnings}.values())
