"""The prefix tree: a batch's prompts and recent ones, sharing every run of equal tokens that they start with.

It is also the cache. A node that no waiting prompt passes through is idle, and idle nodes go, least recently used
first, whenever the tree is over its size.
"""

from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from decision.backends.pytorch.fast.room import Room

_NODE_OVERHEAD = 1024  # Bytes, roughly, for the Python objects.
_NEARLY = 0.875


@dataclass(frozen=True)
class Memory:
    """What the model made of one node's tokens."""

    keys_values: dict[int, Tensor]  # By attention layer: [2, kv heads, tokens, head width], all in one Room
    # By linear layer, its convolution and recurrent states after the last token. None when they were not kept.
    states: dict[int, tuple[Tensor, Tensor]] | None

    @property
    def size(self) -> int:
        return self._room_bytes + sum(each.nbytes for each in chain(*(self.states or {}).values()))

    @property
    def _room_bytes(self) -> int:
        return next((each.untyped_storage().nbytes() for each in self.keys_values.values()), 0)

    def keys_values_in(self, tokens: slice) -> dict[int, Tensor]:
        """A part that is nearly the whole stays where it is, as when a new state shares only its first words."""
        parts = {layer: each[:, :, tokens] for layer, each in self.keys_values.items()}
        if sum(each.nbytes for each in parts.values()) >= _NEARLY * self._room_bytes:
            return parts
        room = Room(sum(each.numel() for each in parts.values()), next(iter(parts.values())))
        return {layer: room.copy_of(each) for layer, each in parts.items()}


@dataclass(eq=False)
class Node:
    tokens: NDArray[np.int64]
    start: int  # The first token's position in any prompt that passes through.
    parent: "Node | None"  # None for a prompt's first node.
    children: dict[int, "Node"] = field(default_factory=dict)  # By first token.
    memory: Memory | None = None
    users: int = 0  # Waiting prompts that pass through or end here.

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def stop(self) -> int:
        return self.start + len(self.tokens)

    def path(self) -> list["Node"]:
        """From the prompt's first node to this one."""
        nodes = [self]
        while (parent := nodes[-1].parent) is not None:
            nodes.append(parent)
        return nodes[::-1]

    @property
    def size(self) -> int:
        return _NODE_OVERHEAD + self.tokens.nbytes + (self.memory.size if self.memory else 0)


class PrefixTree:
    def __init__(self, most_bytes: int, longest_node: int, *, recurrent: bool) -> None:
        self.most_bytes = most_bytes
        self.size = 0
        self._longest_node = longest_node
        self._recurrent = recurrent
        self._first: dict[int, Node] = {}
        self._idle: OrderedDict[Node, None] = OrderedDict()  # Children come before their parents.

    def add(self, sequence: Sequence[int], unbroken: Sequence[range] = ()) -> Node:
        """The node that ends with the sequence's last token. Its path stays in the tree until ``release``.

        No node is cut for its length inside one of the ``unbroken`` spans, whose tokens must be computed together.
        """
        tokens = np.array(sequence, np.int64)
        node, at = None, 0
        while at < len(tokens):
            stop = at + self._longest_node
            stop = next((span.stop for span in unbroken if span.start < stop < span.stop), stop)
            node = self._step(node, tokens[at:stop], at)
            at += len(node)
        assert node is not None
        if node.memory is not None and len(node) > 1:
            self._split(node, len(node) - 1)  # An answer needs its own position run again, and only that.
        for each in node.path():
            each.users += 1
            self._idle.pop(each, None)
        return node

    def pending(self, ends: Iterable[Node]) -> list[Node]:
        """The nodes to compute for an answer at each of ``ends``, depth first."""
        paths = sorted((end.path() for end in ends), key=lambda path: [int(node.tokens[0]) for node in path])
        needed = set()
        for path in paths:
            needed.add(path[-1])
            for child, node in zip(path[:0:-1], path[-2::-1], strict=True):
                if node.memory is None or (self._recurrent and child in needed and node.memory.states is None):
                    needed.add(node)
        return list(dict.fromkeys(node for path in paths for node in path if node in needed))

    def remember(self, node: Node, memory: Memory) -> None:
        self._replace_memory(node, memory)
        # Along a long state, only the last recurrent states are worth their room once the tree is full.
        earlier = node.parent and node.parent.parent
        if earlier is not None and earlier.memory and len(earlier.children) == 1 and self.size > self.most_bytes:
            self._replace_memory(earlier, Memory(earlier.memory.keys_values, None))

    def _replace_memory(self, node: Node, memory: Memory) -> None:
        self.size -= node.size
        node.memory = memory
        self.size += node.size

    def release(self, end: Node) -> None:
        for node in reversed(end.path()):
            node.users -= 1
            if not node.users:
                self._idle[node] = None
        while self.size > self.most_bytes and self._idle:
            oldest, _ = self._idle.popitem(last=False)
            del self._siblings(oldest.parent)[int(oldest.tokens[0])]
            self.size -= oldest.size
            oldest.memory = None

    def clear(self) -> None:
        nodes = list(self._first.values())
        for node in nodes:  # Parents and children refer to each other, so their tensors would wait for the collector.
            node.memory = None
            nodes += node.children.values()
        self._first, self._idle, self.size = {}, OrderedDict(), 0

    def _siblings(self, parent: Node | None) -> dict[int, Node]:
        return self._first if parent is None else parent.children

    def _step(self, parent: Node | None, tokens: NDArray[np.int64], start: int) -> Node:
        """The child of ``parent`` that holds as many of ``tokens`` as one node can."""
        siblings = self._siblings(parent)
        node = siblings.get(int(tokens[0]))
        if node is None:
            node = siblings[int(tokens[0])] = Node(tokens.copy(), start, parent)
            self.size += node.size
            return node
        overlap = min(len(node), len(tokens))
        differing = np.flatnonzero(node.tokens[:overlap] != tokens[:overlap])
        shared = int(differing[0]) if len(differing) else overlap
        return node if shared == len(node) else self._split(node, shared)

    def _split(self, node: Node, at: int) -> Node:
        """Move the first ``at`` tokens into a new parent, which is returned. ``node`` still ends where it did."""
        self.size -= node.size
        head = Node(node.tokens[:at].copy(), node.start, node.parent, {int(node.tokens[at]): node}, users=node.users)
        self._siblings(node.parent)[int(head.tokens[0])] = head
        node.tokens, node.start, node.parent = node.tokens[at:].copy(), node.start + at, head
        if memory := node.memory:
            # Keys and values can be cut anywhere. A recurrent state exists only where it was kept.
            head.memory = Memory(memory.keys_values_in(slice(at)), None)
            node.memory = Memory(memory.keys_values_in(slice(at, None)), memory.states)
        self.size += head.size + node.size
        return head
