"""The promises of a calibration that a random sample of automated answers can test. A recall is not among them."""

from dataclasses import dataclass

from decision.core.calibration import Calibration, OptionThreshold
from decision.core.compound.multi import Multi
from decision.monitor.labels import Labelled


@dataclass(frozen=True)
class Promise:
    option: str | None  # For a precision. An error level is about all of a question's answers.
    limit: float  # The share of those answers that may be wrong.
    tolerance: int = 0  # By how many levels a score may be off.


@dataclass(frozen=True)
class Promises:
    """Those in force at one error level, or without any."""

    calibration: Calibration
    level: float | None

    @property
    def count(self) -> int:
        at_level = (each for each in self.calibration.thresholds if each.max_error == self.level)
        certified = (each for each in at_level if each.min_probability is not None)
        return sum(len(each.questions) for each in certified) + sum(len(each.questions) for each in self._precisions)

    def about(self, name: str, question: Labelled, tag: str | None) -> list[Promise]:
        """For a question that had an answer automated, or one ``tag`` of it."""
        if tag is not None and isinstance(question, Multi):
            question = question.parts[question.tags.index(tag)]
        tolerance = self.calibration.tolerance if question.type == "score" else 0
        # A head's thresholds also hold for its options in another order, which is another fingerprint.
        own = [each for each in self._precisions if question.fingerprint in each.questions or each.name == name]
        precisions = [Promise(each.option, each.max_error) for each in own]
        return [Promise(None, self.level, tolerance), *precisions] if self.level else precisions

    @property
    def _precisions(self) -> list[OptionThreshold]:
        certified = (each for each in self.calibration.option_thresholds if each.min_probability is not None)
        return [each for each in certified if each.min_precision]
