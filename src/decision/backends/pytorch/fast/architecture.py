"""The table of architectures that the fast path implements, and why it declines a checkpoint."""

from collections.abc import Callable
from typing import Any

from decision.backends.checkpoint import Checkpoint
from decision.backends.pytorch.fast.models import gemma3, gemma4, llama, mistral, phi3, qwen, qwen3_5, qwen3_moe
from decision.backends.pytorch.fast.specs import ACTIVATIONS, Architecture, UnsupportedFeatureError

# Each with its ``model_type`` names: the text model's, and those of models that wrap it beside a tower.
ARCHITECTURES: dict[Callable[[Any], Architecture], tuple[str, ...]] = {
    llama.describe: ("llama", "idefics3"),
    qwen.describe: ("qwen2", "qwen3"),
    qwen3_5.describe: ("qwen3_5_text", "qwen3_5_moe_text", "qwen3_5", "qwen3_5_moe"),
    qwen3_moe.describe: ("qwen3_moe",),
    mistral.describe: ("mistral", "ministral", "ministral3", "mistral3"),
    phi3.describe: ("phi3",),
    gemma3.describe: ("gemma3_text", "gemma3"),
    gemma4.describe: ("gemma4_text", "gemma4_unified_text", "gemma4", "gemma4_unified"),
}


def describe(config: Any) -> Architecture:
    """The layers of a transformers config's text model. Raises UnsupportedFeatureError."""
    text, known = config.get_text_config(), {name: each for each, names in ARCHITECTURES.items() for name in names}
    if not known.keys() >= {config.model_type, text.model_type}:
        raise UnsupportedFeatureError(f"the architecture '{config.model_type}'")
    return known[text.model_type](text)


def unsupported_feature(checkpoint: Checkpoint, config: Any) -> str | None:
    """Why the fast path cannot run this causal model, or None when it can."""
    try:
        layers = describe(config).layers
    except UnsupportedFeatureError as feature:
        return str(feature)
    faults = {
        "the model's own code": checkpoint.trust_remote_code and "auto_map" in checkpoint.config,
        "another tool's quantised weights": "quantization_config" in checkpoint.config,
        "weights that are not safetensors": any(path.suffix != ".safetensors" for path in checkpoint.weight_files),
        **{f"the activation '{layer.mlp.activation}'": layer.mlp.activation not in ACTIVATIONS for layer in layers},
    }
    return next((feature for feature, present in faults.items() if present), None)


def is_hybrid(config: Any) -> bool:
    return config.get_text_config().model_type in ARCHITECTURES[qwen3_5.describe]
