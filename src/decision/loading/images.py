"""Refusing images before a model's weights are fetched or loaded."""

from contextlib import suppress

from decision.backends.vision import family_obstacle
from decision.core.errors import DecisionError
from decision.core.paths import user_path
from decision.core.seams import no_images
from decision.core.storage import read_object
from decision.loading import hub
from decision.loading.cascade import member_options
from decision.loading.mlx import MLX_OBSTACLE
from decision.loading.options import STARTER_MODEL, ModelOptions

_TOKENS_ONLY = "is sent tokens alone"


def require_image_reader(options: ModelOptions) -> None:
    """Only what the options and the config show. Whatever else stands in the way is found once the model is loaded."""
    if options.cascade_to is not None:
        options = member_options(options)[1]  # It answers whatever the first model refuses.
    name = STARTER_MODEL if options.model is None else options.model
    if obstacle := _obstacle(name, options):
        raise no_images(name, obstacle)


def _obstacle(name: str, options: ModelOptions) -> str | None:
    if options.gguf or options.remote:
        return _TOKENS_ONLY if not options.remote or options.remote[0] in ("llama", "vllm") else None
    with suppress(DecisionError):  # Loading it will say what is wrong.
        folder = user_path(name)
        if not folder.exists():
            folder = hub.fetch_settings(name, options.revision, with_code=options.trust_remote_code)
        obstacle = family_obstacle(read_object(folder / "config.json", strict=False))
        return obstacle or (MLX_OBSTACLE if options.backend == "mlx" else None)
    return None
