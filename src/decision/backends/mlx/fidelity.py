"""Making mlx-lm compute what transformers does, where it would read the same files otherwise and say nothing."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import mlx.core as mx
from mlx import nn
from mlx_lm.models.base import create_causal_mask
from mlx_lm.models.cache import RotatingKVCache, make_prompt_cache
from safetensors import safe_open

from decision.backends.checkpoint import Checkpoint

# Where config.json leaves these out, mlx-lm's defaults are not transformers', or it has none.
_DEFAULTED = ("rms_norm_eps", "num_experts")


def settings(checkpoint: Checkpoint, config: Any) -> dict[str, Any]:
    """What to lay over config.json, which transformers has read as ``config``."""
    text, stored = config.get_text_config(), checkpoint.config
    nested = text is not config and isinstance(stored.get("text_config"), dict)
    given = stored["text_config"] if nested else stored
    added = {name: getattr(text, name) for name in _DEFAULTED if name not in given and hasattr(text, name)}
    added |= _older_rope_settings(given, text)
    if not given.get("tie_word_embeddings"):  # Left to itself, mlx-lm would tie them and drop the output matrix.
        tied = any(getattr(each, "tie_word_embeddings", False) for each in (config, text))
        added["tie_word_embeddings"] = tied and not _has_output_matrix(checkpoint)
    if text.model_type in ("llama", "mistral"):
        added["layer_types"] = None  # mlx-lm would take windows from it, and transformers does not.
    return {"text_config": {**given, **added}, "vocab_size": text.vocab_size} if nested else added


def _has_output_matrix(checkpoint: Checkpoint) -> bool:
    for path in checkpoint.weight_files:
        with safe_open(path, framework="numpy") as file:
            names = file.keys()
        if any(name.endswith("lm_head.weight") for name in names):
            return True
    return False


def _older_rope_settings(given: Mapping[str, Any], text: Any) -> dict[str, Any]:
    """transformers 5 saves ``rope_parameters``. Many of mlx-lm's models ignore it and would use default values."""
    rope = getattr(text, "rope_parameters", None) or {}
    found = {}
    if "full_attention" in rope:  # Gemma 3's, by kind of layer.
        found["rope_local_base_freq"] = (rope.get("sliding_attention") or {}).get("rope_theta")
        rope = rope["full_attention"] or {}
    found["rope_theta"] = rope.get("rope_theta")
    if "partial_rotary_factor" not in given:
        found["partial_rotary_factor"] = rope.get("partial_rotary_factor")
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
