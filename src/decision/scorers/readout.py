"""Which prompts one question needs, and how their logits become its scores: rotations, letter bias, wide choices."""

import math
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from decision.core.prompts import Prompt, PromptFormat
from decision.core.provenance import WideChoice
from decision.core.questions import NONE_OF_THE_ABOVE, Choice, Option, Question
from decision.core.scores import Floats, Round, Scores, log_softmax

# Yields a round's prompts, is sent their label logits, and so on until it returns the scores.
Steps: TypeAlias = Generator[list[Prompt], list[Floats], Scores]


@dataclass(frozen=True)
class Readout:
    """``max_labels`` options fit in one prompt. A choice with more is read in rounds, as ``wide_choice`` says."""

    format: PromptFormat
    max_labels: int
    rotations: int = 1
    wide_choice: WideChoice = field(default_factory=WideChoice)
    letter_bias: tuple[float, ...] | None = None
    options_that_fit: Callable[[Question], int] | None = None  # For a model whose limit is on their tokens.
    prior_debias: bool = field(default=False, kw_only=True)  # Whether ``prior_prompt``'s reading is subtracted.

    @property
    def largest_group(self) -> int:
        return min(self.wide_choice.group, self.max_labels)

    def prior_prompt(self, count: int) -> Prompt:
        """A choice with nothing to go on, which shows how much the model favours each label. The texts are ruling's."""
        options = {f"option{number + 1}": "No description." for number in range(count)}
        question = Choice(instructions="Pick an option.", criteria=options)
        return self.format.render(self.format.render_state("No information is available."), question, question.options)

    def first_round_prompts(self, question: Question) -> int:
        if self.options_that_fit:
            return self._fitted(self.options_that_fit(question)).first_round_prompts(question)
        count = len(question.options)
        if self.format.isolates_levels and question.type == "score":
            return count
        sizes = group_sizes(count, self.largest_group) if count + question.checks_none > self.max_labels else (count,)
        return sum(len(self.orders(question, size)) for size in sizes)

    def steps(self, state: str, question: Question) -> Steps:
        """Read one question. Written as a generator so that the caller can batch the rounds of many."""
        if self.options_that_fit:
            return (yield from self._fitted(self.options_that_fit(question)).steps(state, question))
        entrants = question.options
        room = self.max_labels - question.checks_none  # In the final, which alone shows "None of the above".
        if len(entrants) == 1 and not question.checks_none:
            return Scores(np.zeros(1))
        if self.format.isolates_levels and question.type == "score":
            readings = yield [self.format.render(state, question, [level]) for level in entrants]
            return Scores(np.array([yes - no for no, yes in readings]), isolated=True)
        rounds = []
        while len(entrants) > room:
            sizes = group_sizes(len(entrants), self.largest_group)
            starts = np.cumsum([0, *sizes[:-1]])
            groups = [entrants[start : start + size] for start, size in zip(starts, sizes, strict=True)]
            logits = yield from self._read(state, question, groups)
            kept = np.concatenate([start + self._survivors(each) for start, each in zip(starts, logits, strict=True)])
            if len(kept) > room and not self.wide_choice.recurse:
                within_group = np.concatenate([log_softmax(each) for each in logits])
                kept = kept[np.argsort(-within_group[kept], kind="stable")[:room]]
            rounds.append(Round(np.concatenate(logits), sizes, kept))
            entrants = tuple(entrants[index] for index in kept)
        (final,) = yield from self._read(state, question, [entrants], with_none=question.checks_none)
        none = float(final[-1]) if question.checks_none else None
        return Scores(final[: len(entrants)], tuple(rounds), self.wide_choice.residual if rounds else 0.0, none=none)

    def _fitted(self, options: int) -> "Readout":
        return replace(self, max_labels=options, options_that_fit=None)

    def _survivors(self, logits: Floats) -> np.ndarray:
        # At least one option must drop out, or a backend with very few labels would never reach a final.
        keep = max(1, min(self.wide_choice.keep, len(logits) - 1))
        return np.argsort(-logits, kind="stable")[:keep]

    def _read(
        self, state: str, question: Question, groups: Sequence[Sequence[Option]], *, with_none: bool = False
    ) -> Generator[list[Prompt], list[Floats], list[Floats]]:
        """Each group's log-probabilities, averaged over the orders that it is shown in."""
        orders = [self.orders(question, len(group)) for group in groups]
        if with_none:  # It stays last in every order.
            orders = [[[*order, len(order)] for order in its_orders] for its_orders in orders]
            groups = [[*group, NONE_OF_THE_ABOVE] for group in groups]
        readings = yield [
            self.format.render(state, question, [group[index] for index in order])
            for group, its_orders in zip(groups, orders, strict=True)
            for order in its_orders
        ]
        unread = iter(readings)
        result = []
        for group, its_orders in zip(groups, orders, strict=True):
            bias = np.array(self.letter_bias[: len(group)]) if self.letter_bias else 0.0
            read = np.empty((len(its_orders), len(group)))
            for row, order in zip(read, its_orders, strict=True):
                row[order] = log_softmax(next(unread) + bias)
            both_ways = self.format.ordering == "both ways"
            result.append(np.logaddexp.reduce(read) - math.log(len(read)) if both_ways else read.mean(axis=0))
        return result

    def orders(self, question: Question, count: int) -> list[list[int]]:
        """In which ``count`` options are shown. The first is the one that a single reading uses."""
        if self.format.ordering == "both ways":  # Never more prompts than options, which the server's limits count on.
            shifts = 1 if question.type == "score" else max(1, min(self.rotations, count // 2))
            return [way for order in option_orders(question, count, shifts) for way in (order, order[::-1])]
        orders = option_orders(question, count, self.rotations)
        turned = self.format.ordering == "no first" and question.type == "noul"
        return [order[::-1] for order in orders] if turned else orders


def group_sizes(count: int, largest: int) -> tuple[int, ...]:
    """The fewest groups that hold ``count``, in sizes that differ by at most one, larger first."""
    groups = math.ceil(count / largest)
    size, larger = divmod(count, groups)
    return (size + 1,) * larger + (size,) * (groups - larger)


def option_orders(question: Question, count: int, rotations: int) -> list[list[int]]:
    """Evenly spaced cyclic shifts; for a score, whose levels must stay in sequence, its two directions."""
    given = list(range(count))
    if question.type == "score":
        return [given, given[::-1]][:rotations]
    shifts = min(rotations, count)
    return [given[at:] + given[:at] for at in (step * count // shifts for step in range(shifts))]
