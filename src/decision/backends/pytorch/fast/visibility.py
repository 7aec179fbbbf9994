"""Which keys each query of a tree pass may see, arranged so that attention needs few calls and small masks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from decision.backends.pytorch.fast.tree import Node
from decision.backends.pytorch.fast.tuning import Tuning

_FEWEST_ROWS = 16  # Fewer queries than this cost no less, since the keys must be read all the same.


@dataclass(frozen=True)
class Block:
    """One attention call."""

    rows: slice  # Of its group's queries.
    keys: int  # How many of its group's near keys, from the first.
    mask: Tensor | None  # [rows, keys], added to the scores. None: each row sees all keys up to its own, the last ones.


@dataclass
class Group:
    """Consecutive queries that share their keys."""

    far: list[Node]  # Long ancestors of them all, which need no mask.
    columns: dict[Node, int] = field(default_factory=dict)  # The near nodes, and where each one's keys start.
    width: int = 0
    members: list[tuple[Node, int]] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)

    @property
    def rows(self) -> int:
        return sum(count for _, count in self.members)


def plan_attention(
    queries: Sequence[tuple[Node, int]], tuning: Tuning, is_far: Callable[[Node], bool], like: Tensor
) -> list[Group]:
    """``queries`` gives, depth first, each node and how many of its last tokens ask. Masks take ``like``'s type."""
    groups: list[Group] = []
    for node, count in queries:
        path = node.path()
        far = [each for each in path if is_far(each)]
        group = groups[-1] if groups and groups[-1].far == far else None
        # Deep in a long state a mask would be large, so there each branch is a line of its own.
        allowed = 0 if tuning.unmasked_lines and node.start + len(node) > tuning.pass_tokens else tuning.group_waste
        if group is None or _hidden(group, path) * max(count, _FEWEST_ROWS) > allowed:
            groups.append(group := Group(far))
        for each in path:
            if each not in group.columns and not is_far(each):
                group.columns[each] = group.width
                group.width += len(each)
        group.members.append((node, count))
    for group in groups:
        group.blocks = _blocks(group, tuning, like)
    return groups


def _hidden(group: Group, path: list[Node]) -> int:
    return group.width - sum(len(each) for each in path if each in group.columns)


def _blocks(group: Group, tuning: Tuning, like: Tensor) -> list[Block]:
    columns, members = group.columns, group.members
    own = torch.cat([torch.arange(columns[node] + len(node) - n, columns[node] + len(node)) for node, n in members])
    related = torch.zeros(len(members), group.width, dtype=torch.bool)
    for row, (node, _) in zip(related, members, strict=True):
        for each in node.path():
            if each in columns:
                row[columns[each] : columns[each] + len(each)] = True
    if tuning.unmasked_lines and bool(related[-1].all()) and int(own[0]) + len(own) == group.width:
        return [Block(slice(0, len(own)), group.width, None)]
    member_of_row = torch.repeat_interleave(torch.tensor([count for _, count in members])).to(like.device)
    related, own_here = related.to(like.device), own.to(like.device)
    blocks = []
    for indices in torch.arange(len(own)).tensor_split(-(-len(own) // tuning.block_rows)):
        rows = slice(int(indices[0]), int(indices[-1]) + 1)
        keys = int(own[rows.stop - 1]) + 1  # Ancestors come first, so no row looks past its own column.
        earlier = torch.arange(keys, device=like.device) <= own_here[rows, None]
        blocks.append(Block(rows, keys, additive_mask(related[member_of_row[rows], :keys] & earlier, like)))
    return blocks


def additive_mask(visible: Tensor, like: Tensor) -> Tensor:
    return like.new_full(visible.shape, -torch.inf).masked_fill_(visible, 0)
