"""``decision quantize``"""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from decision.api.bars import bars
from decision.api.keywords import Data, Model, QuantizeKeywords
from decision.api.result import Result
from decision.datasets.dataset import read_dataset
from decision.datasets.in_memory import data_source
from decision.datasets.options import DataOptions
from decision.evaluate.selection import select_cases
from decision.loading.options import ModelOptions
from decision.loading.stored_recipe import recipe_to_answer_by
from decision.loading.trained import as_base_and_adapter, stored_questions
from decision.quantize.findings import Study
from decision.reports.quantization import study_document, study_json, write_study_reports
from decision.support.errors import InputError
from decision.support.paths import Place, example_path, output_path
from decision.support.progress import Progress

logger = logging.getLogger(__name__)

_CASES_SHOWN = 5


def quantize(
    model: Model | None = None,
    *,
    fp8: bool = False,
    fp8_weight: bool = False,
    int8: bool = False,
    data: Data | None = None,
    out: Place | None = None,
    min_agreement: float | None = None,
    max_accuracy_drop: float | None = None,
    runs: Place | None = None,
    baseline: Place | None = None,
    limit: int | None = None,
    no_text: bool = False,
    progress: Progress = bars,
    **keywords: Unpack[QuantizeKeywords],
) -> Result[Study]:
    """Count the answers that FP8 or int8 changes, and save the quantised model."""
    options: dict[str, Any] = dict(keywords)
    data_options, model_options = DataOptions.take(options), ModelOptions.of({"model": model, **options})
    recipes = [recipe for recipe, chosen in {"fp8": fp8, "fp8-weight": fp8_weight, "int8": int8}.items() if chosen]
    if len(recipes) != 1:
        raise InputError("choose one of --fp8 (for a GPU), --int8 (for a CPU) and --fp8-weight (for memory alone).")
    if min_agreement is not None and not 0 <= min_agreement <= 1:
        raise InputError(f"--min-agreement takes a share from 0 to 1, such as 0.98, not {min_agreement}.")
    if max_accuracy_drop is not None and not 0 <= max_accuracy_drop <= 1:
        raise InputError(f"--max-accuracy-drop takes a share from 0 to 1, such as 0.01, not {max_accuracy_drop}.")
    runs, out = output_path(runs, "--runs") if runs else None, output_path(out) if out else None
    if data is None:
        if data_options != DataOptions():
            raise InputError("the options that say how to read data need --data. Name the file there.")
        logger.info("Using the bundled example tickets. To judge the model on your own cases, pass --data.")
    data_options = replace(
        data_options, recipe=recipe_to_answer_by(model_options), stored_questions=stored_questions(model_options)
    )
    dataset = read_dataset(data_source(example_path("tickets.jsonl") if data is None else data), data_options)
    dataset.refuse_ranks("decision quantize")
    selection = select_cases(dataset, unlabelled=True, keep_text=not no_text)

    from decision.quantize.study import StudySettings, run_study  # It imports torch, so after the quick refusals.

    earlier = Path(baseline) if baseline else None
    settings = StudySettings(recipes[0], runs, earlier, out, min_agreement, limit, data is None, max_accuracy_drop)
    study = run_study(as_base_and_adapter(model_options), selection, settings, progress, write_study_reports)
    return Result(study, study_json(study), study_document(study, cases=_CASES_SHOWN), (study.folder,))
