"""Reading a label as people and data sets write it."""

import logging
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from decimal import Decimal

from decision.core.questions import Question
from decision.datasets.cases import Gold
from decision.datasets.rows import cell_text
from decision.support.errors import InputError, quote, suggest

logger = logging.getLogger(__name__)

_YES = ("yes", "true", "y", "t", "1")
_NO = ("no", "false", "n", "f", "0")
_WHOLE_NUMBER = re.compile(r"\+?(-?(?:0|[1-9]\d*))(?:[.,]0{1,2})?")
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d{1,15})?(e[-+]\d\d)?")
_LEADING_NUMBER = re.compile(r"\d+(?![\d.,]\d)")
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
    """The labels of one question."""

    def __init__(self, name: str, question: Question) -> None:
        self.name = name
        self.question = question
        self._warned = False
        self._seen: dict[tuple[str, bool], Gold | None] = {}
        self._golds = [Gold(index) for index in range(len(question.options))]
        self._ids = {option: index for index, option in enumerate(question.option_ids)}
        self._words = question.option_ids
        if question.type == "score":
            self._words = tuple(option.description or option.id for option in question.options)
        self._exact = _positions(enumerate(self._words))
        self._folded = _positions(enumerate(map(fold, self._words)))
        self._spaced = _positions((at, fold_name(word)) for at, word in enumerate(self._words) if _is_name(word))
        if question.type == "noul":
            self._folded = {word: [index] for index, side in enumerate((_YES, _NO)) for word in side}

    def gold(self, value: object, *, by_index: bool = False) -> Gold | None:
        """None for a blank. With ``by_index``, a score's numeral is a level's index whatever the levels are called."""
        if isinstance(value, dict):
            return self._soft(value)
        if isinstance(value, list):
            if len(value) != len(self._golds) or not all(map(_is_weight, value)):
                raise InputError(f"label {quote(value)} of {quote(self.name)} is a list. Give one option.")
            return self._soft(dict(zip(self._ids, value, strict=True)))
        text = cell_text(value)
        if (text, by_index) not in self._seen:  # A data set repeats a few spellings many times.
            is_blank = text not in self._exact and not fold(text)
            self._seen[text, by_index] = None if is_blank else self._golds[self._index(text, by_index)]
        return self._seen[text, by_index]

    def knows(self, value: object) -> bool:
        try:
            return self.gold(value) is not None
        except InputError:
            return False

    def numbered(self, number: int) -> Gold | None:
        """A label that JSON gives as an integer, which for a score is an index even if a level is called that."""
        gold = self.gold(number, by_index=True)
        if gold and self._exact.get(str(number), [gold.option]) != [gold.option] and not self._warned:
            self._warned = True
            level = quote(self._words[gold.option])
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

    def _index(self, text: str, by_index: bool) -> int:
        if by_index and text in self._ids:
            return self._ids[text]
        fits = self._exact.get(text) or self._exact.get(text.strip()) or self._near(fold(text))
        if len(fits) == 1:
            return fits[0]
        if fits:
            both = " or ".join(quote(self._words[index]) for index in fits[:2])
            raise InputError(f"label {quote(text)} of {quote(self.name)} could be {both}. Write one exactly.")
        if self.question.type == "score":
            remedy = f"{suggest(text, self._words)} A level's index, 0 to {len(self._words) - 1}, will also do."
            raise InputError(f"label {quote(text)} is not a level of {quote(self.name)}. {remedy}")
        raise InputError(f"label {quote(text)} is not an option of {quote(self.name)}. {suggest(text, self._words)}")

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
        """The level with this index, and any whose text starts with the number: "2" may mean "2 stars"."""
        if numeral not in self._ids or all(word.isdigit() for word in self._words):
            return []
        leading = (_LEADING_NUMBER.match(word) for word in self._words)
        return sorted({self._ids[numeral], *(at for at, found in enumerate(leading) if found and found[0] == numeral)})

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
