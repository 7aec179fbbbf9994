"""A checkpoint's tensors, read one at a time so that loading needs little more memory than the model."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from zipfile import is_zipfile

import torch
from safetensors import safe_open
from torch import Tensor

from decision.backends.checkpoint import Checkpoint
from decision.backends.pytorch.compiled import float_product
from decision.backends.pytorch.hardware import Placement
from decision.backends.pytorch.linear import CompiledLinear, Linear, float_linear, packs_weights
from decision.backends.pytorch.lora_update import LoraUpdate
from decision.support.errors import ModelError


class Weights:
    def __init__(self, checkpoint: Checkpoint, placement: Placement) -> None:
        self.checkpoint = checkpoint
        self.placement = placement
        self._files: dict[str, Path] = {}
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._pickled: dict[str, Tensor] = {}  # Such a file can only be mapped whole.
        for path in checkpoint.weight_files:
            if path.suffix != ".safetensors":
                self._pickled |= torch.load(path, map_location="cpu", mmap=is_zipfile(path), weights_only=True)
                continue
            with safe_open(path, framework="pt") as file:
                self._files |= dict.fromkeys(file.keys(), path)
                self._shapes |= {name: tuple(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118
        self._shapes |= {name: tuple(tensor.shape) for name, tensor in self._pickled.items()}
        # A bare backbone's tensors go by the names that they would have beside an output matrix.
        self._stored_names = {
            f"model.{name}" if checkpoint.bare and not name.startswith(("model.", "lm_head.")) else name: name
            for name in self._shapes
        }
        self._shapes = {name: self._shapes[stored] for name, stored in self._stored_names.items()}
        self._update = LoraUpdate(checkpoint, self._shapes) if checkpoint.base else None
        self._staging = torch.empty(0, dtype=placement.dtype)

    def __contains__(self, name: str) -> bool:
        return name in self._shapes

    def __iter__(self) -> Iterator[str]:
        return iter(self._shapes)

    def shape(self, name: str) -> tuple[int, ...]:
        self._require(name)
        return self._shapes[name]

    def file_of(self, name: str) -> Path | None:
        """The safetensors file that holds the tensor."""
        self._require(name)
        return self._files.get(self._stored_names[name])

    def stored(self, name: str) -> Tensor:
        """The tensor as stored, mapped from its file. Copy whatever must outlive a change to that file."""
        self._require(name)
        if (stored := self._stored_names[name]) in self._pickled:
            tensor = self._pickled[stored]
        else:
            with safe_open(self._files[stored], framework="pt") as file:
                tensor = file.get_tensor(stored)
        return self._update.added_to(name, tensor) if self._update else tensor

    def tensor(self, name: str, dtype: torch.dtype | None = None) -> Tensor:
        """A copy on the device, in the model's precision unless another is given."""
        return self.stored(name).to(self.placement.device, dtype or self.placement.dtype, copy=True)

    def table(self, name: str) -> Tensor:
        """A matrix whose rows are looked up, in any precision.

        Downloaded files are never written again, so theirs stays mapped, and only rows that are used take memory.
        """
        stored = self.stored(name)
        if self.checkpoint.commit and self.placement.device.type == "cpu":
            return stored
        return self.tensor(name, min(stored.dtype, self.placement.dtype, key=lambda each: each.itemsize))

    def linear(self, names: Sequence[str], *, bias: bool = False) -> Linear:
        """One product for the named layers, which share their input. Its output is theirs, side by side."""
        parts = [self.stored(f"{name}.weight") for name in names]
        device, dtype = self.placement.device, self.placement.dtype
        biases = self.biases(names) if bias else None
        if device.type == "cpu" and dtype == torch.float32 and all(map(float_product.suits, parts)):
            return CompiledLinear(parts, biases)  # It joins and widens them as it packs.
        weight = self._staged(parts) if packs_weights(device, dtype) else torch.cat(parts).to(device, dtype)
        return float_linear(weight, biases)

    def _staged(self, parts: Sequence[Tensor]) -> Tensor:
        """Valid until the next call. A new tensor for each layer would leave holes a third as large as the model."""
        if len(parts) == 1 and parts[0].dtype == self._staging.dtype:
            return parts[0]
        shape = sum(map(len, parts)), *parts[0].shape[1:]
        if len(self._staging) < (size := math.prod(shape)):
            self._staging = self._staging.new_empty(size)
        with torch.inference_mode():  # The buffer may have been made in it.
            return torch.cat(list(parts), out=self._staging[:size].view(shape))

    def biases(self, names: Sequence[str]) -> Tensor:
        return torch.cat([self.tensor(f"{name}.bias") for name in names])

    def _require(self, name: str) -> None:
        if name not in self:
            raise ModelError(f"{self.checkpoint.name}: its weights lack {name}. Download or save the model again.")
