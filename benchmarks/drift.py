"""False and true drift alarms on Banking77, with eight intents held out of training.

python -m benchmarks.drift FOLDER [--labels 2000] [--heads 10] [--trials 200] [--cache FILE.npy]

FOLDER has train.csv and questions.json. Each head leaves out other intents, and each trial draws other rows.
"""

import argparse
import csv
from pathlib import Path

import numpy as np

from decision import load
from decision.analysis.drift import FALSE_ALARMS, shifts
from decision.analysis.profiles import Reply, profile_of
from decision.core.scores import log_softmax
from decision.datasets.documents import read_questions
from decision.scorers.option_texts import option_examples
from decision.train.linear import SENTENCE_STRENGTH, Sentences, fit_head

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
HELD_OUT, REFERENCE_ROWS, NEW_ROWS = 8, 300, 500
SHARES = (0.0, 0.1, 0.2)  # Of the new rows that have a held-out intent.


def embedded(texts, cache):
    if cache and cache.exists():
        return np.load(cache)
    with load(MODEL) as decider:
        vectors = np.concatenate([each.states for each in decider.scorer.embed(texts)])
    if cache:
        np.save(cache, vectors)
    return vectors


def replies(states, labels, sentences, count, random):
    """A head's replies to rows that it never saw: those of its own intents, and those of the held-out ones."""
    known = np.sort(random.permutation(labels.max() + 1)[HELD_OUT:])
    order = random.permutation(np.flatnonzero(np.isin(labels, known)))
    taught, named = order[:count], np.isin(sentences.labels, known)
    own = Sentences(sentences.states[named], np.searchsorted(known, sentences.labels[named]))
    data = states[taught], np.searchsorted(known, labels[taught]), len(known), random.random(count)
    head = fit_head(*data, 1, SENTENCE_STRENGTH, sentences=own)
    for rows in (order[count:], np.flatnonzero(~np.isin(labels, known))):
        logits, unfamiliar = head.answer(states[rows])
        found = logits.argmax(axis=1).tolist(), np.exp(log_softmax(logits).max(axis=1)).tolist(), unfamiliar.tolist()
        yield [Reply("intent", str(option), p, far) for option, p, far in zip(*found, strict=True)]


def alarms(familiar, novel, share, random):
    count = round(share * NEW_ROWS)
    rows = [familiar[at] for at in random.choice(len(familiar), REFERENCE_ROWS + NEW_ROWS - count, replace=False)]
    rows += [novel[at] for at in random.choice(len(novel), count, replace=False)]
    return bool(shifts(profile_of(rows[:REFERENCE_ROWS]), profile_of(rows[REFERENCE_ROWS:]), FALSE_ALARMS))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--labels", type=int, default=2000)
    parser.add_argument("--heads", type=int, default=10)
    parser.add_argument("--trials", type=int, default=200, help="for each head and share")
    parser.add_argument("--cache", type=Path, help="keeps the embeddings")
    arguments = parser.parse_args()
    (question,) = read_questions(str(arguments.folder / "questions.json")).values()
    with (arguments.folder / "train.csv").open(encoding="utf-8", newline="") as file:
        texts, intents = zip(*list(csv.reader(file))[1:], strict=True)
    names, options = zip(*option_examples(question), strict=True)
    states, named = np.split(embedded([*texts, *names], arguments.cache), [len(texts)])
    labels, sentences = np.array([*map(question.option_ids.index, intents)]), Sentences(named, np.array(options))
    rates = []
    for seed in range(arguments.heads):
        random = np.random.default_rng(seed)
        sides = list(replies(states, labels, sentences, arguments.labels, random))
        rates.append([np.mean([alarms(*sides, each, random) for _ in range(arguments.trials)]) for each in SHARES])
    for share, by_head in zip(SHARES, np.transpose(rates), strict=True):
        trials, spread = arguments.heads * arguments.trials, f"{by_head.min():.1%} to {by_head.max():.1%} by head"
        print(f"{share:.0%} new intents: alarms in {by_head.mean():.1%} of {trials:,} trials ({spread})")


if __name__ == "__main__":
    main()
