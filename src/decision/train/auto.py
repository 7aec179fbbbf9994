"""``--model auto``: cross-validating a head on a few small encoders, and taking the fastest that is about the best."""

import logging
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from decision.core.scores import Indices
from decision.loading.engines import local
from decision.loading.options import ModelOptions
from decision.runs.blocks import Mask
from decision.scorers.heads import StateReader
from decision.support.errors import MissingModelError, ModelError
from decision.support.progress import Progress
from decision.train.candidates import CANDIDATES, fastest_of_the_best, mean_and_error
from decision.train.heads import read_tasks
from decision.train.labelled import Task
from decision.train.linear import SENTENCE_STRENGTH, out_of_fold
from decision.train.results import Candidate

logger = logging.getLogger(__name__)

_ROWS, _ROWS_AN_OPTION = 1000, 10  # The sample of a question's rows has the larger number.


def choose_model(tasks: Sequence[Task], options: ModelOptions, stage: Progress) -> tuple[Candidate, ...]:
    """Every candidate, of which one is ``chosen``. ``tasks`` hold training rows only."""
    samples = [
        replace(task, rows=task.rows.split(max(_ROWS, _ROWS_AN_OPTION * len(task.question.options)))[0])
        for task in tasks
    ]
    tried = [_tried(replace(options, model=name), samples, stage) for name in CANDIDATES]
    if not (scored := [each for each in tried if each.skipped is None]):
        raise ModelError(f"--model auto could load none of its candidates. The first: {tried[0].skipped}")
    chosen = scored[fastest_of_the_best([(each.accuracy or 0, each.standard_error or 0) for each in scored])]
    logger.info("--model auto chose %s.", chosen.model)
    return tuple(replace(each, chosen=each is chosen) for each in tried)


def _tried(options: ModelOptions, tasks: Sequence[Task], stage: Progress) -> Candidate:
    try:
        scorer = local.plan_in_torch(options, "training").open()
    except (ModelError, MissingModelError) as error:
        logger.warning("--model auto skips a candidate: %s", error)
        return Candidate(options.name, skipped=str(error))
    with closing(scorer), stage(f"Trying {options.name.rpartition('/')[2]}") as report:
        began = time.perf_counter()
        read = read_tasks(StateReader.of(scorer), tasks, report)
        seconds = time.perf_counter() - began
    right: list[Mask] = []
    groups: list[Indices] = []
    for each in read:
        logits = out_of_fold(*each.data, SENTENCE_STRENGTH, sentences=each.sentences)
        right.append(logits.argmax(axis=1) == each.task.labels)
        groups.append(each.task.rows.groups + sum(map(len, groups)))
    states = len({state for task in tasks for state in task.rows.state_hashes})
    accuracy, error_size = mean_and_error(np.concatenate(right), np.concatenate(groups))
    return Candidate(options.name, accuracy, error_size, sum(map(len, right)), states / seconds)
