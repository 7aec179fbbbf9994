"""Llama, and the parts of it that other architectures start from."""

from typing import Any

from decision.backends.parsed import original
from decision.backends.pytorch.fast import specs

_STATIC_ROTARY = ("default", "linear", "llama3", "yarn")  # Most others change with a prompt's length.


def describe(text: Any) -> specs.Architecture:
    mixer = attention(text, qkv_bias=text.attention_bias, output_bias=text.attention_bias)
    layer = specs.LayerSpec(mixer, specs.MlpSpec(text.hidden_act, text.mlp_bias), specs.NormSpec(text.rms_norm_eps))
    return specs.Architecture((layer,) * text.num_hidden_layers)


def attention(text: Any, rotated: specs.RotarySpec | None = None, **differences: Any) -> specs.AttentionSpec:
    sizes = text.num_attention_heads, text.num_key_value_heads, _head_width(text)
    return specs.AttentionSpec(*sizes, rotated or rotary(text), **differences)


def rotary(text: Any, *, layer_type: str | None = None, partial: bool = False, also: str = "") -> specs.RotarySpec:
    """``layer_type`` picks from a config with settings for each, and ``also`` allows one more kind of scaling.

    ``partial`` says that the architecture obeys ``partial_rotary_factor``, and rotates only the first channels.
    """
    import torch

    rope = text.rope_parameters[layer_type] if layer_type else text.rope_parameters
    kind, share = rope.get("rope_type"), rope.get("partial_rotary_factor", 1)
    if kind not in (*_STATIC_ROTARY, also):
        raise specs.UnsupportedFeatureError(f"'{kind}' rotary scaling")
    if share != 1 and not partial and kind != also:
        raise specs.UnsupportedFeatureError("partial rotary positions")
    if kind == "default":
        width = int(_head_width(text) * share)
        return specs.RotarySpec(tuple((1.0 / rope["rope_theta"] ** (torch.arange(0, width, 2) / width)).tolist()))
    from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

    frequencies, scale = ROPE_INIT_FUNCTIONS[kind](original(text), layer_type=layer_type)
    return specs.RotarySpec(tuple(frequencies.tolist()), scale)


def _head_width(text: Any) -> int:
    return int(getattr(text, "head_dim", None) or text.hidden_size // text.num_attention_heads)
