"""Models that read the state beside each option, one pass an option: NLI models and cross-encoders."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from decision.core.compound.multi import Tag
from decision.core.encoding import Vectors
from decision.core.questions import Choice, Noul, Question, as_text
from decision.core.requests import Request
from decision.core.scores import Scores
from decision.core.seams import Hidden, Scored
from decision.scorers.classifier import label_columns
from decision.scorers.encoders import EncoderScorer, one_of_each, uncalibrated
from decision.scorers.option_texts import option_texts, state_text, tag_text
from decision.support.errors import DecisionError, or_raise
from decision.support.values import Json

_PAIRS_AT_ONCE = 2048  # Their tokens are in memory together.


@dataclass(frozen=True)
class _Asked:
    """How one question about one state is read."""

    pairs: list[tuple[str, str]]
    logits: Callable[[list[Vectors]], Vectors]  # From each pair's [windows, labels] to [options].


def _best_windows(column: int) -> Callable[[list[Vectors]], Vectors]:
    """An option that any part of the state supports is supported."""
    return lambda found: np.array([windows[:, column].max() for windows in found])


class PairScorer(EncoderScorer):
    @abstractmethod
    def _ask(self, state: Json, name: str, question: Question) -> _Asked:
        """Raises what stands in the question's way."""

    def score(self, requests: Sequence[Request]) -> list[Scored | DecisionError]:
        results: list[Scored | DecisionError] = []
        waiting: list[dict[str, _Asked] | DecisionError] = []
        count = 0
        for index, request in enumerate(requests, 1):
            try:
                waiting.append(asked := self._plan(request))
                count += sum(len(each.pairs) for each in asked.values())
            except DecisionError as error:
                waiting.append(error)
            if count >= _PAIRS_AT_ONCE or index == len(requests):
                results += self._answer(waiting)
                waiting, count = [], 0
        return results

    def prompt_tokens(self, request: Request) -> list[int]:
        try:
            pairs = [pair for asked in self._plan(request).values() for pair in asked.pairs]
        except DecisionError:  # Scoring refuses it.
            return [0]
        return self.encoder.count_tokens(pairs=pairs)

    def _plan(self, request: Request) -> dict[str, _Asked]:
        return {name: self._ask(request.state, name, question) for name, question in request.questions.items()}

    def _answer(self, plans: Sequence[Mapping[str, _Asked] | DecisionError]) -> list[Scored | DecisionError]:
        readable = [asked for plan in plans if not isinstance(plan, DecisionError) for asked in plan.values()]
        pairs = list(dict.fromkeys(pair for asked in readable for pair in asked.pairs))
        found: dict[tuple[str, str], Hidden | DecisionError] = {}
        for start in range(0, len(pairs), _PAIRS_AT_ONCE):
            part = pairs[start : start + _PAIRS_AT_ONCE]
            found.update(zip(part, self.encoder.paired(part), strict=True))
        return [plan if isinstance(plan, DecisionError) else _scored(plan, found) for plan in plans]


def _scored(
    plan: Mapping[str, _Asked], found: Mapping[tuple[str, str], Hidden | DecisionError]
) -> Scored | DecisionError:
    scores, every = {}, []
    for name, asked in plan.items():
        try:
            own = [or_raise(found[pair]) for pair in asked.pairs]
        except DecisionError as error:
            return error.under("questions", name)
        scores[name] = Scores(asked.logits([each.states for each in own]).astype(np.float64))
        every += own
    warnings = one_of_each(warning for each in every for warning in each.warnings)
    return Scored(scores, sum(each.tokens for each in every), warnings)


class CrossEncoderScorer(PairScorer):
    """A reranker with one logit: the state is its query, and each option's text a passage."""

    reading = "cross-encoder"
    caveat = uncalibrated("one relevance score an option")

    def _ask(self, state: Json, name: str, question: Question) -> _Asked:
        if isinstance(question, Tag):
            return _Asked([(state_text(state), tag_text(question))], lambda found: np.array([found[0].max(), 0]))
        if (texts := option_texts(question)) is None:
            raise self.cannot_answer(
                name,
                "scores how relevant each option's text is to the state, so it cannot choose among bare answers such "
                "as yes, no or 3. Describe each answer differently, use an NLI model, or run decision train on an "
                "embedding model.",
            )
        text = state_text(state)
        return _Asked([(text, option) for option in texts], _best_windows(0))


def entailment_column(labels: Sequence[str]) -> int | None:
    return next((index for index, label in enumerate(labels) if label.lower().startswith("entail")), None)


class EntailmentScorer(PairScorer):
    """An NLI model, read as transformers' zero-shot pipeline reads it: the state is the premise."""

    reading = "entailment"
    caveat = uncalibrated("how far the state entails each")

    def _ask(self, state: Json, name: str, question: Question) -> _Asked:
        labels = self.encoder.labels
        entails = entailment_column(labels) or 0
        if isinstance(question, Choice) and (columns := label_columns(question, labels)):
            return self._own_task(state, name, entails, columns)
        text, texts = state_text(state), option_texts(question)
        if texts and isinstance(question, Noul):
            return _Asked([(text, statement) for statement in texts], _best_windows(entails))
        if texts:
            return _Asked([(text, f"This example is {each.rstrip('.')}.") for each in texts], _best_windows(entails))
        claim = question.options[0].description or as_text(question.instructions)
        if isinstance(question, Tag):
            claim = f"This example is {tag_text(question).rstrip('.')}."
        if not isinstance(question, Noul) or claim is None:
            remedy = "Describe each option differently, or ask a noul whose instructions state a claim."
            raise self.cannot_answer(name, f"tests statements, and this question's answers make none. {remedy}")
        others = [index for index in range(len(labels)) if index != entails]
        against = next((index for index in others if labels[index].lower().startswith("contra")), others[0])
        return _Asked([(text, claim)], lambda found: _most_entailed(found[0], entails)[[entails, against]])

    def _own_task(self, state: Json, name: str, entails: int, columns: list[int]) -> _Asked:
        """The options are the model's own labels."""
        match list(state.values()) if isinstance(state, Mapping) else state:
            case [str(premise), str(hypothesis)]:
                return _Asked([(premise, hypothesis)], lambda found: _most_entailed(found[0], entails)[columns])
        remedy = 'Give a state of two texts in that order, such as {"premise": "…", "hypothesis": "…"}.'
        raise self.cannot_answer(name, f"gives these labels to a premise and a hypothesis. {remedy}")


def _most_entailed(windows: Vectors, entails: int) -> Vectors:
    """[windows, labels] to the [labels] of the window that is likeliest to entail."""
    best: Vectors = windows[np.argmax(windows[:, entails] - np.logaddexp.reduce(windows, axis=1))]
    return best
