"""One block of memory for all of a node's keys and values."""

import mmap
import sys

import torch
from torch import Tensor

_MAPPED_BYTES = 1 << 18


class Room:
    """On a CPU it lies outside the heap.

    There, kept tensors would cut up the space that each layer's passing ones use again. The heap would then grow twice
    as fast as the cache, and the first touch of those new pages would take a seventh of an int8 request.
    """

    def __init__(self, values: int, like: Tensor) -> None:
        size = values * like.element_size()
        self._used = 0
        self._block = _mapped(size, like.dtype) if like.is_cpu and size >= _MAPPED_BYTES else like.new_empty(values)

    def copy_of(self, tensor: Tensor) -> Tensor:
        start, self._used = self._used, self._used + tensor.numel()
        return self._block[start : self._used].view(tensor.shape).copy_(tensor)


def _mapped(size: int, dtype: torch.dtype) -> Tensor:
    try:
        if sys.platform == "linux":  # Asking for all pages at once takes a third less than touching each.
            return torch.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_POPULATE), dtype=dtype)
        return torch.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), dtype=dtype)
    except OSError as error:
        raise MemoryError(str(error)) from None
