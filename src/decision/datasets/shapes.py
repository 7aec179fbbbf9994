"""Rows that carry their own questions: our shape, JevBench's, Typed Decisions', StartLux's and basal's."""

import marshal
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from decision.core.compound.parts import wholes_of
from decision.core.compound.rank import Rank
from decision.core.questions import Question
from decision.core.wire_questions import parse_questions
from decision.datasets.candidates import with_candidates
from decision.datasets.cases import Gold
from decision.datasets.compound_labels import labels_of
from decision.datasets.labels import Labels
from decision.support.errors import InputError, quote, suggest
from decision.support.limits import MAX_RECORD_BYTES
from decision.support.values import is_blank, parse_json

JEVBENCH = "jevbench"
TYPED_DECISIONS = "typed-decisions"
ONLY_QUESTION = "question"  # The name of the question in a shape that has one a row.
LABEL_KEYS = ("labels", "targets", "gold")

Fields = Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Asked:
    """Questions, with the reader of each one's labels."""

    questions: Mapping[str, Question]  # With each compound one as its parts.
    labels: Mapping[str, Labels]  # By the names that the user gave.

    @classmethod
    def of(cls, questions: Mapping[str, Question], first_level: int | None = None) -> "Asked":
        return cls(questions, {name: labels_of(name, each, first_level) for name, each in wholes_of(questions).items()})

    def of_row(self, row: Fields, candidates: Mapping[str, str]) -> "Asked":
        """With the row's own candidates, whose columns are given by the name of their rank."""
        if not candidates:
            return self
        questions, labels = dict(self.questions), dict(self.labels)
        for name, column in candidates.items():
            rank = questions[name].whole
            assert isinstance(rank, Rank)
            own = with_candidates(rank, row.get(column), column)
            questions[name], labels[name] = own.parts[0], labels_of(name, own)
        return Asked(questions, labels)

    def by_part(self, golds: Mapping[str, Gold]) -> dict[str, Gold]:
        """From labels by the user's names, those that a case holds."""
        parts: dict[str, Gold] = {}
        for name, gold in golds.items():
            parts |= self.labels[name].by_part(gold)
        return parts


class QuestionPool:
    """Parses each distinct set of questions once, so that rows share the objects."""

    def __init__(self, stored: Mapping[str, Question] | None = None) -> None:
        """A row may list some of the ``stored`` questions by name."""
        self._stored = stored
        self._known: dict[bytes, Asked] = {}
        self._size = 0

    def get(self, wire: Any) -> Asked:
        try:
            key = marshal.dumps(wire)  # Equal only for equal values in the same order, and much faster than repr.
        except ValueError:  # Such as a date, from Parquet.
            key = repr(wire).encode()
        if (asked := self._known.get(key)) is None:
            if self._size > MAX_RECORD_BYTES // 8:  # Every row may differ, and a batch job's memory must stay flat.
                self._known.clear()
                self._size = 0
            asked = self._known[key] = Asked.of(parse_questions(wire, self._stored))
            self._size += len(key)
        return asked


def has_questions(row: Fields) -> bool:
    questions, question = row.get("questions"), row.get("question")
    if isinstance(questions, str):
        return questions.lstrip().startswith("{")
    if questions is not None or isinstance(question, dict):
        return True
    return question is not None and "state" in row and (isinstance(row.get("options"), list | dict) or _is_noul(row))


def _is_noul(row: Fields) -> bool:
    return row.get("type") in ("noul", "bool")


def suite_of(row: Fields) -> str | None:
    if isinstance(row.get("question"), dict) and "expected" in row:
        return JEVBENCH
    return TYPED_DECISIONS if "workflow" in row and "gold" in row and "questions" in row else None


def is_excluded(row: Fields) -> bool:
    provenance = row.get("provenance")
    return isinstance(provenance, dict) and bool(provenance.get("exclude_reason"))


def own_state(row: Fields) -> object:
    """Where the questions are JSON inside a string, so is the state."""
    if "state" not in row:
        raise InputError("missing. A row with its own questions needs a 'state'.", ("state",))
    state = row["state"]
    if isinstance(row.get("questions"), str) and isinstance(state, str) and state.startswith(("{", "[", '"')):
        try:
            return parse_json(state)
        except InputError:
            return state  # Text that only begins like JSON.
    return state


