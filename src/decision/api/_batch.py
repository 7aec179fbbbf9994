"""``decision batch``"""

import logging
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar, Unpack, overload

from decision.api.bars import bars
from decision.api.keywords import BatchKeywords, Data, Rows, Table
from decision.api.result import Result
from decision.batch.formats import STDOUT
from decision.batch.job import run_batch
from decision.batch.summary import BatchSummary
from decision.datasets.answer_columns import ERROR_COLUMN
from decision.datasets.in_memory import Column, data_source
from decision.datasets.options import DataOptions
from decision.jobs.cluster.options import ClusterOptions
from decision.jobs.cluster.scorer import on_cluster
from decision.loading.options import ModelOptions
from decision.loading.plan import plan
from decision.loading.stored_recipe import recipe_to_answer_by
from decision.loading.trained import stored_questions
from decision.reports.batch import batch_document
from decision.support.errors import InputError, ModelError
from decision.support.paths import Place, expanded
from decision.support.progress import Progress, resumable

logger = logging.getLogger(__name__)

Frame = TypeVar("Frame", bound=Table)


@overload
def batch(
    source: Data, *, out: Place, overwrite: bool = False, progress: Progress = bars, **keywords: Unpack[BatchKeywords]
) -> Result[BatchSummary]: ...


@overload
def batch(source: Frame, *, progress: Progress = bars, **keywords: Unpack[BatchKeywords]) -> Frame: ...


@overload
def batch(source: Rows, *, progress: Progress = bars, **keywords: Unpack[BatchKeywords]) -> list[dict[str, Any]]: ...


def batch(
    source: Data,
    *,
    out: Place | None = None,
    overwrite: bool = False,
    progress: Progress = bars,
    **keywords: Unpack[BatchKeywords],
) -> Any:
    """Answer every row. A frame, a Dataset or rows come back as a copy with the answer columns.

    With ``out``, the answers go to that file and the result is a summary. If it stops, the same call then resumes.
    """
    rows, options = data_source(source), dict(keywords)
    if out is None and isinstance(rows, str):
        raise InputError("a file's answers go to a file. Pass out=, or read the rows into a frame first.")
    data_options, cluster = DataOptions.take(options), ClusterOptions.take(options)
    model = on_cluster(plan(ModelOptions.of(options, answering=True)).lent_by(options.get("model")), cluster)
    data_options = replace(
        data_options, recipe=recipe_to_answer_by(model.options), stored_questions=stored_questions(model.options)
    )
    columns: dict[str, Column] = {}
    written = () if out is None or expanded(out) == STDOUT else (Path(expanded(out)),)
    with progress("Answering") as report, resumable(overwrite=overwrite) if written else nullcontext():
        place = columns if out is None else expanded(out)
        summary = run_batch(rows, place, data_options, model, overwrite=overwrite, report=report)
    if out is not None or isinstance(rows, str):
        return Result(summary, vars(summary), batch_document(summary), written)
    if summary.model_failures == summary.rows:
        raise ModelError(f"every row failed. The first: {summary.errors[0]}")
    if summary.failed:
        count = f"{summary.failed:,} of {summary.rows:,}"
        logger.warning(
            "%s rows failed, each with its error in %s. The first: %s", count, ERROR_COLUMN, summary.errors[0]
        )
    return rows.with_columns(columns)
