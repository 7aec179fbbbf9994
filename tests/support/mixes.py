"""Generated requests, and the distance between two sets of answers."""

import random

import numpy as np

from decision import Choice, Noul, Score

WORDS = "the card was charged twice and my parcel never came so please help with order 4471 today é 你".split()  # noqa: SIM905


def words(rng, fewest, most):
    return " ".join(rng.choices(WORDS, k=rng.randint(fewest, most)))


def request_mix(seed, count, longest=60):
    """States that repeat, extend and part from each other, under recurring and one-off questions."""
    rng = random.Random(seed)
    base = words(rng, longest // 2, longest)
    states = [base, base[: len(base) // 2], f"{base} {words(rng, 1, 9)}", "", {"text": base, "n": [1] * 8}]
    recurring = [_question(rng) for _ in range(3)]
    return [
        (
            rng.choice(states) if rng.random() < 0.7 else words(rng, 1, longest),
            {
                f"q{i}": rng.choice(recurring) if rng.random() < 0.6 else _question(rng)
                for i in range(rng.randint(1, 3))
            },
        )
        for _ in range(count)
    ]


def _question(rng):
    kind, instructions = rng.choice([Choice, Noul, Score]), words(rng, 1, 6)
    if kind is Noul:
        return Noul(instructions=instructions)
    return kind(instructions=instructions, criteria=rng.sample(WORDS, rng.randint(2, 5)))


def all_probabilities(responses):
    return np.array([p for r in responses for answer in r.answers.values() for p in answer.probabilities.values()])


def largest_gap(ours, theirs):
    return np.abs(all_probabilities(ours) - all_probabilities(theirs)).max()
