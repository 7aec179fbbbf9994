"""How large a request is, and whether that is within the server's limits."""

import json
import math
from dataclasses import dataclass

from decision.core.compound.screening import for_counting
from decision.core.prompts import LETTERS
from decision.core.questions import Question, as_text
from decision.core.requests import Request
from decision.core.seams import Scorer, estimate_tokens
from decision.serve.limits import Limits
from decision.support.errors import LimitError
from decision.support.limits import MAX_CHARACTERS_PER_TOKEN
from decision.support.values import Json

# Upper bounds on what a prompt format adds, in bytes.
_PER_PROMPT = 1024  # The system message and the chat template.
_PER_VALUE = 32  # Punctuation, and an array index or an option's letter.
# What it usually adds, in tokens.
_PROMPT_COST = 32
_OPTION_COST = 3
_IMAGE_COST = 1024


@dataclass(frozen=True, slots=True)
class Size:
    costs: tuple[int, ...]  # Roughly each question's prompt tokens, in the request's order.
    needs_count: bool  # Whether only the tokenizer can tell if the request is within the token limits.


def measure(request: Request, limits: Limits) -> Size:
    """Refuse whatever can be refused without the tokenizer."""
    _check_shape(request, limits)
    state = request.state if isinstance(request.state, str) else json.dumps(request.state, ensure_ascii=False)
    state_bytes = _most_bytes(request.state)
    costs, fewest, most, longest = [], 0, 0, 0
    for name, question in request.questions.items():
        prompts = math.ceil(len(question.options) / len(LETTERS))
        text = _text(question)
        frame = prompts * _PROMPT_COST + len(question.options) * _OPTION_COST + len(request.images) * _IMAGE_COST
        costs.append(frame + prompts * estimate_tokens(state) + estimate_tokens(text))
        # The tokenizer is not given megabytes of text only to learn that they are too many.
        its_fewest = (prompts * len(state) + len(text)) // MAX_CHARACTERS_PER_TOKEN
        fewest += its_fewest
        _check_tokens(name, its_fewest // prompts, fewest, limits)
        # A token is a byte or more, and no grouping or rotation makes more prompts than there are options.
        prompt_bytes = _PER_PROMPT + state_bytes + _most_bytes(text) + _PER_VALUE * len(question.options)
        longest = max(longest, prompt_bytes)
        most += prompt_bytes * len(question.options)
    unsure = bool(request.images) or longest > limits.prompt_tokens or most > limits.request_tokens
    return Size(tuple(costs), needs_count=unsure)


def count_tokens(request: Request, limits: Limits, scorer: Scorer) -> None:
    """Tokenize one question at a time, and stop at the first that passes a limit."""
    total = 0
    for name, question in request.questions.items():
        try:
            alone = for_counting(request.asking({name: question}), scorer.info)
            lengths = [length for each in alone for length in scorer.prompt_tokens(each)]
        except LimitError as error:  # Such as past the model's context.
            raise LimitError(error.message, error.path or ("questions", name)) from None
        total += sum(lengths)
        _check_tokens(name, max(lengths, default=0), total, limits)


def _check_shape(request: Request, limits: Limits) -> None:
    if (count := len(request.questions)) > limits.questions:
        raise LimitError(
            f"{count:,} are more than the limit of {limits.questions:,}. Split them, or raise --max-questions.",
            ("questions",),
        )
    values: dict[tuple[str, ...], Json] = {("state",): request.state}
    for name, question in request.questions.items():
        if (count := len(question.options)) > limits.options:
            raise LimitError(
                f"{count:,} options are more than the limit of {limits.options:,}. Split them, or raise --max-options.",
                ("questions", name, "criteria"),
            )
        values["questions", name, "instructions"] = question.instructions
        values["questions", name, "criteria"] = question.criteria
    for path, value in values.items():
        if _depth(value) > limits.nesting:
            raise LimitError(
                f"nested more than {limits.nesting} levels deep. Flatten it, or raise --max-nesting.", path
            )


def _check_tokens(name: str, prompt: int, total: int, limits: Limits) -> None:
    if prompt > limits.prompt_tokens:
        raise LimitError(
            f"with the state, its prompt is longer than the limit of {limits.prompt_tokens:,} tokens. "
            "Shorten the state, or raise --max-prompt-tokens.",
            ("questions", name),
        )
    if total > limits.request_tokens:
        raise LimitError(
            f"their prompts, each with the state, add up to more than the limit of {limits.request_tokens:,} tokens. "
            "Ask fewer at a time, or raise --max-request-tokens.",
            ("questions",),
        )


def _text(question: Question) -> str:
    return "".join([as_text(question.instructions) or "", *(o.id + (o.description or "") for o in question.options)])


def _depth(value: Json) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)


def _most_bytes(value: Json, above: int = 0) -> int:
    """The most that a prompt format can make of a value. One may repeat, beside each value, every key above it."""
    if isinstance(value, dict) and value:
        return sum(_most_bytes(item, above + len(json.dumps(key)) + _PER_VALUE) for key, item in value.items())
    if isinstance(value, list) and value:
        return sum(_most_bytes(item, above + _PER_VALUE) for item in value)
    return above + len(json.dumps(value))
