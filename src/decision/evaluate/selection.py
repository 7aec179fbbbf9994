"""Which of a data set's cases are evaluated."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from decision.analysis.slices import BUILT_IN, is_category, require_slice
from decision.datasets.cases import Case
from decision.datasets.dataset import Dataset
from decision.runs.run import Source
from decision.support.errors import InputError, quote
from decision.support.values import digest

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Selection:
    cases: list[Case]
    source: Source
    keep_text: bool = True


def select_cases(
    dataset: Dataset,
    *,
    unlabelled: bool = False,
    limit: int | None = None,
    keep_text: bool = True,
    slices: Collection[str] = (),
) -> Selection:
    """``slices`` are the columns that the report will be asked for, which are checked now and always kept."""
    cases = dataset.cases if unlabelled else _labelled(dataset)
    if dataset.skipped:
        logger.info("Skipped %s of the rows: the data set marks them as excluded.", f"{dataset.skipped:,}")
    source = Source(
        name=dataset.name,
        suite=dataset.suite,
        partial=dataset.partial,
        hash=dataset.content_hash,
        origin=dataset.origin,
        state_recipe=dataset.state_recipe,
    )
    selection = sampled(Selection(cases, source, keep_text), limit)
    columns = _columns(selection.cases)
    for key in slices:
        require_slice(key, columns)
    return selection if keep_text else replace(selection, cases=without_text_columns(selection.cases, slices))


def without_text_columns(cases: Sequence[Case], slices: Collection[str] = ()) -> list[Case]:
    """A column whose values hardly repeat, such as a name or a subject line, is text too. ``slices`` always stay."""
    kept = {key for key, values in _columns(cases).items() if key in slices or is_category(len(values), len(cases))}
    return [replace(case, slices={k: v for k, v in case.slices.items() if k in kept}) for case in cases]


def _columns(cases: Sequence[Case]) -> dict[str, set[str]]:
    columns: dict[str, set[str]] = {key: set() for key in BUILT_IN}
    for case in cases:
        for key, value in case.slices.items():
            columns.setdefault(key, set()).add(value)
    return columns


def sampled(selection: Selection, limit: int | None) -> Selection:
    """A seeded sample of at most ``limit`` cases. A sample of a suite is a partial suite."""
    if limit is None or limit >= len(selection.cases):
        return selection
    changes = {
        "sampled_from": len(selection.cases),
        "partial": bool(selection.source.partial or selection.source.suite),
    }
    return Selection(_sample(selection.cases, limit), selection.source.model_copy(update=changes), selection.keep_text)


def _labelled(dataset: Dataset) -> list[Case]:
    cases = [case for case in dataset.cases if case.gold]
    if not cases and dataset.why_unlabelled:
        raise InputError(f"{dataset.name}: no row has a label. {dataset.why_unlabelled}")
    if not cases:
        name = next(iter(dataset.cases[0].request.questions))
        raise InputError(
            f"{dataset.name}: no row has a label. Put them in a column named {quote(name)} or under 'labels', name "
            "their column with --label QUESTION=COLUMN, or pass --unlabelled."
        )
    if skipped := len(dataset.cases) - len(cases):
        logger.info("Skipped %s of the rows: they have no label. --unlabelled includes them.", f"{skipped:,}")
    return cases


def _sample(cases: Sequence[Case], limit: int) -> list[Case]:
    """Drawn by hash, so that it ignores the file's order, grows by adding cases, and splits at most one group."""

    def rank(index: int) -> tuple[str, str]:
        content = cases[index].request.evidence
        return digest(["sample", cases[index].group or content]), digest([content, cases[index].id])

    return [cases[index] for index in sorted(sorted(range(len(cases)), key=rank)[:limit])]
