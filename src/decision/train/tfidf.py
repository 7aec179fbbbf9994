"""The baseline that needs no language model: a linear SVM on TF-IDF of words and of pieces of words."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_union
from sklearn.svm import LinearSVC

from decision.core.formats import FORMATS
from decision.core.scores import Indices
from decision.train.labelled import Task
from decision.train.linear import folds, quietly_fit


class Tfidf:
    """The vocabulary comes from all of the task's rows, which uses no labels."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._vectoriser = make_union(
            TfidfVectorizer(token_pattern=r"\w+|\S", ngram_range=(1, 2), sublinear_tf=True, max_features=50_000),
            TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True, max_features=50_000),
        )
        self._features = self._vectoriser.fit_transform(_texts(task)).tocsr()

    def answers(self, other: Task) -> Indices:
        return _answers(self._features, self._task.labels, self._vectoriser.transform(_texts(other)))

    def out_of_fold(self, share: float = 1.0) -> Indices:
        labels = self._task.labels
        answers = np.zeros_like(labels)
        for fitted, judged in folds(self._task.rows.draw, share):
            if fitted.any():
                answers[judged] = _answers(self._features[fitted], labels[fitted], self._features[judged])
        return answers


def _texts(task: Task) -> Sequence[str]:
    return [FORMATS["plain"].render_state(case.request.state) for case in task.rows.cases]


def _answers(features: Any, labels: Indices, asked: Any) -> Indices:
    if len(np.unique(labels)) == 1:
        return np.full(asked.shape[0], labels[0])
    machine = LinearSVC(random_state=0)
    quietly_fit(machine, features, labels)
    answers: Indices = machine.predict(asked)
    return answers
