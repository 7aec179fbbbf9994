"""The labels of compound questions: a multi's tags, the candidates of a rank that fit, and an act's outcome."""

import csv
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from decision.core.answers import Answer
from decision.core.compound.act import Act
from decision.core.compound.multi import Multi, MultiAnswer, joined_names
from decision.core.compound.parts import Compound
from decision.core.compound.rank import Rank
from decision.core.questions import Choice, Noul, Question
from decision.datasets.cases import Gold
from decision.datasets.labels import Labels, fold
from decision.datasets.rows import cell_text
from decision.support.errors import InputError, quote
from decision.support.values import parse_json

_NOTHING = ("none", "[]", "(none)", "no tags", "no tag", "-", "–", "—")  # As against a blank, which is no label.
_TICKS = ("x", "✓", "✔", "☑", "✅")
_SEPARATORS = (";", "|", ",", "\n")
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_GRADE = re.compile(r"\d{1,2}(\.\d+)?", re.ASCII)  # Longer numbers are keys.
_NUMBERS = re.compile(r"[\d\s]+")
_SIDES = Labels("", Noul())
_YES, _NO = Gold(0), Gold(1)
_CELLS_KEPT = 10_000


def labels_of(name: str, asked: Question | Compound, first_level: int | None = None) -> Labels:
    """For a question as the user wrote it, of any type."""
    if isinstance(asked, Compound):
        return _BY_TYPE[asked.type](name, asked)
    return Labels(name, asked, first_level)


class OutcomeLabels(Labels):
    """An act's label is what turned out to be so, and not an action."""

    def __init__(self, name: str, act: Act) -> None:
        super().__init__(name, act.parts[0])
        self.act, self.words = act, act.outcomes

    def option_of(self, answer: Answer) -> int:
        return self.act.outcomes.index(answer.option)


class _ListLabels(Labels):
    """For a cell that lists some of the question's options."""

    def __init__(self, name: str, question: Choice) -> None:
        super().__init__(name, question)
        self._kept: dict[str, Gold | None] = {}

    def gold(self, value: object, *, by_index: bool = False) -> Gold | None:
        if isinstance(value, dict):
            return self._weighed(value)
        if isinstance(value, list | tuple):
            return self._of_list(value)
        if (text := cell_text(value)) in self._kept:
            return self._kept[text]
        if len(self._kept) > _CELLS_KEPT:
            self._kept.clear()
        return self._kept.setdefault(text, self._of_text(text.strip()) if fold(text) else None)

    def in_cell(self, value: object, shown: str | None = None) -> Gold | None:
        return self.gold(shown if shown and self._fits(shown) else value)

    def numbered(self, number: int) -> Gold | None:
        return self.gold(number)

    def at_position(self, value: object) -> Gold | None:
        return self.gold(value)

    def knows(self, text: str) -> bool:
        try:
            return self.gold(text) is not None
        except InputError:
            return False

    def _of_options(self, options: Sequence[int]) -> Gold | None:
        raise NotImplementedError

    def _weighed(self, given: Mapping[str, object]) -> Gold | None:
        raise NotImplementedError

    def _of_list(self, items: Sequence[object]) -> Gold | None:
        if any(isinstance(item, dict | list) for item in items):
            raise InputError(f"label {quote(items)} of {quote(self.name)} is nested. Give a list of names.")
        names = [text for item in items if fold(text := cell_text(item))]
        if len(names) == 1 and not self._fits(names[0]) and fold(names[0]) in _NOTHING:
            names = []
        return self._of_options([self._index(name, False) for name in names])

    def _of_text(self, text: str) -> Gold | None:
        if self._fits(text):
            return self._of_options([self._index(text, False)])
        if text[:1] + text[-1:] in ("[]", "{}"):
            try:
                parsed = parse_json(text)
            except InputError:  # As Python, NumPy or PostgreSQL prints a list.
                quoted = [one or other for one, other in _QUOTED.findall(text)]
                inside = text[1:-1]
                parsed = quoted or (inside.split() if _NUMBERS.fullmatch(inside) else inside.split(","))
                if quoted and _QUOTED.sub("", inside).strip(", \n"):  # PostgreSQL quotes only some.
                    parsed = next(csv.reader([" ".join(inside.splitlines())], skipinitialspace=True))
            return self.gold(parsed)
        splits = self._splits(text)
        return self._of_list(next((each for each in splits if all(map(self._fits, each))), splits[-1]) or [text])

    @staticmethod
    def _splits(text: str) -> list[list[str]]:
        """By each separator in turn, since a name may hold the others, and last by all."""
        ways = [*(text.split(each) for each in _SEPARATORS), re.split("|".join(map(re.escape, _SEPARATORS)), text)]
        return [[piece.strip() for piece in way if piece.strip()] for way in ways]


