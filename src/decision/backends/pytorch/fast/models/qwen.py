"""Qwen2, which is Llama with biases on its queries, keys and values, and Qwen3, which has norms on the first two."""

from dataclasses import replace
from typing import Any

from decision.backends.pytorch.fast.models import llama
from decision.backends.pytorch.fast.specs import Architecture, LayerSpec, MlpSpec, NormSpec


def describe(text: Any) -> Architecture:
    if text.model_type == "qwen2":
        full = llama.attention(text, qkv_bias=True)
    else:
        full = llama.attention(text, qkv_bias=text.attention_bias, output_bias=text.attention_bias, qk_norm=True)
    mixers = {"full_attention": full, "sliding_attention": replace(full, window=text.sliding_window)}
    mlp, norm = MlpSpec(text.hidden_act), NormSpec(text.rms_norm_eps)
    return Architecture.of(text.layer_types, {kind: LayerSpec(mixer, mlp, norm) for kind, mixer in mixers.items()})
