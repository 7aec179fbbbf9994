"""Phi-3 and Phi-4: Llama with fused projections, and other rotary frequencies for a long prompt."""

from dataclasses import replace
from typing import Any

from decision.backends.parsed import original
from decision.backends.pytorch.fast.models import llama
from decision.backends.pytorch.fast.specs import Architecture, LayerSpec, MlpSpec, NormSpec


def describe(text: Any) -> Architecture:
    rotary, long_after = llama.rotary(text, partial=True, also="longrope"), None
    if text.rope_parameters["rope_type"] == "longrope":
        from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

        long_after = text.rope_parameters["original_max_position_embeddings"]
        frequencies, _ = ROPE_INIT_FUNCTIONS["longrope"](original(text), seq_len=long_after + 1)
        rotary = replace(rotary, long_frequencies=tuple(frequencies.tolist()))
    mixer = llama.attention(text, rotary, window=text.sliding_window, projections=("qkv",))
    layer = LayerSpec(mixer, MlpSpec(text.hidden_act, fused=True), NormSpec(text.rms_norm_eps))
    return Architecture((layer,) * text.num_hidden_layers, long_after=long_after)
