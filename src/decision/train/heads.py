"""Training heads: one pass of the rows through the model, then a fit for each question.

A sample of the rows is read at several layers. The rest stop at the layer that cross-validation chose from it.
"""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from decision.core.compound.multi import Tag
from decision.core.scores import Floats, Indices
from decision.core.seams import Layers
from decision.runs.blocks import Mask
from decision.scorers.embeddings import EmbeddingScorer
from decision.scorers.heads import Head, StateReader, Vectors
from decision.scorers.option_texts import option_examples
from decision.support.errors import DecisionError, InputError, or_raise, quote, within
from decision.support.progress import Report
from decision.train.labelled import LabelledCases, Task
from decision.train.linear import FOLDS, Sentences, choose_layer, choose_strength, fit_head, out_of_fold
from decision.train.results import CurvePoint, HeadChoice
from decision.train.tag_scale import TagScale
from decision.train.tfidf import Tfidf

logger = logging.getLogger(__name__)

_SCREENING_ROWS, _SCREENING_ROWS_AN_OPTION = 240, 4
_CURVE_SHARES = (0.125, 0.25, 0.5)  # And then all of the rows.


@dataclass(frozen=True)
class TaskStates:
    """All that a question's head is fitted on."""

    task: Task  # Without the rows that the model could not read.
    layer: int
    layers: Layers
    states: Vectors  # [rows, width]
    sentences: Sentences | None

    @property
    def data(self) -> tuple[Vectors, Indices, int, Floats]:
        """The states, the labels, the number of options, and the draw that makes the folds."""
        return self.states, self.task.labels, len(self.task.question.options), self.task.rows.draw


@dataclass(frozen=True)
class FittedHead:
    task: Task  # Without the rows that the model could not read.
    head: Head
    choice: HeadChoice
    answers: Indices  # [rows], out of fold
    tfidf_answers: Indices  # The same
    curve: tuple[CurvePoint, ...]


@dataclass
class _Reading:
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


def read_tasks(reader: StateReader, tasks: Sequence[Task], report: Report) -> list[TaskStates]:
    readings = [_Reading(task, candidate_layers(reader.layers)) for task in tasks]
    samples = [
        task.rows.first(max(_SCREENING_ROWS, _SCREENING_ROWS_AN_OPTION * len(task.question.options))) for task in tasks
    ]
    total, screened = sum(len(task.rows) for task in tasks), int(sum(sample.sum() for sample in samples))
    _read(reader, readings, samples, lambda done, _: report(done, total))
    for reading, sample in zip(readings, samples, strict=True):
        if len(reading.layers) == 1:
            continue
        task, rows = reading.task, reading.readable(sample)
        by_layer = {layer: reading.at(layer, rows) for layer in reading.layers}
        draw = task.rows.take(rows).draw
        reading.layers = [choose_layer(by_layer, task.labels[rows], len(task.question.options), draw)]
    _read(reader, readings, [~sample for sample in samples], lambda done, _: report(screened + done, total))
    return [_finished(reading, reader) for reading in readings]


def _read(reader: StateReader, readings: Sequence[_Reading], chosen: Sequence[Mask], report: Report) -> None:
    # A state's questions lie side by side, so that they share a pass or a prefix.
    rows = [(each, row) for each, mask in zip(readings, chosen, strict=True) for row in np.flatnonzero(mask).tolist()]
    rows.sort(key=lambda item: item[0].task.rows.state_hashes[item[1]])
    size = reader.rows_at_once * len(readings)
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


def _finished(reading: _Reading, reader: StateReader) -> TaskStates:
    whole, (layer,) = reading.task, reading.layers
    rows = reading.readable(np.ones(len(whole.rows), np.bool_))
    task = replace(whole, rows=whole.rows.take(rows))
    if reading.errors:
        first, error = min(reading.errors.items())
        failed = f"{len(reading.errors):,} of the rows for {quote(task.name)} could not be read"
        example = f"The first is {error.at(whole.rows.cases[first].place)}"
        if not task.trainable:
            raise InputError(f"{failed}, which leaves too few. {example}")
        logger.warning("%s, and were left out. %s", failed, example)
    sentences = None
    states = reading.at(layer, rows)
    if isinstance(reader.scorer, EmbeddingScorer):
        examples = option_examples(whole.question)
        with within("questions", whole.name):
            found = [or_raise(each).states for each in reader.scorer.embed([text for text, _ in examples])]
        sentences = Sentences(np.concatenate([states[:0], *found]), np.array([at for _, at in examples], np.intp))
    return TaskStates(task, layer, reader.layers, states, sentences)


def fitted_head(read: TaskStates) -> FittedHead:
    task, data, sentences = read.task, read.data, read.sentences
    strength, logits = choose_strength(*data, sentences=sentences)
    baseline, curve = Tfidf(task), []
    tfidf = baseline.out_of_fold()
    scale = TagScale.fit(logits, task.labels) if isinstance(task.question, Tag) else None
    logits = scale.logits(logits) if scale else logits
    for share in () if scale else _CURVE_SHARES:  # A tag's accuracy says too little to be worth a curve.
        count = round(share * len(task.rows) * (1 - 1 / FOLDS))
        if count >= len(task.question.options):
            answers = out_of_fold(*data, strength, share, sentences=sentences).argmax(axis=1)
            curve.append(
                CurvePoint(count, *(_share_right(task, each) for each in (answers, baseline.out_of_fold(share))))
            )
    answers, count = logits.argmax(axis=1), round(len(task.rows) * (1 - 1 / FOLDS))
    curve.append(CurvePoint(count, _share_right(task, answers), _share_right(task, tfidf)))
    extra = len(sentences.labels) if sentences else 0
    choice = HeadChoice(read.layer, read.layers.depth, read.layer > read.layers.pooled, strength, extra)
    head = fit_head(*data, read.layer, strength, sentences=sentences)
    return FittedHead(task, scale.head(head) if scale else head, choice, answers, tfidf, tuple(curve))


def knowing_none(head: Head, task: Task, reader: StateReader, rows: LabelledCases) -> Head:
    """The head, to which a state is also unfamiliar if it is like one of the ``rows`` that fit no option."""
    wanted = [(case.request, task.question, head.layer) for case in rows.cases if task.name in case.fits_none]
    found = [each.states for each in reader.read(wanted) if not isinstance(each, DecisionError)]
    return head.with_none_rows(np.concatenate(found)) if found else head


def _share_right(task: Task, answers: Indices) -> float:
    return float(np.mean(answers == task.labels))
