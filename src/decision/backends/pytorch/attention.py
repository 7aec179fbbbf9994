"""Calling PyTorch's attention so that a GPU takes a fused kernel, and one that is right for its arguments.

Only the memory-efficient kernel takes masks, float32 and very wide heads. It does not share keys between heads, and
before torch 2.14.1 it is wrong for keys that were expanded from one head (pytorch#191937). So it gets real copies.
Otherwise PyTorch would fall to the unfused kernel, whose memory grows with the square of the length.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention
from torch.overrides import TorchFunctionMode

FLASH_HEAD_WIDTH = 256  # The widest that CUDA's flash kernel takes.

_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def attention(
    query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None = None, *rest: Any, **options: Any
) -> Tensor:
    """As ``scaled_dot_product_attention``, for [batch, heads, rows, width]."""
    if query.is_cuda:
        group = query.shape[-3] // key.shape[-3] if options.get("enable_gqa") else 1
        if group > 1 and not _suits_flash(query, attn_mask):
            key, value = (each.repeat_interleave(group, dim=-3) for each in (key, value))
            options["enable_gqa"] = False
        key, value = (each.contiguous() if 0 in each.stride() else each for each in (key, value))
    return scaled_dot_product_attention(query, key, value, attn_mask, *rest, **options)


def _suits_flash(query: Tensor, mask: Tensor | None) -> bool:
    unmasked = mask is None or type(mask).__name__ == "CausalBias"  # Its module takes a second to import.
    return unmasked and query.dtype == torch.bfloat16 and query.shape[-1] <= FLASH_HEAD_WIDTH


class _Redirected(TorchFunctionMode):
    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        redirected = function is torch.nn.functional.scaled_dot_product_attention
        return (attention if redirected else function)(*args, **kwargs or {})


def in_foreign_code() -> AbstractContextManager[object]:
    """Make transformers call ``attention`` too. That slows every other call a little, so only where CUDA is in use."""
    return _Redirected() if torch.cuda.is_initialized() else nullcontext()


def any_shapes() -> AbstractContextManager[object]:
    """Without cuDNN's attention, which takes a long time to plan each new shape."""
    return sdpa_kernel(_KERNELS)


def fixed_shapes() -> AbstractContextManager[object]:
    """cuDNN's attention is the fastest under a mask. By default it ranks after the unfused kernel, and is never run."""
    return sdpa_kernel([_KERNELS[0], SDPBackend.CUDNN_ATTENTION, *_KERNELS[1:]], set_priority=True)
