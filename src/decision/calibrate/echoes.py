"""Signs that labels echo the model's own answers, where no column of the file says so."""

from collections.abc import Iterator

import numpy as np

from decision.analysis.outcomes import Outcomes
from decision.core.scores import Indices
from decision.runs.run import Run
from decision.support.errors import InputError, quote

REMEDY = "Have a person label a random sample in a column of its own, without seeing the answers."

_FEWEST_ROWS = 20  # That all of fewer agree says nothing.
_MISSING_ERRORS = 6.0  # Expected where none is seen. Chance does that less than once in 400 times.


def echo_warnings(run: Run, outcomes: Outcomes, rows: Indices, name: str) -> Iterator[str]:
    """For the labelled ``rows`` of one question. Refuses where the file and the answers both point to an echo."""
    judged = outcomes.take(rows[~outcomes.failed[rows]])
    independent = len(np.unique(judged.group))
    if independent < _FEWEST_ROWS:
        return
    columns = run.cases[judged.case[0]].slices
    renamed = f"{name}_probability" in columns and f"{name}_answer" not in columns
    leftover = f"The file has the column {quote(f'{name}_probability')} but no {quote(f'{name}_answer')}"
    if judged.correct.all():
        agree = f"{len(judged):,} labels of {quote(name)} equal the model's answers"
        if renamed:
            raise InputError(f"all {agree}. {leftover}, so they look like that column renamed. {REMEDY}")
        yield f"All {agree}. If they were copied or accepted from those, no threshold holds. {REMEDY}"
    elif renamed:
        yield f"{leftover}. If that was renamed, the labels are a model's answers, and no threshold holds. {REMEDY}"
    elif _equal_to_column(run, judged, f"{name}_answer"):
        yield (
            f"All {len(judged):,} labels of {quote(name)} equal the column {quote(f'{name}_answer')}. If they were "
            f"copied or accepted from another model's answers, no threshold holds. {REMEDY}"
        )
    elif flawless := _too_flawless(judged):
        yield (
            f"None of the {flawless:,} surest answers to {quote(name)} differs from its label, which is fewer than "
            f"chance explains. If automated answers were taken for labels, no threshold holds. {REMEDY}"
        )


def _equal_to_column(run: Run, judged: Outcomes, column: str) -> bool:
    rows = zip(judged.block.tolist(), judged.case.tolist(), judged.gold.tolist(), strict=True)
    return all(run.cases[case].slices.get(column) == run.blocks[b].question.option_ids[gold] for b, case, gold in rows)


def _too_flawless(judged: Outcomes) -> int:
    """How many answers come before the first wrong one, if their own probabilities make that implausible."""
    surest = judged.take(judged.probability > judged.probability[~judged.correct].max())
    once = np.unique(surest.group, return_index=True)[1]
    return len(surest) if (1 - surest.probability[once]).sum() >= _MISSING_ERRORS else 0
