"""What a LoRA adapter is shown: each labelled decision, with its options drawn and shuffled anew."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from decision.core.marks import render_with_images
from decision.core.questions import Question
from decision.core.requests import Request
from decision.datasets.cases import Case
from decision.loading.checkpoints.letters import LetterModel
from decision.scorers.readout import option_orders
from decision.support.errors import InputError, located, or_raise

SHORT_LIST = 4  # Options shown while a model is still learning to tie an option to its letter.
_ORDERS = 4


@dataclass(frozen=True)
class Example:
    place: str
    request: Request  # For its state and images.
    question: Question
    label: int


@dataclass(frozen=True)
class Lesson:
    """One example in one or more orders. The prompts differ only in their options."""

    sequences: list[list[int]]
    answers: list[int]  # For each, the right letter's index.
    letters: int


def examples_of(cases: Sequence[Case]) -> list[Example]:
    return [
        Example(case.place, case.request, case.request.questions[name], gold.option)
        for case in cases
        for name, gold in case.gold.items()
        if len(case.request.questions[name].options) > 1
    ]


def example_at(examples: Sequence[Example], position: int, seed: int) -> Example:
    """From an endless sequence of shuffled passes. It needs no state, so a resumed run sees what it would have."""
    epoch, index = divmod(position, len(examples))
    return examples[_permutation(len(examples), seed, epoch)[index]]


@lru_cache(maxsize=2)
def _permutation(count: int, seed: int, epoch: int) -> list[int]:
    order: list[int] = np.random.default_rng([seed, epoch]).permutation(count).tolist()
    return order


def shuffled(model: LetterModel, example: Example, most: int, random: np.random.Generator) -> Lesson:
    """Up to ``most`` options in a random order, and in rotations of it.

    Rotations put the right answer at different letters within one step. The gradients that would only favour a letter
    then cancel, and the prompts share everything up to the options.
    """
    shown = _drawn(example, most, random)
    if example.question.type != "score":  # Levels stay in sequence, and are read in both directions.
        random.shuffle(shown)
    orders = option_orders(example.question, len(shown), _ORDERS)
    return _lesson(model, example, [[shown[index] for index in order] for order in orders])


def as_asked(model: LetterModel, example: Example) -> Lesson:
    """The options in the order that answering shows. A wide choice has the right one among a fixed draw of others."""
    shown = _drawn(example, model.readout.max_labels, np.random.default_rng(example.label))
    order = model.readout.orders(example.question, len(shown))[0]
    return _lesson(model, example, [[shown[index] for index in order]])


def _drawn(example: Example, most: int, random: np.random.Generator) -> list[int]:
    options = range(len(example.question.options))
    if len(options) <= most or example.question.type == "score":
        return list(options)
    others = random.choice([index for index in options if index != example.label], most - 1, replace=False)
    return sorted([example.label, *others.tolist()])


def _lesson(model: LetterModel, example: Example, orders: list[list[int]]) -> Lesson:
    prompt_format, question = model.readout.format, example.question
    if prompt_format.isolates_levels and question.type == "score":
        fault = f"{model.checkpoint.name} is a decider checkpoint with isolated levels, whose scores LoRA cannot train"
        raise InputError(f"{example.place}: {fault}. Leave the score questions out, or train a head.")
    images = example.request.images
    state = render_with_images(prompt_format, example.request.state, images)
    prompts = [prompt_format.render(state, question, [question.options[i] for i in order]) for order in orders]
    encoded = model.tokenizer.encode([replace(prompt, images=images) for prompt in prompts])
    with located(example.place):
        sequences = [or_raise(each).ids for each in encoded]
    return Lesson(sequences, [order.index(example.label) for order in orders], len(orders[0]))
