"""What weakens a run, or a pair of runs, as evidence. ``compare`` and ``gate`` both show these sentences."""

from collections import Counter
from collections.abc import Iterator

from decision.analysis.compare.pairing import Pairs
from decision.analysis.echoes import echoes_in_columns
from decision.runs.run import Run
from decision.support.errors import quote_some

FEW_DECISIONS = 10


def pair_cautions(base: Run, run: Run, pairs: Pairs) -> Iterator[str]:
    yield from (f"In the baseline: {text}" for text in run_cautions(base))
    yield from run_cautions(run)
    paired = len(pairs.after)
    if base.size > paired or run.size > paired:
        counts = f"{base.size - paired:,} only in the base, and {run.size - paired:,} only in the run"
        yield f"Unpaired decisions are left out: {counts}."
    olds, news = (
        Counter((side.cases[each.case].state_hash, each.name, each.candidates, each.gains) for each in side.rankings)
        for side in (base, run)
    )
    if olds != news:
        counts = f"{(olds - news).total():,} only in the base, and {(news - olds).total():,} only in the run"
        yield f"Rankings with another query, other candidates or another label are left out: {counts}."
    if both := int(pairs.both_failed.sum()):
        yield f"{both:,} of {paired:,} paired decisions failed in both runs, and are left out of the agreement."
    if names := pairs.reworded:
        yield f"The wording changed for {quote_some(names, width=40)}."
    if changed := int(pairs.changed_state.sum()):
        yield f"The state changed in {changed:,} of {paired:,} decisions, paired by id."
    if relabelled := int(pairs.relabelled.sum()):
        yield f"{relabelled:,} label{'s' * (relabelled > 1)} changed. Both are judged on the run's."


def run_cautions(run: Run) -> Iterator[str]:
    cases = f"these {len(run.cases):,} cases"
    if run.failed:
        yield f"{run.failed:,} of {run.held:,} decisions failed. They count as wrong."
    if overlap := run.info.calibration_overlap:
        yield f"The calibration was fitted on {overlap:,} of {cases}, which flatters it."
    if trained_on := sum(case.trained_on for case in run.cases):
        yield f"The adapter was trained on {trained_on:,} of {cases}, which flatters it."
    if by_model := sum(bool(case.model_labelled) for case in run.cases):
        yield f"The labels of {by_model:,} of {cases} are a model's answers, so accuracy is only agreement with it."
    yield from (echo.finding for echo in echoes_in_columns(run).values())
    if blank := int(run.blank.sum()):
        yield f"The state is blank in {blank:,} of {cases}."
    if (independent := len(set(run.groups.tolist()))) < FEW_DECISIONS <= len(run.cases):
        yield f"With copies and groups counted once, {cases} are only {independent}."
    labelled = {block.name for block in run.blocks if block.labelled.any()}
    if labelled and (names := [*dict.fromkeys(block.name for block in run.blocks if block.name not in labelled)]):
        yield f"No row has a label for {quote_some(names, width=40)}, so accuracy says nothing of it."
    for warning in run.info.warnings:
        yield f"In {warning.cases:,} of {cases}: {warning.message}"
