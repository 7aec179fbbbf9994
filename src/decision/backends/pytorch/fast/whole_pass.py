"""A pass for StartLux's "Instant" checkpoints, in which attention sees the whole prompt and so nothing is shared."""

import torch
from torch import Tensor

from decision.backends.pytorch.attention import attention
from decision.backends.pytorch.fast.specs import AttentionSpec
from decision.backends.pytorch.fast.tree_pass import TreePass

_BLOCK_ROWS = 1024  # Queries in one call, for the kernels that hold all of a call's scores.


class WholePass(TreePass):
    """Each node is a whole prompt. Linear layers stay causal, and run as in any other pass."""

    def store(self, layer: int, key_value: Tensor, spec: AttentionSpec) -> None:
        self._latest = key_value.permute(1, 2, 0, 3)[:, None]  # [2, 1, kv heads, rows, width]

    def attend(self, layer: int, query: Tensor, spec: AttentionSpec, *, answers_only: bool) -> Tensor:
        parts = []
        for index, rows in enumerate(self._rows.values()):
            keys, values = self._latest[:, :, :, rows].contiguous()
            for asks in (query[index, None] if answers_only else query[rows]).split(_BLOCK_ROWS):
                mixed = attention(asks.transpose(0, 1)[None], keys, values, enable_gqa=True)
                parts.append(mixed[0].transpose(0, 1))
        return torch.cat(parts)
