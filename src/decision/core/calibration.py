"""The calibration file: temperatures, and the thresholds above which an answer may be automated."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from decision.core.provenance import Provenance
from decision.core.questions import QuestionType
from decision.core.scores import Temperatures
from decision.core.storage import read_stored

Temperature = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class QuestionTemperature(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str  # For people. The fingerprint decides where it applies.
    temperature: Temperature


class Threshold(BaseModel):
    model_config = ConfigDict(frozen=True)

    max_error: float = Field(gt=0, lt=1)
    questions: tuple[str, ...]  # Fingerprints.
    min_probability: float | None = Field(ge=0, le=1)  # None when nothing is certified.


class Calibration(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: Literal[1] = 1
    provenance: Provenance
    temperatures: dict[QuestionType, Temperature]
    questions: dict[str, QuestionTemperature] = {}  # By fingerprint.
    thresholds: tuple[Threshold, ...] = ()
    fitted_on: tuple[str, ...] = ()  # State hashes.

    @cached_property
    def in_force(self) -> Temperatures:
        by_question = {fingerprint: entry.temperature for fingerprint, entry in self.questions.items()}
        return Temperatures({str(kind): value for kind, value in self.temperatures.items()}, by_question)


def read_calibration(path: Path) -> Calibration:
    return read_stored(path, Calibration)
