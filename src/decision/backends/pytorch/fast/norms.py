"""RMS normalisation and rotary positions."""

from functools import cache

import torch
from torch import Tensor

from decision.backends.pytorch.fast.specs import NormSpec, RotarySpec
from decision.backends.pytorch.weights import Weights


class RmsNorm:
    def __init__(self, weights: Weights, name: str, spec: NormSpec) -> None:
        self._scale, self._epsilon = weights.tensor(f"{name}.weight", torch.float32) + spec.offset, spec.epsilon

    def __call__(self, x: Tensor) -> Tensor:
        """Over the last axis, in float32."""
        wide = x.float()
        if x.is_cuda:  # One kernel there, but more passes over the data than ours on a CPU.
            return torch.rms_norm(wide, self._scale.shape, self._scale, self._epsilon).to(x.dtype)
        length: Tensor = torch.linalg.vector_norm(wide, dim=-1, keepdim=True)
        inverse = length.square_().div_(x.shape[-1]).add_(self._epsilon).rsqrt_()
        return (wide * inverse).mul_(self._scale).to(x.dtype)


@cache
def _frequencies(spec: RotarySpec, device: torch.device) -> Tensor:
    return torch.tensor(spec.frequencies, device=device)  # Once, since a CUDA graph cannot record a copy from the host.


def rotation_at(spec: RotarySpec, positions: Tensor, dtype: torch.dtype) -> Tensor:
    """Cosines and sines [2, rows, 1, frequencies], for positions [rows] or, on an image's grid, [rows, 3]."""
    by_frequency = positions[:, None] if positions.ndim == 1 else positions[:, list(spec.axes)]
    angles = by_frequency[:, None].float() * _frequencies(spec, positions.device)
    return (torch.stack([angles.cos(), angles.sin()]) * spec.scale).to(dtype)


def rotate_(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Rotate [tokens, heads, width] in place. Channels past the rotated width are left as they are."""
    half = cos.shape[-1]
    first, second = x[..., :half], x[..., half : 2 * half]
    from_first = first * sin
    first.mul_(cos).addcmul_(second, sin, value=-1)
    torch.addcmul(from_first, second, cos, out=second)
    return x
