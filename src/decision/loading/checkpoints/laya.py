"""laya: an encoder with Julia's head, under other wording, and with a budget for the question and its options."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic import BaseModel, Field

from decision.backends.checkpoint import Checkpoint
from decision.backends.encoder.tokenizer import MOST_OPTION_TOKENS, MarkerTokenizer
from decision.core.answers import Notice
from decision.core.formats.laya import Laya
from decision.core.provenance import WideChoice
from decision.core.questions import Question
from decision.core.scores import Temperatures
from decision.core.seams import TEXT_ONLY
from decision.loading.checkpoints.julia import MarkerFamily, MarkerModel
from decision.loading.options import ModelOptions
from decision.scorers.readout import Readout
from decision.support.limits import MAX_CHARACTERS_PER_TOKEN, MAX_OPTIONS
from decision.support.storage import read_settings

_CONFIG = "rl_agent_config.json"
_TYPES = ("choice", "score", "noul")  # In the order of the config's temperatures.
_BUCKETS = {"2": (1, 2), "3-5": (3, 5), "6-10": (6, 10), "11+": (11, MAX_OPTIONS)}
_COLDEST, _HOTTEST = 0.5, 5.0
_WIDE_CHOICE = WideChoice(group=16, keep=2)  # Groups as in the publisher's shortlist.
_QUESTION_ROOM = 16  # Tokens of the budget. Where options leave the question fewer, the publisher's runtime cuts them.


class _Config(BaseModel):
    """Its other keys serve training, or an action head that is not read."""

    encoder: str
    head_layers: int = Field(ge=0)
    max_len: int = Field(default=512, gt=0)
    head_max_len: int = Field(default=192, gt=0)  # The budget.
    temperature: tuple[Any, Any, Any] = (1, 1, 1)
    temperature_by_options: dict[str, Any] = {}
    option_layout: str = "sequential"

    def temperatures(self) -> Temperatures:
        given = self.temperature_by_options
        by_size = {
            kind: tuple(
                (*sizes, _clamped(given[key])) for name, sizes in _BUCKETS.items() if (key := f"{kind}:{name}") in given
            )
            for kind in _TYPES
        }
        return Temperatures(dict(zip(_TYPES, map(_clamped, self.temperature), strict=True)), by_size=by_size)


def _clamped(temperature: Any) -> float:
    """As the publisher's runtime applies it. A published one is 0.1, so this changes real answers."""
    try:
        value = math.nan if isinstance(temperature, bool) else float(temperature)
    except (TypeError, ValueError, OverflowError):
        return 1.0
    return min(max(value, _COLDEST), _HOTTEST) if math.isfinite(value) else 1.0


class _Tokenizer(MarkerTokenizer):
    def __init__(self, checkpoint: Checkpoint, limit: int, budget: int) -> None:
        super().__init__(checkpoint, limit)
        self._budget = budget

    def judge_question(self, asked: int, options: Sequence[tuple[str, int]]) -> tuple[Notice, ...]:
        longest, used = max((size for _, size in options), default=0), sum(size + 1 for _, size in options)
        if longest > MOST_OPTION_TOKENS:
            found = f"an option has {longest:,} tokens, and laya's own runtime keeps {MOST_OPTION_TOKENS} of each"
        elif used + max(asked, _QUESTION_ROOM) > self._budget:
            found = f"the question and its options have {asked + used:,} tokens, more than laya's own runtime keeps"
        else:
            return ()
        return (Notice("long_prompt", f"{found}. They were read whole, but expect worse answers. Shorten them."),)

    def options_that_fit(self, prompt_format: Laya, question: Question) -> int:
        """All of them, or else so many that even the longest fit in the budget together, beside the question."""
        if question.type != "choice":
            return len(question.options)
        prompt, most = prompt_format.render("", question, question.options), self.limit * MAX_CHARACTERS_PER_TOKEN
        asked, *sizes = (
            len(self.pieces.text(text[:most]))
            for text in (prompt.messages[0].content, *(f" {label}" for label in prompt.labels))
        )
        if sum(sizes) + len(sizes) + _QUESTION_ROOM <= self._budget:
            return len(sizes)
        room, count = self._budget - max(_QUESTION_ROOM, min(asked, self._budget // 2)), 0
        for size in sorted(sizes, reverse=True):
            room -= size + 1
            count += room >= 0
        return max(2, count)


class LayaFamily(MarkerFamily):
    title = "a laya encoder checkpoint"
    marker = _CONFIG

    def open(self, found: Checkpoint) -> Checkpoint:
        settings = read_settings(found.folder / _CONFIG, _Config, strict=False)
        if settings.option_layout != "sequential":
            raise self.misread(found, f"{self.title} with the option layout '{settings.option_layout}'")
        return replace(self.with_encoder(found, {"head_layers": settings.head_layers}), parts=(_CONFIG,))

    def prepare(self, checkpoint: Checkpoint, options: ModelOptions) -> MarkerModel:
        config = self.encoder_config(checkpoint, options)
        settings = read_settings(checkpoint.folder / _CONFIG, _Config, strict=False)
        tokenizer = _Tokenizer(checkpoint, min(settings.max_len, config.max_position_embeddings), settings.head_max_len)
        prompt_format = Laya(tokenizer.marker_text)
        fitting = partial(tokenizer.options_that_fit, prompt_format)
        readout = Readout(prompt_format, MAX_OPTIONS, options.rotations, _WIDE_CHOICE, options_that_fit=fitting)
        layers = f"{config.num_hidden_layers} layers and {settings.head_layers} in its head"
        description = f"a laya encoder of {layers}, up to {tokenizer.limit:,} tokens"
        return MarkerModel(checkpoint, config, description, TEXT_ONLY, tokenizer, readout, settings.temperatures())
