"""Signs that labels echo a model's answers, where no single row of the file says so."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from decision.analysis.outcomes import Outcomes, outcomes_of
from decision.analysis.slices import slice_keys
from decision.core.scores import Indices
from decision.datasets.answer_columns import MODEL, answer_text
from decision.runs.run import Run
from decision.runs.set_blocks import SetBlock
from decision.support.errors import InputError, quote

REMEDY = "Have a person label a random sample in a column of its own, without seeing the answers."

_FEWEST_ROWS = 20  # That all of fewer agree says nothing.
_MISSING_ERRORS = 6.0  # Expected where none is seen. Chance does that less than once in 400 times.


class Echo(NamedTuple):
    """What the columns that ``batch`` wrote suggest of the labels beside them."""

    finding: str
    is_plain: bool  # Whether those columns and the labels both point to it. Then nothing may rest on the labels.


def echo_warnings(run: Run, outcomes: Outcomes, rows: Indices, name: str) -> Iterator[str]:
    """For a certificate on the labelled ``rows`` of one question. Refuses a plain echo."""
    judged = outcomes.take(rows[~outcomes.failed[rows]])
    if not _are_enough(judged):
        return
    echo = _echo_in_columns(run, judged, name)
    if echo and echo.is_plain:
        raise InputError(f"{echo.finding} {REMEDY}")
    if judged.correct.all():
        agree = f"All {len(judged):,} labels of {quote(name)} equal the model's answers"
        yield f"{agree}. If they were copied or accepted from those, no threshold holds. {REMEDY}"
    elif echo:
        yield f"{echo.finding} If so, no threshold holds. {REMEDY}"
    elif flawless := _too_flawless(judged):
        yield (
            f"None of the {flawless:,} surest answers to {quote(name)} differs from its label, which is fewer than "
            f"chance explains. If automated answers were taken for labels, no threshold holds. {REMEDY}"
        )


def echoes_in_columns(run: Run) -> dict[str, Echo]:
    """By question name."""
    columns = set(slice_keys(run))
    blocks: dict[str, list[int]] = {}
    for index, block in enumerate(run.blocks):
        if any(f"{block.name}_{part}" in columns for part in ("answer", "probability", "source")):
            blocks.setdefault(block.name, []).append(index)
    if not blocks:
        return {}
    outcomes = outcomes_of(run)
    judged = {name: outcomes.take(outcomes.judged & np.isin(outcomes.block, its)) for name, its in blocks.items()}
    return {
        name: echo for name, its in judged.items() if _are_enough(its) and (echo := _echo_in_columns(run, its, name))
    }


def _are_enough(judged: Outcomes) -> bool:
    return len(np.unique(judged.group)) >= _FEWEST_ROWS


def _echo_in_columns(run: Run, judged: Outcomes, name: str) -> Echo | None:
    answer, probability, final, source = (f"{name}_{part}" for part in ("answer", "probability", "final", "source"))
    cases, labels = [run.cases[case] for case in judged.case.tolist()], f"labels of {quote(name)}"
    # Rows that already count as model-labelled are dealt with one by one.
    automated = judged.take(np.array([c.slices.get(source) == MODEL and name not in c.model_labelled for c in cases]))
    if _are_enough(automated) and _equal_to_column(run, automated, final):
        agree = f"All {len(automated):,} {labels} in rows whose {quote(source)} is 'model' equal {quote(final)}"
        return Echo(f"{agree}, so they look copied from it. If a person gave them unaided, remove that source.", True)
    if probability in cases[0].slices and answer not in cases[0].slices:
        leftover = f"The file has the column {quote(probability)} but no {quote(answer)}"
        if judged.correct.all():
            agree = f"All {len(judged):,} {labels} equal the model's answers"
            return Echo(f"{agree}. {leftover}, so they look like that column renamed.", True)
        return Echo(f"{leftover}, so the {labels} may be that column renamed.", False)
    if _equal_to_column(run, judged, answer):
        return Echo(f"All {len(judged):,} {labels} equal the column {quote(answer)}, and may be copies of it.", False)
    return None


def _equal_to_column(run: Run, judged: Outcomes, column: str) -> bool:
    for index, case, gold in zip(judged.block.tolist(), judged.case.tolist(), judged.gold.tolist(), strict=True):
        if isinstance(block := run.blocks[index], SetBlock):  # Its label is no option.
            return False
        if run.cases[case].slices.get(column) != answer_text(block.question, gold):
            return False
    return True


def _too_flawless(judged: Outcomes) -> int:
    """How many answers come before the first wrong one, if their own probabilities make that implausible."""
    surest = judged.take(judged.probability > judged.probability[~judged.correct].max())
    once = np.unique(surest.group, return_index=True)[1]
    return len(surest) if (1 - surest.probability[once]).sum() >= _MISSING_ERRORS else 0
