"""The conditions that every forward pass runs under, and observing which kernels it used."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType

import torch
from packaging.version import Version
from torch.nn.attention import SDPBackend, sdpa_kernel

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
_PACKAGES = {"fla": "flash-linear-attention", "causal_conv1d": "causal-conv1d"}


def attention_kernels(torch_version: str) -> list[SDPBackend]:
    """Before 2.14.1 the memory-efficient kernel is wrong for masked attention over expanded keys (pytorch#191937)."""
    kernels = [SDPBackend.FLASH_ATTENTION, SDPBackend.MATH]
    return [*kernels, SDPBackend.EFFICIENT_ATTENTION] if Version(torch_version) >= Version("2.14.1") else kernels


_ATTENTION_KERNELS = attention_kernels(torch.__version__)


def fixed_shapes() -> AbstractContextManager[object]:
    """Also allow cuDNN's attention, which is fused under a mask too, but takes a long time to plan each new shape."""
    return sdpa_kernel([*_ATTENTION_KERNELS, SDPBackend.CUDNN_ATTENTION])


@contextmanager
def inference() -> Iterator[None]:
    """No gradients, only trusted attention kernels, and a full device reported as MemoryError."""
    with torch.inference_mode(), sdpa_kernel(_ATTENTION_KERNELS):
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
    packages = set()

    def note_call(frame: FrameType, event: str, _: object) -> None:
        if event == "call":
            packages.add(str(frame.f_globals.get("__name__")).partition(".")[0])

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
    return list(dict.fromkeys(ran + [label for name, label in _PACKAGES.items() if name in packages]))
