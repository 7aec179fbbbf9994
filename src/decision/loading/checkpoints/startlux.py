"""StartLux-Decision: chat models that were trained on one prompt, and bring their own temperatures."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, FiniteFloat

from decision.backends.checkpoint import Checkpoint
from decision.core.calibration import Temperature
from decision.core.formats import FORMATS
from decision.core.provenance import WideChoice
from decision.core.questions import QuestionType
from decision.core.scores import Temperatures
from decision.loading.checkpoints.family import Family
from decision.loading.checkpoints.letters import TrainedReading
from decision.support.storage import read_settings

DECISION_CONFIG = "decision_config.json"

_FIRST_RELEASE = "StartLux-Decision-v1"
_FOREIGN_KEYS = (
    *("format_version", "format_id", "prompt", "prompt_format", "prompt_version"),
    *("codes", "token_ids", "temperature", "attention_mode", "pooling"),
)


def is_foreign(settings: Mapping[str, Any]) -> bool:
    """Whether a decision_config.json is another family's. Several use that name."""
    return "letter_token_ids" not in settings and any(key in settings for key in _FOREIGN_KEYS)


class _Config(BaseModel):
    """Its other keys are informative."""

    letter_token_ids: Annotated[tuple[int, ...], Field(min_length=26, max_length=26)] | None = None
    temperature_by_type: dict[QuestionType, Temperature] = {}
    wide_choice: WideChoice = WideChoice()
    letter_bias: Annotated[tuple[FiniteFloat, ...], Field(min_length=26, max_length=26)] | None = None
    prompt_attention: str | None = None
    format: str | None = None
    auto_think: Any = None


class StartLuxFamily(Family):
    title = "a StartLux checkpoint"
    marker = DECISION_CONFIG
    fitted_keys = ("letter_bias", "temperature_by_type")

    def trained_reading(self, folder: Path) -> TrainedReading:
        config = read_settings(folder / DECISION_CONFIG, _Config)
        # Only the first release reads further rounds. As for its publisher, a config must name that release.
        causal = config.prompt_attention in (None, "causal")
        first_release = config.format == _FIRST_RELEASE and causal and "auto_think" not in config.model_fields_set
        return TrainedReading(
            DECISION_CONFIG,
            FORMATS["startlux"],
            label_ids=config.letter_token_ids,
            wide_choice=config.wide_choice.model_copy(update={"recurse": first_release}),
            letter_bias=config.letter_bias,
            temperatures=Temperatures({str(kind): value for kind, value in config.temperature_by_type.items()}),
        )

    def prompt_attention(self, checkpoint: Checkpoint) -> set[str]:
        named = read_settings(checkpoint.folder / DECISION_CONFIG, _Config).prompt_attention
        return super().prompt_attention(checkpoint) | (set() if named is None else {named})