class TagLabels(_ListLabels):
    """A label is the whole set: its ``option`` has the bit of each tag that applies. ``by_part`` takes it apart."""

    def __init__(self, name: str, multi: Multi) -> None:
        super().__init__(name, Choice(criteria=multi.tags))
        self.tags = multi.tags
        self.part_names = list(multi.named_parts(name))
        self.nothing = next(word for word in (*_NOTHING, "{}") if not self._fits(word))

    def by_part(self, gold: Gold) -> dict[str, Gold]:
        return {name: _YES if gold.option >> at & 1 else _NO for at, name in enumerate(self.part_names)}

    def of_parts(self, golds: Mapping[str, Gold]) -> Gold | None:
        if not all(name in golds for name in self.part_names):
            return None
        return self._of_options([at for at, name in enumerate(self.part_names) if golds[name].option == _YES.option])

    def text(self, option: int) -> str:
        return joined_names([tag for at, tag in enumerate(self.tags) if option >> at & 1], self.tags) or self.nothing

    def option_of(self, answer: Answer) -> int:
        assert isinstance(answer, MultiAnswer)
        return sum(1 << self._ids[tag] for tag in answer.selected)

    def _of_options(self, options: Sequence[int]) -> Gold:
        return Gold(sum(1 << at for at in set(options)))

    def _of_list(self, items: Sequence[object]) -> Gold | None:
        is_flags = len(items) == len(self.tags) and all(item in (0, 1, "0", "1") for item in items)
        if is_flags and not (self._fits("0") or self._fits("1")):
            return self._weighed(dict(zip(self.tags, items, strict=True)))
        return super()._of_list(items)

    def _weighed(self, given: Mapping[str, object]) -> Gold | None:
        """A yes or no by tag. One that is left out, or blank beside nothing but ticks, does not apply."""
        sides = {self._index(tag, False): self._side(tag, cell) for tag, cell in given.items()}
        if given and all(side is None for side in sides.values()):
            return None
        if {None, False} <= set(sides.values()):
            blank = next(self.tags[at] for at, side in sides.items() if side is None)
            remedy = "Fill it in. A blank means no only in a row that has nothing but yes."
            raise InputError(f"the tag {quote(blank)} of {quote(self.name)} is blank, where others say no. {remedy}")
        return self._of_options([at for at, side in sides.items() if side])

    def _side(self, tag: str, cell: object) -> bool | None:
        if not fold(text := cell_text(cell)):
            return None
        if not is_tick(text, tag):
            raise InputError(f"the tag {quote(tag)} of {quote(self.name)} is {quote(cell)}. Write yes or no.")
        return not _SIDES.knows(text) or _SIDES.gold(text) == _YES


def is_tick(text: str, tag: str) -> bool:
    """Whether a cell in a tag's own column says yes or no. Forms write the tag itself for yes."""
    return _SIDES.knows(text) or fold(text) in (*_TICKS, fold(tag))


class RankLabels(_ListLabels):
    """The ``distribution`` has each candidate's share of the relevance. With none that fits there is no label."""

    def __init__(self, name: str, rank: Rank) -> None:
        (candidates,) = rank.parts
        assert isinstance(candidates, Choice)
        super().__init__(name, candidates)
        self.rank = rank

    def _fits(self, text: str) -> list[int]:
        """By its key, or else its text."""
        return super()._fits(text) or [at for at, each in enumerate(self.rank.entries) if each["text"] == text][:1]

    def _of_options(self, options: Sequence[int]) -> Gold | None:
        return self._graded(dict.fromkeys(options, 1.0))

    def _of_list(self, items: Sequence[object]) -> Gold | None:
        """As many numbers as there are candidates are their grades."""
        if len(items) == len(self.rank.keys) and all(_GRADE.fullmatch(cell_text(item)) for item in items):
            return self._weighed({key: float(cell_text(item)) for key, item in zip(self.rank.keys, items, strict=True)})
        if len(items) == len(self.rank.keys) and all(isinstance(item, bool) for item in items):
            return self._weighed(dict(zip(self.rank.keys, items, strict=True)))
        if len({cell_text(item) for item in items}) < len(items):  # Grades of which one is missing, most likely.
            remedy = f"Name each once, or give a grade for each of the {len(self.rank.keys):,}."
            raise InputError(f"label {quote(items)} of {quote(self.name)} repeats a candidate. {remedy}")
        return super()._of_list(items)

    def _weighed(self, given: Mapping[str, object]) -> Gold | None:
        grades = {}
        for key, grade in given.items():
            if not (grade is None or (isinstance(grade, int | float) and 0 <= grade < 1e300)):
                raise InputError(f"the label of {quote(self.name)} grades {quote(key)} {quote(grade)}. Use 0 or more.")
            if grade:
                grades[self._index(key, False)] = float(grade)
        return self._graded(grades)

    def _graded(self, grades: Mapping[int, float]) -> Gold | None:
        if not grades:
            return None
        total = math.fsum(grades.values())
        shares = tuple(grades.get(at, 0.0) / total for at in range(len(self.rank.keys)))
        return Gold(shares.index(max(shares)), shares)


_BY_TYPE: dict[str, Callable[[str, Any], Labels]] = {"multi": TagLabels, "rank": RankLabels, "act": OutcomeLabels}
