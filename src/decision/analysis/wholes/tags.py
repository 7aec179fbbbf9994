"""Precision, recall and F1 of a multi's tags, and the accuracy of its whole rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from decision.analysis.confusion import OptionCounts
from decision.analysis.intervals import Interval, share_interval
from decision.analysis.wholes.rows import Figure, WholeRows
from decision.core.scores import Floats, Indices
from decision.runs.blocks import Mask
from decision.runs.run import Run
from decision.runs.set_blocks import SetBlock


@dataclass(frozen=True, eq=False)
class TagRows(WholeRows):
    """Rows may ask different tags, so it lists cells: each tag of a row that is selected, a label, or both."""

    type = "multi"
    right: Mask  # [rows]
    row: Indices  # [cells], like the next three
    tag: Indices
    selected: Mask
    true: Mask

    def figures(self, rows: Indices, level: float = 0.95) -> dict[str, Figure]:
        right = self.right[rows]
        found = {"row_accuracy": Figure(right.astype(np.float64), share_interval(right, self.group[rows], level))}
        place = np.full(len(self.case), -1)
        place[rows] = np.arange(len(rows))
        if not (cells := place[self.row] >= 0).any():
            return found
        row, hit, group = place[self.row[cells]], (self.selected & self.true)[cells], self.group[self.row[cells]]
        tag = np.unique(self.tag[cells], return_inverse=True)[1]
        micro, macro = (_f1(row, each, hit, group, len(rows), level) for each in (0 * tag, tag))
        return {"micro_f1": micro, "macro_f1": macro, **found}


def _f1(row: Indices, tag: Indices, hit: Mask, group: Indices, rows: int, level: float) -> Figure:
    """F1, averaged over the values of ``tag``. All of the arrays are [cells]."""
    sizes = np.bincount(tag, 1.0 + hit)  # A hit is both selected and a label.
    f1 = 2 * np.bincount(tag, hit) / sizes
    pull = (2 * hit - f1[tag] * (1 + hit)) / sizes[tag] / len(f1)
    # F1 rises with the share of hits among the cells, so that share's interval gives its own. The tags' widths add as
    # squares, which count twice since one mistake may touch two tags.
    shares = np.array([share_interval(hit[tag == each], group[tag == each], level) for each in range(len(f1))])
    widths: Floats = np.sqrt(min(2, len(f1)) * ((2 * shares / (1 + shares) - f1[:, None]) ** 2).sum(axis=0)) / len(f1)
    interval = Interval(max(0.0, float(f1.mean() - widths[0])), min(1.0, float(f1.mean() + widths[1])))
    return Figure(f1.mean() + rows * np.bincount(row, pull, rows), interval)


def tag_counts(blocks: Sequence[SetBlock]) -> tuple[OptionCounts, ...]:
    """Each tag's, over blocks of one name."""
    sums: defaultdict[str, Indices] = defaultdict(lambda: np.zeros(4, np.intp))
    for block in blocks:
        selected, true = block.selected, block.true
        masks = true, selected, selected & block.labelled[:, None], selected & true
        own = dict(zip(block.question.tags, np.sum(masks, axis=1).T, strict=True))
        for tag in block.question.multi.tags:
            sums[tag] += own[tag]
    return tuple(OptionCounts.of(tag, *each.tolist()) for tag, each in sums.items())


def set_blocks(run: Run) -> dict[str, list[SetBlock]]:
    """By name, from a run ``with_whole_sets``."""
    by_name: dict[str, list[SetBlock]] = {}
    for block in run.blocks:
        if isinstance(block, SetBlock):
            by_name.setdefault(block.name, []).append(block)
    return by_name


def tag_rows(run: Run) -> Iterator[TagRows]:
    for name, every in set_blocks(run).items():
        if not (blocks := [block.take(block.labelled) for block in every if block.labelled.any()]):
            continue
        numbers: dict[str, int] = {}
        cells, labels = [], list[str]()
        for block in blocks:
            selected, true = block.selected, block.true
            row, at = np.nonzero(selected | true)
            own = np.array([numbers.setdefault(tag, len(numbers)) for tag in block.question.tags])
            cells.append((row + len(labels), own[at], selected[row, at], true[row, at]))
            labels += [block.question.option_ids[gold] for gold in block.gold.tolist()]
        rows = ((each.case, each.failed, (each.answer == each.gold) & ~each.failed) for each in blocks)
        case, failed, right = map(np.concatenate, zip(*rows, strict=True))
        yield TagRows(
            name, case, run.groups[case], failed, labels, right, *map(np.concatenate, zip(*cells, strict=True))
        )
