"""One pass through the model: some nodes' tokens as unpadded rows, and the memory that the pass writes for them."""

from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from decision.backends.pytorch.fast.architecture import Architecture
from decision.backends.pytorch.fast.tree import Memory, Node
from decision.backends.pytorch.fast.visibility import Group, plan_attention
from decision.backends.pytorch.hardware import Placement


class ForwardPass:
    def __init__(
        self, nodes: Sequence[Node], ends: Collection[Node], architecture: Architecture, placement: Placement
    ) -> None:
        """``nodes`` are in depth-first order, and an answer is read at the last token of those in ``ends``."""
        device = placement.device
        self.nodes = nodes
        self.lengths = [len(node) for node in nodes]
        self.tokens = torch.from_numpy(np.concatenate([node.tokens for node in nodes])).to(device)
        self.positions = torch.cat([torch.arange(node.start, node.start + len(node)) for node in nodes]).to(device)
        self.answered = [node for node in nodes if node in ends]
        last_rows = [stop - 1 for node, stop in zip(nodes, accumulate(self.lengths), strict=True) if node in ends]
        self.answer_rows = torch.tensor(last_rows, dtype=torch.long, device=device)

        self._like = torch.empty(0, dtype=placement.dtype, device=device)
        self._block_rows = 1024 if device.type == "cuda" else 96
        layers = architecture.linear_layers.count(False)
        self.keys_values = {
            node: self._like.new_empty(layers, 2, architecture.kv_heads, len(node), architecture.head_width)
            for node in nodes
        }
        # A state is megabytes a layer, and no prompt is likely to continue from where another ends.
        self.states: dict[Node, list[tuple[Tensor, Tensor]]] = {node: [] for node in nodes if node.children}

    @cached_property
    def all_queries(self) -> list[Group]:
        return plan_attention([(node, len(node)) for node in self.nodes], self._block_rows, self._like)

    @cached_property
    def answer_queries(self) -> list[Group]:
        return plan_attention([(node, 1) for node in self.answered], self._block_rows, self._like)

    def keys_values_of(self, node: Node) -> Tensor:
        if node in self.keys_values:
            return self.keys_values[node]
        assert node.memory is not None
        return node.memory.keys_values

    def states_before(self, node: Node, layer: int) -> tuple[Tensor, Tensor] | None:
        """The convolution and recurrent states that the node's first token meets in a linear layer."""
        parent = node.parent
        if parent is None:
            return None
        if parent in self.states:
            return self.states[parent][layer]
        assert parent.memory is not None
        assert parent.memory.states is not None
        return parent.memory.states[layer]

    def memory_of(self, node: Node) -> Memory:
        return Memory(self.keys_values[node], self.states.get(node))
