"""Reading questions from the wire format."""

from collections.abc import Mapping, Sequence
from dataclasses import fields as dataclass_fields
from dataclasses import replace
from typing import Any

from decision.core.compound.act import Act
from decision.core.compound.multi import Multi
from decision.core.compound.parts import Compound, parts_of, wholes_of
from decision.core.compound.rank import Rank
from decision.core.questions import NONE_FIELDS, Choice, Noul, Question, Score, none_settings
from decision.support.errors import InputError, LimitError, quote, suggest, within
from decision.support.limits import MAX_QUESTIONS
from decision.support.values import check_text

_TYPES: dict[str, type[Question]] = {"choice": Choice, "noul": Noul, "bool": Noul, "score": Score}
_COMPOUNDS: dict[str, type[Compound]] = {"multi": Multi, "act": Act, "rank": Rank}
_ALIASES = {"question": "instructions", "options": "criteria"}
_SWITCHES = {"true": True, "false": False}


def parse_question(value: object) -> Question:
    """A question from its wire form, with the aliases that StartLux accepts."""
    if isinstance(value, Choice | Noul | Score):
        return value
    if not isinstance(value, Mapping):
        raise InputError(f"a question is an object with 'type', 'instructions' and 'criteria', not {quote(value)}.")
    kind = "choice" if value.get("type") is None else value["type"]
    if not isinstance(kind, str) or kind not in _TYPES:
        remedy = "Use 'choice', 'noul', 'score', 'multi', 'rank' or 'act'."
        raise InputError(f"{quote(kind)} is not a type of question. {remedy}", ("type",))
    fields: dict[str, Any] = {"criteria": None, **_given(value, ("instructions", "criteria", "coverage"))}
    if value.get("type") is None and fields["criteria"] is None:
        remedy = "List them, or for a yes or no give it the type 'noul'."
        raise InputError(
            f"with no type this is a choice, and a choice needs one or more options. {remedy}", ("criteria",)
        )
    fields["coverage"] = _number(fields.get("coverage"))
    none = _switches(value)  # As in StartLux's server, the other types accept these and have no use for them.
    return Choice(**fields, **none) if kind == "choice" else _TYPES[kind](**fields)


def parse_whole(value: object) -> Question | Compound:
    """A question of any type, which may be a multi, an act or a rank."""
    if not (isinstance(value, Mapping) and (kind := _COMPOUNDS.get(str(value.get("type"))))):
        return value if isinstance(value, Compound) else parse_question(value)
    known = [each.name for each in dataclass_fields(kind)]
    needed = {name: None for name in ("criteria", "costs") if name in known}  # So that it says what is missing.
    return kind(**needed | _given(value, known))


def _given(value: Mapping[str, object], known: Sequence[str]) -> dict[str, Any]:
    """The fields that are not null, under their own names."""
    fields: dict[str, Any] = {}
    for key, item in value.items():
        if key in ("type", *NONE_FIELDS) or item is None:
            continue
        if (name := _ALIASES.get(key, key)) not in known:
            # Ignoring it would answer a question that the user did not ask.
            raise InputError(
                f"a question has no field {quote(key)}. {suggest(str(key), ['type', *known, *NONE_FIELDS])}"
            )
        if name in fields:
            raise InputError(f"{quote(key)} repeats the question's {name}. Keep one.")
        fields[name] = item
    return fields


def parse_questions(value: object, stored: Mapping[str, Question] | None = None) -> dict[str, Question]:
    """Named questions from the wire format's ``questions`` object, with each compound one as its parts.

    Where a model has ``stored`` questions, None stands for all of them, and a list for those that it names.
    """
    if stored and value is None:
        return dict(stored)
    if isinstance(value, list | tuple) and value and all(isinstance(name, str) for name in value):
        own = wholes_of(stored or {})
        if unknown := [name for name in value if name not in own]:
            remedy = suggest(unknown[0], own) if own else "It has none, so give an object of named questions."
            raise InputError(f"{quote(unknown[0])} is not one of the model's questions. {remedy}", ("questions",))
        return parts_of({name: own[name] for name in value})
    if not isinstance(value, Mapping) or not value:
        raise InputError(f"expected an object of one or more named questions, not {quote(value)}.", ("questions",))
    if len(value) > MAX_QUESTIONS:
        raise LimitError(f"{len(value):,} are more than the limit of {MAX_QUESTIONS:,}. Split them.", ("questions",))
    questions = {}
    for name, item in value.items():
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"{quote(name)} cannot name a question. Use text that is not blank.", ("questions",))
        check_text(name)
        try:
            questions[name] = parse_whole(item)
        except InputError as error:
            raise error.under("questions", name) from None
    return parts_of(questions)


def with_none_settings(questions: Mapping[str, Question], request: Mapping[str, object]) -> Mapping[str, Question]:
    """A request's ``none_check`` and ``allow_none`` go to each of its choices that does not set its own."""
    if request.keys().isdisjoint(NONE_FIELDS):  # As with most of a data set's rows.
        return questions
    if not (asked := {name: value for name, value in _switches(request).items() if value}):
        return questions
    settled = dict(questions)
    for name, question in questions.items():
        if isinstance(question, Choice) and not question.whole:
            with within("questions", name):
                settled[name] = replace(question, **(asked | none_settings(vars(question))))
    return settled


def _number(value: Any) -> object:
    """It may come as text, like all of a question in a YAML file."""
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        return value


def _switches(fields: Mapping[str, object]) -> dict[str, Any]:
    """They may come as words, since all of a question in a YAML file is read as text."""
    given = {name: fields.get(name) for name in NONE_FIELDS}
    return none_settings({name: _SWITCHES.get(str(value).lower(), value) for name, value in given.items()})
