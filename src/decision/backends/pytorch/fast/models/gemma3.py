"""Gemma 3: four norms a layer, scaled embeddings, and windows in most layers, which have a rotary base of their own."""

from dataclasses import replace
from typing import Any

from decision.backends.pytorch.fast.models import llama
from decision.backends.pytorch.fast.specs import Architecture, LayerSpec, MlpSpec, NormSpec, UnsupportedFeatureError


def describe(text: Any) -> Architecture:
    if text.final_logit_softcapping:  # transformers applies it in one of Gemma 3's two classes.
        raise UnsupportedFeatureError("a cap on Gemma 3's logits")
    windows = {"full_attention": None, "sliding_attention": text.sliding_window}
    layers = {kind: _layer(text, kind, window) for kind, window in windows.items()}
    return replace(Architecture.of(text.layer_types, layers), embedding_scale=text.hidden_size**0.5)


def _layer(text: Any, layer_type: str, window: int | None) -> LayerSpec:
    mixer = llama.attention(
        text,
        llama.rotary(text, layer_type=layer_type),
        window=window,
        scale=text.query_pre_attn_scalar**-0.5,
        qkv_bias=text.attention_bias,
        output_bias=text.attention_bias,
        qk_norm=True,
    )
    return LayerSpec(mixer, MlpSpec(text.hidden_activation), NormSpec(text.rms_norm_eps, offset=1), output_norms=True)
