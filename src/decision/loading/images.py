"""Refusing images before a model's weights are fetched or loaded."""

from contextlib import suppress

from decision.backends.vision import family_obstacle
from decision.core.seams import no_images
from decision.loading.cascade import member_options
from decision.loading.folder import find_folder, read_config
from decision.loading.mlx import MLX_OBSTACLE
from decision.loading.options import ModelOptions
from decision.support.errors import DecisionError

_TOKENS_ONLY = "is sent tokens alone"


def require_image_reader(options: ModelOptions) -> None:
    """Only what the options and the config show. Whatever else stands in the way is found once the model is loaded."""
    if options.cascade_to is not None:
        options = member_options(options)[1]  # It answers whatever the first model refuses.
    if obstacle := _obstacle(options):
        raise no_images(options.name, obstacle)


def _obstacle(options: ModelOptions) -> str | None:
    if options.served:
        return _TOKENS_ONLY if not options.remote or options.remote[0] in ("llama", "vllm") else None
    with suppress(DecisionError):  # Loading it will say what is wrong.
        folder, _ = find_folder(options.name, options)
        obstacle = family_obstacle(read_config(folder))
        return obstacle or (MLX_OBSTACLE if options.backend == "mlx" else None)
    return None
