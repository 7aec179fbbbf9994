"""Making mlx-lm compute what transformers does, where it would read the same files otherwise and say nothing."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import mlx.core as mx
from mlx import nn
from mlx_lm.models.base import create_causal_mask
from mlx_lm.models.cache import RotatingKVCache, make_prompt_cache

# Where config.json leaves these out, mlx-lm's defaults are not transformers', or it has none.
_DEFAULTED = ("tie_word_embeddings", "rms_norm_eps", "head_dim", "num_key_value_heads", "num_experts")


def settings(stored: Mapping[str, Any], config: Any) -> dict[str, Any]:
    """What to lay over ``stored``, the config.json that transformers has read as ``config``."""
    text = config.get_text_config()
    nested = text is not config and isinstance(stored.get("text_config"), dict)
    given = stored["text_config"] if nested else stored
    known = {name: value for name in _DEFAULTED if (value := getattr(text, name, None)) is not None}
    if nested:
        known["tie_word_embeddings"] = getattr(config, "tie_word_embeddings", known.get("tie_word_embeddings", False))
    added = {name: value for name, value in known.items() if given.get(name) is None} | _older_rope_settings(
        given, text
    )
    if text.model_type in ("llama", "mistral"):
        added["layer_types"] = None  # mlx-lm would take windows from it, and transformers does not.
    return {"text_config": {**given, **added}} if nested else added


def _older_rope_settings(given: Mapping[str, Any], text: Any) -> dict[str, Any]:
    """transformers 5 saves ``rope_parameters``. Many of mlx-lm's models ignore it and would use default values."""
    rope = getattr(text, "rope_parameters", None) or {}
    found = {}
    if "full_attention" in rope:  # Gemma 3's, by kind of layer.
        found["rope_local_base_freq"] = (rope.get("sliding_attention") or {}).get("rope_theta")
        rope = rope["full_attention"] or {}
    found["rope_theta"] = rope.get("rope_theta")
    if "rope_parameters" in given and rope.get("rope_type", "default") != "default":
        found["rope_scaling"] = dict(rope)
    return {name: value for name, value in found.items() if value is not None}


def with_stacked_experts(weights: dict[str, mx.array]) -> dict[str, mx.array]:
    """Qwen's experts, in mlx-lm's own layout. Files hold them one by one or fused, and it reads one form a family."""
    for name in list(weights):
        mlp, _, rest = name.partition(".experts.")
        if rest == "gate_up_proj":  # [experts, 2 * inner, width]
            gate, up = mx.split(weights.pop(name), 2, axis=-2)
            parts = {"gate_proj": gate, "up_proj": up, "down_proj": weights.pop(f"{mlp}.experts.down_proj")}
            weights |= {f"{mlp}.switch_mlp.{part}.weight": value for part, value in parts.items()}
        elif rest.startswith("0."):
            part, experts = rest.removeprefix("0."), list[mx.array]()
            while (key := f"{mlp}.experts.{len(experts)}.{part}") in weights:
                experts.append(weights.pop(key))
            weights[f"{mlp}.switch_mlp.{part}"] = mx.stack(experts)
    return weights


def apply_windows(model: Any, config: Any) -> None:
    """mlx-lm's Mistral, Mixtral, Phi-3, Qwen and Gemma 2 attend to every earlier token, whatever ``sliding_window``."""
    text = config.get_text_config()
    declared = {field.name for field in fields(text)}  # transformers ignores the settings of other architectures.
    if "sliding_window" not in declared or not text.sliding_window:
        return
    if any(isinstance(cache, RotatingKVCache) for cache in make_prompt_cache(model)):
        return
    for index, layer in enumerate(model.layers):
        if "layer_types" not in declared or text.layer_types[index] == "sliding_attention":
            layer.self_attn = _Windowed(layer.self_attn, text.sliding_window)


class _Windowed(nn.Module):  # type: ignore[misc]
    def __init__(self, attention: Any, window: int) -> None:
        super().__init__()
        self.attention = attention
        self.window = window

    def __call__(self, x: mx.array, mask: Any = None, cache: Any = None) -> Any:
        length, earlier = x.shape[1], 0 if cache is None else cache.offset
        if earlier + length > self.window:
            mask = create_causal_mask(length, earlier, window_size=self.window)
        return self.attention(x, mask, cache)
