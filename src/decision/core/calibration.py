"""The calibration file: temperatures, the thresholds that say which answers are automated, and those of sets."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from decision.core.answers import Notice
from decision.core.automation import Automation, OptionLimits
from decision.core.profile import Profile
from decision.core.provenance import Provenance
from decision.core.questions import QuestionType
from decision.core.scores import Temperatures
from decision.core.state_recipe import StateRecipe
from decision.support.errors import InputError
from decision.support.storage import write_text

Temperature = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Share = Annotated[float, Field(gt=0, lt=1)]
Least = Annotated[float | None, Field(ge=0, le=1)]  # A threshold's probability. None when nothing is certified.
BySize = dict[str, tuple[tuple[int, int, Temperature], ...]]  # By type: fewest options, most options, temperature.


class QuestionTemperature(BaseModel, frozen=True):
    name: str  # For people. The fingerprint decides where it applies.
    temperature: Temperature


class Threshold(BaseModel, frozen=True):
    max_error: Share
    questions: tuple[str, ...]  # Fingerprints.
    min_probability: Least
    tolerance: int = Field(default=0, ge=0)  # By how many levels a score may be off and still be right.
    by_option: dict[str, Least] = {}  # For options whose precision needs more at this level than by itself.


class OptionThreshold(BaseModel, frozen=True):
    """On one option's probability: for a precision a floor of ``OptionLimits``, and for a recall a ceiling."""

    questions: tuple[str, ...]  # Fingerprints.
    name: str = ""  # The question's, for people.
    option: str
    min_precision: Share | None = Field(default=None, exclude_if=lambda share: share is None)
    min_recall: Share | None = Field(default=None, exclude_if=lambda share: share is None)
    min_probability: Least

    @model_validator(mode="after")
    def _has_one_target(self) -> Self:
        if (self.min_precision is None) == (self.min_recall is None):
            raise ValueError("expected either min_precision or min_recall")
        return self

    @property
    def target(self) -> float:
        return self.min_precision or self.min_recall or 0.0

    @property
    def max_error(self) -> float:
        return round(1 - self.target, 12)


class SetThreshold(BaseModel, frozen=True):
    coverage: Share
    questions: tuple[str, ...]  # Fingerprints.
    min_probability: Least  # Of an option that stays in the set.
    labels: int = Field(default=0, ge=0)  # The independent ones that it rests on.


class Guarantees(BaseModel, frozen=True):
    """What a calibration certifies. A run keeps those that were in force."""

    thresholds: tuple[Threshold, ...] = ()
    option_thresholds: tuple[OptionThreshold, ...] = ()
    answer_sets: tuple[SetThreshold, ...] = ()
    why_uncertified: str | None = None  # For a model that was never judged on random rows.

    def guarantees(self) -> dict[str, Any]:
        """These fields, to put in force in another record."""
        return {name: getattr(self, name) for name in Guarantees.model_fields}

    def automation(self, max_error: float | None) -> Automation:
        """The option thresholds apply at every error level, and without one."""
        at_level = [each for each in self.thresholds if each.max_error == max_error]
        return Automation(
            {} if max_error is None else certificates(self.thresholds, max_error),
            warnings=(Notice("uncertified", self.why_uncertified),) if self.why_uncertified and max_error else (),
            by_option=option_limits(self.option_thresholds, at_level),
            limits_error=max_error is not None,
        )

    @property
    def tolerance(self) -> int:
        return max((each.tolerance for each in self.thresholds), default=0)

    @property
    def coverages(self) -> list[float]:
        return sorted({each.coverage for each in self.answer_sets})

    def set_floors(self) -> dict[str, dict[float, float]]:
        """By fingerprint and coverage, where the labels were enough."""
        found: dict[str, dict[float, float]] = {}
        for each in self.answer_sets:
            if each.min_probability is not None:
                for fingerprint in each.questions:
                    found.setdefault(fingerprint, {})[each.coverage] = each.min_probability
        return found


class Calibration(Guarantees, frozen=True):
    format: Literal[1, 2] = 2
    provenance: Provenance
    state_recipe: StateRecipe | None = None  # None in format 1, where any state is taken.
    temperatures: dict[QuestionType, Temperature]
    by_size: BySize = {}  # A publisher's, for the types that were not fitted.
    questions: dict[str, QuestionTemperature] = {}  # By fingerprint.
    fitted_on: tuple[str, ...] = ()  # State hashes.
    drift_reference: dict[str, Profile] = {}  # By unordered fingerprint. Empty in format 1.

    @cached_property
    def in_force(self) -> Temperatures:
        by_question = {fingerprint: entry.temperature for fingerprint, entry in self.questions.items()}
        return Temperatures({str(kind): value for kind, value in self.temperatures.items()}, by_question, self.by_size)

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


def option_limits(thresholds: Sequence[OptionThreshold], at_level: Sequence[Threshold] = ()) -> dict[str, OptionLimits]:
    """By fingerprint."""
    stricter = {fingerprint: each.by_option for each in at_level for fingerprint in each.questions}
    found = {}
    for fingerprint in {fingerprint for each in thresholds for fingerprint in each.questions}:
        own = [each for each in thresholds if fingerprint in each.questions]
        found[fingerprint] = OptionLimits(
            {each.option: each.min_probability for each in own if each.min_precision} | stricter.get(fingerprint, {}),
            {each.option: each.min_probability for each in own if each.min_recall},
        )
    return found


def no_calibration(flag: str = "--max-error") -> InputError:
    return InputError(
        f"{flag} needs a calibration, and this model has none. Pass --calibration FILE, or the --adapter "
        "whose folder holds one. `decision calibrate` makes them."
    )


def require_level(levels: Iterable[float], level: float, flag: str = "--max-error") -> None:
    if level not in (levels := sorted(levels)):
        subject = "error level" if flag == "--max-error" else flag.removeprefix("--")
        offered = f"only for {' and '.join(f'{each:g}' for each in levels)}" if levels else f"for no {subject}"
        raise InputError(
            f"{flag} is {level:g}, but the calibration has thresholds {offered}. "
            f"Run: decision calibrate RUN {flag} {level:g}"
        )


def write_calibration(path: Path, calibration: Calibration) -> None:
    write_text(path, calibration.model_dump_json(indent=2) + "\n")
