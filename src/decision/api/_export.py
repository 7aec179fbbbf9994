"""``decision export``"""

from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from decision.api.bars import bars
from decision.api.keywords import Data, DataKeywords, Model
from decision.api.result import Result
from decision.datasets.dataset import read_dataset
from decision.datasets.documents import questions_from
from decision.datasets.in_memory import data_source
from decision.datasets.options import DataOptions
from decision.evaluate.selection import Selection, select_cases
from decision.export.workflow import Exported, export_model
from decision.loading.options import ModelOptions
from decision.loading.stored_recipe import recipe_to_calibrate_by
from decision.loading.trained import stored_questions
from decision.reports.export import export_document, export_json
from decision.support.errors import InputError
from decision.support.paths import Place, output_path, user_path
from decision.support.progress import Progress
from decision.train.settings import HOLDOUT_FOLDER


def export(
    model: Model,
    *,
    out: Place,
    int8: bool = False,
    data: Data | None = None,
    revision: str | None = None,
    calibration: Place | None = None,
    progress: Progress = bars,
    **keywords: Unpack[DataKeywords],
) -> Result[Exported]:
    """Write a small encoder with its questions and thresholds as one folder, which runs without torch."""
    options: dict[str, Any] = dict(keywords)
    data_options = DataOptions.take(options)
    if options:
        raise InputError(f"export takes no option {min(options)!r}. Leave it out.")
    chosen = ModelOptions.of({"model": model, "revision": revision, "calibration": calibration})
    questions = questions_from(data_options.questions or data_options.given_questions, stored_questions(chosen))
    if whole := next((each.whole for each in questions.values() if each.whole), None):
        raise InputError(f"a {whole.type} question cannot be exported. Leave it out, or use the model as it is.")
    held_out: Selection | Path = user_path(chosen.name) / HOLDOUT_FOLDER
    if data is not None:
        data_options = replace(data_options, recipe=recipe_to_calibrate_by(chosen), stored_questions=questions)
        held_out = select_cases(read_dataset(data_source(data), data_options), unlabelled=True)
    elif replace(data_options, questions=None, given_questions=None) != DataOptions():
        raise InputError("the options that say how to read data need --data. Name the file there.")
    exported = export_model(chosen, questions, output_path(out), int8=int8, held_out=held_out, progress=progress)
    return Result(exported, export_json(exported), export_document(exported), (exported.folder,))
