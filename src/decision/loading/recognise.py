"""What kind of checkpoint a folder holds, and the settings that a StartLux, basal or Julia one brings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from decision.core.calibration import Temperature
from decision.core.provenance import WideChoice
from decision.core.questions import QuestionType
from decision.support.errors import InputError, located, quote
from decision.support.storage import Model, read_object, validate

DECISION_CONFIG = "decision_config.json"
BASAL_CONFIG = "basal.json"
JULIA_CONFIG = "julia_config.json"

_FIRST_RELEASE = "StartLux-Decision-v1"
_NOT_GENERATIVE = ("ForMaskedLM", "ForSequenceClassification", "ForTokenClassification", "ForQuestionAnswering")
_Bias = Annotated[float, Field(allow_inf_nan=False)]


class UnsupportedModelError(InputError):
    """The folder is whole, but holds a kind of model that we cannot read."""


class MissingModelError(InputError):
    """The name leads to no model at all."""


class DecisionConfig(BaseModel):
    """``decision_config.json``. Its other keys are informative."""

    letter_token_ids: Annotated[tuple[int, ...], Field(min_length=26, max_length=26)] | None = None
    temperature_by_type: dict[QuestionType, Temperature] = {}
    wide_choice: WideChoice = WideChoice()
    letter_bias: Annotated[tuple[_Bias, ...], Field(min_length=26, max_length=26)] | None = None
    prompt_attention: str | None = None
    format: str | None = None
    auto_think: Any = None

    @property
    def wide_rule(self) -> WideChoice:
        """Only the first release reads further rounds. As for its publisher, a config must name that release."""
        causal = self.prompt_attention in (None, "causal")
        first_release = self.format == _FIRST_RELEASE and causal and "auto_think" not in self.model_fields_set
        return self.wide_choice.model_copy(update={"recurse": first_release})


class BasalConfig(BaseModel):
    """``basal.json``. Its other keys are informative."""

    prompt: Literal[1, 2] = 1
    layout: str = "canonical"
    two_way: Any = None
    option_isolation: Any = None

    @property
    def unreadable_setting(self) -> str | None:
        if self.layout != "canonical":
            return f"the layout {quote(self.layout)}"
        return next((key for key in ("two_way", "option_isolation") if getattr(self, key) not in (None, False)), None)


class JuliaConfig(BaseModel):
    """``julia_config.json``. Its other keys serve training, or an action head that is not read."""

    format_version: Literal[1]
    head_layers: int = Field(ge=0)


def read_decision_config(folder: Path) -> DecisionConfig | None:
    return _read(folder / DECISION_CONFIG, DecisionConfig) if (folder / DECISION_CONFIG).is_file() else None


def read_basal_config(folder: Path) -> BasalConfig | None:
    return _read(folder / BASAL_CONFIG, BasalConfig) if (folder / BASAL_CONFIG).is_file() else None


def read_julia_config(folder: Path) -> JuliaConfig:
    return _read(folder / JULIA_CONFIG, JuliaConfig)


def _read(path: Path, schema: type[Model]) -> Model:
    stored = read_object(path, strict=schema is not BasalConfig)  # Its test metrics may hold NaN.
    with located(str(path)):
        return validate(schema, stored)


def is_instant(folder: Path, config: Mapping[str, Any]) -> bool:
    """Whether this is a StartLux "Instant" checkpoint, whose full-attention layers see the whole prompt."""
    return "bidirectional" in _prompt_attention(folder, config)


def refuse_unreadable(name: str, folder: Path, config: Mapping[str, Any], *, reads_instant: bool = False) -> None:
    """Refuse a checkpoint that would load and then answer wrongly, with no error."""
    if is_instant(folder, config) and not reads_instant:
        raise UnsupportedModelError(
            f'{name} has bidirectional prompt attention, as StartLux\'s "Instant" models have, and this engine '
            "would read it causally. Give its original folder or hub id as --model."
        )
    if kind := _unreadable_kind(folder, config):
        raise UnsupportedModelError(f"{name} is {kind}, which decision would read wrongly. Use another model.")


def _unreadable_kind(folder: Path, config: Mapping[str, Any]) -> str | None:
    if (folder / JULIA_CONFIG).is_file():
        return "a Julia encoder checkpoint behind a server"
    if (basal := read_basal_config(folder)) and basal.unreadable_setting:
        return f"a basal checkpoint that was trained with {basal.unreadable_setting}"
    if unknown := _prompt_attention(folder, config) - {"causal", "bidirectional"}:
        return f"a checkpoint with {min(unknown)} prompt attention"
    sections = _sections(config)
    both_ways = any(section.get("use_bidirectional_attention") in (True, "all") for section in sections)
    if both_ways or any(section.get("is_causal") is False for section in sections):
        return "a checkpoint with bidirectional attention"
    if found := next((str(a) for a in config.get("architectures") or () if str(a).endswith(_NOT_GENERATIVE)), None):
        return f"a {found}, not a causal or encoder-decoder language model"
    return None


def _prompt_attention(folder: Path, config: Mapping[str, Any]) -> set[str]:
    trained = read_decision_config(folder)
    named = [trained and trained.prompt_attention, *(each.get("jev_prompt_attention") for each in _sections(config))]
    return {str(each) for each in named if each is not None}


def _sections(config: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return [config, text] if isinstance(text := config.get("text_config"), dict) else [config]
