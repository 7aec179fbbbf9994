"""``decision eval``"""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, Unpack

from decision.api._report import Evaluation, reported
from decision.api.bars import bars
from decision.api.keywords import Data, EvaluateKeywords
from decision.datasets.dataset import read_dataset
from decision.datasets.in_memory import data_source
from decision.datasets.meanwhile import records_meanwhile
from decision.datasets.options import DataOptions
from decision.datasets.predictions import read_predictions
from decision.evaluate.evaluation import Destination, evaluate_model, evaluate_predictions
from decision.evaluate.selection import select_cases
from decision.evaluate.summary import summarise
from decision.jobs.cluster.options import ClusterOptions
from decision.jobs.cluster.scorer import on_cluster
from decision.loading.options import ModelOptions
from decision.loading.plan import plan
from decision.loading.stored_recipe import recipe_to_answer_by, recipe_to_prefer
from decision.loading.trained import stored_questions
from decision.reports.render.files import reports_in
from decision.support.errors import InputError
from decision.support.paths import Place, expanded, output_path
from decision.support.progress import Progress
from decision.support.values import listed


def evaluate(
    data: Data,
    *,
    predictions: Place | None = None,
    out: Place | None = None,
    overwrite: bool = False,
    limit: int | None = None,
    unlabelled: bool = False,
    no_text: bool = False,
    order_sensitivity: bool = False,
    slice: str | Sequence[str] = (),
    progress: Progress = bars,
    **keywords: Unpack[EvaluateKeywords],
) -> Evaluation:
    """Measure a model on labelled data, and write a run with its reports."""
    options: dict[str, Any] = dict(keywords)
    data_options, cluster, model = DataOptions.take(options), ClusterOptions.take(options), ModelOptions.of(options)
    source, slices = data_source(data), tuple(map(str, listed(slice)))
    if predictions and (order_sensitivity or cluster.ray):
        flag = "--ray" if cluster.ray else "--order-sensitivity"
        raise InputError(f"{flag} runs a model, and --predictions loads none. Leave one out.")
    if predictions == "-" and "-" in (source, data_options.questions):
        raise InputError("only one file can come from standard input. Put the predictions in a file.")
    destination = Destination(output_path(out) if out else None, overwrite)
    recipe = recipe_to_answer_by(model) if predictions is None else recipe_to_prefer(model)
    data_options = replace(data_options, recipe=recipe, stored_questions=stored_questions(model))
    with nullcontext() if predictions is None else records_meanwhile(expanded(predictions)) as answers:
        dataset = read_dataset(source, data_options)
        selection = select_cases(dataset, unlabelled=unlabelled, limit=limit, keep_text=not no_text, slices=slices)
        destination.check(selection.source)
        given = None if predictions is None else read_predictions(expanded(predictions), dataset, answers)
    if given:
        run, folder = evaluate_predictions(given, selection, destination, model)
    else:
        planned = on_cluster(plan(model).lent_by(options.get("model")), cluster)
        run, folder = evaluate_model(planned, selection, destination, reorder=order_sensitivity, progress=progress)
    return reported(summarise(run, slices=slices), folder, slices, reports_in(folder))
