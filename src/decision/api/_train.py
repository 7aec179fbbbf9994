"""``decision train``"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

from decision.api.bars import bars
from decision.api.keywords import Data, LabelledKeywords, Table
from decision.api.result import Result
from decision.batch.reviewed import read_reviewed
from decision.datasets.dataset import read_dataset
from decision.datasets.in_memory import data_source
from decision.datasets.options import DataOptions
from decision.datasets.recipe import StoredRecipe
from decision.loading.adapter_folder import is_trained
from decision.loading.options import ModelOptions
from decision.loading.stored_recipe import recipe_to_prefer
from decision.loading.trained import stored_questions
from decision.reports.render.files import reports_in, write_document
from decision.reports.training import training_document, training_json
from decision.support.paths import Place, output_path
from decision.support.progress import Progress
from decision.train.results import TrainingResult
from decision.train.settings import TrainingSettings


def train(
    data: Data,
    *,
    out: Place,
    method: str = "head",
    add: Data | Sequence[Place | Table] | None = None,
    holdout: float | None = None,
    seed: int = 0,
    steps: int | None = None,
    learning_rate: float | None = None,
    no_text: bool = False,
    overwrite: bool = False,
    progress: Progress = bars,
    **keywords: Unpack[LabelledKeywords],
) -> Result[TrainingResult]:
    """Make a model accurate on your questions, from a few hundred labelled rows. ``add`` holds reviewed ones."""
    options: dict[str, Any] = dict(keywords)
    settings = TrainingSettings(method, holdout, seed, steps, learning_rate, keep_text=not no_text, overwrite=overwrite)
    data_options, model, out = DataOptions.take(options), ModelOptions.of(options), output_path(out)
    if isinstance(source := data_source(data), str) and source.startswith("hf:") and source.count(":") == 1:
        source += ":train"  # Other commands prefer the test split.
    files = [data_source(each) for each in _several(add)]
    if files and model.model is None and model.adapter is None and is_trained(out):
        model = replace(model, model=str(out))
    data_options = replace(data_options, recipe=recipe_to_prefer(model), stored_questions=stored_questions(model))
    dataset = read_dataset(source, data_options)
    # A reviewed file is another table, so only what says how to understand its rows carries over.
    of_added = DataOptions(
        questions=data_options.questions,
        given_questions=data_options.given_questions,
        stored_questions=data_options.stored_questions,
        labels=data_options.labels,
        first_level=data_options.first_level,
        group_column=data_options.group_column,
        recipe=StoredRecipe(dataset.state_recipe, dataset.name, "refuse") if dataset.state_recipe else None,
    )
    added = [case for file in files for case in read_reviewed(file, of_added)]
    dataset.refuse_ranks("decision train")

    from decision.train.workflow import train_adapter  # It imports scikit-learn, so after the quick refusals.

    result = train_adapter(dataset, model, settings, out, progress, added)
    document, as_json = training_document(result), training_json(result)
    write_document(document, *reports_in(out), as_json=as_json)
    return Result(result, as_json, document, (out,))


def _several(add: object) -> Sequence[object]:
    """A list holds files or frames, unless it is itself a table's rows."""
    if isinstance(add, list | tuple) and not any(isinstance(each, Mapping) for each in add):
        return add
    return () if add is None else [add]
