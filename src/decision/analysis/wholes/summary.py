"""The figures of every compound question in a run, and how they changed between two runs."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np

from decision.analysis.compare.paired import accuracy_change_interval
from decision.analysis.confusion import OptionCounts
from decision.analysis.intervals import Interval
from decision.analysis.wholes.actions import action_rows
from decision.analysis.wholes.rankings import DEPTHS, rank_rows
from decision.analysis.wholes.rows import WholeRows, bounded_interval
from decision.analysis.wholes.tags import set_blocks, tag_counts, tag_rows
from decision.core.scores import Indices
from decision.runs.run import Run


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: Interval | None  # 95%, clustered by group. Of the change, where there is a base.
    base: float | None = None


@dataclass(frozen=True)
class WholeSlice:
    value: str
    labelled: int
    figures: dict[str, Estimate]


@dataclass(frozen=True)
class WholeSummary:
    name: str
    type: str
    labelled: int  # Rows, the failed ones included. In a comparison, those that both runs have with the same label.
    failed: int
    figures: dict[str, Estimate]
    tags: tuple[OptionCounts, ...] = ()
    slices: dict[str, tuple[WholeSlice, ...]] = field(default_factory=dict)  # By key, for those that were asked for.


def whole_rows(run: Run, depths: Sequence[int] = DEPTHS) -> list[WholeRows]:
    """This and the next two take a run ``with_whole_sets``."""
    return [*tag_rows(run), *rank_rows(run, depths), *action_rows(run)]


def summarise_wholes(run: Run, slices: Sequence[str] = ()) -> tuple[WholeSummary, ...]:
    return tuple(
        WholeSummary(
            rows.name,
            rows.type,
            len(rows.case),
            int(rows.failed.sum()),
            _estimates(rows, rows.every),
            tag_counts(set_blocks(run)[rows.name]) if rows.type == "multi" else (),
            {key: _sliced(run, rows, key) for key in slices},
        )
        for rows in whole_rows(run)
    )


def _estimates(rows: WholeRows, chosen: Indices) -> dict[str, Estimate]:
    return {name: Estimate(each.value, each.interval) for name, each in rows.figures(chosen).items()}


def _sliced(run: Run, rows: WholeRows, key: str) -> tuple[WholeSlice, ...]:
    return tuple(WholeSlice(value, len(own), _estimates(rows, own)) for value, own in rows.by_slice(run, key).items())


def compare_wholes(base: Run, run: Run) -> tuple[WholeSummary, ...]:
    """On the rows that have the same state and label in both."""
    earlier, found = {(rows.name, rows.type): rows for rows in whole_rows(base)}, []
    for new in whole_rows(run):
        if (old := earlier.get((new.name, new.type))) is None:
            continue
        olds, news = _keyed(base, old), _keyed(run, new)
        if not (shared := [key for key in news if key in olds]):
            continue
        old_rows, new_rows = (np.array([side[key] for key in shared]) for side in (olds, news))
        before, figures = old.figures(old_rows), {}
        for name, after in new.figures(new_rows).items():
            if name in before:
                changes, groups = after.values - before[name].values, new.group[new_rows]
                interval = bounded_interval(changes, groups, 0.95, -after.span, after.span)
                if name == "row_accuracy":  # As for any other accuracy.
                    interval = Interval(*accuracy_change_interval(changes, groups, 0.95))
                figures[name] = Estimate(after.value, interval, before[name].value)
        found.append(WholeSummary(new.name, new.type, len(shared), int(new.failed[new_rows].sum()), figures))
    return tuple(found)


def _keyed(run: Run, rows: WholeRows) -> dict[Hashable, int]:
    """Of several rows that are alike, the first meets the other run's first, and so on."""
    seen: Counter[Hashable] = Counter()
    found: dict[Hashable, int] = {}
    for row, (case, label) in enumerate(zip(rows.case.tolist(), rows.labels, strict=True)):
        seen[key := (run.cases[case].state_hash, label)] += 1
        found[key, seen[key]] = row
    return found
