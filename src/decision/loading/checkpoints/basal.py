"""basal: chat models that were trained on one of two prompts, and bring a calibration of the publisher's."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from decision.backends.checkpoint import Checkpoint
from decision.core.formats.basal import Basal
from decision.loading.checkpoints.family import Family
from decision.loading.checkpoints.letters import TrainedReading
from decision.support.errors import quote
from decision.support.storage import read_settings

_CONFIG = "basal.json"


class _Config(BaseModel):
    """Its other keys are informative, and may hold NaN."""

    prompt: Literal[1, 2] = 1
    layout: str = "canonical"
    two_way: Any = None
    option_isolation: Any = None


class BasalFamily(Family):
    title = "a basal checkpoint"
    marker = _CONFIG
    published_calibration = "CALIBRATION.json"

    def trained_reading(self, folder: Path) -> TrainedReading:
        number = read_settings(folder / _CONFIG, _Config, strict=False).prompt
        return TrainedReading(_CONFIG, Basal(number), needs_every_label=True)

    def unreadable_kind(self, checkpoint: Checkpoint) -> str | None:
        config = read_settings(checkpoint.folder / _CONFIG, _Config, strict=False)
        found = [f"the layout {quote(config.layout)}"] if config.layout != "canonical" else []
        found += [key for key in ("two_way", "option_isolation") if getattr(config, key) not in (None, False)]
        return f"{self.title} that was trained with {found[0]}" if found else super().unreadable_kind(checkpoint)
