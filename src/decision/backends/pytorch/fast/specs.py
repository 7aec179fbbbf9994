"""A decoder's layers as data. The forward reads these, and never a model's name or config."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self


class UnsupportedFeatureError(Exception):
    """A config asks for something that these specs cannot say. The message names it."""


@dataclass(frozen=True)
class NormSpec:
    epsilon: float
    offset: float = 0.0  # Added to the stored scale.


@dataclass(frozen=True)
class RotarySpec:
    frequencies: tuple[float, ...]  # One for each pair of rotated channels.
    scale: float = 1.0  # Of the cosines and sines.
    axes: tuple[int, ...] = ()  # For each frequency, the axis that it reads where an image's positions have three.


@dataclass(frozen=True)
class AttentionSpec:
    heads: int
    kv_heads: int
    head_width: int
    rotary: RotarySpec
    window: int | None = None  # How many keys a query sees, its own included. None for all.
    qkv_bias: bool = False
    output_bias: bool = False
    qk_norm: bool = False
    gated: bool = False  # Each head's query comes with a gate for its output.


@dataclass(frozen=True)
class DeltaSpec:
    key_heads: int
    value_heads: int
    key_width: int
    value_width: int
    kernel: int


@dataclass(frozen=True)
class MlpSpec:
    activation: str  # As transformers names it.
    bias: bool = False
    experts: int = 0
    experts_per_token: int = 0


@dataclass(frozen=True)
class LayerSpec:
    mixer: AttentionSpec | DeltaSpec  # Softmax attention, or Gated DeltaNet's linear attention.
    mlp: MlpSpec
    norm: NormSpec


@dataclass(frozen=True)
class Architecture:
    layers: tuple[LayerSpec, ...]

    @classmethod
    def of(cls, layer_types: Sequence[str], known: Mapping[str, LayerSpec]) -> Self:
        """From a config's ``layer_types``, and the layer that each of those names stands for."""
        if unknown := set(layer_types) - known.keys():
            raise UnsupportedFeatureError(f"{' and '.join(sorted(unknown))} layers")
        return cls(tuple(known[name] for name in layer_types))

    @property
    def recurrent(self) -> bool:
        return any(isinstance(layer.mixer, DeltaSpec) for layer in self.layers)
