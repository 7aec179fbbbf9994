"""FP8 layers: e4m3 values with a scale for each row, by torchao's arithmetic."""

import logging
from collections.abc import Iterator
from importlib.util import find_spec

import torch
from torch import Tensor
from torch.nn import functional

from decision.backends.pytorch.hardware import Placement
from decision.backends.pytorch.quantized.layer import SMALLEST_RANGE, QuantizedLinear, Rounded
from decision.support.extras import missing_extra

E4M3 = torch.float8_e4m3fn
_LARGEST = torch.finfo(E4M3).max
_CPU_BLOCK = 2**20  # Weights widened at a time. A whole large layer would leave the cache, and fault in fresh pages.


def round_to_fp8(x: Tensor) -> Rounded:
    """Scales are worked out in the tensor's own type, as torchao's are. Only float16 is too narrow for that."""
    x = x.float() if x.dtype == torch.float16 else x
    scales = (x.abs().amax(dim=-1, keepdim=True).clamp_(min=SMALLEST_RANGE) / _LARGEST).float()
    return Rounded((x.float() / scales).clamp_(-_LARGEST, _LARGEST).to(E4M3), scales)


def widen(values: Tensor) -> Tensor:
    """``values.float()`` for finite e4m3 values, which on a CPU takes ten times as long as this.

    Moved 7 bits to the left, with the sign's second copy cleared, e4m3's bits are those of float16's value / 256.
    """
    return values.view(torch.int8).short().mul_(128).bitwise_and_(~0x4000).view(torch.float16).float().mul_(256)


def has_fp8_kernels(placement: Placement) -> bool:
    """torchao's per-row products need bf16, and an NVIDIA GPU of compute capability 8.9."""
    on_nvidia = placement.device.type == "cuda" and torch.version.hip is None
    return on_nvidia and placement.precision == "bf16" and torch.cuda.get_device_capability(placement.device) >= (8, 9)


def require_torchao() -> None:
    if find_spec("torchao") is None:
        raise missing_extra("fp8", "FP8 on this GPU")


class Fp8WeightLinear(QuantizedLinear):
    """The weights stay in 8 bits, and are widened for the length of each product."""

    def __init__(self, rounded: Rounded, bias: Tensor | None, like: Tensor) -> None:
        super().__init__(bias, like)
        self.values, self.scales = rounded

    def forward(self, x: Tensor) -> Tensor:
        parts = [functional.linear(x, widen(values).mul_(scales).to(x.dtype)) for values, scales in self._blocks()]
        return self._biased(torch.cat(parts, dim=-1))

    def _blocks(self) -> Iterator[tuple[Tensor, Tensor]]:
        rows = max(1, _CPU_BLOCK // self.values.shape[1]) if self.values.is_cpu else len(self.values)
        return zip(self.values.split(rows), self.scales.split(rows), strict=True)

    def _biased(self, product: Tensor) -> Tensor:
        return product if self.bias is None else product.add_(self.bias)


class EmulatedFp8Linear(Fp8WeightLinear):
    """A GPU's FP8 product: both sides rounded, summed in float32, then scaled."""

    def forward(self, x: Tensor) -> Tensor:
        values, scales = round_to_fp8(x)
        tokens = widen(values)
        product = torch.cat([functional.linear(tokens, widen(block)) for block, _ in self._blocks()], dim=-1)
        return self._biased(product.mul_(scales).mul_(self.scales[:, 0])).to(x.dtype)


class TorchaoFp8Linear(QuantizedLinear):
    """Run only on torch's CPU kernel so far, never on a GPU. Takes our rounded weights, so that none rounds twice."""

    def __init__(self, rounded: Rounded, bias: Tensor | None, like: Tensor) -> None:
        super().__init__(bias, like)
        logging.getLogger("torchao").setLevel(logging.ERROR)  # Its import warns of extensions that we do not use.
        from torchao.float8.inference import Float8MMConfig
        from torchao.quantization import Float8Tensor, PerRow
        from torchao.quantization.quantize_.common import KernelPreference
        from torchao.quantization.quantize_.workflows import QuantizeTensorToFloat8Kwargs

        activations = QuantizeTensorToFloat8Kwargs(
            E4M3, PerRow(), hp_value_lb=SMALLEST_RANGE, kernel_preference=KernelPreference.TORCH
        )
        with torch.inference_mode():  # A tensor subclass that was made outside it cannot be transposed inside it.
            self.matrix = Float8Tensor(
                *rounded,
                block_size=[1, rounded.values.shape[1]],
                # Fast accumulation drops bits that the emulation keeps, and can crash cuBLAS in CUDA 12.9.
                mm_config=Float8MMConfig(use_fast_accum=False),
                act_quant_kwargs=activations,
                kernel_preference=KernelPreference.TORCH,
                dtype=like.dtype,
            )

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x.contiguous(), self.matrix, self.bias)
