"""Measuring what was trained, beside the untrained model and TF-IDF, on rows that did not shape it."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal

import numpy as np

from decision.analysis.outcomes import outcomes_of
from decision.core.decider import Decider
from decision.core.questions import Question
from decision.core.seams import Scorer
from decision.evaluate.job import evaluate_cases
from decision.runs.run import Run, Source
from decision.scorers.embeddings import EmbeddingScorer
from decision.support.errors import DecisionError, InputError
from decision.support.progress import Report
from decision.train.heads import FittedHead
from decision.train.labelled import LabelledCases, Task, label_for, labels_lacking
from decision.train.results import Accuracy, QuestionResult
from decision.train.tfidf import Tfidf

# Letters cost several times what a head does, so the untrained model answers only a sample.
_FEWEST_SAMPLED, _MOST_SAMPLED, _SAMPLED_TOKENS = 20, 100, 15_000


def answers_untrained(scorer: Scorer, question: Question) -> bool:
    """Similarity cannot answer a bare yes or no, and a plain encoder answers nothing."""
    if isinstance(scorer, EmbeddingScorer):
        try:
            scorer.option_vectors("", question)
        except InputError:
            return False
    return True


def zero_shot_run(decider: Decider, rows: LabelledCases, tasks: Sequence[Task], source: Source, report: Report) -> Run:
    """The untrained model's answers to the tasks' questions, on a stratified sample of the rows."""
    wanted = {task.question.fingerprint for task in tasks if answers_untrained(decider.scorer, task.question)}
    cases = []
    for index in np.argsort(rows.draw, kind="stable").tolist():
        case = rows.cases[index]
        if asked := {n: q for n, q in case.request.questions.items() if n in case.gold and q.fingerprint in wanted}:
            cases.append(replace(case, request=case.request.asking(asked)))
    count, budget = 0, _SAMPLED_TOKENS * len(cases[0].request.questions) if cases else 0
    for case in cases[:_MOST_SAMPLED]:
        with suppress(DecisionError):  # The run records it.
            budget -= sum(decider.scorer.prompt_tokens(case.request))
        if budget < 0 and count >= _FEWEST_SAMPLED:
            break
        count += 1
    return evaluate_cases(decider, cases[:count], source, report=report)


def accuracy_in(run: Run, fingerprints: Collection[str]) -> Accuracy | None:
    blocks = [index for index, block in enumerate(run.blocks) if block.question.fingerprint in fingerprints]
    if not blocks:
        return None
    outcomes = outcomes_of(run)
    chosen = outcomes.take(outcomes.labelled & np.isin(outcomes.block, blocks))
    return Accuracy.of(chosen.answer, chosen.gold, chosen.group)


def judge_task(
    task: Task,
    whole: LabelledCases,
    judged: LabelledCases,
    run: Run | None,
    zero_shot: Run,
    on: Literal["holdout", "validation"],
) -> QuestionResult:
    """``task`` has the training rows, ``whole`` all rows, and ``run`` the trained answers to the ``judged`` ones."""
    asked, key = task.on(judged), [task.question.fingerprint]
    tfidf = Accuracy.of(Tfidf(task).answers(asked), asked.labels, asked.rows.groups) if asked.rows else None
    trained, untrained = accuracy_in(run, key) if run else None, accuracy_in(zero_shot, key)
    return QuestionResult(task.name, len(task.rows), on, trained, untrained, tfidf, labels_lacking(task.on(whole)))


def judge_head(
    fitted: FittedHead, whole: LabelledCases, holdout: LabelledCases, run: Run | None, zero_shot: Run
) -> QuestionResult:
    task = fitted.task
    if run is not None and any(label_for(case, task.question) is not None for case in holdout.cases):
        result = judge_task(task, whole, holdout, run, zero_shot, "holdout")
    else:
        trained, tfidf = (
            Accuracy.of(answers, task.labels, task.rows.groups) for answers in (fitted.answers, fitted.tfidf_answers)
        )
        untrained, lacking = accuracy_in(zero_shot, [task.question.fingerprint]), labels_lacking(task.on(whole))
        result = QuestionResult(task.name, len(task.rows), "cross-validation", trained, untrained, tfidf, lacking)
    return replace(result, head=fitted.choice, curve=fitted.curve)
