"""The seam between a small encoder and the scorers that read it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from decision.core.seams import Hidden, Runtime
from decision.support.errors import DecisionError

Vectors: TypeAlias = NDArray[np.float32]


def unit(vectors: Vectors) -> Vectors:
    """Each vector at length 1. Stored heads depend on how this rounds."""
    result: Vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), np.float32(1e-12))
    return result


class TextEncoder(ABC):
    """Turns texts into vectors: embeddings, or a classifier's logits. A text's own fault is returned in its place."""

    runtime: Runtime
    labels: tuple[str, ...]  # A classifier's, in the order of its logits.
    overlaps: bool  # Whether it is quick, and runs the texts of several threads at once.

    @abstractmethod
    def pooled(self, texts: Sequence[str]) -> list[Hidden | DecisionError]:
        """For each text, [1, width]. One that is longer than the model's window is pooled from several."""

    @abstractmethod
    def paired(self, pairs: Sequence[tuple[str, str]]) -> list[Hidden | DecisionError]:
        """For each pair, [windows, width]: each window of its first text, read beside the second."""

    @abstractmethod
    def count_tokens(self, texts: Sequence[str] = (), pairs: Sequence[tuple[str, str]] = ()) -> list[int]:
        """Of each text and then each pair, and 0 for one that is too long to read. Safe from any thread."""

    @abstractmethod
    def close(self) -> None:
        """Release the model."""
