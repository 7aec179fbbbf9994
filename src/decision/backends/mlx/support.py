"""Which checkpoints MLX runs, known without importing it."""

import platform
import sys
from importlib.util import find_spec
from pathlib import Path

from safetensors import safe_open

from decision.backends.checkpoint import Checkpoint

_MLX_NAMES = {"qwen3_5_text": "qwen3_5", "qwen3_5_moe_text": "qwen3_5_moe", "mistral": "llama"}


def on_apple_silicon() -> bool:
    return sys.platform == "darwin" and platform.machine() == "arm64"


def installed() -> bool:
    return find_spec("mlx_lm") is not None


def model_type(checkpoint: Checkpoint) -> str:
    kind = str(checkpoint.config.get("model_type"))
    return _MLX_NAMES.get(kind, kind)


def implements(checkpoint: Checkpoint) -> bool:
    """Whether mlx-lm is installed and has this architecture, in files that it reads."""
    spec = find_spec("mlx_lm")
    if spec is None or spec.origin is None or checkpoint.weight_files[0].suffix != ".safetensors":
        return False
    sources = {path.stem: path for path in (Path(spec.origin).parent / "models").glob("*.py")}
    if (source := sources.get(model_type(checkpoint))) is None:
        return False
    match checkpoint.config.get("quantization_config"):
        case {"quant_method": "fp8"} if not converted(checkpoint):  # Only a few of its models know these scales.
            return "scale_inv" in source.read_text(encoding="utf-8")
    return True


def converted(checkpoint: Checkpoint) -> bool:
    """Whether ``mlx_lm.convert`` wrote it. It renames, shifts and packs weights, so that only MLX reads them right."""
    if (first := checkpoint.weight_files[0]).suffix != ".safetensors":
        return False
    with safe_open(first, framework="numpy") as file:
        return bool((file.metadata() or {}).get("format") == "mlx")


def misreads_positions(checkpoint: Checkpoint) -> bool:
    """Phi's "longrope" has factors for short prompts and for long ones, and mlx-lm takes the latter for all."""
    rope = checkpoint.config.get("rope_parameters") or checkpoint.config.get("rope_scaling")
    return isinstance(rope, dict) and "long_factor" in rope and not converted(checkpoint)


def quantization(checkpoint: Checkpoint) -> str | None:
    """The recipe, as provenance names it."""
    recipe = checkpoint.config.get("quantization")
    if not isinstance(recipe, dict):
        return None
    return f"mlx {recipe.get('mode', 'affine')}, {recipe.get('bits')} bits in groups of {recipe.get('group_size')}"
