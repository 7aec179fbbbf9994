"""Another program's predictions as a run's blocks, a whole question at a time."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from decision.core.compound.rank import Candidates, Rank
from decision.core.scores import Scores
from decision.datasets.cases import Case
from decision.datasets.predictions import Predictions
from decision.runs.blocks import Block
from decision.runs.rankings import Ranking, rankings_of

_MISSING = "there is no prediction."
_FLOOR = float(np.finfo(np.float64).eps)  # As in scikit-learn's log loss.


def imported_blocks(predictions: Predictions, cases: Sequence[Case]) -> tuple[Block, ...]:
    """One block a question, in order of first appearance. A case without a prediction has failed."""
    asked_by: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, case in enumerate(cases):
        for name, question in case.request.questions.items():
            if not isinstance(question, Candidates):
                asked_by[name, question.fingerprint].append(index)
    return tuple(_block(name, indices, cases, predictions) for (name, _), indices in asked_by.items())


def imported_rankings(predictions: Predictions, cases: Sequence[Case]) -> tuple[Ranking, ...]:
    def places(index: int, name: str, _: Rank) -> list[int] | str:
        found = predictions.by_case.get(cases[index].id, {}).get(name, _MISSING)
        return found if isinstance(found, str) else list(map(int, found))

    return rankings_of(cases, places)


def _block(name: str, indices: list[int], cases: Sequence[Case], predictions: Predictions) -> Block:
    rows, by_case = [cases[index] for index in indices], predictions.by_case
    question = rows[0].request.questions[name]
    results = [by_case[case.id][name] if case.id in by_case else _MISSING for case in rows]
    blank = np.full(len(question.options), np.nan)
    p = np.array([blank if isinstance(each, str) else each for each in results])  # [rows, options]
    logits = np.log(np.maximum(p, _FLOOR, out=p), out=p)  # The softmax renormalises them.
    return Block.of(name, question, Scores(logits), indices, [case.gold.get(name) for case in rows], results)
