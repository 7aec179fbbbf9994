"""Another program's answers to one case, as probabilities in the order of each question's options."""

import math
import struct
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from decision.core.compound.rank import Candidates
from decision.core.questions import Question
from decision.core.scores import Floats, sums_to_one
from decision.datasets.compound_answers import part_answer, ranked_places
from decision.datasets.labels import Labels, fold
from decision.datasets.meanwhile import PackedNumbers, packed_numbers
from decision.datasets.rows import cell_text
from decision.support.errors import InputError, quote

Answers = dict[str, Floats | str]  # By question name: probabilities, or why there are none. A rank has its places.


class AnswerReader:
    """Reads the rows of one file. After the last, ``settle`` completes the answers that had to wait for the others.

    Those are to a score whose levels are numerals: with no legend, the key "2" is an index or the level called 2.
    """

    def __init__(self) -> None:
        self._labels: dict[tuple[str, str], Labels] = {}
        self._by_index: dict[Labels, set[bool]] = defaultdict(set)  # How the answers that leave no doubt are keyed.
        self._waiting: list[tuple[Answers, Labels, dict[str, float]]] = []
        self._last_match: tuple[object, ...] = ()

    def read(self, row: Mapping[str, Any], questions: Mapping[str, Question]) -> Answers:
        wires = _wire_answers(row, questions)
        if isinstance(wires, str):
            return dict.fromkeys(questions, wires)
        answers: Answers = {}
        for name, question in questions.items():
            try:
                if isinstance(question, Candidates):
                    answers[name] = ranked_places(wires.get(name), name, question.rank)
                    continue
                keys, p = _probabilities(part_answer(wires, name, question), name, question)
                if question.type != "score" and self._are_options(keys, question):
                    answers[name] = p
                    continue
                given = dict(zip(keys, p.tolist(), strict=True))
                if question.type == "score":
                    answers[name] = self._levels(given, wires[name].get("legend"), self._of(name, question), answers)
                else:
                    answers[name] = _by_label(given, self._of(name, question))
            except InputError as error:
                answers[name] = str(error)
        return answers

    def settle(self) -> None:
        for answers, labels, given in self._waiting:
            if self._by_index[labels] == {True}:
                answers[labels.name] = _by_id(given, labels.question)
            elif self._by_index[labels] == {False}:
                answers[labels.name] = _by_label(given, labels)

    def _are_options(self, keys: tuple[str, ...], question: Question) -> bool:
        """Rows mostly share these two objects, which are then compared by identity and not key by key."""
        if (pair := (keys, question.option_ids)) == self._last_match or keys == question.option_ids:
            self._last_match = pair
            return True
        return False

    def _of(self, name: str, question: Question) -> Labels:
        if (key := (name, question.fingerprint)) not in self._labels:
            self._labels[key] = Labels(name, question)
        return self._labels[key]

    def _levels(self, given: dict[str, float], legend: object, labels: Labels, answers: Answers) -> Floats | str:
        question = labels.question
        if isinstance(legend, dict | list) and legend:
            return _by_legend(given, legend, labels)
        by_index, by_text = given.keys() <= set(question.option_ids), given.keys() <= set(labels.words)
        if by_index and by_text and any(labels.words[int(key)] != key for key in given if given[key]):
            if len(given) < len(labels.words):
                self._waiting.append((answers, labels, given))
                return (
                    f"the keys of {quote(labels.name)} could be indices or levels. Add a legend, or list every level."
                )
        else:
            self._by_index[labels].update([by_index] if by_index != by_text else [])
        return _by_id(given, question) if by_index else _by_label(given, labels)


