"""A labelling with no files and no encoder, in which known labels stand in for the person."""

from dataclasses import dataclass

import numpy as np

from decision.core.questions import Choice
from decision.label.answers import UNLABELLED, Answers
from decision.label.belief import Features
from decision.label.ledger import PASSED, Ledger
from decision.label.rounds import Planner
from decision.label.texts import Texts, reserve_share

NAME = "topic"


@dataclass
class Played:
    planner: Planner
    touched: int
    model_rows: int
    model_error: float
    stages: list


def planner_for(vectors, options, copies=None, examples=None, seed=0, max_error=0.05):
    count, random = len(vectors), np.random.default_rng([seed, 1])
    answers = Answers(NAME, Choice(criteria=[f"option {at}" for at in range(options)]))
    unlabelled = {NAME: np.full(count, UNLABELLED)}
    copies = np.ones(count, np.intp) if copies is None else copies
    keys, blank = [str(at) for at in range(count)], np.zeros(count, np.bool_)
    texts = Texts(keys, copies, np.arange(count), blank, random.random(count), {NAME: answers}, unlabelled, unlabelled)
    examples = vectors[:0] if examples is None else examples
    features = Features.of(vectors, {NAME: (examples, np.arange(len(examples)))})
    ledger = Ledger(seed=seed, reserve=reserve_share(count), max_error=max_error, options={NAME: answers.options})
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
            if leaves_blank(int(ask.text)):
                ledger.blanks[ask.text] = PASSED + planned.last_call
            else:
                ledger.add_label(ask.text, NAME, words[truth[int(ask.text)]])
    auditor, copies = planner.standing().auditor, planner.texts.copies
    kept = auditor.kept(NAME)
    rows, wrong = copies[kept].sum(), copies[kept & (auditor.answers(NAME) != truth)].sum()
    return Played(planner, len(ledger.standing(NAME)), int(rows), wrong / max(rows, 1), stages)
