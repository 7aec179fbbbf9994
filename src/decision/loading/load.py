"""Building a Decider from model options."""

import logging
import os
from dataclasses import fields
from functools import partial
from typing import Any

from decision.core.decider import Decider
from decision.loading.calibrations import calibrated_decider
from decision.loading.cascade import cascade_decider
from decision.loading.options import STARTER_MODEL, ModelOptions
from decision.loading.scorers import open_scorer
from decision.support.errors import InputError, quote, suggest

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
    if options.model is None and options.adapter is None:
        logger.info("Using the starter model, %s. It is small: for real work, choose one with --model.", STARTER_MODEL)
    scorer, folder = open_scorer(options, retry=retry)
    try:
        return calibrated_decider(scorer, options, folder)
    except BaseException:
        scorer.close()  # It may have started a server.
        raise
