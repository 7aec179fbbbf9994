"""The fast engine for causal models: each token of a batch's prefix tree is computed once, in bounded passes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from decision.backends.local import Logits
from decision.backends.pytorch.fast.architecture import Architecture
from decision.backends.pytorch.fast.fan_pass import FanPass
from decision.backends.pytorch.fast.graphs import CudaRecorder, Graphs
from decision.backends.pytorch.fast.model import Decoder
from decision.backends.pytorch.fast.scan import FusedKernels, Kernels, TorchKernels, fused_kernels
from decision.backends.pytorch.fast.tree import Node, PrefixTree
from decision.backends.pytorch.fast.tree_pass import TreePass
from decision.backends.pytorch.fast.tuning import Tuning
from decision.backends.pytorch.hardware import trim_heap
from decision.backends.pytorch.kernels import inference
from decision.backends.pytorch.weights import Weights
from decision.core.seams import Runtime

_HEAD_ROWS = 8192  # Of the output matrix, converted to float32 at a time.
_TRIM_TOKENS = 16_384  # Evicted nodes leave holes in the heap, which would otherwise grow as large as the cache.


class FastEngine:
    def __init__(
        self,
        weights: Weights,
        config: Any,
        label_ids: Sequence[int],
        *,
        deterministic: bool = False,
        allow_slow: bool = False,
    ) -> None:
        placement, device = weights.placement, weights.placement.device
        self._weights = weights
        self._architecture = architecture = Architecture.of(config)
        experts = architecture.experts is not None
        self._tuning = tuning = Tuning.for_device(placement, experts=experts, deterministic=deterministic)
        kernels: Kernels | None = None
        if sizes := architecture.delta:
            fused = fused_kernels(device, allow_slow=allow_slow)
            kernels = FusedKernels(sizes, *fused) if fused else TorchKernels(sizes)
        self._decoder = Decoder(weights, config, kernels)
        # Float32, because bf16 rounding can tie close options.
        self._label_rows = weights.stored(self._decoder.head_name)[list(label_ids)].to(device, torch.float32)
        self.depth = len(architecture.linear_layers)
        # By how many layers were run, since a pass that stopped early leaves nothing for the later layers.
        self.trees: defaultdict[int, PrefixTree] = defaultdict(
            partial(PrefixTree, tuning.cache_bytes, tuning.pass_tokens, recurrent=kernels is not None)
        )
        slow = device.type == "cuda" and isinstance(kernels, TorchKernels)
        self.runtime = Runtime("fast", device.type, placement.precision, fast_kernels=not slow)
        self.tokens_computed = 0  # On the eager path.
        self.graphs = None
        if tuning.graphs:
            self.graphs = Graphs(self._fixed_logits, self._eager_logits, placement, CudaRecorder(device))
            probe = [[*label_ids, *label_ids, label] for label in label_ids[:3]]
            for _ in range(2):  # The second records a graph and compares it, so a fault shows before any request.
                self.label_logits(probe)

    def label_logits(self, sequences: Sequence[list[int]]) -> Logits:
        with self._running():
            return (self.graphs.label_logits if self.graphs else self._eager_logits)(sequences).numpy()

    def vocabulary_logits(self, sequences: Sequence[list[int]]) -> Logits:
        head = self._weights.stored(self._decoder.head_name)  # Only checks ask for this, so it is not kept loaded.
        with self._running():
            hidden = self._hidden(sequences, [self.depth])[:, 0].cpu()
            return torch.cat([hidden @ rows.float().T for rows in head.split(_HEAD_ROWS)], dim=1).numpy()

    def hidden_states(self, sequences: Sequence[list[int]], layers: Sequence[int]) -> Logits:
        """[sequences, layers, width] at each last token, numbered as transformers numbers them: 1 to ``depth``.

        The forward stops at the deepest of ``layers``.
        """
        with self._running():
            return self._hidden(sequences, layers).cpu().numpy()

    @contextmanager
    def _running(self) -> Iterator[None]:
        device = self._weights.placement.device
        with inference(), torch.cuda.device(device) if device.type == "cuda" else nullcontext():
            yield

    def _fixed_logits(self, run: FanPass) -> Tensor:
        return self._decoder.forward(run, [self.depth])[:, 0] @ self._label_rows.T

    def _eager_logits(self, sequences: Sequence[list[int]]) -> Tensor:
        return (self._hidden(sequences, [self.depth])[:, 0] @ self._label_rows.T).cpu()

    def _hidden(self, sequences: Sequence[list[int]], layers: Sequence[int]) -> Tensor:
        tree = self.trees[max(layers)]
        architecture = replace(self._architecture, linear_layers=self._architecture.linear_layers[: max(layers)])
        before = self.tokens_computed
        try:
            ends = [tree.add(sequence) for sequence in sequences]
            waiting = Counter(ends)
            hidden: dict[Node, Tensor] = {}
            for nodes in self._passes(tree.pending(waiting)):
                run = TreePass(nodes, waiting, architecture, self._weights.placement, self._tuning)
                hidden.update(zip(run.answered, self._decoder.forward(run, layers), strict=True))
                self.tokens_computed += len(run.tokens)
                for node in nodes:
                    tree.remember(node, run.memory_of(node))
                for end in run.answered:
                    for _ in range(waiting[end]):
                        tree.release(end)
        except BaseException:
            tree.clear()  # Half-built paths would never be released, and after MemoryError the room is needed.
            raise
        if self.runtime.device == "cpu" and self.tokens_computed // _TRIM_TOKENS > before // _TRIM_TOKENS:
            trim_heap()
        return torch.stack([hidden[end] for end in ends])

    def _passes(self, nodes: list[Node]) -> Iterator[list[Node]]:
        taken: list[Node] = []
        tokens = 0
        for node in nodes:
            if tokens + len(node) > self._tuning.pass_tokens or len(taken) == self._tuning.pass_nodes:
                yield taken
                taken, tokens = [], 0
            taken.append(node)
            tokens += len(node)
        yield taken
