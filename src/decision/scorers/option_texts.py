"""States and options as the plain texts that a small encoder reads."""

import re
from collections import Counter
from dataclasses import replace

from decision.core.compound.multi import Tag
from decision.core.compound.rank import Candidates
from decision.core.formats.plain import Plain
from decision.core.questions import Choice, Option, Question
from decision.support.values import Json

# Answers that mean something only beside their question.
_BARE = re.compile(r"yes|no|true|false|maybe|unknown|unsure|n/a|(label|option|class|level)? ?[\W\d]*|[a-z]", re.I)


def state_text(state: Json) -> str:
    """Text as it is, and JSON as ``path.to.key: value`` lines, since these models were trained on prose."""
    return state if isinstance(state, str) else Plain().render_state(state)


def option_text(question: Question, option: Option) -> str | None:
    """The option's name in words, and its description. None when it has neither, as a bare "yes" or "3"."""
    name = _in_words(option.id) if isinstance(question, Choice) else ""
    return ": ".join(part for part in (name, option.description) if part and not _BARE.fullmatch(part)) or None


def option_texts(question: Question) -> list[str] | None:
    """None when the options cannot be told apart by their texts."""
    if isinstance(question, Candidates):
        return [each["text"] for each in question.rank.entries]
    texts = [option_text(question, option) for option in question.options]
    if isinstance(question, Choice) and 2 * texts.count(None) < len(texts):
        # An "unknown" or a "C" among named options is a name like any other.
        texts = [text or option.id for text, option in zip(texts, question.options, strict=True)]
    found = [text for text in texts if text]
    return found if len(set(found)) == len(texts) else None


def option_examples(question: Question) -> list[tuple[str, int]]:
    """Each option's name, and its description, with its index. A text that two options share teaches nothing."""
    found = {
        (text, index): None
        for index, option in enumerate(question.options)
        for part in (replace(option, description=None), replace(option, id=""))
        if (text := option_text(question, part))
    }
    counts = Counter(text for text, _ in found)
    return [(text, index) for text, index in found if counts[text] == 1]


def tag_text(question: Tag) -> str:
    """Its description, or else its name in words."""
    return question.tag.description or _in_words(question.tag.id)


def _in_words(name: str) -> str:
    return re.sub(r"_+|(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name).strip()
