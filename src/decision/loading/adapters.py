"""Applying ``--adapter`` to a model."""

from decision.backends.checkpoint import Checkpoint
from decision.core.errors import InputError
from decision.core.seams import Scorer
from decision.loading.options import ModelOptions


def merged_checkpoint(checkpoint: Checkpoint, options: ModelOptions) -> Checkpoint:
    """The checkpoint with any adapter's change to its weights."""
    if options.adapter is not None:
        raise InputError("adapters are not supported.", ("adapter",))
    return checkpoint


def adapted_scorer(scorer: Scorer, options: ModelOptions) -> Scorer:
    """The scorer with any adapter's heads, and its provenance."""
    return scorer
