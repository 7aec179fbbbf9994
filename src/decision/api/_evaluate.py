"""``decision eval``"""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from decision.api._report import reported
from decision.api.result import Result
from decision.datasets.dataset import read_dataset
from decision.datasets.options import DataOptions
from decision.datasets.predictions import read_predictions
from decision.evaluate.evaluation import Destination, evaluate_model, evaluate_predictions
from decision.evaluate.selection import select_cases
from decision.evaluate.summary import Summary, summarise
from decision.jobs.cluster.options import ClusterOptions
from decision.jobs.cluster.scorer import on_cluster
from decision.loading.options import ModelOptions
from decision.loading.plan import plan
from decision.loading.stored_recipe import recipe_to_answer_by, recipe_to_prefer
from decision.loading.trained import stored_questions
from decision.reports.render.files import reports_in
from decision.support.errors import InputError
from decision.support.paths import Place, output_path
from decision.support.progress import Progress, silent


def evaluate(
    data: Place,
    *,
    predictions: str | None = None,
    out: Place | None = None,
    overwrite: bool = False,
    limit: int | None = None,
    unlabelled: bool = False,
    no_text: bool = False,
    order_sensitivity: bool = False,
    slice: Sequence[str] = (),
    progress: Progress = silent,
    **options: Any,
) -> Result[Summary]:
    """Measure a model on labelled data, and write a run with its reports."""
    data_options, cluster, model = DataOptions.take(options), ClusterOptions.take(options), ModelOptions.of(options)
    if predictions and (order_sensitivity or cluster.ray):
        flag = "--ray" if cluster.ray else "--order-sensitivity"
        raise InputError(f"{flag} runs a model, and --predictions loads none. Leave one out.")
    if predictions == "-" and "-" in (data, data_options.questions):
        raise InputError("only one file can come from standard input. Put the predictions in a file.")
    destination = Destination(output_path(out) if out else None, overwrite)
    recipe = recipe_to_answer_by(model) if predictions is None else recipe_to_prefer(model)
    dataset = read_dataset(
        os.fspath(data), replace(data_options, recipe=recipe, stored_questions=stored_questions(model))
    )
    selection = select_cases(dataset, unlabelled=unlabelled, limit=limit, keep_text=not no_text, slices=slice)
    destination.check(selection.source)
    if predictions is not None:
        run, folder = evaluate_predictions(read_predictions(predictions, dataset), selection, destination, model)
    else:
        planned = on_cluster(plan(model), cluster)
        run, folder = evaluate_model(planned, selection, destination, reorder=order_sensitivity, progress=progress)
    return reported(summarise(run, slices=slice), folder, slice, reports_in(folder))
