"""The fast engine for causal models: each token of a batch's prefix tree is computed once, in bounded passes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from decision.backends.local import Logits
from decision.backends.pytorch.fast.forward_pass import ForwardPass
from decision.backends.pytorch.fast.model import Decoder
from decision.backends.pytorch.fast.tree import Node, PrefixTree
from decision.backends.pytorch.kernels import inference
from decision.backends.pytorch.weights import Weights
from decision.core.seams import Runtime

_HEAD_ROWS = 8192  # Of the output matrix, converted to float32 at a time.


@dataclass(frozen=True)
class Budget:
    pass_tokens: int = 768
    pass_nodes: int = 48  # Each may hold a recurrent state until its pass ends.
    cache_bytes: int = 512 * 2**20


class FastEngine:
    def __init__(
        self,
        weights: Weights,
        config: Any,
        label_ids: Sequence[int],
        budget: Budget | None = None,
        *,
        deterministic: bool = False,
        allow_slow: bool = False,
    ) -> None:
        placement = weights.placement
        on_gpu = placement.device.type == "cuda"
        self._budget = budget or (Budget(4096, 64, 2 * 2**30) if on_gpu else Budget())
        self._weights = weights
        self._decoder = Decoder(weights, config)
        # Float32, because bf16 rounding can tie close options.
        self._label_rows = weights.stored(self._decoder.head_name)[list(label_ids)].to(placement.device, torch.float32)
        recurrent = self._decoder.architecture.delta is not None
        self.depth = len(self._decoder.architecture.linear_layers)
        # By how many layers were run, since a pass that stopped early leaves nothing for the later layers.
        self.trees: defaultdict[int, PrefixTree] = defaultdict(
            partial(PrefixTree, self._budget.cache_bytes, self._budget.pass_tokens, recurrent=recurrent)
        )
        self.runtime = Runtime("fast", placement.device.type, placement.precision, not (on_gpu and recurrent))
        self.tokens_computed = 0

    def label_logits(self, sequences: Sequence[list[int]]) -> Logits:
        with inference():
            return (self._hidden(sequences, [self.depth])[:, 0] @ self._label_rows.T).cpu().numpy()

    def vocabulary_logits(self, sequences: Sequence[list[int]]) -> Logits:
        head = self._weights.stored(self._decoder.head_name)  # Only checks ask for this, so it is not kept loaded.
        with inference():
            hidden = self._hidden(sequences, [self.depth])[:, 0].cpu()
            return torch.cat([hidden @ rows.float().T for rows in head.split(_HEAD_ROWS)], dim=1).numpy()

    def hidden_states(self, sequences: Sequence[list[int]], layers: Sequence[int]) -> Logits:
        """[sequences, layers, width] at each last token, numbered as transformers numbers them: 1 to ``depth``.

        The forward stops at the deepest of ``layers``.
        """
        with inference():
            return self._hidden(sequences, layers).cpu().numpy()

    def _hidden(self, sequences: Sequence[list[int]], layers: Sequence[int]) -> Tensor:
        tree = self.trees[max(layers)]
        whole = self._decoder.architecture
        architecture = replace(whole, linear_layers=whole.linear_layers[: max(layers)])
        try:
            ends = [tree.add(sequence) for sequence in sequences]
            waiting = Counter(ends)
            hidden: dict[Node, Tensor] = {}
            for nodes in self._passes(tree.pending(waiting)):
                run = ForwardPass(nodes, waiting, architecture, self._weights.placement)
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
        return torch.stack([hidden[end] for end in ends])

    def _passes(self, nodes: list[Node]) -> Iterator[list[Node]]:
        taken: list[Node] = []
        tokens = 0
        for node in nodes:
            if tokens + len(node) > self._budget.pass_tokens or len(taken) == self._budget.pass_nodes:
                yield taken
                taken, tokens = [], 0
            taken.append(node)
            tokens += len(node)
        yield taken
