"""The three types of question that a model is asked, their options and their fingerprints."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import itemgetter
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeAlias

from decision.support.errors import InputError, LimitError, quote
from decision.support.limits import MAX_LEVELS, MAX_OPTIONS
from decision.support.values import Json, digest, plain_json

if TYPE_CHECKING:
    from decision.core.compound.parts import Compound

QuestionType: TypeAlias = Literal["choice", "noul", "score"]


@dataclass(frozen=True, slots=True)
class Option:
    id: str  # A choice's key, "yes" or "no", or a level's index.
    description: str | None


NONE_OF_THE_ABOVE = Option("None of the above", None)  # Shown last on request, and never one of a question's options.


def folded(text: str) -> str:
    """For comparing names whatever their case and separators."""
    return re.sub(r"[\s_-]+", " ", text.lower()).strip()


def as_text(value: Json) -> str | None:
    """Instructions or a description as a model reads them: stripped text or JSON, and None when blank."""
    if value is None:
        return None
    return (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)).strip() or None


def _sorted_text(value: Json) -> str | None:
    return as_text(value) if value is None or isinstance(value, str) else json.dumps(value, sort_keys=True)


class _Question:
    type: ClassVar[QuestionType]
    coverage: float | None  # Asks for an answer set. The model never reads it.
    instructions: Json
    criteria: Any
    checks_none = False  # Whether the model is also offered "None of the above".
    allow_none: bool | None = None
    whole: "Compound | None" = None  # The multi, act or rank that it is asked for.
    suffix = ""  # What its name adds to that one's.

    def __post_init__(self) -> None:
        for name, read in (("instructions", plain_json), ("criteria", self._read_criteria)):
            try:
                object.__setattr__(self, name, read(getattr(self, name)))
            except InputError as error:
                raise error.under(name) from None
        if self.coverage is not None and not (isinstance(self.coverage, float) and 0 < self.coverage < 1):
            raise InputError(f"expected a fraction such as 0.9, not {quote(self.coverage)}.", ("coverage",))

    def _read_criteria(self, criteria: object) -> Json:
        raise NotImplementedError

    def _entries(self) -> list[tuple[str, Json]]:
        raise NotImplementedError

    @cached_property
    def options(self) -> tuple[Option, ...]:
        """In the order that scores and probabilities follow."""
        return tuple(Option(name, as_text(description)) for name, description in self._entries())

    @cached_property
    def option_ids(self) -> tuple[str, ...]:
        return tuple(option.id for option in self.options)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that the model reads of the question. Thresholds and heads are bound to it."""
        read = [self.type, as_text(self.instructions), [[o.id, o.description] for o in self.options]]
        return digest([*read, NONE_OF_THE_ABOVE.id] if self.checks_none else read)

    @cached_property
    def unordered_fingerprint(self) -> str:
        """Equal for questions that differ only in the order of a choice's options, or of an object's keys."""
        options = [[name, _sorted_text(description)] for name, description in self._entries()]
        read = ["unordered", self.type, _sorted_text(self.instructions), sorted(options, key=itemgetter(0))]
        return digest([*read, NONE_OF_THE_ABOVE.id] if self.checks_none else read)

    def to_wire(self) -> dict[str, Json]:
        fields = {"type": self.type, "instructions": self.instructions, "criteria": self.criteria}
        fields["coverage"] = self.coverage
        return {key: value for key, value in fields.items() if value is not None}


