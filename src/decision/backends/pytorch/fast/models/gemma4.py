"""Gemma 4: windows, wider heads in the full layers, last layers that borrow their keys, and an input for each layer.

The "unified" model has neither those inputs nor experts, and its config lacks their keys.
"""

from dataclasses import replace
from typing import Any

from decision.backends.pytorch.fast import specs
from decision.backends.pytorch.fast.models import llama


def describe(text: Any) -> specs.Architecture:
    kinds, with_keys = text.layer_types, text.num_hidden_layers - text.num_kv_shared_layers
    if set(kinds[: max(with_keys, 0)]) != set(kinds):
        raise specs.UnsupportedFeatureError("layers that borrow another model's keys")
    present = {"full_attention", "sliding_attention"}.intersection(kinds)
    own = specs.Architecture.of(kinds, {kind: _layer(text.per_layer_config[kind], kind) for kind in present})
    mixers = (replace(mixer, projections=("q",)) for mixer in own.attentions[with_keys:])
    borrowing = (replace(layer, mixer=mixer) for layer, mixer in zip(own.layers[with_keys:], mixers, strict=True))
    return specs.Architecture(
        (*own.layers[:with_keys], *borrowing),
        embedding_scale=text.hidden_size**0.5,
        logit_cap=text.final_logit_softcapping,
        layer_input_width=getattr(text, "hidden_size_per_layer_input", 0),
        padding_token=text.pad_token_id or 0,
    )


def _layer(text: Any, layer_type: str) -> specs.LayerSpec:
    """``text`` is the config as it applies to layers of this type."""
    sliding = layer_type == "sliding_attention"
    sight: specs.ImageSight = "behind"
    if text.use_bidirectional_attention == "vision":
        sight = "all" if text.model_type == "gemma4_unified_text" else "ahead" if sliding else "behind"
    mixer = llama.attention(
        text,
        llama.rotary(text, layer_type=layer_type, also="proportional"),
        window=text.sliding_window if sliding else None,
        image_sight=sight,
        scale=1.0,
        qkv_bias=text.attention_bias,
        output_bias=text.attention_bias,
        qk_norm=True,
        value_norm=True,
        projections=("q", "k") if text.attention_k_eq_v and not sliding else ("q", "k", "v"),
    )
    mlp = specs.MlpSpec(text.hidden_activation)
    if getattr(text, "enable_moe_block", False):
        mlp = replace(mlp, experts=specs.ExpertSpec(text.num_experts, text.top_k_experts, beside="dense"))
    return specs.LayerSpec(mixer, mlp, specs.NormSpec(text.rms_norm_eps), output_norms=True, scaled=True)
