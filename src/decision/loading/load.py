"""Building a Decider from model options."""

import logging
import os
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

from decision.core.decider import Decider
from decision.core.errors import DecisionError, InputError, quote, suggest
from decision.core.seams import Scorer
from decision.loading.adapters import adapted_scorer, merged_checkpoint
from decision.loading.calibrations import calibrated_decider
from decision.loading.cascade import cascade_decider
from decision.loading.folder import open_checkpoint
from decision.loading.local import prepare
from decision.loading.mlx import mlx_scorer, runs_in_mlx
from decision.loading.options import REMOTE_OPTIONS, STARTER_MODEL, ModelOptions

logger = logging.getLogger(__name__)


def load(model: str | os.PathLike[str] | None = None, **options: Any) -> Decider:
    """Load a model from a folder, the hub, a GGUF file or a server, or with no name the starter model.

    The keywords are the command line's model options, such as ``revision``, ``device``, ``precision``, ``rotations``,
    ``calibration`` and ``max_error``. Unlike a command, this reads no ``DECISION_<NAME>`` and no ``decision.toml``.
    """
    known = [option.name for option in fields(ModelOptions)]
    for name in options:
        if name not in known:
            raise InputError(f"{quote(name)} is not a model option. {suggest(name, known)}")
    values = {
        name: os.fspath(v) if isinstance(v, os.PathLike) else v for name, v in {"model": model, **options}.items()
    }
    return build_decider(ModelOptions(**values))


def build_decider(options: ModelOptions, *, retry: bool = True) -> Decider:
    """Without ``retry``, a server's passing fault fails its request at once."""
    if options.cascade_to is not None:
        return cascade_decider(options, partial(build_decider, retry=retry))
    options.refuse(("cascade_below",), "one model, without --cascade-to")
    if options.model is None:
        logger.info("Using the starter model, %s. It is small: for real work, choose one with --model.", STARTER_MODEL)
    scorer, folder = _scorer(options, retry=retry)
    try:
        return calibrated_decider(scorer, options, folder)
    except BaseException:
        scorer.close()  # It may have started a server.
        raise


def runs_in_torch(options: ModelOptions) -> bool:
    """Whether the options name one local checkpoint that PyTorch runs in this process."""
    if options.remote or options.gguf or options.cascade_to is not None:
        return False
    try:
        return not runs_in_mlx(open_checkpoint(options), options)
    except DecisionError:
        return options.backend != "mlx"  # Loading it will say what is wrong.


def _scorer(options: ModelOptions, *, retry: bool) -> tuple[Scorer, Path | None]:
    """The scorer, and the folder in which its calibration may lie."""
    if options.remote or options.gguf:
        from decision.loading.served import served_scorer

        return served_scorer(options, retry=retry), None
    options.refuse(REMOTE_OPTIONS, "a local model")
    checkpoint = open_checkpoint(options)
    if runs_in_mlx(checkpoint, options):
        return mlx_scorer(prepare(checkpoint, options), options), checkpoint.folder
    model = prepare(merged_checkpoint(checkpoint, options), options)
    plan = model.plan(options)
    return adapted_scorer(model.scorer(model.backend(plan), plan.quantization), options), model.checkpoint.folder
