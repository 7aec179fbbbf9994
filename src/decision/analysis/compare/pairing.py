"""Matching two runs' decisions by content, and what changed in each pair."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from decision.analysis.outcomes import Outcomes, joined, outcomes_of, run_log_probabilities
from decision.core.scores import Floats, Indices
from decision.datasets.cases import POSITIONAL_ID
from decision.runs.blocks import UNLABELLED, Mask
from decision.runs.run import Run
from decision.runs.set_blocks import SetBlock

_STATE, _ID, _ASKED, _WORDING, _BLOCK, _ROW, _CASE = range(7)
# From the surest match to the loosest. The first two tell apart the rows that share a state.
_KEYS = ((_ASKED, _STATE, _ID), (_ASKED, _STATE, _WORDING), (_ASKED, _STATE), (_ASKED, _ID))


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
    relabelled: Mask
    changed_state: Mask  # The pair shares only its id.
    base_found: Mask  # [the whole base's decisions]: those that have a partner.
    run_found: Mask  # The same for the whole run.

    @property
    def both_failed(self) -> Mask:
        return self.before.failed & self.after.failed

    @property
    def reworded(self) -> tuple[str, ...]:
        """The names of the questions whose wording changed."""
        blocks = zip(self.base.blocks, self.run.blocks, strict=True)
        return tuple({new.name: None for old, new in blocks if old.question.fingerprint != new.question.fingerprint})

    @property
    def accuracy_changes(self) -> Floats:
        """1 from wrong to right, -1 from right to wrong, and otherwise 0."""
        return self.after.correct.astype(np.float64) - self.before.correct


def pair_runs(base: Run, run: Run) -> Pairs:
    """Pair by state and then by id, within a question's name and option ids. Wording and option order may differ."""
    olds, news, orders, relabelled = [], [], [], []
    base_found, run_found = ([np.zeros(len(block), np.bool_) for block in side.blocks] for side in (base, run))
    for old_block, old_rows, new_block, new_rows in _matched_blocks(base, run):
        old, new = base.blocks[old_block].take(old_rows), run.blocks[new_block].take(new_rows)
        if isinstance(old, SetBlock) and isinstance(new, SetBlock):
            old, new = old.beside(new), new.beside(old)
        position = {option: index for index, option in enumerate(old.question.option_ids)}
        order = np.array([position[option] for option in new.question.option_ids])  # The run's options, in the base.
        old_gold = _mapped(old.gold, np.argsort(order))
        gold = np.where(new.labelled, new.gold, old_gold)
        relabelled.append(old.labelled & (gold != old_gold))
        olds.append(replace(old, gold=_mapped(gold, order)))
        news.append(replace(new, gold=gold))
        orders.append(order)
        base_found[old_block][old_rows] = run_found[new_block][new_rows] = True
    base, run = replace(base, blocks=tuple(olds)), replace(run, blocks=tuple(news))
    old_logs, new_logs = run_log_probabilities(base), run_log_probabilities(run)
    before, after = outcomes_of(base, old_logs), outcomes_of(run, new_logs)
    first_option = np.cumsum([0, *map(len, orders)])[after.block]
    chosen = np.where(after.failed, after.answer, joined(orders, np.intp)[first_option + after.answer])
    shifts = [
        _tag_shifts(old, new)
        if isinstance(old, SetBlock) and isinstance(new, SetBlock)
        else _shifts(was[:, order], now)
        for old, new, was, now, order in zip(olds, news, old_logs, new_logs, orders, strict=True)
    ]
    kl, change, margin = (joined([each[column] for each in shifts], np.float64) for column in range(3))
    old_states, new_states = (np.array([case.state_hash for case in side.cases]) for side in (base, run))
    return Pairs(
        base=base,
        run=run,
        before=before,
        after=after,
        same=chosen == before.answer,
        kl=kl,
        change=change,
        margin=margin,
        relabelled=joined(relabelled, np.bool_),
        changed_state=old_states[before.case] != new_states[after.case],
        base_found=joined(base_found, np.bool_),
        run_found=joined(run_found, np.bool_),
    )


