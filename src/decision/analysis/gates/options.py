"""The gate rules about single options: precision, recall and macro F1, of the answers as they are given."""

from dataclasses import replace

import numpy as np

from decision.analysis.confusion import macro_f1, macro_f1_interval, option_counts, recurring_rows
from decision.analysis.gates.evidence import Measure, too_many
from decision.analysis.gates.rules import Rule
from decision.analysis.intervals import share_interval
from decision.analysis.option_targets import find_option
from decision.analysis.outcomes import NO_ANSWER, Outcomes
from decision.runs.blocks import Mask
from decision.runs.run import Run
from decision.support.errors import InputError


def rows_about(run: Run, outcomes: Outcomes, rule: Rule) -> Mask:
    """[decisions]: those of the question that a rule names, or all."""
    return (
        np.isin(outcomes.block, [*find_option(run, rule.option)]) if rule.option else np.ones(len(outcomes), np.bool_)
    )


def measure_option(run: Run, labelled: Outcomes, rule: Rule, level: float) -> Measure:
    """``labelled`` are decisions of the rule's question."""
    assert rule.option
    by_block = np.full(len(run.blocks), NO_ANSWER - 1)
    for block, index in find_option(run, rule.option).items():
        by_block[block] = index
    is_precision = rule.kind == "min_precision"
    rows = labelled.take((labelled.answer if is_precision else labelled.gold) == by_block[labelled.block])
    if not len(rows):
        return Measure(None, n=0, doubt=f"no labelled decision has that {'answer' if is_precision else 'label'}")
    found = Measure(float(rows.correct.mean()), share_interval(rows.correct, rows.group, level), len(rows))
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
