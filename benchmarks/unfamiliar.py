"""What the filter for unfamiliar rows lets through, with intents held out of Banking77.

python -m benchmarks.unfamiliar FOLDER [--cache FILE.npy]

FOLDER has train.csv, test.csv and questions.json. Heads are trained and certified on rows of train.csv, and judged on
test.csv. Only every second intent is ever held out: the filter was chosen by holding the others out of train.csv.
"""

import argparse
import csv
import logging
from pathlib import Path

import numpy as np

from benchmarks.drift import embedded
from decision.calibrate.fitting import calibrate_run
from decision.core.encoding import unit
from decision.core.questions import Choice
from decision.core.scores import log_softmax
from decision.datasets.documents import read_questions
from decision.train.heads import option_examples
from decision.train.linear import SENTENCE_STRENGTH, Sentences, fit_head
from tests.support.runs import run_from_logits

MAX_ERROR, SPLITS, NONE_ROWS = 0.05, 5, 40
SETTINGS = ((69, 600, 1000), (69, 2000, 1000), (69, 7900, 1000), (8, 500, 300))  # Intents, labels, rows that certify.


def splits(train, intents):
    """The trained intents and the held-out ones. Eight trained ones meet the five new ones that lie nearest."""
    states, labels = train
    everything, random = np.unique(labels), np.random.default_rng(0)
    candidates = random.permutation(everything[1::2])
    centres = unit(np.stack([states[labels == each].mean(axis=0) for each in everything]))
    for held in np.resize(candidates, (SPLITS, 8)):
        known = np.sort(random.permutation(np.setdiff1d(everything, held))[:intents])
        if intents == 8:
            others = np.setdiff1d(candidates, known)
            held = others[np.argsort(-(centres[others] @ centres[known].T).max(axis=1))[:5]]
        yield known, held


def measured(head, certifying, familiar, new):
    """The shares that pass and that are automated, of the familiar rows and then of the new ones."""
    logits, far = head.answer(certifying[0])
    question = Choice(criteria=[str(at) for at in range(logits.shape[1])])
    run = run_from_logits(logits[~far].astype(np.float64), certifying[1][~far], question=question)
    calibration = calibrate_run(run, [MAX_ERROR]).calibration
    least = calibration.automation(MAX_ERROR).threshold(question)
    for states in (familiar, new):
        logits, far = head.answer(states)
        top = np.exp(log_softmax(logits / calibration.in_force.of(question)).max(axis=1))
        yield from (np.mean(~far), np.mean(~far & (top >= least)))


def trial(train, test, sentences, known, held, count, certifying, random):
    """[without and with none rows, 4]"""
    order = random.permutation(np.flatnonzero(np.isin(train[1], known)))
    taught, kept = ((train[0][rows], np.searchsorted(known, train[1][rows])) for rows in np.split(order, [count]))
    named = np.isin(sentences.labels, known)
    own = Sentences(sentences.states[named], np.searchsorted(known, sentences.labels[named]))
    head = fit_head(*taught, len(known), random.random(count), 1, SENTENCE_STRENGTH, sentences=own)
    none = random.permutation(train[0][np.isin(train[1], held)])[:NONE_ROWS]
    rows = [each[:certifying] for each in kept], *(test[0][np.isin(test[1], each)] for each in (known, held))
    return [list(measured(each, *rows)) for each in (head, head.with_none_rows(none))]


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))[1:]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cache", type=Path, help="keeps the embeddings")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)  # With eight intents, every row that certifies is often right.
    (question,) = read_questions(str(arguments.folder / "questions.json")).values()
    files = [rows_of(arguments.folder / name) for name in ("train.csv", "test.csv")]
    names, options = zip(*option_examples(question), strict=True)
    vectors = embedded([*(text for rows in files for text, _ in rows), *names], arguments.cache)
    *states, named = np.split(vectors, np.cumsum([len(rows) for rows in files]))
    labels = [np.array([question.option_ids.index(intent) for _, intent in rows]) for rows in files]
    train, test = zip(states, labels, strict=True)
    sentences, random = Sentences(named, np.array(options)), np.random.default_rng(0)
    print("Familiar rows that pass, and are automated; new ones likewise. Mean (lowest to highest) over the splits.")
    for intents, *counts in SETTINGS:
        found = np.array([trial(train, test, sentences, *split, *counts, random) for split in splits(train, intents)])
        for none, shares in zip((0, NONE_ROWS), 100 * found.transpose(1, 2, 0), strict=True):
            figures = (f"{each.mean():5.1f} ({each.min():.0f} to {each.max():.0f})" for each in shares)
            print(f"{intents:2} intents, {counts[0]:4} labels, {none:2} none rows", *figures, flush=True)


if __name__ == "__main__":
    main()
