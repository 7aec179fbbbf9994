"""The conditions that every forward pass runs under, and observing which kernels it used."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from types import FrameType

import torch

from decision.backends.pytorch.attention import any_shapes, in_foreign_code
from decision.support.errors import ModelError, first_line

_OPERATORS = {
    "mkldnn::_linear_pointwise": "oneDNN prepacked products",
    "onednn::qlinear_pointwise": "oneDNN int8 products",
    "aten::_scaled_mm": "FP8 products",
    "aten::linear": "BLAS products",
    "aten::_scaled_dot_product_flash_attention_for_cpu": "flash attention",
    "aten::_scaled_dot_product_flash_attention": "flash attention",
    "aten::_scaled_dot_product_cudnn_attention": "cuDNN attention",
    "aten::_scaled_dot_product_efficient_attention": "memory-efficient attention",
    "aten::_scaled_dot_product_attention_math": "unfused attention",
    "aten::linalg_solve_triangular": "delta rule in torch",
}
_MODULES = {
    "fla.ops.gated_delta_rule.chunk": "flash-linear-attention",
    "decision.backends.pytorch.compiled.attention": "compiled attention",
    "decision.backends.pytorch.compiled.int8_product": "compiled int8 products",
    "decision.backends.pytorch.compiled.float_product": "compiled float32 products",
}


@contextmanager
def inference(*, own_attention: bool = False) -> Iterator[None]:
    """No gradients, fused attention, and a full device reported as MemoryError.

    ``own_attention`` is for code that calls ``attention`` itself.
    """
    with torch.inference_mode(), any_shapes(), nullcontext() if own_attention else in_foreign_code():
        try:
            yield
        except (RuntimeError, IndexError) as error:
            # Only CUDA raises a class of its own. The CPU and MPS allocators say it in words.
            if isinstance(error, torch.OutOfMemoryError) or any(
                words in str(error) for words in ("out of memory", "can't allocate memory", "not enough memory")
            ):
                raise MemoryError(first_line(error)) from None
            raise ModelError(f"the model's forward pass failed: {first_line(error)}") from error


def observe_kernels(run: Callable[[], object]) -> list[str]:
    """The kernels that really ran during ``run``. That a package is installed does not show that it is used."""
    modules = set()

    def note_call(frame: FrameType, event: str, _: object) -> None:
        if event == "call":
            modules.add(frame.f_globals.get("__name__"))

    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # Or the profiler announces itself on stderr.
    earlier = sys.getprofile()
    with torch.autograd.profiler.profile() as profile:
        sys.setprofile(note_call)
        try:
            run()
        finally:
            sys.setprofile(earlier)
    operators = {event.name for event in profile.function_events}
    ran = [label for name, label in _OPERATORS.items() if name in operators]
    return list(dict.fromkeys(ran + [label for name, label in _MODULES.items() if name in modules]))
