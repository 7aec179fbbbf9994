"""Llama, and the parts of it that other architectures start from."""

from typing import Any

from decision.backends.pytorch.fast import specs


def describe(text: Any) -> specs.Architecture:
    mixer = attention(text, qkv_bias=text.attention_bias, output_bias=text.attention_bias)
    layer = specs.LayerSpec(mixer, specs.MlpSpec(text.hidden_act, text.mlp_bias), specs.NormSpec(text.rms_norm_eps))
    return specs.Architecture((layer,) * text.num_hidden_layers)


def attention(text: Any, *, partial: bool = False, **differences: Any) -> specs.AttentionSpec:
    """``partial`` says that the architecture obeys ``partial_rotary_factor``, and rotates only the first channels."""
    import torch
    from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

    width = getattr(text, "head_dim", None) or text.hidden_size // text.num_attention_heads
    rope = text.rope_parameters
    kind, rotated = rope.get("rope_type"), int(width * rope.get("partial_rotary_factor", 1))
    if kind not in ("default", "linear", "llama3", "yarn"):  # The others change with a prompt's length.
        raise specs.UnsupportedFeatureError(f"'{kind}' rotary scaling")
    if rotated != width and not partial:
        raise specs.UnsupportedFeatureError("partial rotary positions")
    plain = 1.0 / rope["rope_theta"] ** (torch.arange(0, rotated, 2) / rotated)
    frequencies, scale = (plain, 1.0) if kind == "default" else ROPE_INIT_FUNCTIONS[kind](text)
    rotary = specs.RotarySpec(tuple(frequencies.tolist()), scale)
    return specs.AttentionSpec(text.num_attention_heads, text.num_key_value_heads, width, rotary, **differences)
