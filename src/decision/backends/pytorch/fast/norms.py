"""RMS normalisation and rotary positions."""

from functools import cache

import torch
from torch import Tensor

from decision.backends.pytorch.compiled import rows as kernels
from decision.backends.pytorch.compiled.launch import takes
from decision.backends.pytorch.fast.specs import NormSpec, RotarySpec
from decision.backends.pytorch.weights import Weights


class RmsNorm:
    def __init__(self, weights: Weights, name: str | None, spec: NormSpec) -> None:
        """One with no ``name`` has no scale."""
        self._scale = weights.tensor(f"{name}.weight", torch.float32) + spec.offset if name else None
        self._epsilon = spec.epsilon

    def __call__(self, x: Tensor) -> Tensor:
        """Over the last axis, in float32."""
        if takes(x):
            return kernels.rms_norm(x, self._scale, self._epsilon)
        wide = x.float()
        if x.is_cuda:  # One kernel there, but more passes over the data than ours on a CPU.
            return torch.rms_norm(wide, x.shape[-1:], self._scale, self._epsilon).to(x.dtype)
        length: Tensor = torch.linalg.vector_norm(wide, dim=-1, keepdim=True)
        inverse = length.square_().div_(x.shape[-1]).add_(self._epsilon).rsqrt_()
        return (wide * inverse if self._scale is None else (wide * inverse).mul_(self._scale)).to(x.dtype)


@cache
def _on_device(values: tuple[float, ...], device: torch.device) -> Tensor:
    return torch.tensor(values, device=device)  # Once, since a CUDA graph cannot record a copy from the host.


def rotation_at(spec: RotarySpec, positions: Tensor, in_long: Tensor | None, dtype: torch.dtype) -> Tensor:
    """Cosines and sines [2, rows, 1, frequencies], for positions [rows] or, on an image's grid, [rows, 3].

    ``in_long`` [rows] marks those of prompts that take the long frequencies.
    """
    frequencies = _on_device(spec.frequencies, positions.device)
    if in_long is not None:
        frequencies = _on_device(spec.long_frequencies, positions.device).where(in_long[:, None], frequencies)
    by_frequency = positions[:, None] if positions.ndim == 1 else positions[:, list(spec.axes)]
    angles = (by_frequency.float() * frequencies)[:, None]
    return (torch.stack([angles.cos(), angles.sin()]) * spec.scale).to(dtype)


def rotate_(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Rotate [tokens, heads, width] in place. Channels past the rotated width are left as they are."""
    if takes(x):
        return kernels.rotate_(x, cos, sin)
    half = cos.shape[-1]
    first, second = x[..., :half], x[..., half : 2 * half]
    from_first = first * sin
    first.mul_(cos).addcmul_(second, sin, value=-1)
    torch.addcmul(from_first, second, cos, out=second)
    return x
