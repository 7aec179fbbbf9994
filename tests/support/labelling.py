"""Simulated labellings, in which given vectors stand in for an encoder, and known labels for the person."""

import shutil
from dataclasses import dataclass
from unittest.mock import patch

import numpy as np

from decision.core.calibration import Calibration
from decision.core.questions import Choice
from decision.core.scores import log_softmax
from decision.core.seams import Hidden
from decision.datasets.options import DataOptions
from decision.label.answers import UNLABELLED, Answers
from decision.label.belief import Features
from decision.label.folder import ModelFolder
from decision.label.ledger import PASSED, Ledger
from decision.label.rounds import Planner
from decision.label.sheet import read_sheet
from decision.label.texts import Texts, reserve_share
from decision.loading.adapter_folder import open_adapter, read_heads
from decision.loading.options import ModelOptions
from decision.scorers.embeddings import EmbeddingScorer
from decision.support.progress import silent
from decision.support.storage import read_stored
from tests.support.encoders import tiny_embedder
from tests.support.tables import save_table

NAME = "topic"
LEVEL = 0.1  # The error that simulated sheets promise. It takes half the audit of 5%, so they can be small.


@dataclass
class Played:
    planner: Planner
    touched: int
    model_rows: int
    model_error: float
    stages: list


def planner_for(vectors, options, copies=None, examples=None, seed=0, max_error=LEVEL):
    count, random = len(vectors), np.random.default_rng([seed, 1])
    answers = Answers(NAME, Choice(criteria=[f"option {at}" for at in range(options)]))
    unlabelled = {NAME: np.full(count, UNLABELLED)}
    copies = np.ones(count, np.intp) if copies is None else copies
    keys, blank = [str(at) for at in range(count)], np.zeros(count, np.bool_)
    texts = Texts(keys, copies, np.arange(count), blank, random.random(count), {NAME: answers}, unlabelled, unlabelled)
    examples = vectors[:0] if examples is None else examples
    features = Features.of(vectors, {NAME: (examples, np.arange(len(examples)))})
    ledger = Ledger(
        seed=seed, reserve=reserve_share(count, max_error), max_error=max_error, options={NAME: answers.options}
    )
    return Planner(texts, features, ledger)


def play(planner, truth, leaves_blank=lambda text: False, watch=lambda planned, now: None):
    """``truth`` [texts] holds indices into the options, and the number of options for none."""
    ledger, words, stages = planner.ledger, planner.texts.questions[NAME].words, []
    while True:
        planned, now = planner.next_round(planner.standing())
        if not planned:
            break
        watch(planned, now)
        ledger.rounds.append(planned)
        stages.append(planned.stage)
        for ask in planned.asks:
            if leaves_blank(text := planner.texts.index[ask.text]):
                ledger.blanks[ask.text] = PASSED + planned.last_call
            else:
                ledger.add_label(ask.text, NAME, words[truth[text]])
    auditor, copies = planner.standing().auditor, planner.texts.copies
    kept = auditor.kept(NAME)
    rows, wrong = copies[kept].sum(), copies[kept & (auditor.answers(NAME) != truth)].sum()
    return Played(planner, len(ledger.standing(NAME)), int(rows), wrong / max(rows, 1), stages)


@dataclass(frozen=True)
class World:
    """Options as clusters of vectors. A share of the rows has a label at random, or lies apart and fits no option."""

    options: int = 4
    spread: float = 0.33
    noise: float = 0.02
    stray: float = 0.0
    repeated: bool = False
    by_class: bool = False

    def rows(self, count, random):
        """The vectors, the labels, and how often each text occurs."""
        truth = random.integers(self.options, size=count)
        truth = np.sort(truth) if self.by_class else truth
        vectors = (np.eye(16)[truth] + self.spread * random.normal(size=(count, 16))).astype(np.float32)
        truth = np.where(random.random(count) < self.noise, random.integers(self.options, size=count), truth)
        strays = random.random(count) < self.stray
        vectors[strays] = 0.4 * vectors[strays] + np.eye(16)[random.integers(13, 16, size=strays.sum())]
        copies = np.minimum(random.zipf(1.8, count), count // 2) if self.repeated else np.ones(count, np.intp)
        return vectors, np.where(strays, self.options, truth), copies


WORLDS = {
    "a good model": World(),
    "a poor model": World(spread=0.46),
    "10% fit no option": World(stray=0.1),
    "many repeated texts": World(repeated=True),
    "sorted by class": World(by_class=True),
    "just too often wrong": World(spread=0.1, noise=0.144),  # No margin foretells its errors, which are 10.8%.
}


def trial(world, seed, work, count=1000):
    """A sheet with ``--new-rows``. For it, and then for fresh rows: the share automated, and the error among those."""
    random, out = np.random.default_rng(seed), work / "trial"
    vectors, truth, copies = world.rows(count, random)
    shutil.rmtree(out, ignore_errors=True)
    path = save_table(work / "trial.csv", [["text"], *([f"text {at}"] for at in np.repeat(range(count), copies))])
    question = Choice(criteria=[f"option {at}" for at in range(world.options)])
    sheet = read_sheet(path, DataOptions(state_columns=("text",), stored_questions={NAME: question}), seed)
    order = [int(sheet.case(text).request.state.split()[1]) for text in range(count)]
    ledger = Ledger(
        seed=seed,
        max_error=LEVEL,
        reserve=reserve_share(count, LEVEL),
        new_rows=True,
        options={NAME: list(question.option_ids)},
    )
    planner = Planner(sheet.texts, Features.of(vectors[order], {NAME: (vectors[:0], truth[:0])}), ledger)
    played = play(planner, truth[order])

    def embed(_, texts):
        return [Hidden(vectors[None, int(text.split()[1])], 1) for text in texts]

    options = ModelOptions(model=str(tiny_embedder()), precision="float32")
    with patch.object(EmbeddingScorer, "embed", embed):
        ModelFolder(out, sheet, planner.standing(), options, silent).make("")
    ((_, head),) = read_heads(open_adapter(str(out))).values()
    calibration = read_stored(out / "calibration.json", Calibration)
    # The texts that the sheet repeats go on recurring, and the others are new.
    fresh, fresh_truth, _ = world.rows(10 * count, random)
    logits, unfamiliar = head.answer(np.concatenate([vectors[copies > 1], fresh]))
    weights = np.append(copies[copies > 1], np.full(len(fresh), (copies == 1).sum() / len(fresh)))
    top = np.exp(log_softmax(logits / calibration.in_force.of(question))).max(axis=1)
    kept = weights * ((top >= calibration.automation(LEVEL).threshold(question)) & ~unfamiliar)
    wrong = logits.argmax(axis=1) != np.append(truth[copies > 1], fresh_truth)
    new_rows = kept.sum() / weights.sum(), kept[wrong].sum() / (kept.sum() or 1)
    return played.model_rows / copies.sum(), played.model_error, *new_rows