def _mapped(gold: Indices, order: Indices) -> Indices:
    return np.where(gold == UNLABELLED, UNLABELLED, order[gold])


def _shifts(old_log: Floats, new_log: Floats) -> tuple[Floats, Floats, Floats]:
    old = np.exp(old_log)  # [rows, options]
    ranked = np.sort(old, axis=1)
    margin = ranked[:, -1] - (ranked[:, -2] if old.shape[1] > 1 else 0)
    return np.maximum((old * (old_log - new_log)).sum(axis=1), 0), np.abs(np.exp(new_log) - old).max(axis=1), margin


def _tag_shifts(old: SetBlock, new: SetBlock) -> tuple[Floats, Floats, Floats]:
    """The tags' divergences add up. The change is the largest tag's, and the margin the least sure tag's."""
    sides = (np.stack([each.log_probability(yes).ravel() for yes in (True, False)], axis=1) for each in (old, new))
    kl, change, margin = (each.reshape(len(old), -1) for each in _shifts(*sides))
    return kl.sum(axis=1), change.max(axis=1), margin.min(axis=1)


def _matched_blocks(base: Run, run: Run) -> Iterator[tuple[int, Indices, int, Indices]]:
    """A block of the base and its rows, with the block and the rows of the run that they match."""
    codes: dict[Hashable, int] = {}
    olds, news = _coded(base, codes), _coded(run, codes)
    matched_olds, matched_news = [], []
    for key in _KEYS:
        if _STATE not in key:
            news = news[[not POSITIONAL_ID.fullmatch(run.cases[case].id) for case in news[:, _CASE].tolist()]]
        old, new = _equal_rows(olds[:, key], news[:, key])
        matched_olds.append(olds[old])
        matched_news.append(news[new])
        olds, news = np.delete(olds, old, axis=0), np.delete(news, new, axis=0)
    olds, news = np.vstack(matched_olds), np.vstack(matched_news)
    both_blocks = news[:, _BLOCK] * len(base.blocks) + olds[:, _BLOCK]
    order = np.lexsort((news[:, _ROW], both_blocks))
    for rows in np.split(order, np.flatnonzero(np.diff(both_blocks[order])) + 1) if len(order) else ():
        yield int(olds[rows[0], _BLOCK]), olds[rows, _ROW], int(news[rows[0], _BLOCK]), news[rows, _ROW]


def _coded(run: Run, codes: dict[Hashable, int]) -> Indices:
    """[decisions, 7], in the columns named above. Equal values get equal codes, in both runs."""

    def code(value: Hashable) -> int:
        return codes.setdefault(value, len(codes))

    states = np.array([code(case.state_hash) for case in run.cases], np.intp)
    ids = np.array([code(case.id) for case in run.cases], np.intp)
    tables = [np.empty((0, 7), np.intp)]
    for number, block in enumerate(run.blocks):
        question, cases = block.question, block.case
        options = block.question.tags if isinstance(block, SetBlock) else question.option_ids
        asked, wording = code((block.name, question.type, frozenset(options))), code(question.fingerprint)
        columns = np.broadcast_arrays(states[cases], ids[cases], asked, wording, number, np.arange(len(cases)), cases)
        tables.append(np.column_stack(columns))
    return np.vstack(tables)


def _equal_rows(olds: Indices, news: Indices) -> tuple[Indices, Indices]:
    """Where two tables hold equal rows. Of several that are alike, the first meets the first, and so on."""
    rows = np.vstack([olds, news])
    key = np.zeros(len(rows), np.intp)
    for column in rows.T:
        key = np.unique(key * (column.max(initial=0) + 1) + column, return_inverse=True)[1]

    def with_turn(keys: Indices) -> Indices:
        order = np.argsort(keys, kind="stable")
        turn = np.empty_like(keys)
        turn[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
        return keys * len(rows) + turn

    sides = with_turn(key[: len(olds)]), with_turn(key[len(olds) :])
    _, old, new = np.intersect1d(*sides, assume_unique=True, return_indices=True)
    return old, new
