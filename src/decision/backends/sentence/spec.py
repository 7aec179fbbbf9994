"""What an encoder's folder says about reading it, and the seam behind which an engine runs it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from decision.core.encoding import Vectors
from decision.core.seams import Runtime

Tokens: TypeAlias = NDArray[np.int64]
PoolingMode: TypeAlias = Literal["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
Activation: TypeAlias = Literal["Identity", "Tanh", "ReLU", "GELU", "Sigmoid"]  # As torch.nn names them.


@dataclass(frozen=True)
class Dense:
    """A linear layer after the pooling. Its file holds ``linear.weight``, and perhaps ``linear.bias``."""

    weights: Path
    activation: Activation


@dataclass(frozen=True)
class Normalize:
    """Scales the vector to length 1."""


@dataclass(frozen=True)
class EncoderSpec:
    window: int  # The most tokens that one pass reads, with the special ones.
    labels: tuple[str, ...] = ()  # A classifier's, in the order of its logits. The rest is for embeddings.
    pooling: tuple[PoolingMode, ...] = ("mean",)  # Several are joined end to end.
    stages: tuple[Dense | Normalize, ...] = ()
    prompt: str = ""  # Leads every text.
    pools_prompt: bool = True
    lower_case: bool = False

    @property
    def normalised(self) -> bool:
        return self.stages[-1:] == (Normalize(),)


@dataclass(frozen=True)
class Batch:
    """Windows of tokens, padded on the right. The first three arrays are [windows, tokens]."""

    input_ids: Tokens
    attention_mask: Tokens
    token_type_ids: Tokens
    shares: Vectors  # [texts, windows]: each window's weight in each text. Only an exported graph pools them itself.


class Network(ABC):
    """An encoder's weights on an engine."""

    runtime: Runtime
    batch_tokens: int  # The size of batch, with its padding, that it runs best.
    padding_tokens: int  # The most that a batch may have.
    overlaps = False  # Whether it is quick, and runs the batches of several threads at once.

    @abstractmethod
    def run(self, batches: Sequence[Batch]) -> list[Vectors]:
        """For each batch, [windows, width]: embeddings, or a classifier's logits."""

    @abstractmethod
    def close(self) -> None:
        """Release the weights."""
