"""A checkpoint's own LoRA adapter, added to each of its base's matrices as that is read. No merged copy is stored."""

import re
from collections.abc import Mapping

from safetensors.torch import load_file
from torch import Tensor

from decision.backends.checkpoint import Checkpoint
from decision.backends.lora_settings import LORA_WEIGHTS, LoraSettings
from decision.support.errors import ModelError

# peft names a layer by the path to it, which depends on the class that was trained.
_FACTOR = re.compile(r"(?:(?:base_model|model|language_model)\.)*(layers\.\d+\..+)\.lora_([AB])\.weight")
_TABLE = "embed_tokens.weight"


class LoraUpdate:
    def __init__(self, checkpoint: Checkpoint, shapes: Mapping[str, tuple[int, ...]]) -> None:
        """``shapes`` are those of the base's tensors. Every tensor of the adapter must find its place among them."""
        settings, factors = LoraSettings.read(checkpoint.folder), load_file(checkpoint.folder / LORA_WEIGHTS)
        backbone = min((name for name in shapes if name.endswith(_TABLE)), key=len, default="").removesuffix(_TABLE)
        self._scale = settings.scale
        self._factors: dict[str, tuple[Tensor, Tensor]] = {}
        for name, factor in factors.items():
            matrix = f"{backbone}{match[1]}.weight" if (match := _FACTOR.fullmatch(name)) else ""
            down, up = (factors.get(re.sub(r"lora_[AB]", f"lora_{side}", name), factor[:0]) for side in "AB")
            rows, *columns = shapes.get(matrix, (0,))
            if (down.shape, up.shape) != ((settings.r, *columns), (rows, settings.r)):
                fault = f"its adapter's {name} fits no layer of its base"
                raise ModelError(f"{checkpoint.name}: {fault}. Download it again, or use another model.")
            self._factors[matrix] = down, up
        if not factors:
            raise ModelError(f"{checkpoint.name}: its {LORA_WEIGHTS} is empty. Download or copy it again.")

    def added_to(self, name: str, tensor: Tensor) -> Tensor:
        """In float32 where it changes anything, so that the sum is rounded only once."""
        if name not in self._factors:
            return tensor
        down, up = self._factors[name]
        return tensor.float().addmm(up.float(), down.float(), alpha=self._scale)
