"""``--method finetune``: tune an encoder, save it inside the trained folder, and fit heads on its embeddings.

Cross-validation cannot judge rows that the encoder has learned. So a few validation rows are kept from it, and they
give the accuracy and the distance beyond which a row is unfamiliar. The heads then learn them too.
"""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from decision.core.decider import Decider
from decision.core.encoding import unit
from decision.loading.adapter_folder import ENCODER_FOLDER, TUNED_MARK, open_adapter, write_heads
from decision.loading.adapters import adapted_scorer
from decision.loading.checkpoints.encoders import EncoderModel
from decision.loading.checkpoints.sentence_layout import copy_layout
from decision.loading.engines import local
from decision.runs.blocks import Mask
from decision.runs.run import Run
from decision.scorers.embeddings import EmbeddingScorer
from decision.scorers.heads import Head, StateReader, Vectors
from decision.scorers.option_texts import option_examples, state_text
from decision.support.errors import InputError, or_raise
from decision.support.progress import resumable, unreported
from decision.support.storage import require_room, write_text
from decision.train.heads import TaskStates, fitted_head, read_tasks
from decision.train.job import Job
from decision.train.judging import judge_head, judge_task
from decision.train.labelled import LabelledCases, Task
from decision.train.linear import SENTENCE_STRENGTH, fit_head, predicted
from decision.train.place import drop_old_results
from decision.train.results import Accuracy, QuestionResult, TrainingResult, Validation
from decision.train.settings import CHECKPOINT_FILE

FEWEST_TUNING_ROWS = 50

_VALIDATION_SHARE, _FEWEST_VALIDATION_ROWS, _MOST_VALIDATION_ROWS = 0.1, 20, 300
_FEWEST_OF_A_QUESTION = 10  # Validation rows. A question with fewer gets a head, but does not shape the encoder.


def fine_tune(job: Job, tasks: Sequence[Task]) -> TrainingResult:
    count = int(np.clip(_VALIDATION_SHARE * job.training.independent, _FEWEST_VALIDATION_ROWS, _MOST_VALIDATION_ROWS))
    validation, shown = job.training.split(count)
    tuned = {
        task.question.fingerprint
        for task in tasks
        if task.rows.independent >= FEWEST_TUNING_ROWS
        and len(task.on(validation).rows) >= _FEWEST_OF_A_QUESTION
        and task.on(shown).trainable
    }
    if not tuned:
        need = f"{FEWEST_TUNING_ROWS} independent labelled rows of one question, after any holdout"
        raise InputError(f"{job.source.name}: --method finetune needs {need}. Label more, or use --method head.")
    model = _tunable(job.engine)
    # The copy, and a checkpoint with the optimiser's two moments, which is written beside the one before.
    require_room(job.out, 4 * sum(path.stat().st_size for path in model.checkpoint.weight_files))
    job.out.mkdir(parents=True, exist_ok=True)

    with job.untrained.load() as decider:
        reader = StateReader.of(decider.scorer)
        with job.stage("Reading rows") as report:
            before = read_tasks(reader, tasks, report)
        zero_shot = job.zero_shot(decider, job.holdout or validation, list(tasks))
        before = [each for each in before if each.task.question.fingerprint in tuned]
        untuned = {each.task.question.fingerprint: _untuned(each, reader, job, validation) for each in before}
    validations = _tune(job, model, before, validation)

    engine = local.Plan(replace(job.engine.options, model=str(job.out / ENCODER_FOLDER), revision=None))
    with Decider(engine.open()) as decider:
        with job.stage("Reading rows again") as report:
            after = read_tasks(StateReader.of(decider.scorer), tasks, report)
        by_key = {each.task.question.fingerprint: each for each in after}
        others = {key: fitted_head(each) for key, each in by_key.items() if key not in tuned}
        heads = [
            (each.task.name, each.task.question, others[key].head if key in others else _head(each, validation))
            for key, each in by_key.items()
        ]
        own = decider.scorer.provenance.model_copy(update={"model": ENCODER_FOLDER})
        write_heads(job.out, heads, job.describe(own), job.training.as_training_rows(), method="finetune")
        drop_old_results(job.out, "finetune")
        adapter = open_adapter(str(job.out))
        trained = Decider(adapted_scorer(decider.scorer, adapter, engine.checkpoint, str(job.out)))
        run = job.evaluate(trained, job.holdout) if job.holdout else None
        provenance = trained.scorer.provenance

    questions = []
    for key, each in by_key.items():
        task = each.task
        if key in others:
            questions.append(judge_head(others[key], job.rows, job.holdout, run, zero_shot))
            continue
        if run is not None and task.on(job.holdout).rows:
            result = judge_task(task, job.rows, job.holdout, run, zero_shot, "holdout")
        else:
            result = _validated(each, job, validation, zero_shot)
        questions.append(replace(result, untuned=untuned[key]))
    seed, rows = job.settings.seed, len(job.training)
    return TrainingResult("finetune", job.out, job.source, provenance, seed, rows, run, tuple(questions), validations)