@dataclass(frozen=True, kw_only=True)
class Choice(_Question):
    """Pick one option. ``criteria`` maps each option to a description or None, or is a list of options.

    With ``none_check`` the model is also offered "None of the above", and the answer has ``none_probability``.
    ``allow_none`` does the same, and makes the answer's ``choice`` None where that option wins.
    """

    type: ClassVar[QuestionType] = "choice"
    instructions: Json = None
    criteria: Mapping[str, Json] | Sequence[str]
    none_check: bool | None = None  # None leaves this and the next to the request.
    allow_none: bool | None = None
    coverage: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "checks_none", any(none_settings(vars(self)).values()))
        if self.checks_none and any(folded(name) == folded(NONE_OF_THE_ABOVE.id) for name in self.option_ids):
            remedy = "Remove yours, or leave out none_check and allow_none."
            raise InputError(f"the option {quote(NONE_OF_THE_ABOVE.id)} is added for you. {remedy}", ("criteria",))

    def to_wire(self) -> dict[str, Json]:
        return {**super().to_wire(), **none_settings(vars(self))}

    def _read_criteria(self, criteria: object) -> Json:
        if not isinstance(criteria, Mapping | list | tuple) or not criteria:
            raise InputError(f"a choice needs one or more options, as an object or a list, not {quote(criteria)}.")
        if len(criteria) > MAX_OPTIONS:
            raise LimitError(f"{len(criteria):,} options are more than the limit of {MAX_OPTIONS:,}. Split them.")
        options: dict[str, object] = {}
        for key in criteria:
            if isinstance(key, bool) or not isinstance(key, str | int) or not str(key).strip():
                raise InputError(f"{quote(key)} cannot name an option. Use text that is not blank.")
            if "\n" in (name := str(key)) or "\r" in name:
                raise InputError(f"the option {quote(key)} has a line break. Move long text to its description.")
            if name in options:
                raise InputError(f"the option {quote(key)} appears twice. Remove one.")
            options[name] = criteria[key] if isinstance(criteria, Mapping) else None
        return plain_json(options)

    def _entries(self) -> list[tuple[str, Json]]:
        assert isinstance(self.criteria, Mapping)  # A list became a mapping when it was read.
        return list(self.criteria.items())


@dataclass(frozen=True, kw_only=True)
class Noul(_Question):
    """Yes or no. ``criteria`` may describe the two under the keys ``true`` and ``false``."""

    type: ClassVar[QuestionType] = "noul"
    instructions: Json = None
    criteria: Mapping[str, Json] | None = None
    coverage: float | None = None

    def _read_criteria(self, criteria: object) -> Json:
        if criteria is None:
            return None
        if not isinstance(criteria, Mapping):
            raise InputError(f"a noul takes an object with the keys 'true' and 'false', not {quote(criteria)}.")
        sides = {str(key).lower() if isinstance(key, bool) else key: value for key, value in criteria.items()}
        for key in sides:
            if key not in ("true", "false"):
                raise InputError(f"a noul has no side {quote(key)}. Describe 'true' and 'false'.")
        return plain_json(sides)

    def _entries(self) -> list[tuple[str, Json]]:
        sides = self.criteria or {}
        return [("yes", sides.get("true")), ("no", sides.get("false"))]


@dataclass(frozen=True, kw_only=True)
class Score(_Question):
    """Rate on ordered levels. ``criteria`` lists them, lowest first."""

    type: ClassVar[QuestionType] = "score"
    instructions: Json = None
    criteria: Sequence[Json] | Mapping[str, Json]
    coverage: float | None = None
    # Levels that were given as an object, lowest first. Only basal's prompts show their keys.
    named: Mapping[str, Json] | None = field(default=None, init=False, repr=False, compare=False)

    def _read_criteria(self, criteria: object) -> Json:
        if not isinstance(criteria, Mapping | list | tuple) or not criteria:
            raise InputError(f"a score needs a list of one or more levels, lowest first, not {quote(criteria)}.")
        if len(criteria) > MAX_LEVELS:
            raise InputError(f"a score has at most {MAX_LEVELS} levels, not {len(criteria)}. Merge some.")
        if isinstance(criteria, Mapping):
            numbered = all(map(_is_number, criteria))
            keys = sorted(criteria, key=float) if numbered else list(criteria)
            object.__setattr__(self, "named", plain_json({str(key): criteria[key] for key in keys}))
            if numbered:
                criteria = [criteria[key] for key in keys]
            else:  # Written like a choice, a level with no description is known only by its key.
                criteria = [key if level in (None, "") else level for key, level in criteria.items()]
        return plain_json(criteria)

    def _entries(self) -> list[tuple[str, Json]]:
        return [(str(index), level) for index, level in enumerate(self.criteria)]


Question: TypeAlias = Choice | Noul | Score

NONE_FIELDS = ("none_check", "allow_none")


def none_settings(fields: Mapping[str, object]) -> dict[str, Any]:
    """Those that a request or a question gives."""
    given = {name: fields[name] for name in NONE_FIELDS if fields.get(name) is not None}
    for name, value in given.items():
        if not isinstance(value, bool):
            raise InputError(f"expected true or false, not {quote(value)}.", (name,))
    return given


def _is_number(key: Any) -> bool:
    try:
        return math.isfinite(float(key))
    except (TypeError, ValueError, OverflowError):
        return False


def option_places(question: Question, among: Question) -> list[int]:
    """For each of the question's options, its index in the same question with another order."""
    places = {option: index for index, option in enumerate(among.option_ids)}
    return [places[option] for option in question.option_ids]
