"""A checkpoint's tensors as float32 arrays, read without torch."""

from collections.abc import Sequence
from pathlib import Path

import ml_dtypes  # noqa: F401  # It teaches NumPy bfloat16.
import numpy as np
from safetensors import safe_open

from decision.core.encoding import Vectors
from decision.support.errors import ModelError

SCALE_SUFFIX = "_scale"  # Of the row scales beside a matrix that was saved in int8.
_OLDER_NAMES = {"gamma": "weight", "beta": "bias"}


class Tensors:
    def __init__(self, model: str, files: Sequence[Path], prefix: str = "") -> None:
        """Names are given without ``prefix``, which the files may or may not have."""
        self._model = model
        opened = [safe_open(path, framework="numpy") for path in files]
        self._places = {_plain(name, prefix): (file, name) for file in opened for name in file.keys()}  # noqa: SIM118

    def __contains__(self, name: str) -> bool:
        return name in self._places

    def get(self, name: str, *shape: int | None) -> Vectors:
        """None in ``shape`` is any size."""
        if name not in self:
            raise ModelError(f"{self._model}: its weights lack {name}. Download or save it again.")
        file, stored = self._places[name]
        tensor: Vectors = file.get_tensor(stored).astype(np.float32, copy=False)
        if tensor.ndim != len(shape) or any(
            size not in (None, own) for own, size in zip(tensor.shape, shape, strict=True)
        ):
            remedy = "Use the config that came with the weights."
            raise ModelError(f"{self._model}: {name} is not of the size that its config.json means. {remedy}")
        return tensor * self.get(name + SCALE_SUFFIX, len(tensor), 1) if name + SCALE_SUFFIX in self else tensor


def _plain(name: str, prefix: str) -> str:
    module, dot, last = name.removeprefix(f"{prefix}.").rpartition(".")
    return f"{module}{dot}{_OLDER_NAMES.get(last, last)}"