def _tunable(engine: local.Plan) -> EncoderModel:
    """Another kind of model is refused before its weights are fetched."""
    model = engine.prepared
    if not (isinstance(model, EncoderModel) and issubclass(model.kind, EmbeddingScorer)):
        remedy = "Pass --model auto, or an embedding model such as sentence-transformers/all-MiniLM-L6-v2"
        raise InputError(f"--method finetune trains a small encoder, and {model.checkpoint.name} is none. {remedy}.")
    return replace(model, checkpoint=engine.checkpoint)


def _among(read: TaskStates, rows: LabelledCases) -> Mask:
    return np.isin(read.task.rows.state_hashes, rows.state_hashes)


def _head(read: TaskStates, validation: LabelledCases) -> Head:
    return fit_head(*read.data, read.layer, SENTENCE_STRENGTH, sentences=read.sentences, new=_among(read, validation))


def _accuracy(read: TaskStates, fitted: Mask, asked: Task, states: Vectors) -> Accuracy | None:
    """Of a head that is fitted on some of the rows, on the ``asked`` ones, whose embeddings are ``states``."""
    options = len(asked.question.options)
    logits = predicted(
        read.states[fitted], read.task.labels[fitted], options, SENTENCE_STRENGTH, read.sentences, states
    )
    return Accuracy.of(logits.argmax(axis=1), asked.labels, asked.rows.groups)


def _on_validation(read: TaskStates, validation: LabelledCases) -> Accuracy | None:
    new = _among(read, validation)
    return _accuracy(read, ~new, replace(read.task, rows=read.task.rows.take(new)), read.states[new])


def _untuned(read: TaskStates, reader: StateReader, job: Job, validation: LabelledCases) -> Accuracy | None:
    """What a head gets on the encoder as it came, on the rows that will judge the tuned one."""
    if not (held_out := read.task.on(job.holdout)).rows:
        return _on_validation(read, validation)
    (asked,) = read_tasks(reader, [held_out], unreported)
    return _accuracy(read, np.ones(len(read.states), np.bool_), asked.task, asked.states)


def _validated(read: TaskStates, job: Job, validation: LabelledCases, zero_shot: Run) -> QuestionResult:
    task, new = read.task, _among(read, validation)
    shown = replace(task, rows=task.rows.take(~new))
    result = judge_task(shown, job.rows, task.rows.take(new), None, zero_shot, "validation")
    return replace(result, training_rows=len(task.rows), trained=_on_validation(read, validation))


def _tune(
    job: Job, model: EncoderModel, read: Sequence[TaskStates], validation: LabelledCases
) -> tuple[Validation, ...]:
    """Train on the tasks' rows and their options' texts, and save the encoder."""
    from decision.train.tuner import UNLABELLED, Lesson, Tuner

    labelled: dict[object, tuple[str, bool, list[int]]] = {}  # By row: its text, whether it validates, its labels.
    starts = []
    for place, each in enumerate(read):
        new, blank = _among(each, validation), [UNLABELLED] * len(read)
        for case, label, validates in zip(each.task.rows.cases, each.task.labels.tolist(), new.tolist(), strict=True):
            labelled.setdefault(id(case), (state_text(case.request.state), validates, blank.copy()))[2][place] = label
        for text, label in option_examples(each.task.question):
            labelled.setdefault(text, (text, False, blank.copy()))[2][place] = label
        starts.append(_centres(each, ~new))
    lessons: dict[bool, list[Lesson]] = {False: [], True: []}
    tokenized = model.tokenizer.texts([text for text, _, _ in labelled.values()])
    for windows, (_, validates, labels) in zip(tokenized, labelled.values(), strict=True):
        lessons[validates].append(Lesson(or_raise(windows).ids, tuple(labels)))
    tuner = Tuner(model, job.engine.options, job.settings, starts)
    with job.stage("Fine-tuning") as report, resumable():
        validations = tuner.train(lessons[False], lessons[True], job.out / CHECKPOINT_FILE, report)
    _save_encoder(model, tuner.module.model, job.out / ENCODER_FOLDER)
    return validations


def _centres(read: TaskStates, rows: Mask) -> Vectors:
    """[options, width]: the mean direction of each option's rows and texts, or of all where it has neither."""
    assert read.sentences is not None
    states = unit(np.concatenate([read.states[rows], read.sentences.states]))
    labels = np.concatenate([read.task.labels[rows], read.sentences.labels])
    own = (states[labels == label] for label in range(len(read.task.question.options)))
    return unit(np.stack([(each if len(each) else states).mean(axis=0) for each in own]))


def _save_encoder(model: EncoderModel, tuned: Any, folder: Path) -> None:
    """In the layout that it came in, so that any program which reads the original reads this."""
    source = model.checkpoint
    with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
        copy = Path(scratch, folder.name)
        tuned.cpu().save_pretrained(copy)
        copy_layout(source, model.spec.prompt, copy)
        write_text(copy / TUNED_MARK, f"Fine-tuned by decision train from {source.name}. Use the folder above.\n")
        if folder.exists():
            folder.rename(Path(scratch, "earlier"))
        copy.rename(folder)
