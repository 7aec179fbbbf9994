"""``rank``: candidates in order of how well each fits the state. ``screening.py`` puts it to a language model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from decision.core.answers import JoinedAnswer
from decision.core.compound.multi import joined_names
from decision.core.compound.parts import Compound, Found, read_number
from decision.core.questions import Choice, Noul, Question
from decision.core.scores import Floats, Indices, Scores, Temperatures, log_softmax
from decision.support.errors import InputError, LimitError, quote, within
from decision.support.limits import MAX_CHUNK, MAX_OPTIONS, MAX_SHORTLIST
from decision.support.values import Json, check_text

SLOT = "{candidate}"
DEFAULT_CHUNK = 50
_YES_OR_NO = Noul()


class Ranked(NamedTuple):
    key: str
    score: float  # The probability that it fits, times any prior.
    choice: float | None = None  # Its probability among the best few, where a language model chose among those.
    yes: float | None = None  # With a prior: the probability without it.


@dataclass(frozen=True, kw_only=True)
class RankAnswer(JoinedAnswer):
    """``probabilities`` has the scores by key, best first. They need not fall, since a choice reorders the best few."""

    type: ClassVar[str] = "rank"
    ranking: tuple[Ranked, ...]
    candidates: int
    requests: int  # The lists that the model read.

    @property
    def top(self) -> str:
        return self.ranking[0].key

    @property
    def option(self) -> str:
        return joined_names(list(self.probabilities))

    @property
    def probability(self) -> float:
        return best.score if (best := self.ranking[0]).yes is None else best.yes

    def to_wire(self) -> dict[str, Any]:
        entries = [{key: value for key, value in each._asdict().items() if value is not None} for each in self.ranking]
        counts = {"candidates": self.candidates, "requests": self.requests}
        return self._wire(top=self.top, **counts, experimental=True, ranking=entries)


@dataclass(frozen=True, kw_only=True)
class Rank(Compound):
    """Order ``candidates``: texts by key, or a list of texts or of ``{"key", "text", "group"}``.

    ``instructions`` ask of one, which stands there as ``{candidate}``. Each score is multiplied by its ``prior``, and
    the best ``limit`` are returned. The other fields say how a language model is shown them. For the rows of a table,
    ``candidates`` is the name of the column that has each row's own.
    """

    type: ClassVar[str] = "rank"
    candidates: Mapping[str, str] | Sequence[str | Mapping[str, str]] | str = "candidates"
    prior: Mapping[str, float] | None = None
    limit: int | None = None
    chunk: int = DEFAULT_CHUNK
    top: int = 20
    label: str = "Candidate"
    list_title: str | None = None
    choice_instructions: str | None = None
    choice_context: str = "auto"
    order: str = "state_first"

    def __post_init__(self) -> None:
        if not isinstance(self.instructions, str) or SLOT not in check_text(self.instructions):
            fault = f'expected text with {SLOT} in it, such as "Does {SLOT} answer the query?"'
            raise InputError(f"{fault}, not {quote(self.instructions)}.", ("instructions",))
        for name in ("label", "list_title", "choice_instructions"):
            if (text := getattr(self, name)) is not None:
                _require_text(text, name)
        if self.label.splitlines() != [self.label]:
            raise InputError(f"{quote(self.label)} has a line break. Use a word such as 'Passage'.", ("label",))
        self._require_among("choice_context", self.choice_context, ("auto", "screen", "shortlist"))
        self._require_among("order", self.order, ("state_first", "candidates_first"))
        self._read_numbers(int, limit=(1, math.inf), chunk=(0, MAX_CHUNK), top=(0, MAX_SHORTLIST))
        if self.top == 1:
            raise InputError("a choice needs 2 or more. With 0 there is none.", ("top",))
        if not isinstance(self.candidates, str):
            with within("candidates"):
                self._set("candidates", _read_candidates(self.candidates))
            self._read_prior()

    def _read_prior(self) -> None:
        if self.prior is None:
            return
        if not isinstance(self.prior, Mapping):
            raise InputError(f"expected an object of weights by key, not {quote(self.prior)}.", ("prior",))
        self._set("prior", {str(key): read_number(each, ("prior", key), low=0) for key, each in self.prior.items()})
        for key in self.prior.keys() - set(self.keys):
            self._require_among("prior", key, self.keys)

    @cached_property
    def entries(self) -> list[Mapping[str, str]]:
        """Each candidate's key, text and any group. There are none while ``candidates`` names a column."""
        return [each for each in self.candidates if isinstance(each, Mapping)]

    @cached_property
    def keys(self) -> list[str]:
        return [each["key"] for each in self.entries]

    @cached_property
    def parts(self) -> tuple[Question, ...]:
        texts = {each["key"]: each["text"] for each in self.entries}
        return (self._own(Candidates(instructions=self.instructions, criteria=texts, rank=self)),)

    def of_row(self, candidates: Any) -> "Rank":
        return replace(self, candidates=candidates)

    def obstacle(self, *, automate: bool) -> InputError | None:
        if self.entries:
            return None
        return InputError(
            "missing. Give texts in a list, or by key. Only a table's rows have their own.", ("candidates",)
        )

    def screened(self, log_odds: Floats) -> tuple[Floats, Floats]:
        """[candidates] each: the probability that it fits, and that times its prior."""
        yes = np.exp(-np.logaddexp(0, -log_odds))
        return yes, yes * [self.prior.get(key, 1.0) for key in self.keys] if self.prior else yes

    def read(self, scores: Scores, temperatures: Temperatures) -> tuple[Floats, Floats, Floats]:
        """[candidates] each: the two of ``screened``, and the probability in the choice, which is -1 outside it.

        An encoder's ``scores`` are log-odds. A language model's have those as a round, and the choice as the logits.
        """
        choice = np.full(len(self.keys), -1.0)
        if not scores.rounds:
            return *self.screened(scores.logits), choice
        (screen,) = scores.rounds
        if len(screen.kept):
            temperature = temperatures.of(Choice(criteria=list(map(str, screen.kept))))
            choice[screen.kept] = np.exp(log_softmax(scores.logits / temperature))
        return *self.screened(screen.logits / temperatures.of(_YES_OR_NO)), choice

    def places(self, scores: Scores, temperatures: Temperatures) -> Indices:
        """[candidates]: how many are ranked above each. Tied ones have the same place."""
        _, score, choice = self.read(scores, temperatures)
        _, tie, counts = np.unique(-np.column_stack([choice, score]), axis=0, return_inverse=True, return_counts=True)
        places: Indices = (np.cumsum(counts) - counts)[tie.ravel()]
        return places

    def join(self, found: Found) -> RankAnswer:
        (scores,) = found.scores
        yes, score, choice = self.read(scores, found.temperatures)
        ranking = tuple(
            Ranked(
                self.keys[at],
                float(score[at]),
                None if choice[at] < 0 else float(choice[at]),
                float(yes[at]) if self.prior else None,
            )
            for at in np.lexsort((-score, -choice))[: self.limit].tolist()
        )
        lists = len(scores.rounds[0].sizes) + bool(len(scores.logits)) if scores.rounds else 1
        by_key = {each.key: each.score for each in ranking}
        return RankAnswer(probabilities=by_key, ranking=ranking, candidates=len(self.keys), requests=lists)


