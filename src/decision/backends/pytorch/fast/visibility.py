"""Which keys each query of a tree pass may see, arranged so that attention needs few calls and small masks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from decision.backends.pytorch.compiled.attention import Sight, Span
from decision.backends.pytorch.fast.specs import ImageSight
from decision.backends.pytorch.fast.tree import Node
from decision.backends.pytorch.fast.tuning import Tuning

_FEWEST_ROWS = 16  # Fewer queries than this cost no less, since the keys must be read all the same.


@dataclass(frozen=True)
class Reach:
    """How far along its own prompt a query sees."""

    window: int | None = None
    image_sight: ImageSight = "behind"
    # By node, the positions of its images. None may be cut by a node's end.
    images: Mapping[Node, Sequence[range]] = field(default_factory=dict, compare=False)

    def bounds(self, node: Node, count: int) -> NDArray[np.int64]:
        """[2, count]: for each of the node's last tokens, the first and the last position that it sees."""
        own = np.arange(node.stop - count, node.stop)
        first, last = (own - self.window + 1).clip(0) if self.window else np.zeros_like(own), own.copy()
        for image in self.images.get(node, ()) if self.image_sight != "behind" else ():
            inside = (own >= image.start) & (own < image.stop)
            last[inside] = image.stop - 1
            if self.image_sight == "all":
                first[inside] = first[inside].clip(max=image.start)
        return np.stack([first, last])


CAUSAL = Reach()


@dataclass(frozen=True)
class Block:
    """One attention call."""

    rows: slice  # Of its group's queries.
    keys: slice  # Of its group's near keys.
    mask: Tensor | None  # [rows, keys], added to the scores. None: each row sees all keys up to its own, the last ones.


@dataclass
class Group:
    """Consecutive queries that share their keys."""

    far: list[Node]  # Long ancestors of them all, which need no mask.
    columns: dict[Node, int] = field(default_factory=dict)  # The near nodes, and where each one's keys start.
    width: int = 0
    members: list[tuple[Node, NDArray[np.int64]]] = field(default_factory=list)  # Each with its queries' bounds.
    blocks: list[Block] = field(default_factory=list)

    @property
    def rows(self) -> int:
        return sum(bounds.shape[1] for _, bounds in self.members)


def plan_attention(
    queries: Sequence[tuple[Node, int]],
    tuning: Tuning,
    is_far: Callable[[Node], bool],
    like: Tensor,
    reach: Reach = CAUSAL,
) -> list[Group]:
    """``queries`` gives, depth first, each node and how many of its last tokens ask. Masks take ``like``'s type."""
    groups: list[Group] = []
    for node, count in queries:
        bounds = reach.bounds(node, count)
        earliest, latest = bounds[0].min(), bounds[0].max()  # Of the positions at which its queries start to see.
        path = [each for each in node.path() if each.stop > earliest]
        far = [each for each in path if is_far(each) and each.start >= latest]
        group = groups[-1] if groups and groups[-1].far == far else None
        # Deep in a long state a mask would be large, so there each branch is a line of its own.
        allowed = 0 if tuning.unmasked_lines and node.stop > tuning.pass_tokens else tuning.group_waste
        if group is None or _hidden(group, path) * max(count, _FEWEST_ROWS) > allowed:
            groups.append(group := Group(far))
        for each in path:
            if each not in group.columns and each not in far:
                group.columns[each] = group.width
                group.width += len(each)
        group.members.append((node, bounds))
    for group in groups:
        group.blocks = _blocks(group, tuning, like, causal=reach == CAUSAL)
    return groups


def plan_spans(queries: Sequence[tuple[Node, int]], reach: Reach, group: int) -> tuple[list[Node], Sight]:
    """For the compiled kernel: the nodes whose keys are read, and by which queries. ``group`` heads share keys."""
    spans, row = dict[Node, Span](), 0
    for node, count in queries:
        for each in node.path():
            span = spans.get(each, Span(each.start, len(each), row, row))
            assert span.stop_query == row  # Depth first, a node's descendants are consecutive.
            spans[each] = span._replace(stop_query=row + count)
        row += count
    bounds = np.concatenate([reach.bounds(node, count) for node, count in queries], axis=1)
    return list(spans), Sight(list(spans.values()), bounds, group)


def _hidden(group: Group, path: list[Node]) -> int:
    return group.width - sum(len(each) for each in path if each in group.columns)


def _blocks(group: Group, tuning: Tuning, like: Tensor, *, causal: bool) -> list[Block]:
    columns, members = group.columns, group.members
    # For each query, the first position that it sees, and the last column. Ancestors' columns come before a node's.
    first = np.concatenate([bounds[0] for _, bounds in members])
    last = np.concatenate([bounds[1] - node.start + columns[node] for node, bounds in members])
    related = np.zeros((len(members), group.width), np.bool_)
    for row, (node, _) in zip(related, members, strict=True):
        for each in node.path():
            if each in columns:
                row[columns[each] : columns[each] + len(each)] = True
    if tuning.unmasked_lines and causal and related[-1].all() and last[0] + len(last) == group.width:
        return [Block(slice(0, len(last)), slice(0, group.width), None)]
    positions = np.concatenate([np.arange(node.start, node.stop) for node in columns])
    member_of_row = np.repeat(np.arange(len(members)), [bounds.shape[1] for _, bounds in members])
    on_device = partial(torch.as_tensor, device=like.device)
    by_member, blocks = on_device(related), []
    for indices in np.array_split(np.arange(len(last)), -(-len(last) // tuning.block_rows)):
        rows = slice(int(indices[0]), int(indices[-1]) + 1)
        keys = slice(int((positions >= first[rows].min()).argmax()), int(last[rows].max()) + 1)
        visible = by_member[on_device(member_of_row[rows]), keys]
        visible &= torch.arange(keys.start, keys.stop, device=like.device) <= on_device(last[rows, None])
        if first[rows].any():
            visible &= on_device(positions[keys]) >= on_device(first[rows, None])
        blocks.append(Block(rows, keys, additive_mask(visible, like)))
    return blocks


def additive_mask(visible: Tensor, like: Tensor) -> Tensor:
    return like.new_full(visible.shape, -torch.inf).masked_fill_(visible, 0)
