"""A decoder's layers as data. The forward reads these, and never a model's name or config."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

ACTIVATIONS = ("silu", "gelu_pytorch_tanh")  # As transformers names them.

# What a token of an image sees of that image: only what is behind it, also what is ahead, or all, past any window.
ImageSight: TypeAlias = Literal["behind", "ahead", "all"]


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
    long_frequencies: tuple[float, ...] = ()  # For every token of a prompt past the architecture's ``long_after``.


@dataclass(frozen=True)
class AttentionSpec:
    heads: int
    kv_heads: int
    head_width: int
    rotary: RotarySpec
    window: int | None = None  # How many keys a query sees, its own included. None for all.
    image_sight: ImageSight = "behind"
    scale: float | None = None  # Of the scores. None for 1 / √head_width.
    query_growth: tuple[float, int] | None = None  # β and L: a query at p is multiplied by 1 + β ln(1 + p // L).
    qkv_bias: bool = False
    output_bias: bool = False
    qk_norm: bool = False
    value_norm: bool = False  # It has no stored scale.
    gated: bool = False  # Each head's query comes with a gate for its output.
    # The names of the stored projections. With no "v", values are the keys before their norm and rotation. With
    # only "q", the layer reads the keys and values of the latest layer that has its own, and the same window.
    projections: tuple[str, ...] = ("q", "k", "v")

    @property
    def borrows_keys(self) -> bool:
        return self.projections == ("q",)


@dataclass(frozen=True)
class DeltaSpec:
    key_heads: int
    value_heads: int
    key_width: int
    value_width: int
    kernel: int


@dataclass(frozen=True)
class ExpertSpec:
    count: int
    per_token: int
    renormalised: bool = True  # The chosen experts' weights sum to 1.
    # What runs on every token too: nothing, an expert behind a gate, or the dense MLP, with norms around each.
    beside: Literal["nothing", "shared expert", "dense"] = "nothing"


@dataclass(frozen=True)
class MlpSpec:
    activation: str
    bias: bool = False
    fused: bool = False  # The gate and up projections are stored as one, gate first.
    experts: ExpertSpec | None = None


@dataclass(frozen=True)
class LayerSpec:
    mixer: AttentionSpec | DeltaSpec  # Softmax attention, or Gated DeltaNet's linear attention.
    mlp: MlpSpec
    norm: NormSpec
    output_norms: bool = False  # Each half's result takes a norm too, before it joins the stream.
    scaled: bool = False  # Last of all, the stream is multiplied by a stored number.


@dataclass(frozen=True)
class Architecture:
    layers: tuple[LayerSpec, ...]
    embedding_scale: float = 1.0
    logit_cap: float | None = None  # A logit z becomes cap · tanh(z / cap).
    layer_input_width: int = 0  # Of the embedding that each layer has for a token, besides the stream.
    padding_token: int = 0  # Whose embeddings for each layer stand in for those of an image or a clip.
    long_after: int | None = None  # A prompt of more tokens is rotated by the long frequencies.

    @classmethod
    def of(cls, layer_types: Sequence[str], known: Mapping[str, LayerSpec]) -> Self:
        """From a config's ``layer_types``, and the layer that each of those names stands for."""
        if unknown := set(layer_types) - known.keys():
            raise UnsupportedFeatureError(f"{' and '.join(sorted(unknown))} layers")
        return cls(tuple(known[name] for name in layer_types))

    @property
    def attentions(self) -> list[AttentionSpec]:
        return [layer.mixer for layer in self.layers if isinstance(layer.mixer, AttentionSpec)]

    @property
    def recurrent(self) -> bool:
        return len(self.attentions) < len(self.layers)

    def kept_values(self, depth: int) -> int:
        """The numbers in a token's keys and values, in so many layers."""
        mixers = (layer.mixer for layer in self.layers[:depth] if isinstance(layer.mixer, AttentionSpec))
        return sum(2 * each.kv_heads * each.head_width for each in mixers if not each.borrows_keys)

    def is_plain_up_to(self, tokens: int) -> bool:
        """Whether in prompts of so many tokens each token sees all before it, and is computed as in a shorter one."""
        limits = [self.long_after, *(attention.window for attention in self.attentions)]
        return not self.recurrent and all(limit is None or tokens <= limit for limit in limits)
