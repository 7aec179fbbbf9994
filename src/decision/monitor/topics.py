"""Grouping the rows that a model is least at home with by their wording, so that a new intent can be seen and named."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from decision.core.profile import Profile
from decision.datasets.rows import cell_text, leaves
from decision.monitor.rows import Row

_MOST_ROWS = 1500  # The latest, of the strange rows and of the others.
_CHARACTERS = 1000  # Of each state.
_LEAST_SURE = 0.1  # Of the reference. Without a head no row is unfamiliar, and those below this share stand in.
_DISTANCE = 0.88  # The mean cosine distance up to which groups are merged.
_WORD = r"[^\W\d]\w{2,20}+(?!['’]t)|^"  # Not the stub of "didn't". The empty one keeps the list from being empty.
_FEWEST, _TOPICS, _WORDS, _EXAMPLES = 4, 10, 4, 3


@dataclass(frozen=True)
class Topic:
    words: tuple[str, ...]  # Those that set its rows apart from the familiar ones.
    rows: int
    answer: str  # The option that most of them were given.
    examples: tuple[str, ...]  # The most typical.


@dataclass(frozen=True)
class StrangeRows:
    """For one question. Near copies count once."""

    question: str  # Its unordered fingerprint.
    unfamiliar: bool  # Whether they are the unfamiliar rows, or else the least sure.
    rows: Sequence[Row]
    others: Sequence[Row]


def strange_rows(rows: Sequence[Row], question: str, reference: Profile) -> StrangeRows:
    distinct = {row.likeness: row for row in rows if question in row.replies and row.state is not None}.values()
    has_head = bool(reference.unfamiliar) or any(row.replies[question].unfamiliar for row in distinct)
    least = 0.0 if has_head else float(np.quantile(reference.probabilities, _LEAST_SURE))
    sides: tuple[list[Row], list[Row]] = [], []
    for row in distinct:
        sides[row.replies[question].unfamiliar or row.replies[question].probability < least].append(row)
    return StrangeRows(question, has_head, sides[1][-_MOST_ROWS:], sides[0][-_MOST_ROWS:])


def topics_of(strange: StrangeRows) -> tuple[Topic, ...]:
    """Largest first. Rows that are like no others join none."""
    if len(strange.rows) < _FEWEST:
        return ()
    answers = [row.replies[strange.question].option for row in strange.rows]
    return _grouped([*map(_text, strange.rows)], answers, [*map(_text, strange.others)])


def _text(row: Row) -> str:
    return " ".join(" ".join(cell_text(value) for _, value in leaves(row.state))[:_CHARACTERS].split())


def _grouped(texts: list[str], answers: list[str], others: list[str]) -> tuple[Topic, ...]:
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer, TfidfVectorizer

    def content(text: str) -> str:
        """Never empty. In other languages, the weights alone play the common words down."""
        return " ".join(word for word in text.lower().split() if word.strip(".,?!") not in ENGLISH_STOP_WORDS) or "-"

    every = [*map(content, texts), *map(content, others)]
    # Pieces of words, which also serve for inflected languages and those without spaces.
    pieces = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True).fit_transform(every)
    alike = (pieces[: len(texts)] @ pieces[: len(texts)].T).toarray()
    group = fcluster(linkage(squareform(np.maximum(1 - alike, 0), checks=False), "average"), _DISTANCE, "distance")
    counter: Any = CountVectorizer(binary=True, token_pattern=_WORD)
    has_word, words = counter.fit_transform(every), counter.get_feature_names_out()
    usual = (has_word[len(texts) :].sum(axis=0).A1 + 1) / (len(others) + 1)
    topics = []
    for number, size in Counter(group.tolist()).most_common(_TOPICS):
        if size >= _FEWEST:
            members = np.flatnonzero(group == number)
            share = has_word[members].mean(axis=0).A1
            telling = share * np.log(np.maximum(share / usual, 1)) * (share * size > 1.5) * (words != "")
            named = tuple(str(words[at]) for at in np.argsort(-telling, kind="stable")[:_WORDS] if telling[at] > 0)
            typical = members[np.argsort(-alike[np.ix_(members, members)].sum(axis=1), kind="stable")[:_EXAMPLES]]
            answer = Counter(answers[at] for at in members).most_common(1)[0][0]
            topics.append(Topic(named, size, answer, tuple(texts[at] for at in typical)))
    return tuple(topics)
