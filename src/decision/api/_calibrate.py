"""``decision calibrate``"""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from decision.analysis.option_targets import parse_targets
from decision.api.bars import bars
from decision.api.keywords import Data, LabelledKeywords
from decision.api.result import Result
from decision.calibrate import fitting, startlux
from decision.calibrate.labelled import NOTHING_BUT_RANKS
from decision.calibrate.promises import Promises, check_promises, dropped_flags
from decision.core.calibration import Calibration, write_calibration
from decision.core.compound.screening import without_ranks
from decision.datasets.dataset import read_dataset
from decision.datasets.in_memory import InMemory, data_source
from decision.datasets.options import DataOptions
from decision.evaluate.evaluation import Destination, evaluate_model
from decision.evaluate.selection import select_cases
from decision.loading.adapter_folder import TRAINING_FILE, is_trained, open_adapter
from decision.loading.options import ModelOptions
from decision.loading.plan import plan
from decision.loading.stored_recipe import recipe_to_calibrate_by
from decision.loading.trained import as_base_and_adapter, reading_of, stored_questions, stored_reading
from decision.reports.calibration import calibration_document, calibration_json, report_path
from decision.reports.render.files import write_document
from decision.runs.folder import is_run, read_info, read_run
from decision.runs.run import Run
from decision.support.errors import InputError, located
from decision.support.paths import Place, output_path, user_path
from decision.support.progress import Progress
from decision.support.storage import read_stored
from decision.train.settings import HOLDOUT_FOLDER

logger = logging.getLogger(__name__)


def calibrate(
    source: Data,
    *,
    out: Place | None = None,
    max_error: float | Sequence[float] | None = None,
    min_precision: str | Sequence[str] | None = None,
    min_recall: str | Sequence[str] | None = None,
    coverage: float | Sequence[float] | None = None,
    tolerance: int = 0,
    soft_labels: bool = False,
    report: Place | None = None,
    write_config: Place | None = None,
    progress: Progress = bars,
    **keywords: Unpack[LabelledKeywords],
) -> Result[fitting.Calibrated]:
    """Fit temperatures and certify thresholds, on a run or on labelled data. It writes the file and its report."""
    options: dict[str, Any] = dict(keywords)
    data_options, model = DataOptions.take(options), ModelOptions.of(options)
    levels = [max_error] if isinstance(max_error, float | int) else max_error or fitting.DEFAULT_MAX_ERRORS
    fitting.check_levels(levels)
    targets = {}
    for kind, given in {"min_precision": min_precision, "min_recall": min_recall}.items():
        with located(f"--{kind.replace('_', '-')}"):
            targets[kind] = parse_targets(() if given is None else given)
    asked = targets, [coverage] if isinstance(coverage, float | int) else coverage or (), tolerance
    check_promises(*asked)
    rows = data_source(source)
    path = Path(rows) if isinstance(rows, str) else None
    stored = path if path and is_run(path) else None
    adapter = (path and adapter_around(path)) or _answering_folder(stored, model)
    out = fitting.calibration_place(output_path(out or adapter or Path()))
    report = report_path(out, Path(report) if report else None)
    config = startlux.find_config(Path(write_config)) if write_config else None
    run = _stored_run(stored, model) if stored else _new_run(rows, data_options, model, options.get("model"), progress)
    if config and run.info.provenance.cascade:
        raise InputError("--write-config takes one model's temperatures, and this run is of a cascade. Leave it out.")
    result = fitting.calibrate_run(run, levels, soft=soft_labels, promises=Promises.asked_of(run, *asked))
    document = calibration_document(result, run.info)
    with suppress(InputError):  # There may be no earlier file.
        if dropped := dropped_flags(read_stored(out, Calibration), result.calibration):
            logger.warning(
                "%s no longer has the promises of %s. To keep them, run again with those flags.", out, " ".join(dropped)
            )
    write_calibration(out, result.calibration)
    write_document(document, report)
    if config:
        backup = startlux.write_config(config, result.calibration)
        logger.info("Wrote the temperatures into %s. The earlier file is %s.", config, backup)
    return Result(result, calibration_json(result), document, (out, report))


def adapter_around(source: Path) -> Path | None:
    """The adapter whose holdout this is."""
    if (source / TRAINING_FILE).is_file():
        holdout = source / HOLDOUT_FOLDER
        remedy = (
            f"Name its held-out run, {holdout}" if holdout.is_dir() else "Name labelled data, and pass it as --model"
        )
        raise InputError(f"{source} is an adapter. {remedy}.")
    return source.parent if source.name == HOLDOUT_FOLDER and (source.parent / TRAINING_FILE).is_file() else None


def _answering_folder(run: Path | None, model: ModelOptions) -> Path | None:
    """The trained folder that is the model of this run or data, read as it is by default. It holds its calibration."""
    made = read_info(run).provenance if run else None
    name = made.model if made else model.model
    if not (name and is_trained(folder := user_path(name))) or (made.cascade if made else model.cascade_to):
        return None
    if made is None:
        return folder if stored_reading(name) == reading_of(as_base_and_adapter(model)) else None
    adapter = open_adapter(name)
    changed = {each.field for each in adapter.training.provenance.differences(made)} if adapter.training else set()
    read_alike = changed.isdisjoint({"quantization", "rotations", "prior_debias"})
    return folder if adapter.identity == made.adapter and read_alike else None


def _stored_run(folder: Path, model: ModelOptions) -> Run:
    run = read_run(folder)
    if model.model not in (None, its_model := run.info.provenance.model):
        logger.warning("%s is a run of %s, so the model %s is not used.", folder, its_model, model.model)
    return run


def _new_run(
    source: str | InMemory, data_options: DataOptions, model: ModelOptions, given_model: object, progress: Progress
) -> Run:
    data_options = replace(data_options, recipe=recipe_to_calibrate_by(model), stored_questions=stored_questions(model))
    selection, destination = select_cases(read_dataset(source, data_options)), Destination()
    if not any(without_ranks(case.request).questions for case in selection.cases):
        raise InputError(NOTHING_BUT_RANKS)
    destination.check(selection.source)
    # The calibration that this one replaces may no longer fit the model, which must not stand in the way.
    planned = plan(replace(model, calibration="none")).lent_by(given_model)
    run, folder = evaluate_model(planned, selection, destination, progress=progress)
    logger.info("The run is kept in %s. Calibrating from there needs no model.", folder)
    return run
