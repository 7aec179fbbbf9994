"""Fine-tuned sequence classifiers, whose labels are the options."""

import re
from collections.abc import Mapping, Sequence
from operator import itemgetter

import numpy as np

from decision.core.compound.multi import Tag
from decision.core.encoding import Vectors
from decision.core.formats.verbatim import SIDE_KEYS
from decision.core.questions import Noul, Option, Question, Score, as_text
from decision.core.requests import Request
from decision.core.seams import Scored
from decision.scorers.encoders import EncoderScorer, VectorReader, score_vectors, state_tokens, uncalibrated
from decision.support.errors import DecisionError, quote

_LABELS_SHOWN = 12


def _folded(name: str) -> str:
    return re.sub(r"[\s_]+", " ", name).strip().casefold()


class _Labels:
    """A classifier's labels, found exactly or else but for case and underscores."""

    def __init__(self, labels: Sequence[str]) -> None:
        last_first = list(enumerate(labels))[::-1]  # Of equal labels, the first wins.
        self._exact: Mapping[str, int] = {label: column for column, label in last_first}
        self._folded: Mapping[str, int] = {_folded(label): column for column, label in last_first}

    def column(self, names: Sequence[str | None]) -> int | None:
        """Of the first name that is a label."""
        given = [name for name in names if name]
        found = [*map(self._exact.get, given), *(self._folded.get(_folded(name)) for name in given)]
        return next((column for column in found if column is not None), None)


def _names(question: Question, option: Option) -> list[str | None]:
    if isinstance(question, Score):  # A level's id is only its place, which a label such as "1" does not mean.
        return [option.description]
    return [option.id, option.description, SIDE_KEYS.get(option.id)]


def label_columns(question: Question, labels: Sequence[str]) -> list[int] | None:
    """The label that each option names by its id or its description. None unless each names one of its own."""
    known = _Labels(labels)
    columns = [known.column(_names(question, option)) for option in question.options]
    found = [column for column in columns if column is not None]
    return found if len(set(found)) == len(columns) else None


class ClassifierScorer(EncoderScorer):
    reading = "classifier"

    def score(self, requests: Sequence[Request]) -> list[Scored | DecisionError]:
        return score_vectors(self.encoder, requests, self._reader)

    def prompt_tokens(self, request: Request) -> list[int]:
        return state_tokens(self.encoder, request)

    def _reader(self, name: str, question: Question) -> VectorReader:
        labels = self.encoder.labels
        named = [question.options[0].description, as_text(question.instructions)]
        if isinstance(question, Tag):
            named = [question.tag.id, question.tag.description]
        elif columns := label_columns(question, labels):
            return VectorReader(itemgetter(columns))
        if isinstance(question, Noul) and (column := _Labels(labels).column(named)) is not None:
            return VectorReader(lambda logits: np.array([logits[column], self._against(np.delete(logits, column))]))
        shown = ", ".join(map(quote, labels[:_LABELS_SHOWN])) + ", …" * (len(labels) > _LABELS_SHOWN)
        raise self.cannot_answer(
            name,
            f"is a classifier, and knows only its own labels: {shown}. Name or describe each option as one of them, "
            "or for other options use an embedding model or an NLI model.",
        )

    def _against(self, others: Vectors) -> float:
        """The logit of "no" to one label, from the logits of the others."""
        return float(np.logaddexp.reduce(others))


class TagScorer(ClassifierScorer):
    """A multi-label classifier: each label's logit stands alone."""

    caveat = uncalibrated("labels that were each trained as a yes or no of their own")

    def _against(self, others: Vectors) -> float:
        return 0.0
