"""Fine-tuned sequence classifiers, whose labels are the options."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from decision.core.encoding import Vectors
from decision.core.formats.verbatim import SIDE_KEYS
from decision.core.questions import Noul, Option, Question, Score, as_text
from decision.core.requests import Request
from decision.core.scores import Scores
from decision.core.seams import Hidden, Scored
from decision.scorers.encoders import EncoderScorer, uncalibrated
from decision.scorers.option_texts import state_text
from decision.support.errors import DecisionError, quote

_LABELS_SHOWN = 12


def _folded(name: str) -> str:
    return re.sub(r"[\s_]+", " ", name).strip().casefold()


def _column(names: Sequence[str | None], labels: Sequence[str]) -> int | None:
    """Of the first name that is a label, exactly or else but for case and underscores."""
    for fold in (str, _folded):
        known = list(map(fold, labels))
        if found := [known.index(fold(name)) for name in names if name and fold(name) in known]:
            return found[0]
    return None


def _names(question: Question, option: Option) -> list[str | None]:
    if isinstance(question, Score):  # A level's id is only its place, which a label such as "1" does not mean.
        return [option.description]
    return [option.id, option.description, SIDE_KEYS.get(option.id)]


def label_columns(question: Question, labels: Sequence[str]) -> list[int] | None:
    """The label that each option names by its id or its description. None unless each names one of its own."""
    columns = [_column(_names(question, option), labels) for option in question.options]
    found = [column for column in columns if column is not None]
    return found if len(set(found)) == len(columns) else None


class ClassifierScorer(EncoderScorer):
    reading = "classifier"

    def score(self, requests: Sequence[Request]) -> list[Scored | DecisionError]:
        results: dict[int, Scored | DecisionError] = {}
        asked: dict[int, tuple[str, dict[str, Callable[[Vectors], Vectors]]]] = {}
        known: dict[str, Callable[[Vectors], Vectors]] = {}  # By fingerprint.
        for index, request in enumerate(requests):
            try:
                for name, question in request.questions.items():
                    if question.fingerprint not in known:
                        known[question.fingerprint] = self._reader(name, question)
                asked[index] = (
                    state_text(request.state),
                    {n: known[q.fingerprint] for n, q in request.questions.items()},
                )
            except DecisionError as error:
                results[index] = error
        found = self.encoder.pooled([text for text, _ in asked.values()])
        for (index, (_, readers)), each in zip(asked.items(), found, strict=True):
            if isinstance(each, Hidden):
                scores = {name: Scores(read(each.states[0]).astype(np.float64)) for name, read in readers.items()}
                results[index] = Scored(scores, each.tokens, each.warnings)
            else:
                results[index] = each.under("state")
        return [results[index] for index in range(len(requests))]

    def prompt_tokens(self, request: Request) -> list[int]:
        return self.encoder.count_tokens([state_text(request.state)])

    def _reader(self, name: str, question: Question) -> Callable[[Vectors], Vectors]:
        """From the model's [labels] to the question's [options]."""
        labels = self.encoder.labels
        if columns := label_columns(question, labels):
            return lambda logits: logits[columns]
        named = [question.options[0].description, as_text(question.instructions)]
        if isinstance(question, Noul) and (column := _column(named, labels)) is not None:
            return lambda logits: np.array([logits[column], self._against(np.delete(logits, column))])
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
