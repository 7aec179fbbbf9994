"""What a label can be: an option, a set of tags, or ``none``. And how the learner's scores stand for each."""

from collections.abc import Mapping, Sequence

import numpy as np

from decision.core.answers import Answer
from decision.core.compound.multi import Multi
from decision.core.compound.parts import Compound, wholes_of
from decision.core.compound.tag_sets import choose_tags
from decision.core.encoding import Vectors
from decision.core.questions import Question
from decision.core.scores import Floats, Indices
from decision.datasets.cases import Gold
from decision.datasets.compound_labels import labels_of
from decision.datasets.labels import NONE, fold_name
from decision.datasets.row_labels import unguarded
from decision.datasets.rows import cell_text
from decision.scorers.option_texts import option_examples, tag_text
from decision.support.errors import InputError, quote

SKIP = "skip"
UNLABELLED = -1


class Answers:
    """One question's. A label is an index into ``words``, each of which is as a cell holds it."""

    def __init__(self, name: str, asked: Question | Multi, first_level: int | None = None) -> None:
        self.name, self.asked = name, asked
        self.labels = labels_of(name, asked, first_level)
        self.options = [self.labels.text(at) for at in self._single_options()]
        self.words = [*self.options, *[NONE] * (not self.labels.knows(NONE))]
        self.none = len(self.options) if len(self.words) > len(self.options) else None  # The label for no option.
        self.width = len(self.words)  # Of the learner's scores.
        self._places = {word: at for at, word in enumerate(self.words)}

    @classmethod
    def of_each(cls, questions: Mapping[str, Question], first_level: int | None) -> dict[str, "Answers"]:
        found: dict[str, Answers] = {}
        for name, asked in wholes_of(questions).items():
            if isinstance(asked, Multi):
                found[name] = TagAnswers(name, asked)
            elif isinstance(asked, Compound):
                remedy = "Label a choice, a yes or no, a score or a multi."
                raise InputError(f"decision label takes no {asked.type} question, such as {quote(name)}. {remedy}")
            elif asked.checks_none:
                remedy = "Leave that out: here the answer none is always possible."
                raise InputError(f"the question {quote(name)} has none_check or allow_none. {remedy}")
            else:
                found[name] = cls(name, asked, first_level)
        return found

    def _single_options(self) -> Sequence[int]:
        assert isinstance(self.asked, Question)
        return range(len(self.asked.options))

    def describe(self) -> list[tuple[str, str | None]]:
        """Each option's word, and its description where that says more."""
        found = zip(self.options, self.labels.question.options, strict=True)
        return [(word, each.description if each.description != word else None) for word, each in found]

    def place(self, word: str) -> int:
        """UNLABELLED for a word that the question no longer has."""
        return self._places.get(word, UNLABELLED)

    def of_option(self, option: int) -> int:
        """The label for a ``Gold.option``."""
        return option

    def gold(self, label: int) -> Gold | None:
        """None where no option fits."""
        return None if label == self.none else Gold(int(label))

    def other_than(self, answer: Answer) -> Gold:
        """The likeliest label under which this answer is wrong."""
        assert isinstance(self.asked, Question)
        others = (at for at, option in enumerate(self.asked.option_ids) if option != answer.option)
        return Gold(max(others, key=lambda at: answer.probabilities[self.labels.question.option_ids[at]], default=0))

    def read(self, cell: object, shown: str | None = None) -> str | None:
        """One of ``words``, or ``SKIP``, or None for a blank. ``shown`` is how a workbook displays a number."""
        if (text := cell_text(cell)) in self._places:
            return text
        if self.labels.says_none(text):
            return self.read(NONE) if self.none is None else self.words[self.none]
        if fold_name(text) == SKIP and not self.labels.knows(text):
            return SKIP
        gold = self.labels.in_cell(unguarded(self.labels, cell), shown)
        return None if gold is None else self.words[self.of_option(gold.option)]

    def examples(self) -> list[tuple[str, int]]:
        """Texts from the question itself, each with the label that it teaches."""
        assert isinstance(self.asked, Question)
        return option_examples(self.asked)

    def targets(self, labels: Indices) -> Vectors:
        """[labels, width]: the scores that would be perfect."""
        return np.array(labels[:, None] == np.arange(self.width), np.float32)

    def best(self, scores: Vectors) -> Indices:
        found: Indices = scores.argmax(axis=1)
        return found

    def margins(self, scores: Vectors, labels: Indices) -> Floats:
        """[rows]: how far each label's score lies above the best other. Below 0, the model would answer otherwise."""
        rows, others = np.arange(len(scores)), scores.copy()
        others[rows, labels] = -np.inf
        found: Floats = np.minimum(scores[rows, labels] - others.max(axis=1), 2).astype(np.float64)
        return found

    def suggestions(self, scores: Vectors, count: int) -> list[str]:
        """For one row, the likeliest words first."""
        return [self.words[at] for at in np.argsort(-scores, kind="stable")[:count].tolist()]


