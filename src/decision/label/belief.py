"""What the model makes of one question, from the labels so far: an answer for each text, and the risk of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from decision.core.encoding import Vectors, unit
from decision.core.scores import Floats, Indices
from decision.label.answers import UNLABELLED, Answers
from decision.label.learner import RIDGE, Learner
from decision.label.ledger import Ledger
from decision.label.risk import RiskCurve
from decision.label.texts import Texts
from decision.runs.blocks import Mask

_RIDGE_A_TEACHER_ERROR = 5.0  # More ridge for a teacher's labels, times the share of them that a person overruled.
_TEACHER_PRIOR = (1, 10)  # As if so many were overruled, of so many.
_OWN_EVIDENCE = 50  # A person's labels, from which on agreement with a teacher no longer stands in for accuracy.
_MOST_UNDRAWN = 200  # What labels of unknown choosing are worth at most as evidence, beside rows drawn at random.
_SURELY_WRONG = -0.3  # A label's margin, below which it is offered for a second look.


@dataclass(frozen=True, eq=False)
class Features:
    points: Vectors  # [texts, width], as the learner takes them.
    readable: Mask  # [texts]: neither blank nor refused by the model.
    examples: Mapping[str, tuple[Vectors, Indices]]  # By question: the points of its options' own texts, and whose.

    @classmethod
    def of(cls, vectors: Vectors, examples: Mapping[str, tuple[Vectors, Indices]]) -> "Features":
        """A text that cannot be read has a vector of zeros. What all texts share tells none of them apart."""
        readable = np.asarray(vectors.any(axis=1))
        centre = vectors.sum(axis=0) / np.float32(max(1, readable.sum()))
        placed = {name: (unit(each - centre), labels) for name, (each, labels) in examples.items()}
        return cls(unit(vectors - centre), readable, placed)


@dataclass(frozen=True, eq=False)
class Known:
    """One question's labels. Each array is [texts], and a label is an index into ``Answers.words``, or UNLABELLED."""

    labels: Indices  # A person's. The sheet's own win, unless they were overruled.
    overruled: Mask
    outdated: Mask  # Labelled none before the question had all of its options.
    teacher: Indices

    @classmethod
    def of(cls, answers: Answers, texts: Texts, ledger: Ledger) -> "Known":
        name, standing = answers.name, ledger.standing(answers.name)
        own, had = texts.own_labels[name], ledger.options[name]
        labels = _by_text({text: each.value or "" for text, each in standing.items()}, answers, texts)
        seen = _by_text({text: each.overrules for text, each in standing.items() if each.overrules}, answers, texts)
        overruled = (seen == own) & (own != UNLABELLED) & (labels != UNLABELLED)
        newest = max(had.index(option) for option in answers.options)
        early = [text for text, each in standing.items() if each.options <= newest]
        outdated = texts.mask(early) & (own == UNLABELLED) & (labels == answers.none)
        teacher = _by_text(ledger.teacher_labels.get(name, {}), answers, texts)
        teacher = np.where(teacher == UNLABELLED, texts.model_labels[name], teacher)
        return cls(np.where((own == UNLABELLED) | overruled, labels, own), overruled, outdated, teacher)

    @cached_property
    def labelled(self) -> Mask:
        found: Mask = self.labels != UNLABELLED
        return found

    @cached_property
    def lessons(self) -> Indices:
        """What each text may teach: a person's label, or else a teacher's."""
        return np.where(self.outdated, UNLABELLED, np.where(self.labelled, self.labels, self.teacher))

    @cached_property
    def teacher_error(self) -> float:
        checked = self.labelled & (self.teacher != UNLABELLED)
        overruled = np.count_nonzero(self.teacher[checked] != self.labels[checked])
        return float((overruled + _TEACHER_PRIOR[0]) / (checked.sum() + _TEACHER_PRIOR[1]))


