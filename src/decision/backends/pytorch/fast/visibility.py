"""Which keys each query of a pass may see, arranged so that attention needs few calls and small masks."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from decision.backends.pytorch.fast.tree import Node

# Masked-out query-key pairs that cost about as much as gathering keys for another group.
_WASTE_WORTH_A_GROUP = 8192


@dataclass(frozen=True)
class Block:
    """One attention call."""

    rows: slice  # Of the pass's queries.
    keys: int  # How many of its group's keys, from the first.
    mask: Tensor  # [rows, keys], added to the scores


@dataclass(frozen=True)
class Group:
    """Queries that read one run of keys: those of ``nodes``, end to end."""

    nodes: list[Node]
    blocks: list[Block]


def plan_attention(queries: Sequence[tuple[Node, int]], block_rows: int, like: Tensor) -> list[Group]:
    """``queries`` gives, depth first, each node and how many of its last tokens ask. Masks take ``like``'s type."""
    groups = []
    members: list[tuple[Node, int]] = []
    columns: dict[Node, int] = {}  # Where each node's keys start.
    width = first_row = 0
    for node, count in queries:
        path = node.path()
        hidden = width - sum(len(each) for each in path if each in columns)
        if hidden * max(count, 16) > _WASTE_WORTH_A_GROUP:
            groups.append(_group(members, columns, first_row, block_rows, like))
            first_row += sum(rows for _, rows in members)
            members, columns, width = [], {}, 0
        for each in path:
            if each not in columns:
                columns[each] = width
                width += len(each)
        members.append((node, count))
    if members:
        groups.append(_group(members, columns, first_row, block_rows, like))
    return groups


def _group(
    members: list[tuple[Node, int]], columns: dict[Node, int], first_row: int, block_rows: int, like: Tensor
) -> Group:
    own = torch.cat([torch.arange(columns[node] + len(node) - n, columns[node] + len(node)) for node, n in members])
    width = int(own[-1]) + 1
    related = torch.zeros(len(members), width, dtype=torch.bool)
    for row, (node, _) in zip(related, members, strict=True):
        for each in node.path():
            row[columns[each] : columns[each] + len(each)] = True
    member_of_row = torch.repeat_interleave(torch.tensor([count for _, count in members]))
    blocks, start = [], 0
    for rows in torch.arange(len(own)).tensor_split(-(-len(own) // block_rows)):
        keys = int(own[rows[-1]]) + 1  # Ancestors come first, so no row looks past its own column.
        visible = related[member_of_row[rows], :keys] & (torch.arange(keys) <= own[rows, None])
        mask = like.new_full(visible.shape, -torch.inf).masked_fill_(visible.to(like.device), 0)
        blocks.append(Block(slice(first_row + start, first_row + start + len(rows)), keys, mask))
        start += len(rows)
    return Group(list(columns), blocks)