@dataclass(frozen=True, kw_only=True)
class Candidates(Choice):
    """A rank's one part. An encoder scores it like a choice whose options are the candidates' texts."""

    rank: Rank

    def _read_criteria(self, criteria: Any) -> Json:
        return dict(criteria)  # The rank has checked them.

    @cached_property
    def fingerprint(self) -> str:
        return self.rank.fingerprint

    @cached_property
    def unordered_fingerprint(self) -> str:
        return self.fingerprint

    def to_wire(self) -> dict[str, Json]:
        return self.rank.to_wire()


def refuse_ranks(questions: Mapping[str, Question], subject: str) -> None:
    """``subject`` is what cannot take one, such as "decision train"."""
    for name, question in questions.items():
        if isinstance(question, Candidates):
            remedy = "Leave it out here. decision ask, eval, batch and serve rank with one model."
            raise InputError(f"{subject} takes no rank question. {remedy}", ("questions", name))


def _read_candidates(given: object) -> list[dict[str, str]]:
    if not isinstance(given, Mapping | list | tuple) or not given:
        raise InputError(f"expected one or more texts, in a list or by key, not {quote(given)}.")
    if len(given) > MAX_OPTIONS:
        raise LimitError(f"{len(given):,} are more than the limit of {MAX_OPTIONS:,}. Split them.")
    listed = [{"key": key, "text": text} for key, text in given.items()] if isinstance(given, Mapping) else given
    entries: dict[str, dict[str, str]] = {}
    for index, item in enumerate(listed):
        with within(index):
            entry = _read_candidate(item, index)
            if entries.setdefault(entry["key"], entry) is not entry:
                raise InputError(f"the key {quote(entry['key'])} appears twice. Rename one.")
    return list(entries.values())


def _read_candidate(item: object, index: int) -> dict[str, str]:
    entry = {key: value for key, value in item.items() if value is not None} if isinstance(item, Mapping) else {}
    if unknown := entry.keys() - {"key", "text", "group"}:
        raise InputError(f"a candidate has no field {quote(unknown.pop())}. It has 'text', 'key' and 'group'.")
    entry = {"key": index, "text": None if isinstance(item, Mapping) else item} | entry
    return {name: _require_text(str(each) if type(each) is int else each, name) for name, each in entry.items()}


def _require_text(value: object, name: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"expected text that is not blank, not {quote(value)}.", (name,))
    return check_text(value)
