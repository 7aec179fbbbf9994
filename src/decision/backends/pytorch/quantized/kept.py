"""Rounded layers in the cache folder, since rounding a model takes several times as long as reading it."""

import inspect
import math
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from decision.backends.pytorch.quantized.layer import Rounded
from decision.backends.pytorch.weights import Weights
from decision.support.cache import Shelf, file_hash, file_identity
from decision.support.storage import sha256_of
from decision.support.values import digest

_SHELF = Shelf("rounded", 4 * 2**30)
_FEWEST_WEIGHTS = 10**7  # A smaller model is rounded in no time.


class KeptLayers:
    def __init__(self, weights: Weights, rounding: Callable[[Tensor], Rounded], dtype: torch.dtype) -> None:
        """``dtype`` is that of the values that ``rounding`` gives."""
        self._weights, self._rounding, self._dtype = weights, rounding, dtype
        self._room = sum(math.prod(weights.shape(name)) for name in weights)  # A byte each, at most.
        self._worthwhile = _FEWEST_WEIGHTS <= self._room <= _SHELF.most_bytes and not weights.checkpoint.base
        self._files: dict[Path, tuple[str, str]] = {}  # Each one's identity when it was hashed, and its part of a key.

    def rounded(self, name: str) -> Rounded:
        path = self._weights.file_of(name)
        if not (self._worthwhile and path):
            return self._rounding(self._weights.stored(name))
        identity, source = self._source(path)
        key, (rows, columns) = digest([source, name]), self._weights.shape(name)
        if (stored := _SHELF.recall(key)) is not None:
            scales, values = torch.frombuffer(stored, dtype=torch.uint8).split([4 * rows, rows * columns])
            return Rounded(values.view(self._dtype).view(rows, columns), scales.view(torch.float32)[:, None])
        result = self._rounding(self._weights.stored(name))
        if self._room:
            _SHELF.tidy(self._room)
            self._room = 0
        if file_identity(path) == identity:
            parts = (each.flatten().view(torch.uint8).numpy().tobytes() for each in (result.scales, result.values))
            _SHELF.keep(key, b"".join(parts))
        return result

    def _source(self, path: Path) -> tuple[str, str]:
        """The rounding counts by its code, so that no change to it can meet the values of the code before."""
        if path not in self._files:
            code = [sha256_of(Path(inspect.getfile(each))) for each in (self._rounding, Rounded, KeptLayers)]
            identity = file_identity(path)
            self._files[path] = identity, digest([file_hash(path), self._rounding.__name__, code, torch.__version__])
        return self._files[path]
