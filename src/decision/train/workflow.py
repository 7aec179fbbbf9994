"""``train`` from end to end: split the rows, train, write the adapter, and measure it."""

import logging
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from decision.core.decider import Decider
from decision.core.provenance import Provenance
from decision.datasets.dataset import Dataset
from decision.evaluate.job import evaluate_cases
from decision.evaluate.selection import without_text_columns
from decision.loading.adapter_folder import TRAINING_FILE, Description, open_adapter, write_heads
from decision.loading.adapters import adapted_scorer
from decision.loading.calibrations import FILE_NAME as CALIBRATION_FILE
from decision.loading.cascade import first_alone
from decision.loading.checkpoints.letters import LetterModel
from decision.loading.engines import local
from decision.loading.options import ModelOptions
from decision.loading.plan import ModelPlan, plan
from decision.loading.trained import as_base_and_adapter, base_record
from decision.runs.folder import REPORT_FILES, is_run, require_free, write_run
from decision.runs.run import Run, Source
from decision.scorers.heads import StateReader
from decision.support.errors import InputError, quote
from decision.support.progress import Progress, resumable, silent
from decision.support.storage import claimed, read_object, require_room
from decision.support.values import digest
from decision.train import labelled
from decision.train.heads import fit_heads
from decision.train.judging import accuracy_in, judge_head, judge_task, zero_shot_run
from decision.train.labelled import FEWEST_ROWS, LabelledCases, Task, tasks_of
from decision.train.results import QuestionResult, TrainingResult
from decision.train.settings import CHECKPOINT_FILE, HOLDOUT_FOLDER, TrainingSettings

logger = logging.getLogger(__name__)

_VALIDATION_SHARE, _MOST_VALIDATION_ROWS = 0.1, 50


@dataclass(frozen=True)
class _Job:
    source: Source
    rows: LabelledCases
    training: LabelledCases
    holdout: LabelledCases
    untrained: ModelPlan
    engine: local.Plan
    settings: TrainingSettings
    out: Path
    stage: Progress

    def evaluate(self, decider: Decider, rows: LabelledCases) -> Run:
        """The holdout's run is written at once, since the baselines that follow take long."""
        source = self.source.model_copy(update={"hash": digest([self.source.hash, sorted(rows.state_hashes)])})
        with self.stage("Evaluating") as report:
            cases = rows.cases if self.settings.keep_text else without_text_columns(rows.cases)
            run = evaluate_cases(decider, cases, source, keep_text=self.settings.keep_text, report=report)
        if rows is self.holdout:
            write_run(run, self.out / HOLDOUT_FOLDER)
        return run

    def zero_shot(self, decider: Decider, rows: LabelledCases, tasks: list[Task]) -> Run:
        with self.stage("Evaluating the untrained model") as report:
            return zero_shot_run(decider, rows, tasks, self.source, report)

    def describe(self, provenance: Provenance) -> Description:
        base = base_record(self.engine.options, provenance.commit, self.out)
        return Description(provenance, base, labelled.common_questions(self.rows.cases))

    def drop_old_results(self) -> None:
        """They describe the adapter that has just been replaced."""
        if is_run(self.out / HOLDOUT_FOLDER):
            shutil.rmtree(self.out / HOLDOUT_FOLDER)
        for name in REPORT_FILES:
            (self.out / name).unlink(missing_ok=True)
        if (calibration := self.out / CALIBRATION_FILE).is_file():
            kept = calibration.replace(calibration.with_suffix(".earlier.json"))
            logger.warning("%s was for the earlier adapter, and is now %s. Calibrate again.", calibration, kept.name)


def train_adapter(
    dataset: Dataset, options: ModelOptions, settings: TrainingSettings, out: Path, stage: Progress = silent
) -> TrainingResult:
    """Write an adapter into ``out``, and its answers on any held-out rows as a run inside that."""
    _require_own(out)
    _require_replaceable(out, settings)
    require_room(out)
    rows = labelled.labelled_rows(dataset, settings.seed)
    rows = rows if settings.method == "lora" else labelled.in_one_order(rows)
    share = settings.holdout
    if share is None:
        share = labelled.default_holdout([task for task in tasks_of(rows) if task.trainable])
    holdout, training = rows.split(max(1, round(share * rows.independent)) if share else 0)
    if training.independent < FEWEST_ROWS:
        found = f"{training.independent} independent labelled rows{' after the holdout' if share else ''}"
        raise InputError(f"{dataset.name} has {found}, and training needs {FEWEST_ROWS}. Label more rows.")
    tasks = _head_tasks(training, dataset.name) if settings.method == "head" else []
    options = as_base_and_adapter(first_alone(options))
    if options.adapter is not None:
        logger.info("Training starts from the model itself, not from the adapter %s.", options.adapter)
    # Adapters run in PyTorch, so they are trained there too.
    in_torch = local.plan_in_torch(replace(options, adapter=None, calibration="none"), "training")
    untrained = ModelPlan(in_torch.options, in_torch, None, (in_torch.options,))
    untrained.require_images_of(dataset.cases)
    source = Source(
        name=dataset.name, hash=dataset.content_hash, origin=dataset.origin, state_recipe=dataset.state_recipe
    )
    job = _Job(source, rows, training, holdout, untrained, in_torch, settings, out, stage)
    with claimed(out):
        result = _train_heads(job, tasks) if settings.method == "head" else _train_lora(job)
        (out / CHECKPOINT_FILE).unlink(missing_ok=True)
    return result