class TagAnswers(Answers):
    """A label is a whole set, which is right only if every tag is. ``words`` gains each set as it is met."""

    asked: Multi

    def __init__(self, name: str, asked: Multi) -> None:
        self.asked = asked
        super().__init__(name, asked)
        self._sets = [*self._single_options(), 0]  # By label: a bit for each tag.
        self.words, self.none, self.width = [*self.options, self.labels.text(0)], len(self.options), len(self.options)
        self._places = {word: at for at, word in enumerate(self.words)}
        self._by_set = {each: at for at, each in enumerate(self._sets)}

    def _single_options(self) -> Sequence[int]:
        return [1 << at for at in range(len(self.asked.tags))]

    def place(self, word: str) -> int:
        if word not in self._places:
            try:
                gold = self.labels.gold(word)
            except InputError:
                gold = None
            return UNLABELLED if gold is None else self.of_option(gold.option)
        return self._places[word]

    def of_option(self, option: int) -> int:
        if option not in self._by_set:
            word = self.labels.text(option)
            self._by_set[option] = self._places[word] = len(self.words)
            self._sets.append(option)
            self.words.append(word)
        return self._by_set[option]

    def gold(self, label: int) -> Gold:
        return Gold(self._sets[label])

    def other_than(self, answer: Answer) -> Gold:
        doubts = [abs(answer.probabilities[tag] - 0.5) for tag in self.asked.tags]
        return Gold(self.labels.option_of(answer) ^ 1 << doubts.index(min(doubts)))

    def examples(self) -> list[tuple[str, int]]:
        return [(tag_text(part), at) for at, part in enumerate(self.asked.parts)]  # type: ignore[arg-type]

    def targets(self, labels: Indices) -> Vectors:
        distinct, places = np.unique(labels, return_inverse=True)
        bits = [[self._sets[label] >> at & 1 for at in range(self.width)] for label in distinct.tolist()]
        return np.array(bits, np.float32).reshape(-1, self.width)[places]

    def best(self, scores: Vectors) -> Indices:
        """Within the question's constraints. Its objective is not used, since the promise is about whole sets."""
        rules = self.asked.rules._replace(objective="threshold", threshold=0.5)
        if rules.fewest or rules.most < self.width or rules.exclusive or rules.fallback is not None:
            sets = [choose_tags(row, rules).tags for row in scores.clip(1e-6, 1 - 1e-6).tolist()]
            return np.array([self.of_option(sum(1 << tag for tag in tags)) for tags in sets], np.intp)
        packed = np.packbits(scores > 0.5, axis=1, bitorder="little")
        return np.array([self.of_option(int.from_bytes(row.tobytes(), "little")) for row in packed], np.intp)

    def margins(self, scores: Vectors, labels: Indices) -> Floats:
        """That of the least certain tag."""
        found: Floats = ((2 * scores - 1) * (2 * self.targets(labels) - 1)).min(axis=1).clip(max=2).astype(np.float64)
        return found

    def suggestions(self, scores: Vectors, count: int) -> list[str]:
        """The tags of the likeliest set."""
        return [self.options[at] for at in np.flatnonzero(self.targets(self.best(scores[None]))[0]).tolist()]
