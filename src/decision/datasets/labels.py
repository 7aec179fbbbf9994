"""Reading a label as people and data sets write it."""

import logging
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from decimal import Decimal

from decision.core.answers import Answer
from decision.core.questions import Question
from decision.datasets.answer_columns import answer_text
from decision.datasets.cases import Gold
from decision.datasets.rows import cell_text
from decision.support.errors import InputError, quote, suggest

logger = logging.getLogger(__name__)

NONE = "none"  # The label of a row that fits no option, where a command takes one.

_NONE_WORDS = (NONE, "none of these", "none of the above")
_YES = ("yes", "true", "y", "t", "1")
_NO = ("no", "false", "n", "f", "0")
_WHOLE_NUMBER = re.compile(r"\+?(-?(?:0|[1-9]\d*))(?:[.,]0{1,2})?")
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d{1,15})?(e[-+]\d\d)?")
_LEADING_NUMBER = re.compile(r"\d+(?![\d.,]\d)")
_PERCENTAGE = re.compile(r"(\d{1,9}(?:[.,]\d{1,9})?)\s?%", re.ASCII)
_LIST_OF_ONE = re.compile(r"""\[(?:(["'])([^"']*)\1)?\]""")  # As a list comes out in CSV.
_SUGGESTIONS = 10  # Finding the nearest of thousands of options is slow, and only the first faults are shown.
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"))


def fold(text: str) -> str:
    """What is left of a word without its case, spacing and Unicode form, or of a number without trailing zeros."""
    word = " ".join(unicodedata.normalize("NFKC", text).translate(_INVISIBLE).casefold().split())
    if whole := _WHOLE_NUMBER.fullmatch(word):
        return whole[1]
    return f"{Decimal(word).normalize():f}" if _NUMBER.fullmatch(word) else word


def fold_name(text: str) -> str:
    """Equal for "Needs human", "needs-human" and "needs_human"."""
    return fold(text.replace("_", " ").replace("-", " "))