def _require_own(out: Path) -> None:
    """Refuse a place that holds anything but an earlier training."""
    if out.is_dir() and (out / TRAINING_FILE).is_file():
        own = {"format", "method", "trained_on"} <= read_object(out / TRAINING_FILE).keys()
    else:
        own = not out.exists() or (
            out.is_dir() and all(CHECKPOINT_FILE in path.name or path.name.startswith(".") for path in out.iterdir())
        )
    if not own:
        raise InputError(f"{out}: exists and is not a training, so it was left alone. Name a new or empty folder.")
    require_free(out / HOLDOUT_FOLDER)


def _require_replaceable(out: Path, settings: TrainingSettings) -> None:
    unfinished = (out / CHECKPOINT_FILE).is_file()
    if settings.overwrite or (unfinished and settings.method == "lora"):
        return
    if unfinished or (out / TRAINING_FILE).is_file():
        held = "an unfinished LoRA training, which --method lora resumes" if unfinished else "an adapter"
        raise InputError(f"{out} holds {held}. Name another folder, or pass --overwrite to replace it.")


def _head_tasks(training: LabelledCases, source: str) -> list[Task]:
    every = tasks_of(training)
    tasks = [task for task in every if task.trainable]
    need = f"A head needs {FEWEST_ROWS} labelled rows of one question, with at least two different labels"
    if not tasks:
        raise InputError(f"{source}: no question can have a head. {need}. For others, try --method lora.")
    if others := [task for task in every if not task.trainable]:
        more = f" or {len(others) - 1:,} more" if len(others) > 1 else ""
        logger.warning("No head for %s%s, so letters answer. %s.", quote(others[0].name), more, need)
    for task in tasks:
        if unseen := labelled.unseen_options(task):
            names = ", ".join(map(quote, unseen[:5])) + (f" or {len(unseen) - 5:,} more" if len(unseen) > 5 else "")
            logger.warning(
                "No training row of %s has the label %s. Its head never answers so.", quote(task.name), names
            )
    return tasks


def _train_heads(job: _Job, tasks: list[Task]) -> TrainingResult:
    with job.untrained.load() as decider:
        reader, provenance = StateReader.of(decider.scorer), decider.scorer.provenance
        job.out.mkdir(parents=True, exist_ok=True)  # A place that cannot be written fails before the work.
        with job.stage("Reading rows") as report:
            fitted = fit_heads(reader, tasks, report)
        heads = [(each.task.name, each.task.question, each.head) for each in fitted]
        write_heads(job.out, heads, job.describe(provenance), job.training.as_training_rows())
        job.drop_old_results()
        # Loaded back from the folder, so that the run is of exactly what --adapter will give.
        trained = Decider(adapted_scorer(decider.scorer, open_adapter(str(job.out)), job.engine.checkpoint))
        run = job.evaluate(trained, job.holdout) if job.holdout else None
        zero_shot = job.zero_shot(decider, job.holdout or job.training, tasks)
        questions = tuple(judge_head(each, job.rows, job.holdout, run, zero_shot) for each in fitted)
        provenance = trained.scorer.provenance
    return TrainingResult("head", job.out, job.source, provenance, job.settings.seed, len(job.training), run, questions)


def _train_lora(job: _Job) -> TrainingResult:
    from decision.train.lora import train_lora

    model = job.engine.model
    if not isinstance(model, LetterModel):
        raise InputError(f"{model.checkpoint.name} is {job.engine.family.title}, which takes no LoRA. Train a head.")
    groups = job.training.independent
    validation, training = job.training.split(max(1, min(_MOST_VALIDATION_ROWS, int(_VALIDATION_SHARE * groups))))
    job.out.mkdir(parents=True, exist_ok=True)
    with job.stage("Training") as report, resumable():
        validations = train_lora(
            training, validation, model, job.untrained.options, job.settings, job.out, job.describe, report
        )
    job.drop_old_results()

    judged, every = job.holdout or validation, tasks_of(job.rows)
    on: Literal["holdout", "validation"] = "holdout" if job.holdout else "validation"
    with plan(replace(job.untrained.options, adapter=str(job.out))).load() as decider:
        run = job.evaluate(decider, judged)
    with job.untrained.load() as decider:
        zero_shot = job.zero_shot(decider, judged, every)
    tasks = [task for task in tasks_of(training) if task.trainable]
    questions = [judge_task(task, job.rows, judged, run, zero_shot, on) for task in tasks]
    if rest := {task.question.fingerprint for task in every} - {task.question.fingerprint for task in tasks}:
        count = sum(len(task.rows) for task in tasks_of(training) if not task.trainable)
        questions.append(QuestionResult(None, count, on, accuracy_in(run, rest), accuracy_in(zero_shot, rest), None, 0))
    kept = run if job.holdout else None
    seed, provenance = job.settings.seed, run.info.provenance
    return TrainingResult(
        "lora", job.out, job.source, provenance, seed, len(training), kept, tuple(questions), validations
    )
