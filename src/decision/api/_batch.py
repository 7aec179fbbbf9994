"""``decision batch``"""

import os
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from decision.batch.job import run_batch
from decision.batch.summary import BatchSummary
from decision.datasets.options import DataOptions
from decision.jobs.cluster.options import ClusterOptions
from decision.jobs.cluster.scorer import on_cluster
from decision.loading.options import ModelOptions
from decision.loading.plan import plan
from decision.loading.stored_recipe import recipe_to_answer_by
from decision.loading.trained import stored_questions
from decision.support.paths import Place
from decision.support.progress import Progress, resumable, silent


def batch(
    source: Place, *, out: Place, overwrite: bool = False, progress: Progress = silent, **options: Any
) -> BatchSummary:
    """Answer every row of a file. If it stops, the same call resumes."""
    data_options, cluster = DataOptions.take(options), ClusterOptions.take(options)
    model = on_cluster(plan(ModelOptions.of(options)), cluster)
    data_options = replace(
        data_options, recipe=recipe_to_answer_by(model.options), stored_questions=stored_questions(model.options)
    )
    with progress("Answering") as report, nullcontext() if out == "-" else resumable(overwrite=overwrite):
        return run_batch(os.fspath(source), os.fspath(out), data_options, model, overwrite=overwrite, report=report)
