"""What kind of checkpoint a folder holds, and the settings that a StartLux one brings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field

from decision.core.calibration import Temperature
from decision.core.errors import InputError, located
from decision.core.provenance import WideChoice
from decision.core.questions import QuestionType
from decision.core.storage import read_object, validate

DECISION_CONFIG = "decision_config.json"

_NOT_GENERATIVE = ("ForMaskedLM", "ForSequenceClassification", "ForTokenClassification", "ForQuestionAnswering")
_Bias = Annotated[float, Field(allow_inf_nan=False)]


class UnsupportedModelError(InputError):
    """The folder is whole, but holds a kind of model that we cannot read."""


class DecisionConfig(BaseModel):
    """``decision_config.json``. Its other keys are informative."""

    letter_token_ids: Annotated[tuple[int, ...], Field(min_length=26, max_length=26)] | None = None
    temperature_by_type: dict[QuestionType, Temperature] = {}
    wide_choice: WideChoice = WideChoice()
    letter_bias: Annotated[tuple[_Bias, ...], Field(min_length=26, max_length=26)] | None = None
    prompt_attention: str | None = None


def read_decision_config(folder: Path) -> DecisionConfig | None:
    path = folder / DECISION_CONFIG
    if not path.is_file():
        return None
    stored = read_object(path)
    with located(str(path)):
        return validate(DecisionConfig, stored)


def refuse_unreadable(name: str, folder: Path, config: Mapping[str, Any]) -> None:
    """Refuse a checkpoint that would load and then answer wrongly, with no error."""
    if kind := _unreadable_kind(folder, config):
        raise UnsupportedModelError(f"{name} is {kind}, which decision would read wrongly. Use another model.")


def _unreadable_kind(folder: Path, config: Mapping[str, Any]) -> str | None:
    if (folder / "julia_config.json").is_file():
        return "a Julia encoder checkpoint"
    if (folder / "basal.json").is_file():
        return "a basal checkpoint, trained on a prompt of its own"
    trained = read_decision_config(folder)
    sections = [config, text] if isinstance(text := config.get("text_config"), dict) else [config]
    attention = [trained and trained.prompt_attention, *(section.get("jev_prompt_attention") for section in sections)]
    if found := next((each for each in attention if each not in (None, "causal")), None):
        return f'a checkpoint with {found} prompt attention, as StartLux\'s "Instant" models have'
    both_ways = any(section.get("use_bidirectional_attention") in (True, "all") for section in sections)
    if both_ways or any(section.get("is_causal") is False for section in sections):
        return "a checkpoint with bidirectional attention"
    if found := next((str(a) for a in config.get("architectures") or () if str(a).endswith(_NOT_GENERATIVE)), None):
        return f"a {found}, not a causal or encoder-decoder language model"
    return None
