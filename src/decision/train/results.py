"""What came of a training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

from decision.analysis.intervals import Interval, share_interval
from decision.analysis.wholes.summary import WholeSummary
from decision.core.provenance import Provenance
from decision.core.scores import Indices
from decision.runs.run import Run, Source


@dataclass(frozen=True)
class Accuracy:
    n: int
    correct: int
    interval: Interval
    first_correct: int = 0  # Those whose label is the first option, which for a tag is yes.

    @classmethod
    def of(cls, answers: Indices, labels: Indices, groups: Indices) -> Self | None:
        interval = share_interval(right := answers == labels, groups)
        return interval and cls(len(right), int(right.sum()), interval, int(right[labels == 0].sum()))

    @property
    def share(self) -> float:
        return self.correct / self.n


@dataclass(frozen=True)
class CurvePoint:
    """Cross-validated accuracies when fitted on about so many rows."""

    rows: int
    head: float
    tfidf: float


@dataclass(frozen=True)
class Validation:
    step: int
    examples: int  # Seen so far, counting repeats.
    loss: float
    accuracy: float


@dataclass(frozen=True)
class HeadChoice:
    """What cross-validation chose."""

    layer: int
    depth: int
    reads_question: bool  # False for an encoder's layer, which reads the state alone.
    inverse_strength: float  # scikit-learn's C.
    option_texts: int = 0  # The options' names and descriptions that were fitted beside the rows.


@dataclass(frozen=True)
class Clusters:
    """What ``--method cluster`` did to the answers of the rows that it learned from."""

    changed: int
    zero_shot: Mapping[str, int]  # Rows by option.
    trained: Mapping[str, int]


@dataclass(frozen=True)
class QuestionResult:
    name: str | None  # None for all the questions that do not recur, together.
    training_rows: int
    judged_on: Literal["holdout", "cross-validation", "validation"]
    trained: Accuracy | None
    zero_shot: Accuracy | None  # On a sample of the same rows.
    tfidf: Accuracy | None
    labels_lacking: int  # For both training and a certificate.
    head: HeadChoice | None = None
    curve: tuple[CurvePoint, ...] = ()
    untuned: Accuracy | None = None  # Under fine-tuning: a head on the encoder as it came, on the same rows.
    clusters: Clusters | None = None


@dataclass(frozen=True)
class Candidate:
    """A model that ``--model auto`` tried."""

    model: str
    accuracy: float | None = None  # Of a head, cross-validated on a sample of the training rows.
    standard_error: float | None = None
    decisions: int = 0
    rows_a_second: float | None = None
    skipped: str | None = None  # Why it could not be loaded.
    chosen: bool = False


@dataclass(frozen=True)
class TrainingResult:
    method: str
    folder: Path
    source: Source
    provenance: Provenance
    seed: int
    training_rows: int
    holdout: Run | None
    questions: tuple[QuestionResult, ...]
    validations: tuple[Validation, ...] = ()
    candidates: tuple[Candidate, ...] = ()
    tags: Mapping[str, Sequence[str]] = field(default_factory=dict)  # By a multi's name: those of its questions.
    wholes: tuple[WholeSummary, ...] = ()  # On the holdout.
