"""Which configs the fast path implements, and their sizes in its own terms."""

from dataclasses import dataclass
from typing import Any, Self

from decision.backends.checkpoint import Checkpoint

_HYBRIDS = ("qwen3_5_text", "qwen3_5_moe_text")
_FAMILIES = ("llama", "qwen2", "qwen3", *_HYBRIDS)
_WITH_TOWERS = ("qwen3_5", "qwen3_5_moe", "idefics3")  # Each has one of those as its text model.
_STATIC_ROPE = ("default", "linear", "llama3", "yarn")  # The others change with a prompt's length.


def unsupported_feature(checkpoint: Checkpoint, config: Any) -> str | None:
    """Why the fast path cannot run this causal model, or None when it can."""
    text = config.get_text_config()
    if text.model_type not in _FAMILIES or config.model_type not in (*_FAMILIES, *_WITH_TOWERS):
        return f"the architecture '{config.model_type}'"
    rope = text.rope_parameters
    other_layers = set(getattr(text, "layer_types", None) or ()) - {"full_attention"}
    if text.model_type in _HYBRIDS:
        other_layers.discard("linear_attention")
    faults = {
        "the model's own code": checkpoint.trust_remote_code and "auto_map" in checkpoint.config,
        "another tool's quantised weights": "quantization_config" in checkpoint.config,
        "weights that are not safetensors": any(path.suffix != ".safetensors" for path in checkpoint.weight_files),
        f"the activation '{text.hidden_act}'": text.hidden_act != "silu",
        f"'{rope.get('rope_type')}' rotary scaling": rope.get("rope_type") not in _STATIC_ROPE,
        "partial rotary positions": text.model_type not in _HYBRIDS and rope.get("partial_rotary_factor", 1) != 1,
        f"{' and '.join(sorted(other_layers))} layers": other_layers,
    }
    return next((feature for feature, present in faults.items() if present), None)


def is_hybrid(config: Any) -> bool:
    return config.get_text_config().model_type in _HYBRIDS


@dataclass(frozen=True)
class DeltaSizes:
    key_heads: int
    value_heads: int
    key_width: int
    value_width: int
    kernel: int

    @property
    def channels(self) -> int:
        return 2 * self.key_heads * self.key_width + self.value_heads * self.value_width


@dataclass(frozen=True)
class ExpertSizes:
    count: int
    per_token: int


@dataclass(frozen=True)
class Architecture:
    linear_layers: tuple[bool, ...]  # For each layer: Gated DeltaNet, or full attention?
    heads: int
    kv_heads: int
    head_width: int
    epsilon: float
    qkv_bias: bool
    output_bias: bool
    mlp_bias: bool
    qk_norm: bool
    gated_attention: bool  # Each head's query comes with a gate for its output.
    norm_offset: float  # Qwen3.5 stores a norm's scale minus one.
    tied: bool
    delta: DeltaSizes | None
    experts: ExpertSizes | None

    @classmethod
    def of(cls, config: Any) -> Self:
        text = config.get_text_config()
        family, hybrid = text.model_type, is_hybrid(config)
        linear = tuple(hybrid and text.layer_types[i] == "linear_attention" for i in range(text.num_hidden_layers))
        attention_bias = family != "qwen2" and text.attention_bias
        delta = None
        if any(linear):
            delta = DeltaSizes(
                text.linear_num_key_heads,
                text.linear_num_value_heads,
                text.linear_key_head_dim,
                text.linear_value_head_dim,
                text.linear_conv_kernel_dim,
            )
        return cls(
            linear_layers=linear,
            heads=text.num_attention_heads,
            kv_heads=text.num_key_value_heads,
            head_width=getattr(text, "head_dim", None) or text.hidden_size // text.num_attention_heads,
            epsilon=text.rms_norm_eps,
            qkv_bias=family == "qwen2" or attention_bias,
            output_bias=attention_bias,
            mlp_bias=family == "llama" and text.mlp_bias,
            qk_norm=family == "qwen3" or hybrid,
            gated_attention=hybrid,
            norm_offset=1.0 if hybrid else 0.0,
            tied=bool(config.tie_word_embeddings or text.tie_word_embeddings),
            delta=delta,
            experts=ExpertSizes(text.num_experts, text.num_experts_per_tok) if "moe" in family else None,
        )
