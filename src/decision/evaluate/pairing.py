"""Matching two runs' decisions by content, and what changed in each pair."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from decision.core.scores import Floats, Indices
from decision.evaluate.blocks import UNLABELLED, Block, Mask
from decision.evaluate.outcomes import Outcomes, joined, outcomes_of, run_log_probabilities
from decision.evaluate.runs import Run

_POSITIONAL_ID = re.compile(r"row-\d+")  # What a row without an id is given. It says nothing of its content.


@dataclass(frozen=True, eq=False)
class Pairs:
    """The decisions that two runs share. Block by block and row by row, ``base`` and ``run`` match.

    Both sides have the same labels: the run's, or the base's where only it has one.
    """

    base: Run
    run: Run
    before: Outcomes
    after: Outcomes
    same: Mask  # The same option was chosen, or both failed.
    kl: Floats  # From the base's probabilities to the run's. This and the next are NaN where either failed.
    change: Floats  # The largest change in one option's probability.
    margin: Floats  # Between the base's two most probable options.
    relabelled: int
    base_found: Mask  # [the whole base's decisions]: those that have a partner.

    @property
    def accuracy_changes(self) -> Floats:
        """1 from wrong to right, -1 from right to wrong, and otherwise 0."""
        return self.after.correct.astype(np.float64) - self.before.correct


class _Entry(NamedTuple):
    block: int
    row: int
    id: str
    state: str
    question: tuple[str, str, frozenset[str]]  # The name, type and option ids.
    fingerprint: str


# From the surest match to the loosest. The first two tell apart the rows that share a state.
_KEYS: tuple[Callable[[_Entry], Hashable], ...] = (
    lambda entry: (entry.state, entry.question, entry.id),
    lambda entry: (entry.state, entry.question, entry.fingerprint),
    lambda entry: (entry.state, entry.question),
    lambda entry: None if _POSITIONAL_ID.fullmatch(entry.id) else (entry.id, entry.question),
)


def pair_runs(base: Run, run: Run) -> Pairs:
    """Pair by state and then by id, within a question's name and option ids. Wording and option order may differ."""
    olds, news, orders, relabelled = [], [], [], 0
    found = [np.zeros(len(block), np.bool_) for block in base.blocks]
    for (new_block, old_block), rows in sorted(_match(base, run).items()):
        new_rows, old_rows = np.array(sorted(rows)).T
        old, new = base.blocks[old_block].take(old_rows), run.blocks[new_block].take(new_rows)
        position = {option: index for index, option in enumerate(old.question.option_ids)}
        order = np.array([position[option] for option in new.question.option_ids])  # The run's options, in the base.
        old_gold = _mapped(old.gold, np.argsort(order))
        gold = np.where(new.labelled, new.gold, old_gold)
        relabelled += int((old.labelled & (gold != old_gold)).sum())
        olds.append(replace(old, gold=_mapped(gold, order)))
        news.append(replace(new, gold=gold))
        orders.append(order)
        found[old_block][old_rows] = True
    base, run = replace(base, blocks=tuple(olds)), replace(run, blocks=tuple(news))
    old_logs, new_logs = run_log_probabilities(base), run_log_probabilities(run)
    before, after = outcomes_of(base, old_logs), outcomes_of(run, new_logs)
    first_option = np.cumsum([0, *map(len, orders)])[after.block]
    chosen = np.where(after.failed, after.answer, joined(orders, np.intp)[first_option + after.answer])
    shifts = [_shifts(old[:, order], new) for old, new, order in zip(old_logs, new_logs, orders, strict=True)]
    kl, change, margin = (joined([each[column] for each in shifts], np.float64) for column in range(3))
    same = chosen == before.answer
    return Pairs(base, run, before, after, same, kl, change, margin, relabelled, joined(found, np.bool_))


def _mapped(gold: Indices, order: Indices) -> Indices:
    return np.where(gold == UNLABELLED, UNLABELLED, order[gold])


def _shifts(old_log: Floats, new_log: Floats) -> tuple[Floats, Floats, Floats]:
    old = np.exp(old_log)  # [rows, options]
    ranked = np.sort(old, axis=1)
    margin = ranked[:, -1] - (ranked[:, -2] if old.shape[1] > 1 else 0)
    return np.maximum((old * (old_log - new_log)).sum(axis=1), 0), np.abs(np.exp(new_log) - old).max(axis=1), margin


def _match(base: Run, run: Run) -> dict[tuple[int, int], list[tuple[int, int]]]:
    """By (run's block, base's block), the (run's row, base's row) of each pair."""
    matched = defaultdict(list)
    olds, news = _entries(base), _entries(run)
    for key_of in _KEYS:
        waiting: dict[Hashable, list[_Entry]] = defaultdict(list)
        for old in reversed(olds):  # So that pop gives the earliest.
            waiting[key_of(old)].append(old)
        unmatched = []
        for new in news:
            if (key := key_of(new)) is not None and (partners := waiting.get(key)):
                old = partners.pop()
                matched[new.block, old.block].append((new.row, old.row))
            else:
                unmatched.append(new)
        olds, news = sorted(old for partners in waiting.values() for old in partners), unmatched
    return matched


def _entries(run: Run) -> list[_Entry]:
    def of_block(number: int, block: Block) -> list[_Entry]:
        asked = (block.name, block.question.type, frozenset(block.question.option_ids))
        cases, fingerprint = [run.cases[case] for case in block.case.tolist()], block.question.fingerprint
        return [_Entry(number, row, case.id, case.state_hash, asked, fingerprint) for row, case in enumerate(cases)]

    return [entry for number, block in enumerate(run.blocks) for entry in of_block(number, block)]
