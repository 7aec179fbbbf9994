"""The calibration file: temperatures, and the thresholds above which an answer may be automated."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from decision.core.automation import Automation
from decision.core.profile import Profile
from decision.core.provenance import Provenance
from decision.core.questions import QuestionType
from decision.core.scores import Temperatures
from decision.core.state_recipe import StateRecipe
from decision.support.errors import InputError
from decision.support.storage import write_text

Temperature = Annotated[float, Field(gt=0, allow_inf_nan=False)]
BySize = dict[str, tuple[tuple[int, int, Temperature], ...]]  # By type: fewest options, most options, temperature.


class QuestionTemperature(BaseModel, frozen=True):
    name: str  # For people. The fingerprint decides where it applies.
    temperature: Temperature


class Threshold(BaseModel, frozen=True):
    max_error: float = Field(gt=0, lt=1)
    questions: tuple[str, ...]  # Fingerprints.
    min_probability: float | None = Field(ge=0, le=1)  # None when nothing is certified.


class Calibration(BaseModel, frozen=True):
    format: Literal[1, 2] = 2
    provenance: Provenance
    state_recipe: StateRecipe | None = None  # None in format 1, where any state is taken.
    temperatures: dict[QuestionType, Temperature]
    by_size: BySize = {}  # A publisher's, for the types that were not fitted.
    questions: dict[str, QuestionTemperature] = {}  # By fingerprint.
    thresholds: tuple[Threshold, ...] = ()
    fitted_on: tuple[str, ...] = ()  # State hashes.
    drift_reference: dict[str, Profile] = {}  # By unordered fingerprint. Empty in format 1.

    @cached_property
    def in_force(self) -> Temperatures:
        by_question = {fingerprint: entry.temperature for fingerprint, entry in self.questions.items()}
        return Temperatures({str(kind): value for kind, value in self.temperatures.items()}, by_question, self.by_size)

    def automation(self, max_error: float) -> Automation:
        return Automation(certificates(self.thresholds, max_error))

    def overlap(self, state_hashes: Iterable[str]) -> int:
        """How many of these states the file was fitted on. Figures measured on them flatter the calibration."""
        fitted = frozenset(self.fitted_on)
        return sum(each in fitted for each in state_hashes)


def certificates(thresholds: Sequence[Threshold], max_error: float) -> dict[str, float]:
    """The least probability at which each certified question, by fingerprint, is automated at this error level."""
    require_level({threshold.max_error for threshold in thresholds}, max_error)
    return {
        fingerprint: threshold.min_probability
        for threshold in thresholds
        if threshold.max_error == max_error and threshold.min_probability is not None
        for fingerprint in threshold.questions
    }


def no_calibration() -> InputError:
    return InputError(
        "--max-error needs a calibration, and this model has none. Pass --calibration FILE, or the --adapter "
        "whose folder holds one. `decision calibrate` makes them."
    )


def require_level(levels: Iterable[float], max_error: float) -> None:
    if max_error not in (levels := sorted(levels)):
        offered = f"only for {' and '.join(f'{level:g}' for level in levels)}" if levels else "for no error level"
        raise InputError(
            f"--max-error is {max_error:g}, but the calibration has thresholds {offered}. "
            f"Run: decision calibrate RUN --max-error {max_error:g}"
        )


def write_calibration(path: Path, calibration: Calibration) -> None:
    write_text(path, calibration.model_dump_json(indent=2) + "\n")
