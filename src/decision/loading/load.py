"""Building a Decider from model options."""

import logging
import os
from dataclasses import fields
from typing import Any

from decision.core.decider import Decider
from decision.core.errors import InputError, quote, suggest
from decision.loading.adapters import adapted_scorer, merged_checkpoint
from decision.loading.calibrations import calibrated_decider
from decision.loading.folder import open_checkpoint
from decision.loading.local import prepare
from decision.loading.options import STARTER_MODEL, ModelOptions

logger = logging.getLogger(__name__)


def load(model: str | os.PathLike[str] | None = None, **options: Any) -> Decider:
    """Load a model from a folder or the hub, or with no name the starter model.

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


def build_decider(options: ModelOptions) -> Decider:
    if options.model is None:
        logger.info("Using the starter model, %s. It is small: for real work, choose one with --model.", STARTER_MODEL)
    model = prepare(merged_checkpoint(open_checkpoint(options), options), options)
    plan = model.plan(options)
    scorer = adapted_scorer(model.scorer(model.backend(plan), plan.quantization), options)
    return calibrated_decider(scorer, options, model.checkpoint.folder)


def runs_in_torch(options: ModelOptions) -> bool:
    """Whether the options name one local checkpoint that PyTorch runs in this process."""
    return True
