"""The gate rules about single options: precision, recall and macro F1, of the answers as they are given."""

from dataclasses import replace

import numpy as np

from decision.analysis.confusion import macro_f1, macro_f1_interval, option_counts, recurring_rows
from decision.analysis.gates.evidence import Measure, too_many
from decision.analysis.gates.rules import Rule
from decision.analysis.intervals import share_interval
from decision.analysis.option_targets import find_option
from decision.analysis.outcomes import Outcomes
from decision.runs.blocks import Mask
from decision.runs.run import Run
from decision.runs.set_blocks import SetBlock
from decision.support.errors import InputError


def rows_about(run: Run, outcomes: Outcomes, rule: Rule) -> Mask:
    """[decisions]: those of the question that a rule names, or all. A multi's macro F1 is measured apart."""
    if rule.kind == "min_macro_f1":
        return np.array([not isinstance(block, SetBlock) for block in run.blocks], np.bool_)[outcomes.block]
    return (
        np.isin(outcomes.block, [*find_option(run, rule.option)]) if rule.option else np.ones(len(outcomes), np.bool_)
    )


def measure_option(run: Run, labelled: Outcomes, rule: Rule, level: float) -> Measure:
    """``labelled`` are decisions of the rule's question."""
    assert rule.option
    chosen, true = np.zeros((2, len(labelled)), np.bool_)
    for at, index in find_option(run, rule.option).items():
        block, own = run.blocks[at], labelled.block == at
        having = np.flatnonzero(block.question.members[:, index]) if isinstance(block, SetBlock) else [index]
        chosen[own], true[own] = np.isin(labelled.answer[own], having), np.isin(labelled.gold[own], having)
    is_precision = rule.kind == "min_precision"
    if not (rows := chosen if is_precision else true).any():
        return Measure(None, n=0, doubt=f"no labelled decision has that {'answer' if is_precision else 'label'}")
    right = (chosen & true)[rows]
    found = Measure(float(right.mean()), share_interval(right, labelled.group[rows], level), len(right))
    # A failed decision counts against a recall, but a precision never sees it.
    if is_precision and too_many(failed := int(labelled.failed.sum()), len(labelled)):
        return replace(found, doubt=f"{failed:,} of {len(labelled):,} decisions failed")
    return found


def measure_macro_f1(run: Run, labelled: Outcomes, level: float) -> Measure:
    by_question = {at: part for at in recurring_rows(run) if len(part := labelled.take(labelled.block == at))}
    if not by_question:
        raise InputError("matches no labelled decision of a recurring question. Use min_accuracy for one-off ones.")
    counts = [option_counts(part, run.blocks[at].question.option_ids) for at, part in by_question.items()]
    parts = list(by_question.values())
    return Measure(macro_f1(counts), macro_f1_interval(parts, level), sum(map(len, parts)))
