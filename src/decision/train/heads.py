"""Training heads: one pass of the rows through the model, then a fit for each question.

A sample of the rows is read at several layers. The rest stop at the layer that cross-validation chose from it.
"""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from decision.core.scores import Indices
from decision.core.seams import Layers
from decision.runs.blocks import Mask
from decision.scorers.heads import Head, StateReader, Vectors
from decision.support.errors import DecisionError, InputError, quote
from decision.support.progress import Report
from decision.train.labelled import Task
from decision.train.linear import FOLDS, choose_layer, choose_strength, fit_head, out_of_fold
from decision.train.results import CurvePoint, HeadChoice
from decision.train.tfidf import Tfidf

logger = logging.getLogger(__name__)

_SCREENING_ROWS, _SCREENING_ROWS_AN_OPTION = 240, 4
_BATCH_ROWS = 64
_CURVE_SHARES = (0.125, 0.25, 0.5, 1.0)


@dataclass(frozen=True)
class FittedHead:
    task: Task  # Without the rows that the model could not read.
    head: Head
    choice: HeadChoice
    answers: Indices  # [rows], out of fold
    curve: tuple[CurvePoint, ...]


@dataclass
class _TaskStates:
    """One task's hidden states so far."""

    task: Task
    layers: list[int]  # Those still wanted.
    states: dict[tuple[int, int], Vectors] = field(default_factory=dict)  # By row and layer.
    errors: dict[int, DecisionError] = field(default_factory=dict)  # By row.

    def readable(self, rows: Mask) -> Mask:
        """Those of the rows that did not fail. Too few of them are an error."""
        kept: Mask = rows & ~np.isin(np.arange(len(rows)), list(self.errors))
        if self.errors and len(set(self.task.labels[kept])) < 2:
            row, error = next(iter(self.errors.items()))
            raise error.at(self.task.rows.cases[row].place)
        return kept

    def at(self, layer: int, rows: Mask) -> Vectors:
        return np.concatenate([self.states[row, layer] for row in np.flatnonzero(rows).tolist()])


def candidate_layers(layers: Layers) -> list[int]:
    if layers.pooled:
        return sorted({*(math.ceil(layers.pooled * quarter / 4) for quarter in (1, 2, 3, 4)), layers.depth})
    # The answer position knows little of the state before the middle of a decoder.
    return sorted({math.ceil(layers.depth * eighth / 8) for eighth in (4, 5, 6, 7, 8)})


def fit_heads(reader: StateReader, tasks: Sequence[Task], report: Report) -> list[FittedHead]:
    readings = [_TaskStates(task, candidate_layers(reader.layers)) for task in tasks]
    samples = [
        task.rows.first(max(_SCREENING_ROWS, _SCREENING_ROWS_AN_OPTION * len(task.question.options))) for task in tasks
    ]
    total, screened = sum(len(task.rows) for task in tasks), int(sum(sample.sum() for sample in samples))
    _read(reader, readings, samples, lambda done, _: report(done, total))
    for reading, sample in zip(readings, samples, strict=True):
        task, rows = reading.task, reading.readable(sample)
        by_layer = {layer: reading.at(layer, rows) for layer in reading.layers}
        draw = task.rows.take(rows).draw
        reading.layers = [choose_layer(by_layer, task.labels[rows], len(task.question.options), draw)]
    _read(reader, readings, [~sample for sample in samples], lambda done, _: report(screened + done, total))
    return [_fit(reading, reader.layers) for reading in readings]


def _read(reader: StateReader, readings: Sequence[_TaskStates], chosen: Sequence[Mask], report: Report) -> None:
    # A state's questions lie side by side, so that they share a pass or a prefix.
    rows = [(each, row) for each, mask in zip(readings, chosen, strict=True) for row in np.flatnonzero(mask).tolist()]
    rows.sort(key=lambda item: item[0].task.rows.state_hashes[item[1]])
    size = _BATCH_ROWS * len(readings)
    for start in range(0, len(rows), size):
        report(start, len(rows))
        batch = [(each, row, layer) for each, row in rows[start : start + size] for layer in each.layers]
        wanted = [(each.task.rows.cases[row].request, each.task.question, layer) for each, row, layer in batch]
        for (each, row, layer), found in zip(batch, reader.read(wanted), strict=True):
            if isinstance(found, DecisionError):
                each.errors[row] = found
            else:
                each.states[row, layer] = found.states
    report(len(rows), len(rows))


def _fit(reading: _TaskStates, layers: Layers) -> FittedHead:
    whole, (layer,) = reading.task, reading.layers
    rows = reading.readable(np.ones(len(whole.rows), np.bool_))
    task = Task(whole.name, whole.question, whole.rows.take(rows))
    if reading.errors:
        first, error = min(reading.errors.items())
        failed = f"{len(reading.errors):,} of the rows for {quote(task.name)} could not be read"
        example = f"The first is {error.at(whole.rows.cases[first].place)}"
        if not task.trainable:
            raise InputError(f"{failed}, which leaves too few. {example}")
        logger.warning("%s, and were left out. %s", failed, example)
    data = reading.at(layer, rows), task.labels, len(task.question.options), task.rows.draw
    strength, logits = choose_strength(*data)
    baseline, curve = Tfidf(task), []
    for share in _CURVE_SHARES:
        count = round(share * len(task.rows) * (1 - 1 / FOLDS))
        if share == 1 or count >= len(task.question.options):
            answers = (logits if share == 1 else out_of_fold(*data, strength, share)).argmax(axis=1)
            scores = (float(np.mean(each == task.labels)) for each in (answers, baseline.out_of_fold(share)))
            curve.append(CurvePoint(count, *scores))
    choice = HeadChoice(layer, layers.depth, layer > layers.pooled, strength)
    return FittedHead(task, fit_head(*data, layer, strength), choice, logits.argmax(axis=1), tuple(curve))
