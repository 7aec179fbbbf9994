"""Joining a run's tags into the sets that its multi questions were answered with."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit

from decision.core.compound.multi import Multi
from decision.core.compound.tag_sets import choose_tags
from decision.core.scores import Indices, Scores, log_probabilities
from decision.runs.blocks import UNLABELLED, Block
from decision.runs.run import Run
from decision.runs.set_blocks import SetBlock, WholeSet

_YES = 0  # Among a noul's options.


def with_whole_sets(run: Run) -> Run:
    """With one decision a row in place of a multi's tags, under the run's temperatures.

    It is right if the whole set is, and its probability is the answer's ``set_confidence``.
    """
    multis = [(name, each, cases) for name, each, cases in run.wholes if isinstance(each, Multi)]
    names = {name + part.suffix for name, multi, _ in multis for part in multi.parts}
    if not (blocks := [block for block in run.blocks if block.name in names and block.question.type == "noul"]):
        return run
    tags = _Tags(run, blocks)
    sets = [found for name, multi, cases in multis if (found := tags.joined(name, multi, cases))]
    left = dict(zip(blocks, np.split(~tags.used, np.cumsum([len(each) for each in blocks])[:-1]), strict=True))
    others = [block.take(left[block]) if block in left else block for block in run.blocks]
    whole = replace(run, blocks=(*filter(len, others), *sets))
    escalated = run.info.escalated and sum(int(block.escalated.sum()) for block in whole.blocks)
    counts = {"expected": run.info.expected - run.size + whole.size, "escalated": escalated}
    return replace(whole, info=run.info.model_copy(update=counts))


class _Tags:
    """The decisions of some blocks of yes or no, end to end."""

    def __init__(self, run: Run, blocks: Sequence[Block]) -> None:
        self._cases = len(run.cases)
        self._numbers = {name: at for at, name in enumerate(dict.fromkeys(block.name for block in blocks))}
        keys = np.concatenate([self._numbers[block.name] * self._cases + block.case for block in blocks])
        self._order = np.argsort(keys)
        self._keys = keys[self._order]
        log_p = np.vstack([log_probabilities(block.scores, run.temperatures.of(block.question)) for block in blocks])
        self._log_odds = log_p[:, _YES] - log_p[:, 1 - _YES]
        self._errors = [error for block in blocks for error in block.errors]
        self._columns = {
            name: np.concatenate([getattr(block, name) for block in blocks])
            for name in ("gold", "failed", "unfamiliar", "escalated")
        }
        self.used = np.zeros(len(keys), np.bool_)

    def joined(self, name: str, multi: Multi, cases: Indices) -> SetBlock | None:
        """For those of the cases that have every tag."""
        numbers = np.array([self._numbers.get(part, -1) for part in multi.named_parts(name)])
        wanted = numbers * self._cases + cases[:, None]  # [cases, tags]
        places = np.searchsorted(self._keys, wanted).clip(max=len(self._keys) - 1)
        if not (whole := (self._keys[places] == wanted).all(axis=1)).any():
            return None
        rows = self._order[places[whole]]
        self.used[rows] = True
        gold, failed, unfamiliar, escalated = (column[rows] for column in self._columns.values())
        first_failed, failed = rows[np.arange(len(rows)), failed.argmax(axis=1)], failed.any(axis=1)
        log_odds, selected = np.where(failed[:, None], np.nan, self._log_odds[rows]), np.zeros(rows.shape, np.bool_)
        for row, p in zip(np.flatnonzero(~failed).tolist(), expit(log_odds[~failed]).tolist(), strict=True):
            selected[row, list(choose_tags(p, multi.rules).tags)] = True
        by_name = sorted(range(len(multi.tags)), key=multi.tags.__getitem__)
        question, options = WholeSet.of(multi, np.vstack([selected, gold == _YES])[:, by_name])
        return SetBlock(
            name=name,
            question=question,
            scores=Scores(log_odds[:, by_name]),
            case=cases[whole],
            gold=np.where((gold == UNLABELLED).any(axis=1), UNLABELLED, options[len(rows) :]),
            soft=None,
            gold_score=np.full(len(rows), np.nan),
            failed=failed,
            errors=tuple(self._errors[row] for row in first_failed.tolist()),
            unfamiliar=unfamiliar.any(axis=1),
            escalated=escalated.any(axis=1),
            answer=options[: len(rows)],
        )
