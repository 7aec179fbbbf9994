"""Which model reads the sheet. ``auto`` starts with the fastest candidate, and chooses once there are labels."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from decision.label.answers import UNLABELLED
from decision.label.belief import Features, Known
from decision.label.learner import RIDGE, Learner
from decision.label.ledger import Ledger, Trial
from decision.label.sheet import Sheet
from decision.label.standing import any_of
from decision.label.vectors import VectorStore
from decision.loading.options import ModelOptions
from decision.support.errors import MissingModelError, ModelError
from decision.support.progress import Progress
from decision.train.candidates import CANDIDATES, fastest_of_the_best, mean_and_error

logger = logging.getLogger(__name__)

_FEWEST, _MOST = 50, 600  # Labelled texts to choose by.


@dataclass
class Models:
    folder: Path
    sheet: Sheet
    ledger: Ledger
    given: ModelOptions  # But for the model's name, which the ledger has.
    progress: Progress
    _features: tuple[str, Features] | None = None

    @property
    def options(self) -> ModelOptions:
        skipped = {each.model for each in self.ledger.trials if each.accuracy is None}
        name = self.ledger.model or next((each for each in CANDIDATES if each not in skipped), CANDIDATES[0])
        return replace(self.given, model=name)

    def features(self) -> Features:
        """Of the whole sheet."""
        if self.ledger.model is None:
            self._choose()
        if self._features is None or self._features[0] != self.options.name:
            store = VectorStore(self.folder, self.options, self.progress)
            self._features = self.options.name, store.features(self.sheet)
        return self._features[1]

    def prepare(self, texts: Sequence[int]) -> None:
        """Read with every candidate the texts whose labels will choose among them, so that no later round waits."""
        if self.ledger.model is None and len(self.sheet.texts) > 2 * _FEWEST:
            for _ in self._by_candidate(texts):
                pass

    def _by_candidate(self, texts: Sequence[int]) -> Iterator[tuple[str, Features]]:
        for name in CANDIDATES:
            if Trial(model=name) in self.ledger.trials:
                continue
            store = VectorStore(self.folder, replace(self.given, model=name), self.progress)
            try:
                yield name, store.features(self.sheet, texts)
            except (ModelError, MissingModelError) as error:
                logger.warning("--model auto skips a candidate: %s", error)
                self.ledger.trials.append(Trial(model=name))

    def _choose(self) -> None:
        texts = self.sheet.texts
        lessons = {name: Known.of(each, texts, self.ledger).lessons for name, each in texts.questions.items()}
        usable = any_of(each != UNLABELLED for each in lessons.values()) & (texts.lot >= self.ledger.reserve)
        chosen = np.flatnonzero(usable & ~texts.blank)[:_MOST]
        if len(chosen) < _FEWEST or len(texts) <= 2 * _FEWEST:
            return
        trials = []
        for name, features in self._by_candidate(chosen.tolist()):
            right = []
            for question, answers in texts.questions.items():
                labels, (points, of_examples) = lessons[question][chosen], features.examples[question]
                taught = np.concatenate([features.points[labels != UNLABELLED], points])
                labels = labels[labels != UNLABELLED]
                targets = answers.targets(np.append(labels, of_examples))
                left_out = Learner.fit(taught, targets, np.full(len(taught), RIDGE)).left_out[: len(labels)]
                right += (answers.best(left_out) == labels).tolist()
            accuracy, error = mean_and_error(np.array(right), np.arange(len(right)))
            trials.append(Trial(model=name, accuracy=accuracy, standard_error=error))
        if trials:
            found = [(each.accuracy or 0, each.standard_error or 0) for each in trials]
            self.ledger.trials += trials
            self.ledger.model = trials[fastest_of_the_best(found)].model
            logger.info("--model auto chose %s.", self.ledger.model)
