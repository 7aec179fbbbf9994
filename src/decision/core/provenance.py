"""What produced a set of scores, and whether two such things may stand in for each other."""

import logging
from dataclasses import dataclass, replace

from pydantic import BaseModel, Field

from decision.core.scores import Temperatures
from decision.support.errors import InputError

logger = logging.getLogger(__name__)


class WideChoice(BaseModel, frozen=True):
    """How a choice with more options than labels is read in rounds."""

    group: int = Field(default=25, ge=2)
    keep: int = Field(default=3, ge=1)
    residual: float = Field(default=0.001, gt=0, lt=1)
    recurse: bool = True  # With too many survivors for a final: another round, or else only the most probable go on.


@dataclass(frozen=True)
class Difference:
    field: str
    before: object
    after: object
    binding: bool  # Whether stored scores or temperatures stop applying. Otherwise only rounding changes.

    def __str__(self) -> str:
        before, after = ("none" if value is None else value for value in (self.before, self.after))
        return f"{self.field} was {before} and is now {after}"


_ADVISORY = {"commit", "backend", "device", "precision"}  # The hashes already cover all that a commit can change.


class CascadeStep(BaseModel, frozen=True):
    """All that a cascade's scores depend on beside its first model."""

    to: "Provenance"
    below: float = Field(gt=0, le=1)
    first_temperatures: Temperatures
    second_temperatures: Temperatures

    def __str__(self) -> str:
        return f"to {self.to.model} below {self.below:g}"

    def differences(self, now: "CascadeStep") -> list[Difference]:
        own = [
            Difference(f"cascade.{field}", getattr(self, field), getattr(now, field), binding=True)
            for field in ("below", "first_temperatures", "second_temperatures")
            if getattr(self, field) != getattr(now, field)
        ]
        return [replace(each, field=f"cascade.to.{each.field}") for each in self.to.differences(now.to)] + own


class Provenance(BaseModel, frozen=True):
    model: str
    verified: bool = True  # False for remote models and imported predictions, whose weights we cannot see.
    weights: str | None = None  # This and the next four are content hashes.
    config: str | None = None
    tokenizer: str | None = None
    template: str | None = None
    processor: str | None = None  # Only of a model that reads images, and not in format 1.
    commit: str | None = None
    bidirectional: bool = False  # Whether its full-attention layers see the whole prompt.
    prompt: str | None = None
    prompt_version: int | None = None
    rotations: int = 1
    wide_choice: WideChoice | None = None
    letter_bias: tuple[float, ...] | None = None
    prior_debias: bool = False
    quantization: str | None = None
    adapter: str | None = None
    backend: str | None = None
    device: str | None = None
    precision: str | None = None  # Of the layers that are not quantised.
    cascade: CascadeStep | None = None

    def differences(self, now: "Provenance") -> list[Difference]:
        """How ``now`` differs from this. A name counts only where there are no weights to go by."""
        ignored = {"model"} if self.verified and now.verified else set()
        if self.processor is None or now.processor is None:
            ignored.add("processor")
        nested = []
        if self.cascade and now.cascade:
            ignored.add("cascade")
            nested = self.cascade.differences(now.cascade)
        own = [
            Difference(field, getattr(self, field), getattr(now, field), binding=field not in _ADVISORY)
            for field in type(self).model_fields
            if field not in ignored and getattr(self, field) != getattr(now, field)
        ]
        return own + nested

    def require_same(self, now: "Provenance", subject: str, remedy: str) -> None:
        """Refuse to carry ``subject``, made under this provenance, over to another; warn if only rounding changes."""
        differences = self.differences(now)
        if binding := [str(difference) for difference in differences if difference.binding]:
            raise InputError(f"{subject} was made with another model or settings: {'; '.join(binding)}. {remedy}")
        if differences:
            changes = "; ".join(map(str, differences))
            logger.warning("%s: %s. Probabilities may differ slightly.", subject, changes)
