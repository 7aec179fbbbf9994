"""Qwen3.5: Gated DeltaNet layers between gated attention layers, with or without experts."""

from dataclasses import replace
from typing import Any

from decision.backends.pytorch.fast.models import llama
from decision.backends.pytorch.fast.specs import Architecture, DeltaSpec, ExpertSpec, LayerSpec, MlpSpec, NormSpec


def describe(text: Any) -> Architecture:
    bias = text.attention_bias
    full = llama.attention(
        text, llama.rotary(text, partial=True), qkv_bias=bias, output_bias=bias, qk_norm=True, gated=True
    )
    # Frequencies take an image's three axes in turn, until one has its share.
    shares = text.rope_parameters.get("mrope_section", (11, 11, 10))
    axes = tuple(at % 3 if at // 3 < shares[at % 3] else 0 for at in range(len(full.rotary.frequencies)))
    heads = text.linear_num_key_heads, text.linear_num_value_heads
    delta = DeltaSpec(*heads, text.linear_key_head_dim, text.linear_value_head_dim, text.linear_conv_kernel_dim)
    layer = LayerSpec(delta, MlpSpec(text.hidden_act), NormSpec(text.rms_norm_eps, offset=1))
    if text.model_type == "qwen3_5_moe_text":
        experts = ExpertSpec(text.num_experts, text.num_experts_per_tok, beside="shared expert")
        layer = replace(layer, mlp=replace(layer.mlp, experts=experts))
    attending = replace(layer, mixer=replace(full, rotary=replace(full.rotary, axes=axes)))
    return Architecture.of(text.layer_types, {"linear_attention": layer, "full_attention": attending})
