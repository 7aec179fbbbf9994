"""What an agreement study found. Imports no torch."""

from dataclasses import dataclass
from pathlib import Path

from decision.analysis.compare.comparison import Agreement, Comparison
from decision.quantize.verdict import Loss, Verdict
from decision.runs.run import RunInfo


@dataclass(frozen=True)
class MarginBand:
    """The decisions where the base's lead over its runner-up is at least ``low``, and less than the next band's."""

    low: float
    high: float
    agreement: Agreement


@dataclass(frozen=True)
class Measured:
    """One precision."""

    info: RunInfo
    folder: Path
    weight_bytes: int
    peak_bytes: int
    decisions_per_second: float | None  # None where a figure would mislead.
    batching: Comparison  # Of the same model in batches and one request at a time, on a sample.


@dataclass(frozen=True)
class Layers:
    converted: int
    skipped: dict[str, tuple[str, ...]]  # Matrices' names, by the reason.
    bf16_bytes: int  # This and the next are of the converted layers.
    converted_bytes: int


@dataclass(frozen=True)
class Study:
    recipe: str
    emulated: bool
    hardware: str
    folder: Path
    base: Measured
    quantized: Measured
    comparison: Comparison
    margins: tuple[MarginBand, ...]
    reused: bool  # The base's answers are an earlier run's.
    calibrated: bool
    base_answers: int  # How many different options the base ever chose, by position.
    failed: int  # Decisions that either precision could not answer.
    failed_in_both: int
    layers: Layers
    min_agreement: float | None
    max_accuracy_drop: float | None  # As given. Only then does the verdict decide whether the study passes.
    loss: Loss
    saved: Path | None = None

    @property
    def answered_alike(self) -> float:
        """Agreement, but without credit for the decisions that both precisions failed."""
        return (self.comparison.paired - self.comparison.flips - self.failed_in_both) / self.comparison.paired

    @property
    def agrees_enough(self) -> bool:
        return self.failed == self.failed_in_both and self.answered_alike >= (self.min_agreement or 0)

    @property
    def verdict(self) -> Verdict:
        return self.loss.verdict if self.agrees_enough else "not_safe"

    @property
    def passed(self) -> bool:
        """Whether it meets the limits that were given."""
        return self.agrees_enough if self.max_accuracy_drop is None else self.verdict == "safe"

    @property
    def speedup(self) -> float | None:
        before, after = self.base.decisions_per_second, self.quantized.decisions_per_second
        return after / before if before and after else None