def own_questions(row: Fields, pool: QuestionPool) -> tuple[Asked, dict[str, object]]:
    """The row's questions, and any ``gold`` that was inside them, which is taken out so that no prompt can hold it."""
    if row.get("questions") is not None:
        wire = _unpacked(row, "questions")
    elif isinstance(row["question"], dict):
        wire = {ONLY_QUESTION: row["question"]}
    else:
        wire = {ONLY_QUESTION: _short_question(row)}
    if not isinstance(wire, dict):
        return pool.get(wire), {}
    inside = {name: each["gold"] for name, each in wire.items() if isinstance(each, dict) and "gold" in each}
    if inside:
        wire = wire | {name: {key: item for key, item in wire[name].items() if key != "gold"} for name in inside}
    return pool.get(wire), inside


def _short_question(row: Fields) -> dict[str, object]:
    options = row.get("options")
    if _is_noul(row) and isinstance(options, list):
        if len(options) != 2:
            raise InputError(f"a noul has two options, yes and then no, not {len(options)}.", ("options",))
        options = {"true": options[0], "false": options[1]}
    return {"type": row.get("type"), "instructions": row["question"], "criteria": options}


def _unpacked(row: Fields, key: str) -> Any:
    try:
        return parse_json(row[key]) if isinstance(row[key], str) else row[key]
    except InputError as error:
        raise error.under(key) from None


def own_label(labels: Labels, row: Fields, inside: Mapping[str, object]) -> Gold | None:
    """One question's label in a row with its own questions. ``inside`` is from ``own_questions``."""
    if row.get("questions") is not None:
        return named_label(labels, row) or (_basal_gold(inside[labels.name], labels) if labels.name in inside else None)
    if "expected" in row:  # JevBench's "labels" lists the options.
        return labels.gold(row["expected"], by_index=True)
    return labels.at_position(inside.get(ONLY_QUESTION, row.get("gold")))


def _basal_gold(value: object, labels: Labels) -> Gold | None:
    if type(value) is int and labels.question.type == "noul":
        raise InputError(f"gold {value} of {quote(labels.name)} could mean yes or no. Write true or false.")
    is_option = labels.question.type == "choice" and str(value) in labels.question.option_ids
    return labels.gold(value) if is_option else labels.at_position(value)


def check_label_names(row: Fields, asked: Asked) -> None:
    """Refuse the labels that ``named_label`` would pass over."""
    for key in LABEL_KEYS:
        if is_blank(row.get(key)):
            continue
        if not isinstance(given := _unpacked(row, key), dict):
            raise InputError(f"expected an object of labels by question name, not {quote(given)}.", (key,))
        for name, value in given.items():
            if value is not None and name not in asked.labels:
                raise InputError(f"{quote(name)} is not a question. {suggest(name, asked.labels)}", (key,))


def named_label(labels: Labels, row: Fields) -> Gold | None:
    """From an object that is keyed by question name, which may be JSON inside a string. The last to have one counts."""
    gold = None
    for key in LABEL_KEYS:
        if isinstance(given := row.get(key), str):
            with suppress(InputError):
                given = parse_json(given)
        if isinstance(given, dict) and (value := given.get(labels.name)) is not None:
            gold = _gold(value, labels) or gold
    return gold


def _gold(value: object, labels: Labels) -> Gold | None:
    if not isinstance(value, dict) or not _is_described(value, labels):
        return labels.numbered(value) if type(value) is int else labels.gold(value)
    # The stated label need not be the distribution's first maximum, and accuracy is against it.
    soft, hard = labels.gold(value.get("probabilities")), labels.gold(value.get("label"), by_index=True)
    gold = replace(soft, option=hard.option) if soft and hard else soft or hard
    score = value.get("score")
    if gold is None or score is None:
        return gold
    if isinstance(score, bool) or not isinstance(score, int | float) or not 0 <= score < len(labels.question.options):
        raise InputError(f"the gold score {quote(score)} of {quote(labels.name)} is not within its levels.")
    return replace(gold, score=float(score))


def _is_described(value: Fields, labels: Labels) -> bool:
    """Tells ``{"label": ..., "probabilities": ...}`` from a distribution over options."""
    return bool(value.keys() & {"label", "probabilities"}) and not value.keys() <= set(labels.question.option_ids)
