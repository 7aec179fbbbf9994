"""Keeping transformers' linear-attention layers off the fused kernels where those would fail."""

import inspect
import logging
import sys
from collections.abc import Callable
from functools import cache, wraps
from importlib.metadata import version
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import torch
from packaging.version import Version

logger = logging.getLogger(__name__)

# transformers' names. Each wraps a function in torch, and calls a package's kernel instead if that is installed.
_REPLACED = ("causal_conv1d_fn", "torch_chunk_gated_delta_rule")


def guard_kernels(model: Any) -> None:
    """Before 5.25, transformers calls the GPU's kernels on a CPU too."""
    _guard(sys.modules[type(model).__module__])


@cache
def _guard(module: ModuleType) -> None:
    for name in _REPLACED:
        if inspect.isfunction(function := getattr(module, name, None)):
            setattr(module, name, _guarded(function))


def _guarded(fused: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(fused)
    def call(*arguments: Any, **keywords: Any) -> Any:
        tensors = [each for each in (*arguments, *keywords.values()) if isinstance(each, torch.Tensor)]
        learns = torch.is_grad_enabled() and any(each.requires_grad for each in tensors)
        works = tensors[0].is_cuda and not (learns and _backward_fails(tensors[0].device))
        return (fused if works else inspect.unwrap(fused))(*arguments, **keywords)

    return call


@cache
def _backward_fails(device: torch.device) -> bool:
    """flash-linear-attention refuses it on Hopper with these releases of Triton, which get it wrong."""
    if torch.cuda.get_device_capability(device)[0] != 9 or not find_spec("fla") or find_spec("tilelang"):
        return False
    if fails := Version("3.4") <= Version(found := version("triton")) < Version("3.7.1"):
        remedy = "For the fused kernels, install tilelang, or a torch with Triton 3.7.1 or later."
        logger.warning("With Triton %s on this GPU, linear attention trains in slower code. %s", found, remedy)
    return fails
