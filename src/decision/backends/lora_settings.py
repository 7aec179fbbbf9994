"""The ``adapter_config.json`` of a checkpoint that is published as a LoRA adapter on another model."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field, FiniteFloat

from decision.support.storage import read_settings

LORA_CONFIG, LORA_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
# Each would change what the two matrices of a layer mean, or the weights that they are added to.
_VARIANTS = (
    *("use_dora", "use_qalora", "use_bdlora", "fan_in_fan_out", "lora_bias", "rank_pattern", "alpha_pattern"),
    *("modules_to_save", "trainable_token_indices", "layer_replication", "alora_invocation_tokens", "arrow_config"),
)


class LoraSettings(BaseModel, extra="allow"):
    peft_type: Literal["LORA"] = "LORA"
    r: int = Field(gt=0)
    lora_alpha: FiniteFloat
    use_rslora: bool = False
    init_lora_weights: Literal[True, False, "gaussian"] = True  # The others also change the base's weights.

    @classmethod
    def read(cls, folder: Path) -> Self:
        return read_settings(folder / LORA_CONFIG, cls)

    @property
    def scale(self) -> float:
        return float(self.lora_alpha / (self.r**0.5 if self.use_rslora else self.r))

    @property
    def variant(self) -> str | None:
        """The first setting that makes it more than a plain LoRA."""
        return next((key for key in _VARIANTS if getattr(self, key, None)), None)