class Labels:
    """The labels of one question. ``first_level`` is the numeral of a score's lowest level, if the user gave it."""

    def __init__(self, name: str, question: Question, first_level: int | None = None) -> None:
        self.name = name
        self.question = question
        self._first_level = first_level
        self._cells: set[str] = set()  # The short ones that a table has for a score.
        self._warned = False
        self._refused = 0
        self._seen: dict[tuple[str, bool], Gold | None] = {}
        self._golds = [Gold(index) for index in range(len(question.options))]
        self._ids = {option: index for index, option in enumerate(question.option_ids)}
        self.words = question.option_ids
        if question.type == "score":
            self.words = tuple(option.description or option.id for option in question.options)
        self._exact = _positions(enumerate(self.words))
        self._folded = _positions(enumerate(map(fold, self.words)))
        self._spaced = _positions((at, fold_name(word)) for at, word in enumerate(self.words) if _is_name(word))
        if question.type == "noul":
            self._folded = {word: [index] for index, side in enumerate((_YES, _NO)) for word in side}

    def gold(self, value: object, *, by_index: bool = False) -> Gold | None:
        """None for a blank. With ``by_index``, a score's numeral is a level's index whatever the levels are called."""
        if isinstance(value, dict):
            return self._soft(value)
        if isinstance(value, list):
            return self._listed(value, by_index)
        text = cell_text(value)
        if (text, by_index) not in self._seen:  # A data set repeats a few spellings many times.
            is_blank = text not in self._exact and not fold(text)
            self._seen[text, by_index] = None if is_blank else self._golds[self._index(text, by_index)]
        return self._seen[text, by_index]

    def in_cell(self, value: object, shown: str | None = None) -> Gold | None:
        """A table's label. ``shown`` is how a workbook displays the number, such as 100% for 1."""
        text = cell_text(value)
        if shown and (self.knows(shown) or (shown.endswith("%") and fold(text) not in self._folded)):
            return self.gold(shown)
        if isinstance(value, str) and (listed := _LIST_OF_ONE.fullmatch(text)) and not self.knows(text):
            value = text = listed[2] or ""
        if self.question.type == "score" and len(text) < 10:
            self._cells.add(text)
        return self.gold(value)

    def check_numbering(self) -> None:
        """Once every cell is read: numerals that never include 0 may count the levels from 1."""
        words, levels = {fold(cell.strip('["]')) for cell in self._cells} - self._folded.keys(), len(self._golds)
        numerals = {int(word) for word in words if word.isdecimal()}
        if self._first_level is not None or len(numerals) < 2 or not numerals <= set(range(1, levels)):
            return
        found = f"the labels of {quote(self.name)} are {min(numerals)} to {max(numerals)} for {levels} levels"
        doubt = f"{found}, which is ambiguous: 1 is {quote(self.words[1])} counting from 0, or {quote(self.words[0])}"
        if len(numerals) == levels - 1 > 2:
            raise InputError(f"{doubt} from 1. Pass --first-level 0 or --first-level 1, or write the levels' text.")
        logger.warning("%s from 1. They are read from 0. --first-level 0 or 1 says which.", doubt)

    def text(self, option: int) -> str:
        """As a label would give it."""
        return answer_text(self.question, option)

    def option_of(self, answer: Answer) -> int:
        """The ``Gold.option`` of the label that would make this answer right."""
        return self._ids[answer.option]

    def by_part(self, gold: Gold) -> dict[str, Gold]:
        """As a case holds it: by the name of each plain question that the model is asked."""
        return {self.name: gold}

    def of_parts(self, golds: Mapping[str, Gold]) -> Gold | None:
        """The reverse of ``by_part``."""
        return golds.get(self.name)

    def says_none(self, value: object) -> bool:
        """Whether a person means that no option fits. An option of that name wins."""
        return isinstance(value, str) and fold_name(value) in _NONE_WORDS and not self.knows(value)

    def knows(self, text: str) -> bool:
        """Whether it names exactly one option."""
        return len(self._fits(text)) == 1

    def numbered(self, number: int) -> Gold | None:
        """A label that JSON gives as an integer, which for a score is an index even if a level is called that."""
        gold = self.gold(number, by_index=True)
        if gold and self._exact.get(str(number), [gold.option]) != [gold.option] and not self._warned:
            self._warned = True
            level = quote(self.words[gold.option])
            remedy = f'For the level that is called {number}, write "{number}".'
            logger.warning("label %d of %s is read as an index, so as %s. %s", number, quote(self.name), level, remedy)
        return gold

    def at_position(self, value: object) -> Gold | None:
        """A label given as a position among the options. For a noul, 0 is yes."""
        if isinstance(value, bool) or not isinstance(value, int):
            return self.gold(value)
        if not 0 <= value < len(self._golds):
            raise InputError(f"gold {value} is not the index of an option. Expected 0 to {len(self._golds) - 1}.")
        return self._golds[value]

    def _listed(self, items: list[object], by_index: bool) -> Gold | None:
        """A weight for each option, or, as annotation tools write it, the option once for each annotator."""
        if len(items) == len(self._golds) and all(map(_is_weight, items)):
            return self._soft(dict(zip(self._ids, items, strict=True)))
        if not any(isinstance(item, dict) for item in items):  # A path through lists gives lists of lists.
            golds = {gold for item in items if (gold := self.gold(item, by_index=by_index))}
            if len(golds) < 2:
                return golds.pop() if golds else None
        raise InputError(f"label {quote(items)} of {quote(self.name)} is a list of several. Give one option.")

    def _fits(self, text: str) -> list[int]:
        return self._exact.get(text) or self._exact.get(text.strip()) or self._near(fold(text))

    def _index(self, text: str, by_index: bool) -> int:
        if by_index and text in self._ids:
            return self._ids[text]
        if len(fits := self._fits(text)) == 1:
            return fits[0]
        if fits:
            both = " or ".join(quote(self.words[index]) for index in fits[:2])
            raise InputError(f"label {quote(text)} of {quote(self.name)} could be {both}. Write one exactly.")
        if self.question.type == "score":
            first, levels = self._first_level or 0, len(self.words)
            remedy = f"{suggest(text, self.words)} A level's number, {first} to {first + levels - 1}, will also do."
            if fold(text) == str(levels):
                remedy += " If a table's labels count from 1, pass --first-level 1."
            raise InputError(f"label {quote(text)} is not a level of {quote(self.name)}. {remedy}")
        self._refused += 1
        remedy = suggest(text, self.words) if self._refused <= _SUGGESTIONS else "Write one of its options."
        raise InputError(f"label {quote(text)} is not an option of {quote(self.name)}. {remedy}")

    def _near(self, word: str) -> list[int]:
        if word in self._folded:
            return self._folded[word]
        if _is_name(word) and (fits := self._spaced.get(fold_name(word))):
            return fits
        if self.question.type == "score":
            return self._levels_numbered(word)
        # A spreadsheet saves yes and no as TRUE and FALSE.
        return self._folded.get({"true": "yes", "false": "no"}.get(word, ""), [])

    def _levels_numbered(self, numeral: str) -> list[int]:
        """The level with this index, and any whose text has the number: "2" may mean "2 stars", and "1" "100%"."""
        shares = [at for at, word in enumerate(self.words) if _share(word) == (_share(numeral) or numeral)]
        if self._first_level is not None:
            numbers = [str(index + self._first_level) for index in range(len(self.words))]
            return [numbers.index(numeral)] if numeral in numbers else shares
        if numeral not in self._ids or all(word.isdigit() for word in self.words):
            return shares
        leading = (_LEADING_NUMBER.match(word) for word in self.words)
        starting = (at for at, found in enumerate(leading) if found and found[0] == numeral)
        return sorted({self._ids[numeral], *starting, *shares})

    def _soft(self, weights: Mapping[str, object]) -> Gold | None:
        """The hard label is the heaviest option, and a tie goes to the first that was written."""
        given = {key: weight for key, weight in weights.items() if weight is not None}
        if not given:
            return None
        by_index = given.keys() <= self._ids.keys() and not given.keys() <= self._exact.keys()
        by_option: dict[int, float] = {}
        for key, weight in given.items():
            index = self._index(key, by_index)
            if index in by_option:
                raise InputError(f"the label of {quote(self.name)} weighs {quote(key)} twice. Keep one.")
            if not _is_weight(weight):
                raise InputError(f"the label of {quote(self.name)} weighs {quote(key)} {quote(weight)}. Use 0 or more.")
            by_option[index] = float(weight)  # type: ignore[arg-type]
        if not (total := math.fsum(by_option.values())):
            raise InputError(f"the label of {quote(self.name)} gives no option any weight. Leave it out.")
        distribution = tuple(by_option.get(index, 0.0) / total for index in range(len(self._golds)))
        return Gold(max(by_option, key=by_option.__getitem__), distribution)


def _share(word: str) -> str | None:
    """The number that a percentage stands for: "0.5" for "50%"."""
    found = _PERCENTAGE.fullmatch(word)
    return f"{(Decimal(found[1].replace(',', '.')) / 100).normalize():f}" if found else None


def _is_name(word: str) -> bool:
    """Whether any dash in it only joins words: "-1" is not "1", nor "B-" "B"."""
    return word[:1].isalpha() and word[-1].isalnum()


def _is_weight(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 1e300


def _positions(words: Iterable[tuple[int, str]]) -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {}
    for index, word in words:
        positions.setdefault(word, []).append(index)
    return positions
