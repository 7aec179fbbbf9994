"""decider: causal models that were trained on a prompt of their own, and are read at up to 255 codes."""

import logging
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, FiniteFloat

from decision.backends.checkpoint import Checkpoint
from decision.backends.text.tokenizer import PromptTokenizer
from decision.core.calibration import Temperature
from decision.core.formats.decider import DeciderFormat, Turn
from decision.core.questions import QuestionType
from decision.core.scores import Temperatures
from decision.loading.checkpoints.family import Family
from decision.loading.checkpoints.letters import MOST_CODES, OWN_TOKENIZER, TrainedReading, one_token_codes
from decision.loading.options import ModelOptions
from decision.scorers.readout import Readout
from decision.support.errors import InputError, ModelError, quote
from decision.support.limits import MAX_LEVELS, MAX_OPTIONS
from decision.support.storage import read_settings

logger = logging.getLogger(__name__)

_CONFIG = "decider_config.json"
_MESSAGE = "the-users-message"
_CLOSERS = {"<think>": "</think>\n\n", "<think>\n": "</think>\n\n", "<|channel>thought\n": "<channel|>"}
_SHARPEST_FITTED = 0.1  # A noul temperature up to this was chosen to round answers, and not fitted to labels.


class _Curve(BaseModel, extra="forbid"):
    a: FiniteFloat
    b: FiniteFloat
    min: Temperature = 0.05

    def at(self, options: int) -> float:
        return max(self.min, self.a + self.b * math.log(options))


class _Config(BaseModel):
    """Its other keys are informative, or serve the layout that puts the questions first."""

    layout: str | None = None
    chat_template: Any = None
    schema_first: bool | None = False
    isolated_levels: bool | None = False
    neutralize_none: bool | None = True
    second_reading: Any = None
    temperature: Temperature = 1.0
    temperature_by_type: dict[QuestionType, Temperature] | None = None
    temperature_by_options: _Curve | None = None

    def temperatures(self) -> Temperatures:
        if (curve := self.temperature_by_options) is None:
            return Temperatures.uniform(self.temperature, self.temperature_by_type)
        sizes = [(count, count, curve.at(count)) for count in range(3, MOST_CODES + 1)]
        by_size = {"choice": (*sizes, (MOST_CODES + 1, MAX_OPTIONS, curve.at(MOST_CODES)))}
        if not self.isolated_levels:  # Otherwise each level's prompt has two options.
            by_size["score"] = tuple(sizes[: MAX_LEVELS - 2])
        return replace(Temperatures.uniform(curve.at(2)), by_size=by_size)


@dataclass(frozen=True, kw_only=True)
class _Reading(TrainedReading):
    config: _Config

    def suits_prompt(self, prompt: str) -> bool:
        return False  # No --prompt gives its format, which depends on its config and its tokenizer.

    def for_tokenizer(self, name: str, tokenizer: PromptTokenizer, options: ModelOptions) -> tuple[list[int], Readout]:
        config, codes = self.config, one_token_codes(tokenizer)
        if options.prompt != "auto":
            raise InputError(f"{name} was trained on decider's prompt, and answers well under no other.", ("prompt",))
        if tokenizer.encoder_decoder:
            raise ModelError(f"{name} has a {_CONFIG}, but is no causal model. Remove that file.")
        if len(codes) < MOST_CODES:
            fault = f"{len(codes)} of decider's codes are one token each, and it needs {MOST_CODES}"
            raise ModelError(f"{name}: {fault}. {OWN_TOKENIZER}")
        if config.second_reading:
            note = (
                "its publisher's vLLM server reads unsure prompts again in reverse, so answers can differ from those."
            )
            logger.warning("%s has a second_reading: %s", name, note)
        if (noul := self.temperatures.by_type["noul"]) <= _SHARPEST_FITTED and options.calibration in (None, "none"):
            note = "which pushes those answers to 0 or 1. Before you trust them, fit your own with decision calibrate."
            logger.warning("%s brings a noul temperature of %g, %s", name, noul, note)
        chosen = DeciderFormat(
            list(codes),
            _turn(name, tokenizer) if config.layout == "chat" or config.chat_template is True else None,
            isolates_levels=bool(config.isolated_levels),
            neutralizes=bool(config.neutralize_none),
        )
        return list(codes.values()), Readout(chosen, MOST_CODES, options.rotations)


class DeciderFamily(Family):
    title = "a decider checkpoint"
    marker = _CONFIG
    has_plain_readout = False
    fitted_keys = ("temperature", "temperature_by_type", "temperature_by_options")

    def open(self, found: Checkpoint) -> Checkpoint:
        return replace(super().open(found), parts=(_CONFIG,))

    def trained_reading(self, folder: Path) -> TrainedReading:
        config = read_settings(folder / _CONFIG, _Config, strict=False)
        return _Reading(_CONFIG, temperatures=config.temperatures(), config=config)

    def unreadable_kind(self, checkpoint: Checkpoint) -> str | None:
        config = read_settings(checkpoint.folder / _CONFIG, _Config, strict=False)
        faults = {
            f"the layout {quote(config.layout)}": config.layout not in (None, "plain", "chat"),
            "both the plain layout and chat_template": config.layout == "plain" and config.chat_template is True,
            "schema_first": config.schema_first,
            "temperatures both by options and by type": config.temperature_by_options and config.temperature_by_type,
        }
        fault = next((fault for fault, present in faults.items() if present), None)
        return f"{self.title} with {fault}" if fault else super().unreadable_kind(checkpoint)


def _turn(name: str, tokenizer: PromptTokenizer) -> Turn:
    """decider closes an open thought with other white space than we do for stock models."""
    if not tokenizer.template.present:
        raise ModelError(
            f"{name} has decider's chat layout but no chat template. Copy its chat_template.jinja into it."
        )
    head, _, tail = tokenizer.template.own_text(_MESSAGE).partition(_MESSAGE)
    return Turn(head, tail + next((closer for opened, closer in _CLOSERS.items() if tail.endswith(opened)), ""))
