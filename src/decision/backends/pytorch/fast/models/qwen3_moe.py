"""Qwen3-MoE: Qwen3's attention, with experts in place of the MLP in most layers."""

from dataclasses import replace
from typing import Any

from decision.backends.pytorch.fast.models import llama
from decision.backends.pytorch.fast.specs import Architecture, ExpertSpec, LayerSpec, MlpSpec, NormSpec


def describe(text: Any) -> Architecture:
    bias = text.attention_bias
    mixer = llama.attention(text, window=text.sliding_window, qkv_bias=bias, output_bias=bias, qk_norm=True)
    dense = LayerSpec(mixer, MlpSpec(text.hidden_act), NormSpec(text.rms_norm_eps))
    experts = ExpertSpec(text.num_experts, text.num_experts_per_tok, renormalised=text.norm_topk_prob)
    sparse = replace(dense, mlp=replace(dense.mlp, experts=experts)) if experts.count else dense
    indices = range(text.num_hidden_layers)
    routed = {i for i in indices if i not in text.mlp_only_layers and (i + 1) % text.decoder_sparse_step == 0}
    return Architecture(tuple(sparse if i in routed else dense for i in indices))
