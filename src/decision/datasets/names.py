"""What columns tend to be called, and what prose looks like. Headers, sheets and states are guessed by these."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

from decision.core.compound.multi import Tag
from decision.core.questions import Question
from decision.datasets.labels import fold_name
from decision.datasets.options import DataOptions
from decision.support.errors import InputError, quote

# Names for what someone wrote. Names for what was made of it (notes, answer) could give a label away.
HEADINGS = ("subject", "title")
BODIES = ("text", "message", "body", "content", "description", "ticket", "transcript", "utterance", "sentence")
FALLBACKS = ("input", "prompt", "query", "question", "comment", "review", "feedback")  # Beside a body, maybe notes.
TEXT_NAMES = ("state", *HEADINGS, *BODIES, *FALLBACKS)
PROSE_WORDS = 3
CODE = re.compile(r"(?=.{0,39}\d)[\w-]{1,40}", re.ASCII)  # What an id looks like.

# The others are also ordinary values, as in a column of ticket types.
_ONLY_NAMES = ("id", "label", "subject", "title", "text", "body", "description", "transcript", "utterance", "sentence")
_THAI_TO_KHMER = re.compile("[\u0e00-\u109f\u1780-\u17ff]")  # With Lao, Tibetan and Burmese.


@dataclass(frozen=True)
class Expected:
    """What a file is likely to hold, as ``fold_name`` gives it."""

    names: frozenset[str] = frozenset({"id"})  # Of columns.
    sure_names: frozenset[str] = frozenset({"id"})  # Those of them that a cell of data would hardly hold.
    options: frozenset[str] = frozenset()  # Of the questions.

    @classmethod
    def of(cls, questions: Mapping[str, Question], options: DataOptions) -> Self:
        given = [*questions, *options.named_columns]
        sure = {*_ONLY_NAMES, *map(fold_name, given), *(fold_name(name.partition(".")[0]) for name in given)}
        words = (option for each in questions.values() if not isinstance(each, Tag) for option in each.option_ids)
        tags = {fold_name(each.tag.id) for each in questions.values() if isinstance(each, Tag)}  # Columns, or labels.
        names = frozenset({"image", *TEXT_NAMES, *sure, *tags})
        return cls(names, frozenset(sure), frozenset({*map(fold_name, words), *tags}))


def find_column(name: str, columns: Collection[str]) -> str | None:
    if name in columns:
        return name
    fits = [column for column in columns if fold_name(column) == fold_name(name)]
    if len(fits) > 1:
        raise InputError(f"the columns {quote(fits[0])} and {quote(fits[1])} both fit {quote(name)}. Rename one.")
    return fits[0] if fits else None


def count_words(text: str) -> float:
    """Chinese and Japanese put no spaces between words, and use about two characters for each. Thai uses four."""
    if text.isascii():
        return len(text.split())
    return len(text.split()) + sum(c >= "\u3040" for c in text) / 2 + len(_THAI_TO_KHMER.findall(text)) / 4


def is_prose(text: str) -> bool:
    return count_words(text[:400]) >= PROSE_WORDS
