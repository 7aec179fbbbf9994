"""Choosing MLX for a local checkpoint."""

from decision.backends.checkpoint import Checkpoint
from decision.backends.local import LocalBackend
from decision.backends.mlx import support
from decision.backends.pytorch.quantized.recipes import RECIPES, saved_recipe
from decision.core.seams import Scorer
from decision.loading.local import LocalModel
from decision.loading.options import ModelOptions
from decision.support.errors import InputError
from decision.support.extras import missing_extra

MLX_OBSTACLE = "runs in MLX, which reads text only (--backend fast reads images)"


def runs_in_mlx(checkpoint: Checkpoint, options: ModelOptions) -> bool:
    if checkpoint.encoder:
        return False
    converted = support.converted(checkpoint)
    if options.backend != "mlx" and not converted:
        preferred = options.backend == "auto" and support.on_apple_silicon() and support.installed()
        return preferred and _obstacle(checkpoint, options) is None
    if not support.installed():
        raise missing_extra("mlx", f"{checkpoint.name} was converted for MLX, and" if converted else "--backend mlx")
    if obstacle := _obstacle(checkpoint, options):
        subject = f"{checkpoint.name} was converted for MLX, which" if converted else "MLX"
        raise InputError(f"{subject} {obstacle}")
    return True


def mlx_scorer(model: LocalModel, options: ModelOptions) -> Scorer:
    from decision.backends.mlx.engine import MlxEngine

    engine = MlxEngine(model.checkpoint, model.label_ids, options.device, options.precision)
    backend = LocalBackend(model.tokenizer, engine, model.label_ids, model.image_obstacle or MLX_OBSTACLE)
    return model.scorer(backend, support.quantization(model.checkpoint))


def _obstacle(checkpoint: Checkpoint, options: ModelOptions) -> str | None:
    if options.backend not in ("auto", "mlx"):
        return f"is not --backend {options.backend}. Leave that out, or give the original checkpoint."
    if options.device not in ("auto", "cpu", "mps"):
        return "runs on --device auto, cpu or mps."
    if options.adapter is not None:
        return "takes no --adapter. Use the original checkpoint with --backend auto."
    if checkpoint.bidirectional:
        return 'would read an "Instant" checkpoint causally. Use the original checkpoint with --backend auto.'
    if options.deterministic:
        return "has no --deterministic mode. Use the original checkpoint with --backend auto."
    if options.precision in RECIPES or saved_recipe(checkpoint) is not None:
        return "does not run FP8 or int8. Use --backend auto, or quantise for MLX with: mlx_lm.convert -q"
    if checkpoint.config.get("is_encoder_decoder") or not support.implements(checkpoint):
        return f"has no {support.model_type(checkpoint)} model that reads these files. Use --backend auto."
    return None