def _wire_answers(row: Mapping[str, Any], questions: Mapping[str, Question]) -> Mapping[str, Any] | str:
    """By question name, or why the row has none."""
    if error := row.get("error"):
        return cell_text(error.get("message", error) if isinstance(error, dict) else error)[:500]
    answers = row.get("answers") or row.get("pred")
    if not answers and row.get("probs") is not None:
        if len(questions) > 1:
            return "'probs' answers one question, and the case has several."
        return {name: {"probabilities": row["probs"]} for name in questions}
    if not isinstance(answers, dict):
        return "the prediction holds no answers."
    if len(questions) == 1 and not answers.keys() & questions.keys() and answers.keys() & {"probabilities", "noul"}:
        return dict.fromkeys(questions, answers)  # The answer to a case's one question, given bare.
    return answers


def _probabilities(wire: object, name: str, question: Question) -> tuple[tuple[str, ...], Floats]:
    """The answer's own keys, and their probabilities. Checked."""
    if not isinstance(wire, dict):
        raise InputError(f"the prediction has no answer to {quote(name)}.")
    if wire.get("type") not in (None, question.type):
        raise InputError(f"the answer to {quote(name)} is a {quote(wire['type'])}, and the question a {question.type}.")
    given = wire.get("probabilities")
    if given is None and question.type == "noul" and wire.get("noul") is not None:
        given = {"yes": (yes := _number(wire["noul"])), "no": 1 - yes}
    if not isinstance(given, dict | tuple) or not given:
        raise InputError(f"the answer to {quote(name)} has no probabilities by option.")
    keys, numbers, total = given if isinstance(given, tuple) else _packed(given)
    p = np.frombuffer(numbers)
    if math.isnan(total):
        raise InputError(f"a probability of {quote(name)} is not a number from 0 to 1.")
    if abs(total - 1) > 1e-6 and not sums_to_one(p, len(question.options)):
        raise InputError(f"the probabilities of {quote(name)} sum to {total:.3g}, which rounding cannot explain.")
    return keys, p


def _packed(given: dict[str, Any]) -> PackedNumbers:
    try:
        return packed_numbers(given)
    except struct.error:
        return packed_numbers({option: _number(value) for option, value in given.items()})


def _number(value: object) -> float:
    """NaN for anything that is no number. One in quotes counts, and so do true and false, as when they are packed."""
    try:
        return float(value if isinstance(value, bool) else cell_text(value))
    except ValueError:
        return math.nan


def _by_legend(given: dict[str, float], legend: dict[str, Any] | list[Any], labels: Labels) -> Floats:
    """A legend gives the level of each key, and may list the levels in another order than the question does."""
    pairs = legend.items() if isinstance(legend, dict) else enumerate(legend)
    texts = {str(key): _folded(cell_text(level)) for key, level in pairs}
    ours = [_folded(word) for word in labels.words]
    if not given.keys() <= texts.keys():
        return _by_label(given, labels)
    if len(set(ours)) == len(ours) and len(set(texts.values()) & set(ours)) == len(texts):
        return _by_id({str(ours.index(texts[key])): p for key, p in given.items()}, labels.question)
    # Its levels are worded otherwise, so only their order is left to go by.
    is_moved = any(text in ours and ours[at : at + 1] != [text] for at, text in enumerate(texts.values()))
    if tuple(texts) != labels.question.option_ids or is_moved:
        raise InputError(f"the legend of {quote(labels.name)} has other levels than the question: {quote(legend)}.")
    return _by_id(given, labels.question)


_folded = lru_cache(maxsize=256)(fold)


def _by_id(given: Mapping[str, float], question: Question) -> Floats:
    return np.array([given.get(option, 0.0) for option in question.option_ids], np.float64)


def _by_label(given: dict[str, float], labels: Labels) -> Floats:
    """Keys as a label may be written, such as "true" or a level's text. An option that is left out has none."""
    if labels.question.type != "score" and given.keys() <= set(labels.question.option_ids):
        return _by_id(given, labels.question)
    gold = labels.gold(given)
    assert gold  # The values were checked.
    total = sum(given.values())
    return np.array([share * total for share in gold.distribution or ()])
