"""``--method cluster``: heads from rows without labels. Rows that have one teach nothing, and measure the result."""

import logging
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from decision.core.decider import Decider
from decision.core.encoding import Vectors, unit
from decision.core.questions import Question
from decision.datasets.dataset import Dataset
from decision.loading.adapter_folder import open_adapter, write_heads
from decision.loading.adapters import adapted_scorer
from decision.loading.checkpoints.encoders import EncoderModel
from decision.scorers.embeddings import EmbeddingScorer
from decision.scorers.heads import Head, StateReader
from decision.scorers.option_texts import option_texts
from decision.support.errors import DecisionError, InputError, quote, quote_some
from decision.train.candidates import CANDIDATES
from decision.train.job import Job
from decision.train.judging import accuracy_in
from decision.train.labelled import LabelledCases, common_questions, warn_of_model_labels, without_questions
from decision.train.mixture import ROWS_AN_OPTION, clustered_head
from decision.train.place import drop_old_results
from decision.train.results import Clusters, QuestionResult, TrainingResult

logger = logging.getLogger(__name__)


def split_by_labels(dataset: Dataset, rows: LabelledCases) -> tuple[LabelledCases, LabelledCases]:
    """The labelled rows, and one row for each state of the others that shares no group with them."""
    if not rows:
        raise InputError(f"{dataset.name}: every row's state is blank. Name the text's column with --state-column.")
    labelled = np.array([bool(case.gold) for case in rows.cases], np.bool_)
    judged = labelled | np.array([bool(case.fits_none) for case in rows.cases], np.bool_)
    free = rows.take(~np.isin(rows.groups, rows.groups[judged]))
    if not free:
        fault = f"{dataset.name}: --method cluster learns from rows without a label, and there are none"
        raise InputError(
            f"{fault} apart from the labelled rows and their groups. Labels teach more: use --method head."
        )
    return rows.take(labelled), replace(
        free, cases=list(dict(zip(free.state_hashes, free.cases, strict=True)).values())
    )


def train_clusters(job: Job) -> TrainingResult:
    questions = _questions(job)
    left_out = {each.fingerprint for case in job.rows.cases for each in case.request.questions.values()}
    left_out -= {each.fingerprint for each in questions.values()}
    job = replace(job, holdout=without_questions(job.holdout, left_out))
    warn_of_model_labels(job.holdout.cases, "Accuracy on them is only agreement with it, and they certify nothing")
    with job.untrained.load() as decider:
        scorer = decider.scorer
        assert isinstance(scorer, EmbeddingScorer)
        job.out.mkdir(parents=True, exist_ok=True)  # A place that cannot be written fails before the work.
        rows, states = _read(job, StateReader.of(scorer), next(iter(questions.values())))
        _require_enough(job, questions, len(rows))
        texts = {name: scorer.option_vectors(name, question) for name, question in questions.items()}
        heads = {name: clustered_head(states, texts[name], rows.draw) for name in questions}
        description = replace(job.describe(scorer.provenance), questions=questions)
        named = [(name, question, heads[name]) for name, question in questions.items()]
        write_heads(job.out, named, description, rows.as_training_rows(), job.settings.method)
        drop_old_results(job.out, job.settings.method)
        trained = Decider(adapted_scorer(scorer, open_adapter(str(job.out)), job.engine.checkpoint))
        run = job.evaluate(trained, job.holdout) if job.holdout else None
        untrained = job.evaluate(decider, replace(job.holdout)) if job.holdout else None  # A copy is not written.
        provenance = trained.scorer.provenance
    results = []
    for name, question, head in named:
        after, before = (accuracy_in(each, [question.fingerprint]) if each else None for each in (run, untrained))
        found = _clusters(question, head, states, texts[name])
        results.append(QuestionResult(name, len(rows), "holdout", after, before, None, 0, clusters=found))
    return TrainingResult("cluster", job.out, job.source, provenance, job.settings.seed, len(rows), run, tuple(results))


def _questions(job: Job) -> dict[str, Question]:
    """Those that every row is asked, and that similarity can answer."""
    model = job.engine.prepared
    if not (isinstance(model, EncoderModel) and model.kind is EmbeddingScorer):
        fault = f"--method cluster starts from similarities, and {job.untrained.options.name} is no embedding model"
        raise InputError(f"{fault}. Leave out --model, or name one such as {CANDIDATES[0]}.")
    usable = {name: each for name, each in common_questions(job.rows.cases).items() if option_texts(each)}
    need = "Clusters need a question that every row is asked, with a different text for each option, and no multi"
    remedy = "Describe each answer, or label rows for --method head."
    if not usable:
        raise InputError(f"{job.source.name}: no question can have a head. {need}. {remedy}")
    asked = (pair for case in job.rows.cases for pair in case.request.questions.items())
    if others := {name.removesuffix(each.suffix): None for name, each in asked if name not in usable}:
        logger.warning("The folder leaves out %s. %s. %s", quote_some(list(others), joiner="or"), need, remedy)
    _require_enough(job, usable, len(job.training))
    return usable


def _require_enough(job: Job, questions: Mapping[str, Question], rows: int) -> None:
    for name, question in questions.items():
        if rows < (needed := ROWS_AN_OPTION * len(question.options)):
            found = f"{job.source.name} has {rows:,} distinct rows without a label that can be read"
            remedy = "Add rows, or use the model untrained."
            raise InputError(f"{found}, and the options of {quote(name)} need {needed:,}. {remedy}")


def _read(job: Job, reader: StateReader, question: Question) -> tuple[LabelledCases, Vectors]:
    """The training rows that can be read, and their embeddings."""
    cases, found = job.training.cases, []
    with job.stage("Reading rows") as report:
        for start in range(0, len(cases), reader.rows_at_once):
            found += reader.read([(case.request, question, 1) for case in cases[start : start + reader.rows_at_once]])
            report(len(found), len(cases))
    errors = [each.at(case.place) for case, each in zip(cases, found, strict=True) if isinstance(each, DecisionError)]
    if len(errors) == len(cases):
        raise errors[0]
    if errors:
        logger.warning("%s of the rows could not be read, and were left out. The first is %s", len(errors), errors[0])
    readable = np.array([not isinstance(each, DecisionError) for each in found], np.bool_)
    return job.training.take(readable), np.concatenate([e.states for e in found if not isinstance(e, DecisionError)])


def _clusters(question: Question, head: Head, states: Vectors, texts: Vectors) -> Clusters:
    before, after = (states @ texts.T).argmax(axis=1), (unit(states) @ head.weight.T + head.bias).argmax(axis=1)

    def counts(answers: np.ndarray) -> dict[str, int]:
        return dict(zip(question.option_ids, np.bincount(answers, minlength=len(texts)).tolist(), strict=True))

    return Clusters(int((before != after).sum()), counts(before), counts(after))
