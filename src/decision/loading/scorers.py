"""Which engine runs the model that the options name, and its scorer."""

from pathlib import Path
from typing import TYPE_CHECKING

from decision.backends.checkpoint import Checkpoint
from decision.core.seams import Scorer
from decision.loading.adapters import adapted_scorer, merged_checkpoint
from decision.loading.calibrations import require_thresholds
from decision.loading.encoder import EncoderModel, prepare_encoder
from decision.loading.folder import open_checkpoint
from decision.loading.local import LocalModel, prepare
from decision.loading.mlx import mlx_scorer, runs_in_mlx
from decision.loading.options import REMOTE_OPTIONS, ModelOptions
from decision.support.errors import DecisionError, InputError

if TYPE_CHECKING:
    from decision.backends.pytorch.build import EnginePlan

_CHAT_HOSTS = ("openai", "openrouter")


def runs_in_torch(options: ModelOptions) -> bool:
    """Whether the options name one local checkpoint that PyTorch runs in this process."""
    if options.served or options.cascade_to is not None:
        return False
    try:
        return not runs_in_mlx(open_checkpoint(options), options)
    except DecisionError:
        return options.backend != "mlx"  # Loading it will say what is wrong.


def open_local(options: ModelOptions) -> Checkpoint:
    options.refuse(REMOTE_OPTIONS, "a local model")
    return open_checkpoint(options)


def prepare_for_torch(checkpoint: Checkpoint, options: ModelOptions) -> LocalModel | EncoderModel:
    merged = merged_checkpoint(checkpoint, options)
    return prepare_encoder(merged, options) if merged.encoder else prepare(merged, options)


def torch_scorer(model: LocalModel | EncoderModel, plan: "EnginePlan", options: ModelOptions) -> Scorer:
    """This is what loads the weights."""
    if isinstance(model, EncoderModel):
        return adapted_scorer(model.scorer(plan, options.rotations), options)
    return adapted_scorer(model.scorer(model.backend(plan), plan.quantization), options)


def local_scorer(checkpoint: Checkpoint, options: ModelOptions) -> Scorer:
    if runs_in_mlx(checkpoint, options):
        return mlx_scorer(prepare(checkpoint, options), options)
    model = prepare_for_torch(checkpoint, options)
    return torch_scorer(model, model.plan(options), options)


def open_scorer(options: ModelOptions, *, retry: bool) -> tuple[Scorer, Path | None]:
    """The scorer, and the folder in which its calibration may lie."""
    options.refuse(("cascade_below",), "one model, without --cascade-to")
    if not options.served:
        checkpoint = open_local(options)
        require_thresholds(options, checkpoint.folder)
        return local_scorer(checkpoint, options), checkpoint.folder

    from decision.loading.served import served_scorer

    if options.remote and options.remote[0] in _CHAT_HOSTS and options.prompt.startswith("basal"):
        remedy = "Serve it with 'llama:' or 'vllm:', or with basal's own server as 'typesafe:'."
        raise InputError(f"{options.prompt} begins the model's answer, which a chat host cannot. {remedy}", ("prompt",))
    return served_scorer(options, retry=retry)
