"""``train`` from end to end: split the rows, train, write the adapter, and measure it."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from decision.analysis.wholes.summary import summarise_wholes
from decision.analysis.wholes.tag_sets import with_whole_sets
from decision.core.compound.multi import Multi, Tag
from decision.core.compound.parts import wholes_of
from decision.core.decider import Decider
from decision.datasets.cases import Case
from decision.datasets.dataset import Dataset
from decision.loading.adapter_folder import open_adapter, write_heads
from decision.loading.adapters import adapted_scorer
from decision.loading.cascade import first_alone
from decision.loading.checkpoints.encoders import EncoderModel
from decision.loading.checkpoints.letters import LetterModel
from decision.loading.engines import local
from decision.loading.options import ModelOptions
from decision.loading.plan import plan
from decision.loading.trained import as_untrained, trained_folder
from decision.runs.run import Source
from decision.scorers.heads import StateReader
from decision.support.errors import InputError, quote, quote_some
from decision.support.progress import Progress, resumable, silent
from decision.support.storage import claimed
from decision.train import additions, labelled
from decision.train.auto import choose_model
from decision.train.candidates import CANDIDATES
from decision.train.clusters import split_by_labels, train_clusters
from decision.train.finetune import fine_tune
from decision.train.heads import fitted_head, knowing_none, read_tasks
from decision.train.job import Job
from decision.train.judging import accuracy_in, judge_head, judge_task
from decision.train.labelled import FEWEST_ROWS, LabelledCases, Task, tasks_of
from decision.train.place import drop_old_results, require_usable
from decision.train.results import Candidate, QuestionResult, TrainingResult
from decision.train.settings import AUTO, CHECKPOINT_FILE, TrainingSettings

logger = logging.getLogger(__name__)

_VALIDATION_SHARE, _MOST_VALIDATION_ROWS = 0.1, 50


def train_adapter(
    dataset: Dataset,
    options: ModelOptions,
    settings: TrainingSettings,
    out: Path,
    stage: Progress = silent,
    added: Sequence[Case] = (),
) -> TrainingResult:
    """Write an adapter into ``out``, and its answers on any held-out rows as a run inside that."""
    require_usable(out, replace(settings, overwrite=settings.overwrite or bool(added)))
    if settings.method == "cluster":
        return _without_labels(dataset, options, settings, out, stage, added)
    rows = labelled.labelled_rows(dataset, settings.seed)
    rows = rows if settings.method == "lora" else labelled.in_one_order(rows)
    holdout, training = (added and additions.as_split_before(rows, out, dataset.name)) or _split(rows, settings)
    if added:
        training = additions.with_additions(training, holdout, added)
        additions.require_extension(training, out, settings)
    if training.independent < FEWEST_ROWS:
        found = f"{training.independent} independent labelled rows{' after the holdout' if holdout else ''}"
        raise InputError(f"{dataset.name} has {found}, and training needs {FEWEST_ROWS}. Label more rows.")
    tasks = [] if settings.method == "lora" else _head_tasks(training, dataset.name)
    if (trained := options.adapter or trained_folder(options)) and not added:
        logger.info("Training starts from the untrained model, not from %s.", trained)
    options, candidates = as_untrained(first_alone(options)), tuple[Candidate, ...]()
    if _wants_auto(options, settings.method):
        if pictured := next((case for case in dataset.cases if case.request.images), None):
            raise InputError(f"{pictured.place}: --model auto reads text only. Name a model, or --image-column none.")
        candidates = choose_model(tasks, options, stage)
        options = replace(options, model=next(each.model for each in candidates if each.chosen))
    # Adapters run in PyTorch, so they are trained there too.
    job = Job(_source(dataset), rows, training, holdout, local.plan_in_torch(options, "training"), settings, out, stage)
    job.untrained.require_images_of([*dataset.cases, *added])
    job = _for_encoder(job, tasks)
    _warn_of_unseen_options(job, tasks)
    if settings.method != "head" and any(case.fits_none for case in training.cases):
        logger.warning("The label none teaches only --method head, so those labels are not used.")
    with claimed(out):
        result = {"head": _train_heads, "finetune": fine_tune, "lora": _train_lora}[settings.method](job, tasks)
        (out / CHECKPOINT_FILE).unlink(missing_ok=True)
    asked = wholes_of(labelled.common_questions(rows.cases))
    tags = {name: list(each.named_parts(name)) for name, each in asked.items() if isinstance(each, Multi)}
    wholes = summarise_wholes(with_whole_sets(result.holdout)) if result.holdout else ()
    return replace(result, candidates=candidates, tags=tags, wholes=wholes)


def _without_labels(
    dataset: Dataset,
    options: ModelOptions,
    settings: TrainingSettings,
    out: Path,
    stage: Progress,
    added: Sequence[Case],
) -> TrainingResult:
    if added:
        raise InputError("--add gives labels to learn from, and --method cluster learns from none. Use --method head.")
    options = as_untrained(first_alone(options))
    if _wants_auto(options, settings.method):
        raise InputError("--model auto chooses by labels, which --method cluster leaves alone. Leave out --model.")
    cases = [case for case in dataset.cases if not case.request.blank]
    rows = labelled.in_one_order(LabelledCases(cases, settings.seed, dataset.state_recipe))
    holdout, training = split_by_labels(dataset, rows)
    engine = local.plan_in_torch(replace(options, model=options.model or CANDIDATES[0]), "training")
    job = Job(_source(dataset), rows, training, holdout, engine, settings, out, stage)
    job.untrained.require_images_of(cases)
    with claimed(out):
        result = train_clusters(job)
        (out / CHECKPOINT_FILE).unlink(missing_ok=True)
    if unused := len(dataset.cases) - len(training) - (len(result.holdout.cases) if result.holdout else 0):
        why = "are blank or copies, share a labelled row's group, or have only labels that judge no head"
        logger.info("Skipped %s of the rows: they %s.", f"{unused:,}", why)
    return result


def _source(dataset: Dataset) -> Source:
    return Source(
        name=dataset.name, hash=dataset.content_hash, origin=dataset.origin, state_recipe=dataset.state_recipe
    )


def _split(rows: LabelledCases, settings: TrainingSettings) -> tuple[LabelledCases, LabelledCases]:
    """The holdout, and the training rows."""
    share = settings.holdout
    if share is None:
        share = labelled.default_holdout([task for task in tasks_of(rows) if task.trainable])
    return rows.split(max(1, round(share * rows.independent)) if share else 0)


def _wants_auto(options: ModelOptions, method: str) -> bool:
    if options.model != AUTO or Path(AUTO).is_dir():
        return False
    options.refuse(("revision",), "--model auto")
    if method == "lora":
        raise InputError("--model auto chooses a small encoder, which takes no LoRA. Use --method head or finetune.")
    return True


def _for_encoder(job: Job, tasks: list[Task]) -> Job:
    """Without the questions that get no head and that an encoder cannot answer, since each would fail every row."""
    model = job.engine.prepared
    if not (tasks and isinstance(model, EncoderModel)):
        return job
    with_heads = {task.question.fingerprint for task in tasks}
    asked = {each.fingerprint: (name, each) for case in job.rows.cases for name, each in case.request.questions.items()}
    lost = {key: name for key, (name, each) in asked.items() if key not in with_heads and not model.can_answer(each)}
    if not lost:
        return job
    logger.warning(
        "%s has no head, and %s cannot answer it without one, so the folder leaves it out. Label rows for it.",
        quote_some(list(lost.values()), joiner="or"),
        model.checkpoint.name,
    )
    rows, holdout = (labelled.without_questions(each, lost) for each in (job.rows, job.holdout))
    return replace(job, rows=rows, holdout=holdout)


def _head_tasks(training: LabelledCases, source: str) -> list[Task]:
    every = tasks_of(training)
    tasks = [task for task in every if task.trainable]
    need = f"A head needs {FEWEST_ROWS} labelled rows of one question, with at least two different labels"
    if not tasks:
        raise InputError(f"{source}: no question can have a head. {need}. For others, try --method lora.")
    if others := [task.name for task in every if not task.trainable]:
        logger.warning("No head for %s, so the model itself answers. %s.", quote_some(others, 1, joiner="or"), need)
    return tasks


def _warn_of_unseen_options(job: Job, tasks: list[Task]) -> None:
    by_texts = isinstance(job.engine.prepared, EncoderModel)
    effect = "Its head knows no more of that than the option's text" if by_texts else "Its head never answers so"
    for task in tasks:
        if (unseen := labelled.unseen_options(task)) and isinstance(task.question, Tag):
            rows = "No" if unseen == ["yes"] else "Every"
            logger.warning("%s training row has the tag %s, so its head can learn little.", rows, quote(task.name))
        elif unseen:
            labels = quote_some(unseen, joiner="or")
            logger.warning("No training row of %s has the label %s. %s.", quote(task.name), labels, effect)


def _train_heads(job: Job, tasks: list[Task]) -> TrainingResult:
    with job.untrained.load() as decider:
        reader, provenance = StateReader.of(decider.scorer), decider.scorer.provenance
        job.out.mkdir(parents=True, exist_ok=True)  # A place that cannot be written fails before the work.
        with job.stage("Reading rows") as report:
            read = read_tasks(reader, tasks, report)
        fitted = [fitted_head(each) for each in read]
        heads = [
            (each.task.name, each.task.question, knowing_none(each.head, each.task, reader, job.training))
            for each in fitted
        ]
        write_heads(job.out, heads, job.describe(provenance), job.training.as_training_rows())
        drop_old_results(job.out, job.settings.method)
        # Loaded back from the folder, so that the run is of exactly what --adapter will give.
        trained = Decider(adapted_scorer(decider.scorer, open_adapter(str(job.out)), job.engine.checkpoint))
        run = job.evaluate(trained, job.holdout) if job.holdout else None
        zero_shot = job.zero_shot(decider, job.holdout or job.training, tasks)
        questions = tuple(judge_head(each, job.rows, job.holdout, run, zero_shot) for each in fitted)
        provenance = trained.scorer.provenance
    return TrainingResult("head", job.out, job.source, provenance, job.settings.seed, len(job.training), run, questions)


def _train_lora(job: Job, _: list[Task]) -> TrainingResult:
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
    drop_old_results(job.out, job.settings.method)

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
