"""A checkpoint's tensors, read one at a time so that loading needs little more memory than the model."""

from collections.abc import Sequence

import torch
from safetensors import safe_open
from torch import Tensor

from decision.backends.checkpoint import Checkpoint
from decision.backends.pytorch.hardware import Placement
from decision.backends.pytorch.linear import Linear, float_linear
from decision.core.errors import ModelError


class Weights:
    def __init__(self, checkpoint: Checkpoint, placement: Placement) -> None:
        self.checkpoint = checkpoint
        self.placement = placement
        self._files = {}
        for path in checkpoint.weight_files:
            with safe_open(path, framework="pt") as file:
                self._files |= dict.fromkeys(file.keys(), path)

    def __contains__(self, name: str) -> bool:
        return name in self._files

    def stored(self, name: str) -> Tensor:
        """The tensor as stored, mapped from its file. Copy whatever must outlive a change to that file."""
        if name not in self._files:
            raise ModelError(f"{self.checkpoint.name}: its weights lack {name}. Download or save the model again.")
        with safe_open(self._files[name], framework="pt") as file:
            tensor: Tensor = file.get_tensor(name)
        return tensor

    def tensor(self, name: str, dtype: torch.dtype | None = None) -> Tensor:
        """A copy on the device, in the model's precision unless another is given."""
        return self.stored(name).to(self.placement.device, dtype or self.placement.dtype, copy=True)

    def linear(self, names: Sequence[str], *, bias: bool = False) -> Linear:
        """One product for the named layers, which share their input. Its output is theirs, side by side."""
        weight = torch.cat([self.stored(f"{name}.weight") for name in names])
        biases = torch.cat([self.tensor(f"{name}.bias") for name in names]) if bias else None
        return float_linear(weight.to(self.placement.device, self.placement.dtype), biases)
