"""The outcome routes' work: a logged decision's true labels, given as such or as corrections of its answers."""

import json
import sqlite3
import time
from collections.abc import Mapping
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

from decision.analysis.profiles import Reply
from decision.core.wire_questions import parse_questions
from decision.datasets.cases import Gold
from decision.datasets.compound_labels import TagLabels, labels_of
from decision.datasets.decision_log import connect_to_write
from decision.datasets.labels import Labels
from decision.monitor.labels import Labelled, as_reply, key_of, labelled_questions, tags_in
from decision.serve import schema
from decision.serve.log import WAIT_SECONDS
from decision.serve.refusals import Refusal
from decision.support.errors import InputError, quote, suggest, within

_DECISION = (
    "SELECT questions.questions, replies FROM decisions JOIN questions ON hash = decisions.questions WHERE id = ?"
)

Place = tuple[str | int, ...]  # In the body.


def keep_outcomes(path: Path, outcomes: Mapping[Place, tuple[str, schema.Outcome]]) -> list[schema.KeptOutcome]:
    """Store all of them or none. Each comes with its decision's id, and gives that decision's labels so far."""
    asked = cache(lambda wire: labelled_questions(parse_questions(json.loads(wire))))
    try:
        with closing(connect_to_write(path, WAIT_SECONDS)) as database:
            labels = []
            for place, (key, outcome) in outcomes.items():
                if not (found := database.execute(_DECISION, (key,)).fetchone()):
                    cause = f"the log has no decision {quote(key)}. It may be older than --log-days."
                    raise Refusal(404, cause, (*place, "id") if place else ())
                served = {question: Reply(*each).option for question, each in json.loads(found[1]).items()}
                with within(*place):
                    given = _labels(outcome, asked(found[0]), served)
                labels += [(key, name, json.dumps(label), time.time()) for name, label in given.items()]
            with database:  # Only now, since responses wait while the log is held.
                database.execute("BEGIN IMMEDIATE")
                database.executemany("INSERT OR REPLACE INTO outcomes VALUES (?, ?, ?, ?)", labels)
            return [schema.KeptOutcome(id=key, labels=_labels_so_far(database, key)) for key, _ in outcomes.values()]
    except sqlite3.Error as error:
        raise Refusal(507, f"the log cannot be written: {error}. Nothing was stored. Send it again later.") from None


def _labels_so_far(database: sqlite3.Connection, key: str) -> dict[str, Any]:
    stored = database.execute("SELECT question, label FROM outcomes WHERE decision = ?", (key,))
    return {name: json.loads(label) for name, label in stored}


def _labels(outcome: schema.Outcome, questions: Mapping[str, Labelled], served: Mapping[str, str]) -> dict[str, object]:
    """``served`` has the options of the decision's replies, by their keys."""
    if not (outcome.labels or outcome.corrections):
        raise InputError("an outcome needs 'labels' or 'corrections', by question name.")
    found = {}
    for part, given in (("labels", outcome.labels), ("corrections", outcome.corrections)):
        for name, value in given.items():
            with within(part, name):
                if name not in questions:
                    remedy = suggest(name, questions) if questions else "A rank takes none."
                    raise InputError(f"the decision has no question {quote(name)} that takes a label. {remedy}")
                if name in found:
                    raise InputError("the question has both a label and a correction. Give one.")
                labels, answered = labels_of(name, questions[name]), served[key_of(questions[name])]
                is_correction = isinstance(value, schema.Correction)
                gold = _corrected(labels, value, answered) if is_correction else _gold(labels, value)
                found[name] = _stored(labels, gold)
    return found


def _gold(labels: Labels, value: object) -> Gold | None:
    """None where no option fits."""
    if labels.says_none(value):
        return None
    if labels.question.type == "noul" and isinstance(value, float) and 0 < value < 1:
        value = {"yes": value, "no": 1 - value}
    if gold := labels.gold(value, by_index=type(value) is int):
        return gold
    raise InputError(f'{quote(value)} is no label. Give an option, or "none" where none fits.')


def _corrected(labels: Labels, correction: schema.Correction, answered: str) -> Gold | None:
    is_set = isinstance(labels, TagLabels)
    served = labels.gold(json.loads(answered)) if is_set else Gold(labels.question.option_ids.index(answered))
    assert served
    if correction.correct:
        if correction.answer is not None:
            raise InputError("a correct answer takes no other 'answer'. Leave that out.")
        return served
    if correction.answer is None:
        if is_set or len(labels.question.options) != 2:
            raise InputError("a wrong answer needs the right one as 'answer', or \"none\" where no option fits.")
        return Gold(1 - served.option)
    gold = _gold(labels, correction.answer)
    if as_reply(labels, gold, None) == answered:
        raise InputError(f"{quote(correction.answer)} is the answer that was served. Give another, or call it correct.")
    return gold


def _stored(labels: Labels, gold: Gold | None) -> object:
    """As a data file's ``labels`` would have it. Of equal weights the first is the label, so that goes first."""
    if isinstance(labels, TagLabels):
        return tags_in(labels, gold)
    if gold is None:
        return None
    question = labels.question
    if gold.distribution:
        weights = dict(zip(question.option_ids, gold.distribution, strict=True))
        return {question.option_ids[gold.option]: gold.distribution[gold.option], **weights}
    return {"choice": question.option_ids[gold.option], "noul": gold.option == 0, "score": gold.option}[question.type]
