"""CUDA graphs for small batches, whose time would otherwise go on launching kernels."""

import logging
from collections.abc import Callable, Sequence
from typing import TypeAlias

import torch
from torch import Tensor

from decision.backends.pytorch.attention import fixed_shapes
from decision.backends.pytorch.fast.fan_pass import Bucket, FanPass, pack
from decision.backends.pytorch.hardware import Placement
from decision.support.errors import first_line
from decision.support.turns import giving_way_to

logger = logging.getLogger(__name__)

Forward: TypeAlias = Callable[[Tensor], Tensor]  # From a bucket's packed input to label logits.
Recorder: TypeAlias = Callable[[Forward, Tensor], Forward]  # Gives a replay, for inputs of the example's shape.

_MOST_GRAPHS = 96
# In probability. A replay runs the very kernels of its unrecorded pass.
_MOST_FROM_UNRECORDED = 0.02
# The tree's pass sums in another order, which in bf16 can move a close call this far. A fault does so again and again.
_MOST_FROM_TREE, _MOST_MISSES = 0.1, 3


class CudaRecorder:
    """Graphs share one memory pool. Any order is safe, as each replay's result is copied out before the next."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._pool = torch.cuda.graph_pool_handle()
        self._stream = torch.cuda.Stream(device)

    def __call__(self, forward: Forward, example: Tensor) -> Forward:
        source, graph = example.to(self._device), torch.cuda.CUDAGraph()
        self._stream.wait_stream(torch.cuda.current_stream(self._device))
        with torch.cuda.stream(self._stream):
            for _ in range(2):  # Triton compiles and tunes on first use, which a capture does not allow.
                forward(source)
        self._stream.synchronize()
        with torch.cuda.graph(graph, pool=self._pool, stream=self._stream):
            result = forward(source)

        def replay(packed: Tensor) -> Tensor:
            source.copy_(packed)
            graph.replay()
            return result.cpu()

        return replay


class Graphs:
    """A bucket is recorded when it comes a second time, and used only once it has agreed with the eager path."""

    def __init__(
        self,
        fixed: Callable[[FanPass], Tensor],
        eager: Callable[[Sequence[list[int]]], Tensor],
        placement: Placement,
        recorder: Recorder,
    ) -> None:
        self._fixed, self._eager, self._placement, self._recorder = fixed, eager, placement, recorder
        self._seen: set[Bucket] = set()
        self.recorded: dict[Bucket, Forward] = {}
        self.dropped = False
        self._misses = 0  # In a row.

    def label_logits(self, sequences: Sequence[list[int]]) -> Tensor:
        packed = None if self.dropped else pack(sequences)
        if packed is None:
            return self._eager(sequences)
        bucket, tokens = packed[0], torch.tensor(packed[1])
        if bucket in self.recorded:
            return self.recorded[bucket](tokens)
        expected = self._eager(sequences)
        if bucket in self._seen and len(self.recorded) < _MOST_GRAPHS:
            self._record(bucket, tokens, expected)
        self._seen.add(bucket)
        return expected

    def _record(self, bucket: Bucket, tokens: Tensor, from_tree: Tensor) -> None:
        def forward(packed: Tensor) -> Tensor:
            with fixed_shapes(), giving_way_to(None):  # Or the graph would record the other work too.
                return self._fixed(FanPass(bucket, packed, self._placement.dtype))

        try:
            unrecorded = forward(tokens.to(self._placement.device)).cpu()
            replay = self._recorder(forward, tokens)
            replayed = replay(tokens).softmax(1)
        except RuntimeError as error:
            self._drop(f"recording one failed: {first_line(error)}")
            return
        own_gap, gap = (float((replayed - each.softmax(1)).abs().max()) for each in (unrecorded, from_tree))
        self._misses = 0 if gap <= _MOST_FROM_TREE else self._misses + 1
        if not own_gap <= _MOST_FROM_UNRECORDED or self._misses == _MOST_MISSES:  # NaN too.
            self._drop(f"one differed from the eager path by {max(own_gap, gap):.3f} in probability.")
        elif not self._misses:  # Or else the bucket's next request tries again.
            self.recorded[bucket] = replay

    def _drop(self, cause: str) -> None:
        logger.warning("CUDA graphs are off, so small requests will be slower: %s", cause)
        self.dropped = True
        self.recorded.clear()
