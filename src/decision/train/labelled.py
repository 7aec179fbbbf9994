"""Labelled rows, and the seeded, stratified, group-aware draw behind every split of them."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from decision.core.compound.multi import Tag
from decision.core.questions import Question
from decision.core.scores import Floats, Indices
from decision.core.state_recipe import StateRecipe
from decision.datasets.cases import Case
from decision.datasets.dataset import Dataset
from decision.loading.adapter_folder import TrainingRows
from decision.runs.blocks import Mask
from decision.runs.likeness import likeness
from decision.runs.run import RunCase, groups_of
from decision.support.errors import InputError, quote
from decision.support.values import digest

logger = logging.getLogger(__name__)

FEWEST_ROWS = 10  # Independent ones, for a question to be trained by itself.

# Certifying 5% error allows 2 errors among 150 rows, and 8 among 300: enough for a head that errs on 2% to pass
# more than four times in five.
LEAST_HOLDOUT, _FULL_HOLDOUT = 150, 300
_ROWS_AN_OPTION = 10  # That training keeps, whatever a certificate would like.


@dataclass(frozen=True, eq=False)
class LabelledCases:
    cases: Sequence[Case]
    seed: int
    state_recipe: StateRecipe | None = None

    def __len__(self) -> int:
        return len(self.cases)

    @cached_property
    def state_hashes(self) -> list[str]:
        return [case.request.state_hash for case in self.cases]

    @cached_property
    def groups(self) -> Indices:
        """[rows], by the rule that runs follow: rows that share a group or a state belong together."""
        return groups_of([RunCase.of(case) for case in self.cases])

    @property
    def independent(self) -> int:
        return len(np.unique(self.groups))

    @cached_property
    def draw(self) -> Floats:
        """[rows]: a place in [0, 1), the same for a group's rows. Each label's groups are spread evenly over it.

        So any range of places is a stratified sample. It comes from hashes, and ignores the order of the file.
        """
        keys: dict[int, tuple[str, str]] = {}
        for group, case, state in zip(self.groups.tolist(), self.cases, self.state_hashes, strict=True):
            labels = digest(sorted((name, gold.option) for name, gold in case.gold.items()))
            key = digest([self.seed, state]), labels
            keys[group] = min(key, keys.get(group, key))
        strata = defaultdict(list)
        for group in sorted(keys, key=keys.__getitem__):
            strata[keys[group][1]].append(group)
        places = np.empty(len(keys))
        for members in strata.values():
            offset = int(digest(keys[members[0]])[:8], 16) / 16**8
            places[members] = (np.arange(len(members)) + offset) / len(members)
        return places[self.groups]

    def take(self, chosen: Mask) -> "LabelledCases":
        return replace(self, cases=[case for case, wanted in zip(self.cases, chosen, strict=True) if wanted])

    def as_training_rows(self, *others: "LabelledCases") -> TrainingRows:
        """For an adapter that these rows shaped, together with any ``others``."""
        requests = [case.request for rows in (self, *others) for case in rows.cases]
        hashes = frozenset(request.state_hash for request in requests)
        return TrainingRows(hashes, frozenset(map(likeness, requests)), self.state_recipe)

    def first(self, groups: int) -> Mask:
        """[rows]: a stratified sample of so many groups."""
        return np.isin(self.draw, np.unique(self.draw)[:groups])

    def split(self, groups: int) -> tuple["LabelledCases", "LabelledCases"]:
        """That sample, and the rest."""
        chosen = self.first(groups)
        return self.take(chosen), self.take(~chosen)


@dataclass(frozen=True, eq=False)
class Task:
    """One question, with the rows that have a label for it."""

    name: str
    question: Question
    rows: LabelledCases

    @cached_property
    def labels(self) -> Indices:
        return np.array([label_for(case, self.question) for case in self.rows.cases], np.intp)

    @property
    def trainable(self) -> bool:
        """A tag that no row has gets a head all the same, since a multi is answered only whole."""
        enough = len(self.rows) >= FEWEST_ROWS and self.rows.independent >= FEWEST_ROWS
        return enough and (len(set(self.labels)) > 1 or isinstance(self.question, Tag))

    def on(self, rows: LabelledCases) -> "Task":
        has_label = np.array([label_for(case, self.question) is not None for case in rows.cases], np.bool_)
        return Task(self.name, self.question, rows.take(has_label))


def label_for(case: Case, question: Question) -> int | None:
    asked = case.request.questions
    return next(
        (gold.option for name, gold in case.gold.items() if asked[name].fingerprint == question.fingerprint), None
    )


def common_questions(cases: Sequence[Case]) -> dict[str, Question]:
    """By name, those that every row is asked. The others belong to their rows, and may hold their text."""
    common = dict(cases[0].request.questions)
    for asked in {id(case.request.questions): case.request.questions for case in cases}.values():
        common = {
            name: each
            for name, each in common.items()
            if name in asked and asked[name].unordered_fingerprint == each.unordered_fingerprint
        }
    return common


def in_one_order(rows: LabelledCases) -> LabelledCases:
    """For heads, to which a question is the same in any order of its options."""
    asked = {each.fingerprint: each for case in rows.cases for each in case.request.questions.values()}
    orders = {each.unordered_fingerprint: each for _, each in sorted(asked.items())}
    return replace(rows, cases=[case.as_trained(orders) for case in rows.cases])


def without_questions(rows: LabelledCases, fingerprints: Collection[str]) -> LabelledCases:
    """Nor the rows that are then left with no label."""
    cases = []
    for case in rows.cases:
        kept = {name: each for name, each in case.request.questions.items() if each.fingerprint not in fingerprints}
        if gold := {name: label for name, label in case.gold.items() if name in kept}:
            cases.append(replace(case, request=case.request.asking(kept), gold=gold))
    return replace(rows, cases=cases)


def labelled_rows(dataset: Dataset, seed: int) -> LabelledCases:
    cases = [case for case in dataset.cases if case.gold and not case.request.blank]
    if not cases:
        name = next(iter(dataset.cases[0].request.questions))
        raise InputError(
            f"{dataset.name}: no row has both a state and a label. Put the labels in a column named {quote(name)} or "
            "under 'labels', or name their column with --label QUESTION=COLUMN. --method cluster needs no labels."
        )
    if skipped := len(dataset.cases) - len(cases):
        logger.info("Skipped %s of the rows: they have no label, or a blank state.", f"{skipped:,}")
    warn_of_model_labels(cases, "They teach, but accuracy on them is only agreement with it, and they certify nothing")
    return LabelledCases(cases, seed, dataset.state_recipe)


def warn_of_model_labels(cases: Sequence[Case], effect: str) -> None:
    if by_model := sum(bool(case.model_labelled) for case in cases):
        logger.warning("The labels of %s rows are a model's answers. %s.", f"{by_model:,} of {len(cases):,}", effect)


def tasks_of(rows: LabelledCases) -> list[Task]:
    """A task for each distinct question that has labels."""
    found: dict[str, tuple[str, Question, list[Case]]] = {}
    for case in rows.cases:
        names: dict[str, str] = {}
        for name, gold in case.gold.items():
            question = case.request.questions[name]
            if question.checks_none:
                remedy = "Leave none_check out, and list an option of your own for those rows."
                raise InputError(f"{quote(name)}: no label would teach when 'None of the above' is right. {remedy}")
            first = names.setdefault(question.fingerprint, name)
            if first == name:
                found.setdefault(question.fingerprint, (name, question, []))[2].append(case)
            elif case.gold[first].option != gold.option:
                raise InputError(
                    f"{case.place}: {quote(first)} and {quote(name)} have different labels but the same wording, and a "
                    "model never sees a question's name. Give each its own instructions."
                )
    return [Task(name, question, LabelledCases(cases, rows.seed)) for name, question, cases in found.values()]


def labels_lacking(task: Task) -> int:
    """How many more independent rows it takes to both train and certify."""
    return max(0, LEAST_HOLDOUT + _kept(task, LEAST_HOLDOUT) - task.rows.independent)


def default_holdout(tasks: Sequence[Task]) -> float:
    """The share that certifying 5% error needs, if the labels allow it, for the question with the most of them."""
    task = max(tasks, key=lambda each: (each.rows.independent, len(each.question.options)), default=None)
    if task is None or labels_lacking(task):
        return 0.0
    have = task.rows.independent
    return min(_FULL_HOLDOUT, have - _kept(task, have // 2)) / have


def _kept(task: Task, least: int) -> int:
    return max(least, _ROWS_AN_OPTION * len(task.question.options))


def unseen_options(task: Task) -> list[str]:
    seen = set(task.labels.tolist())
    return [option for index, option in enumerate(task.question.option_ids) if index not in seen]
