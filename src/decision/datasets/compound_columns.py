"""A table's columns that only compound questions have: one for each tag, and a row's own candidates."""

from collections.abc import Mapping, Sequence

from decision.datasets.compound_labels import RankLabels, TagLabels, is_tick
from decision.datasets.labels import Labels
from decision.datasets.names import find_column
from decision.datasets.state_guess import Sample, column_texts
from decision.support.errors import InputError, quote, suggest
from decision.support.shell import shell_word

_TICK_LIKE = 0.8  # The share of a column's values that say yes or no. The rest may be typos.


def tag_columns(
    columns: Sequence[str], sample: Sample, labels: TagLabels, named: Mapping[str, str], *, needed: bool
) -> dict[str, str]:
    """By tag, where each has a column: ``tags.late``, ``tags_late`` or ``late``. ``named`` are from ``--label``.

    They are ``needed`` where no one column holds the whole set.
    """

    def column_of(tag: str) -> str | None:
        own = f"{labels.name}.{tag}"
        if found := named.get(own) or find_column(own, columns) or find_column(f"{labels.name}_{tag}", columns):
            return found
        values = column_texts(bare, sample) if (bare := find_column(tag, columns)) else []
        return bare if sum(is_tick(value, tag) for value in values) >= _TICK_LIKE * len(values) else None

    found = {tag: column for tag in labels.tags if (column := column_of(tag))}
    if not (missing := [tag for tag in labels.tags if tag not in found]):
        return found
    if (needed and len(found) >= len(missing)) or any(f"{labels.name}.{tag}" in named for tag in found):
        lacking = f"{quote(missing[0])} has none that says yes or no"
        remedy = f"Add it, or name it with --label {shell_word(f'{labels.name}.{missing[0]}=COLUMN')}"
        raise InputError(f"other tags of {quote(labels.name)} have a column each, but {lacking}. {remedy}")
    return {}


def candidate_columns(columns: Sequence[str], asked: Mapping[str, Labels]) -> dict[str, str]:
    """By name, for the ranks that leave their candidates to the rows."""
    found = {}
    for name, labels in asked.items():
        if isinstance(labels, RankLabels) and isinstance(wanted := labels.rank.candidates, str):
            if not (column := find_column(wanted, columns)):
                remedy = f"{suggest(wanted, columns)} Name their column in the question, as 'candidates: COLUMN'."
                raise InputError(f"there is no column {quote(wanted)} with the candidates of {quote(name)}. {remedy}")
            found[name] = column
    return found
