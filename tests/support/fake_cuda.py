"""Tensors that have a shape and claim to be on a GPU, but hold nothing. Mixing devices or reading a value fails."""

from contextlib import contextmanager

import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

CUDA, META = torch.device("cuda:0"), torch.device("meta")
# These ask the real device before they reach the fake one, which a build without CUDA cannot answer.
_GUARDED = {"__getitem__", "__setitem__", "contiguous", "copy_", "to", "new_tensor", "__invert__", "__and__"}


class _AsMeta(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function.__name__ not in _GUARDED:
            return function(*args, **kwargs or {})
        moved = _relabel((args, kwargs), CUDA, META)
        args, kwargs = tree_map(lambda each: META if _is_cuda(each) else each, (args, kwargs or {}))
        result = function(*args, **kwargs)
        if isinstance(result, torch.Tensor) and not isinstance(result, FakeTensor):
            result = torch.empty(result.shape, dtype=result.dtype, device=result.device)
        _relabel((moved, result), META, CUDA)
        return result


def _is_cuda(value):
    return isinstance(value, torch.device) and value.type == "cuda"


def _relabel(values, old, new):
    found = [each for each in tree_leaves(values) if isinstance(each, FakeTensor) and each.fake_device == old]
    for each in found:
        each.fake_device = new
    return found


@contextmanager
def fake_cuda():
    with FakeTensorMode(allow_non_fake_inputs=True), _AsMeta():
        yield
