"""A case: one request from a data file, with whatever labels it has."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from decision.core.compound.act import Act
from decision.core.questions import Question, option_places
from decision.core.requests import Request
from decision.support.errors import InputError

POSITIONAL_ID = re.compile(r"row-\d+")  # What a row without an id is given. It says nothing of its content.


@dataclass(frozen=True, slots=True)
class Gold:
    option: int  # The hard label, as an index into the question's options.
    distribution: tuple[float, ...] | None = None  # The soft label, in the same order and summing to 1.
    score: float | None = None  # A score's expected level, where the data set states one.


@dataclass(frozen=True, slots=True)
class Case:
    id: str
    place: str  # Where it was read, such as "tickets.csv:412".
    request: Request
    gold: Mapping[str, Gold] = field(default_factory=dict)  # By question name. Some or all may be unlabelled.
    group: str | None = None  # Cases of one group stay together in every split and resample.
    slices: Mapping[str, str] = field(default_factory=dict)  # Such as family, tier or a table's column.
    model_labelled: tuple[str, ...] = ()  # The questions whose label is a model's answer, and so certifies nothing.
    fits_none: tuple[str, ...] = ()  # The questions of which a person said that no option fits. They have no gold.

    def as_trained(self, trained: Mapping[str, Question]) -> "Case":
        """With the options, and so the labels, in the order of the ``trained`` questions, by unordered fingerprint."""
        questions, gold = dict(self.request.questions), dict(self.gold)
        for name, asked in self.request.questions.items():
            question = trained.get(asked.unordered_fingerprint, asked)
            if question.fingerprint != asked.fingerprint:
                questions[name] = asked.whole.worded_like(question) if isinstance(asked.whole, Act) else question
                if label := gold.get(name):
                    places = option_places(question, asked)
                    soft = label.distribution and tuple(label.distribution[place] for place in places)
                    gold[name] = replace(label, option=places.index(label.option), distribution=soft)
        same = all(questions[name] is asked for name, asked in self.request.questions.items())
        return self if same else replace(self, request=self.request.asking(questions), gold=gold)


@dataclass(frozen=True, slots=True)
class BadRow:
    """A row that could not become a case."""

    id: str
    error: InputError  # Led by the row's place.
