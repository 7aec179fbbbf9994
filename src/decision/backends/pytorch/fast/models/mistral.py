"""Mistral and Ministral: Llama without biases, with a window in all layers or in some."""

from dataclasses import replace
from typing import Any

from decision.backends.pytorch.fast.models import llama
from decision.backends.pytorch.fast.specs import Architecture, LayerSpec, MlpSpec, NormSpec


def describe(text: Any) -> Architecture:
    full, rope = llama.attention(text), text.rope_parameters
    if text.model_type == "ministral3" and rope.get("llama_4_scaling_beta"):
        full = replace(full, query_growth=(rope["llama_4_scaling_beta"], rope["original_max_position_embeddings"]))
    layer = LayerSpec(full, MlpSpec(text.hidden_act), NormSpec(text.rms_norm_eps))
    sliding = replace(layer, mixer=replace(full, window=text.sliding_window))
    if text.model_type == "ministral":  # The others take no notice of layer_types.
        return Architecture.of(text.layer_types, {"full_attention": layer, "sliding_attention": sliding})
    return Architecture((sliding,) * text.num_hidden_layers)
