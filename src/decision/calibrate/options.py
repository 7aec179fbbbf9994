"""Certifying the precision or the recall of one option.

The thresholds act together, so their order matters. Holding more rows back never lowers a recall, so recalls come
first. Each precision is then certified on the answers that the recalls leave, and an error level on what both leave.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from decision.analysis.automation import automated_by, eligible
from decision.analysis.outcomes import Outcomes, joined
from decision.analysis.promises import blocks_of
from decision.calibrate.labelled import LabelledDecisions
from decision.calibrate.samples import Sample, Walk
from decision.calibrate.thresholds import RISK, fewest_labels, rules_out
from decision.core.automation import Automation
from decision.core.calibration import OptionThreshold, option_limits
from decision.core.scores import Floats, Indices
from decision.runs.blocks import Mask


@dataclass(frozen=True)
class OptionCertificate:
    threshold: OptionThreshold
    independent: int  # The labels that count: of the option's answers for a precision, and its own for a recall.
    more_labels: int | None  # Of that kind. None when certified, or when no number of labels would do.
    more_rows: int | None  # The rows of this traffic that hold so many. None also where it showed none.


class OptionEvidence:
    """The labelled decisions under the fitted temperatures, as far as promises about options need them."""

    def __init__(self, rows: LabelledDecisions, outcomes: Outcomes, log_p: Sequence[Floats]) -> None:
        self._rows, self._outcomes, self._log_p = rows, outcomes, log_p
        self._eligible = eligible(rows.run)

    def certify(self, wanted: Sequence[OptionThreshold]) -> tuple[OptionCertificate, ...]:
        """The ``min_probability`` that each came with is ignored."""
        recalls = tuple(self._recall(each) for each in wanted if each.min_recall)
        left = self.left_by([each.threshold for each in recalls])
        answers = {
            each: self._having(each, self._outcomes.answer, self._eligible) for each in wanted if each.min_precision
        }
        return (*(self._precision(each, left, self.risk(left, own)) for each, own in answers.items()), *recalls)

    def risk(self, left: Mask, members: Indices) -> float:
        """Thresholds that were chosen on these very labels flatter the rows that they leave, so those get half."""
        return RISK if (left == self._eligible)[members].all() else RISK / 2

    def left_by(self, thresholds: Sequence[OptionThreshold]) -> Mask:
        """[decisions]: those that the loosest error level would automate under these thresholds."""
        anything = {block.question.fingerprint: 0.0 for block in self._rows.run.blocks}
        automation = Automation(anything, by_option=option_limits(thresholds))
        return automated_by(automation, self._rows.run, self._outcomes, self._log_p)

    def narrowed(self, threshold: OptionThreshold, accepted: Mask, least: float) -> OptionThreshold:
        """A precision's threshold, or a stricter one if an error level's, ``least``, leaves too little to show it.

        A precision that holds from one probability up need not hold among the surest answers alone.
        """
        if not threshold.min_precision or threshold.min_probability is None or threshold.min_probability >= least:
            return threshold
        stricter = self._precision(threshold, accepted, RISK).threshold
        answers = self._outcomes.probability[self._having(threshold, self._outcomes.answer, accepted)]
        keeps_all = stricter.min_probability is not None and (answers >= stricter.min_probability).all()
        return threshold if keeps_all else stricter

    def _precision(self, wanted: OptionThreshold, left: Mask, risk: float) -> OptionCertificate:
        sample = Sample(self._rows, self._having(wanted, self._outcomes.answer, left))
        return self._certificate(
            wanted, sample, sample.walk(self._outcomes.probability, ~self._outcomes.correct, wanted.max_error, risk)
        )

    def _recall(self, wanted: OptionThreshold) -> OptionCertificate:
        sample = Sample(self._rows, self._having(wanted, self._outcomes.gold, ~self._outcomes.failed))
        least, more = sample.cut(self._outcomes.gold_probability, wanted.max_error, rules_out), None
        if least is None:  # With the threshold below all of them, only their number can be lacking.
            each_is_worth = sample.worth(wanted.max_error) / sample.independent if sample.independent else 1
            more = max(1, math.ceil(fewest_labels(wanted.max_error) / each_is_worth) - sample.independent)
        return self._certificate(wanted, sample, Walk(least, more, copies_decide=False))

    def _having(self, wanted: OptionThreshold, column: Indices, among: Mask) -> Indices:
        """The question's decisions whose answer or label, in ``column``, is the option."""
        run, block = self._rows.run, self._outcomes.block
        places = {
            at: run.blocks[at].question.option_ids.index(wanted.option) for at in blocks_of(run, wanted.questions)
        }
        return joined([np.flatnonzero(among & (block == at) & (column == i)) for at, i in places.items()], np.intp)

    def _certificate(self, wanted: OptionThreshold, sample: Sample, walk: Walk) -> OptionCertificate:
        run, more = self._rows.run, walk.more_labels
        labels = sum(len(run.blocks[at]) for at in blocks_of(run, wanted.questions))
        return OptionCertificate(
            wanted.model_copy(update={"min_probability": walk.min_probability}),
            sample.independent,
            more,
            math.ceil(more * labels / sample.independent) if more and sample.independent else None,
        )
