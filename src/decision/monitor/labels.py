"""A person's label for an answer under watch, from a sample file or an outcome. A multi is labelled as a whole."""

from collections.abc import Mapping

from decision.analysis.profiles import set_text
from decision.core.compound.act import Act
from decision.core.compound.multi import Multi
from decision.core.compound.parts import wholes_of
from decision.core.questions import Question
from decision.datasets.cases import Gold
from decision.datasets.compound_labels import TagLabels
from decision.datasets.labels import Labels

NO_OPTION = ""  # The label of a row that no option fits. An option's id is never blank.

Labelled = Question | Multi


def labelled_questions(questions: Mapping[str, Question]) -> dict[str, Labelled]:
    """By name. An act's label is its outcome, and a rank takes none."""
    return {
        name: each.parts[0] if isinstance(each, Act) else each
        for name, each in wholes_of(questions).items()
        if isinstance(each, Labelled | Act)
    }


def key_of(question: Labelled) -> str:
    """That of its reply."""
    return question.fingerprint if isinstance(question, Multi) else question.unordered_fingerprint


def tags_in(labels: TagLabels, gold: Gold | None) -> list[str]:
    return [tag for at, tag in enumerate(labels.tags) if gold and gold.option >> at & 1]


def as_reply(labels: Labels, gold: Gold | None, tag: str | None) -> str:
    """The ``option`` of a right reply, to the question or to one ``tag`` of it. No ``gold`` means that none fits."""
    if not isinstance(labels, TagLabels):
        return labels.question.option_ids[gold.option] if gold else NO_OPTION
    tags = tags_in(labels, gold)
    return set_text(tags) if tag is None else "yes" if tag in tags else "no"