class Belief:
    """``frozen`` [texts] holds an audit's answers, which are then judged in place of the model's latest."""

    def __init__(
        self, answers: Answers, known: Known, texts: Texts, features: Features, ledger: Ledger, frozen: Indices | None
    ) -> None:
        self._answers, self._known, self._texts, self._ledger = answers, known, texts, ledger
        self._readable = features.readable
        self.taught = (known.lessons != UNLABELLED) & features.readable & (texts.lot >= ledger.reserve)
        points, labels = features.examples[answers.name]
        ridge = np.where(known.labelled, RIDGE, RIDGE + _RIDGE_A_TEACHER_ERROR * known.teacher_error)[self.taught]
        learner = Learner.fit(
            np.concatenate([features.points[self.taught], points]),
            answers.targets(np.concatenate([known.lessons[self.taught], labels])),
            np.append(ridge, np.full(len(labels), RIDGE)),
        )
        self._scores = learner.scores(features.points)  # [texts, width], each by a model that never saw its text.
        self._scores[self.taught] = learner.left_out[: len(ridge)]
        self.guesses = answers.best(self._scores)
        self.latest = np.where(known.teacher == UNLABELLED, self.guesses, known.teacher)
        self.answers = self.latest if frozen is None else np.where(frozen == UNLABELLED, self.latest, frozen)
        self.margins = answers.margins(self._scores, self.answers)
        self._curves = self._fit_curves()

    def risks(self, answers: Indices) -> Floats:
        """[texts]: the chance that each of these answers is wrong."""
        found, (own, teachers) = self._answers.margins(self._scores, answers), self._curves
        return np.where(answers == self._known.teacher, teachers(found), own(found))

    def suggestions(self, text: int, count: int) -> list[str]:
        return self._answers.suggestions(self._scores[text], count)

    def doubtful_labels(self) -> Indices:
        """The texts whose label the others' labels speak against, the worst first."""
        found = self._answers.margins(self._scores, np.maximum(self._known.labels, 0))
        doubted = np.flatnonzero(self.taught & self._known.labelled & (found < _SURELY_WRONG))
        return doubted[np.argsort(found[doubted], kind="stable")]

    def _fit_curves(self) -> tuple[RiskCurve, RiskCurve]:
        """The model's own, and a teacher's.

        A row that was picked as uncertain stays harder than its margin under any later model. So it counts with the
        margin that it had when it was picked, and less as that model ages.
        """
        known, texts, now = self._known, self._texts, max(1, int(self.taught.sum()))
        answers, margin, weight = self.answers.copy(), self.margins.copy(), np.full(len(texts), np.nan)
        for each in reversed(self._ledger.rounds):  # So that a text's first asking stands.
            age = min(1, (each.taught or len(each.asks)) / now) ** 2
            for ask in each.asks:
                if (at := texts.index.get(ask.text)) is None or ask.why == "again":
                    continue
                weight[at] = 1 if ask.why in ("random", "reserve") else age
                if (guess := ask.guesses.get(self._answers.name)) and self._answers.place(guess[0]) != UNLABELLED:
                    answers[at], margin[at] = self._answers.place(guess[0]), guess[1]
        truth, judged = known.labels, known.labelled & ~known.outdated & self._readable
        undrawn = np.isnan(weight)
        weight[undrawn] = min(1, _MOST_UNDRAWN / max(1, (undrawn & judged).sum()))

        def curve(rows: Mask, *, teacher: bool = False) -> RiskCurve:
            wrong = (answers[rows] != truth[rows]).astype(np.float64)
            return RiskCurve.fit(margin[rows], wrong, weight[rows], teacher=teacher)

        of_teacher = answers == known.teacher
        teachers = curve(judged & of_teacher, teacher=True)
        if (judged & ~of_teacher).sum() >= _OWN_EVIDENCE or (known.teacher == UNLABELLED).all():
            return curve(judged & ~of_teacher), teachers
        # Where no guess was noted, the answer above is the teacher's own.
        unnoted = (answers == self.answers) & (margin == self.margins)
        answers = np.where(unnoted, self.guesses, answers)
        margin = np.where(unnoted, self._answers.margins(self._scores, self.guesses), margin)
        truth = known.lessons
        return curve((truth != UNLABELLED) & self._readable), teachers


def _by_text(values: Mapping[str, str], answers: Answers, texts: Texts) -> Indices:
    found, places = np.full(len(texts), UNLABELLED), texts.places(list(values))
    indices = np.array([answers.place(value) for value in values.values()], np.intp)
    found[places[places >= 0]] = indices[places >= 0]
    return found
