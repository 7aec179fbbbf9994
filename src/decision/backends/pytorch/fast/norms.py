"""RMS normalisation and rotary positions."""

from typing import Any

import torch
from torch import Tensor


def rms_norm(x: Tensor, scale: Tensor, epsilon: float) -> Tensor:
    """Over the last axis, in float32. ``scale`` is float32."""
    wide = x.float()
    if x.is_cuda:  # One kernel there, but more passes over the data than ours on a CPU.
        return torch.rms_norm(wide, scale.shape, scale, epsilon).to(x.dtype)
    length: Tensor = torch.linalg.vector_norm(wide, dim=-1, keepdim=True)
    inverse = length.square_().div_(x.shape[-1]).add_(epsilon).rsqrt_()
    return (wide * inverse).mul_(scale).to(x.dtype)


class Rotary:
    def __init__(self, text_config: Any, head_width: int, device: torch.device) -> None:
        parameters = text_config.rope_parameters
        if parameters["rope_type"] == "default":
            width = int(head_width * parameters.get("partial_rotary_factor", 1.0))
            frequencies, self._scale = 1.0 / parameters["rope_theta"] ** (torch.arange(0, width, 2) / width), 1.0
        else:
            from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

            frequencies, self._scale = ROPE_INIT_FUNCTIONS[parameters["rope_type"]](text_config)
        self._frequencies = frequencies.to(device)

    def at(self, positions: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """Cosines and sines, each [tokens, 1, rotated width / 2]."""
        angles = positions[:, None, None].float() * self._frequencies
        return (angles.cos() * self._scale).to(dtype), (angles.sin() * self._scale).to(dtype)


def rotate_(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Rotate [tokens, heads, width] in place. Channels past the rotated width are left as they are."""
    half = cos.shape[-1]
    first, second = x[..., :half], x[..., half : 2 * half]
    from_first = first * sin
    first.mul_(cos).addcmul_(second, sin, value=-1)
    torch.addcmul(from_first, second, cos, out=second)
    return x
