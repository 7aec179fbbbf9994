"""``decision train``"""

import os
from dataclasses import replace
from typing import Any

from decision.api.result import Result
from decision.datasets.dataset import read_dataset
from decision.datasets.options import DataOptions
from decision.loading.options import ModelOptions
from decision.loading.stored_recipe import recipe_to_prefer
from decision.loading.trained import stored_questions
from decision.reports.render.files import reports_in, write_document
from decision.reports.training import training_document, training_json
from decision.support.paths import Place, output_path
from decision.support.progress import Progress, silent
from decision.train.results import TrainingResult
from decision.train.settings import TrainingSettings


def train(
    data: Place,
    *,
    out: Place,
    method: str = "head",
    holdout: float | None = None,
    seed: int = 0,
    steps: int | None = None,
    learning_rate: float | None = None,
    no_text: bool = False,
    overwrite: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> Result[TrainingResult]:
    """Make a model accurate on your questions, from a few hundred labelled rows."""
    settings = TrainingSettings(method, holdout, seed, steps, learning_rate, keep_text=not no_text, overwrite=overwrite)
    data_options, model, out = DataOptions.take(options), ModelOptions.of(options), output_path(out)
    if (source := os.fspath(data)).startswith("hf:") and source.count(":") == 1:
        source += ":train"  # Other commands prefer the test split.
    dataset = read_dataset(
        source, replace(data_options, recipe=recipe_to_prefer(model), stored_questions=stored_questions(model))
    )
    dataset.refuse_ranks("decision train")

    from decision.train.workflow import train_adapter  # It imports scikit-learn, so after the quick refusals.

    result = train_adapter(dataset, model, settings, out, progress)
    document, as_json = training_document(result), training_json(result)
    write_document(document, *reports_in(out), as_json=as_json)
    return Result(result, as_json, document, (out,))
