"""A pass of fixed shape, which a CUDA graph can replay: one shared trunk and a few branches, each padded on the right.

Everything that varies between requests is in one tensor on the device, and nothing here reads a value back from it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from decision.backends.local import shared_length
from decision.backends.pytorch.attention import attention
from decision.backends.pytorch.fast.scan import Scan
from decision.backends.pytorch.fast.specs import AttentionSpec
from decision.backends.pytorch.fast.visibility import additive_mask

_TRUNKS = (64, 128, 192, 256, 320, 384, 512, 768, 1024, 1536, 2048, 3072, 4096)
_BRANCHES = (16, 32, 64, 128, 256, 512)
_MOST_PROMPTS = 8


@dataclass(frozen=True)
class Bucket:
    trunk: int
    prompts: int
    branch: int

    @property
    def rows(self) -> int:
        return self.trunk + self.prompts * self.branch


def pack(sequences: Sequence[list[int]]) -> tuple[Bucket, list[int]] | None:
    """The smallest bucket that holds the sequences, and its input: the tokens, then each run's length."""
    longest = max(map(len, sequences))
    if len(sequences) > _MOST_PROMPTS or longest > _TRUNKS[-1] + _BRANCHES[-1]:
        return None
    shared = shared_length(sequences)
    fitting = (Bucket(t, len(sequences), b) for t in _TRUNKS for b in _BRANCHES if min(shared, t) + b >= longest)
    bucket = min(fitting, key=lambda each: each.rows, default=None)
    if bucket is None:
        return None
    shared = min(shared, bucket.trunk)
    runs = [(sequences[0][:shared], bucket.trunk), *((sequence[shared:], bucket.branch) for sequence in sequences)]
    tokens = [token for run, size in runs for token in run + [0] * (size - len(run))]
    return bucket, tokens + [len(run) for run, _ in runs]


class FanPass:
    def __init__(self, bucket: Bucket, packed: Tensor, dtype: torch.dtype) -> None:
        self._bucket = bucket
        self.tokens, self._trunk_length, self._branch_lengths = packed.split([bucket.rows, 1, bucket.prompts])
        trunk, fan = torch.arange(bucket.rows, device=packed.device).tensor_split([bucket.trunk])
        owner, step = (fan - bucket.trunk) // bucket.branch, (fan - bucket.trunk) % bucket.branch
        self.positions = torch.cat([trunk, self._trunk_length + step])
        self.answer_rows = fan[:: bucket.branch] + self._branch_lengths - 1
        self._in_trunk = trunk < self._trunk_length
        own = (owner[:, None] == owner) & (step[:, None] >= step)
        self._related = torch.cat([self._in_trunk.expand(len(fan), -1), own], dim=1)  # [branch rows, rows]
        self._like = packed.new_empty(0, dtype=dtype)
        # Both by window. Only the latest keys are held, which are also the ones that a later layer may borrow.
        self._masks: dict[int | None, tuple[Tensor | None, Tensor]] = {}
        self._keys_values: dict[int | None, Tensor] = {}

    def store(self, layer: int, key_value: Tensor, spec: AttentionSpec) -> None:
        self._keys_values[spec.window] = key_value.permute(1, 2, 0, 3)[:, None]

    def attend(self, layer: int, query: Tensor, spec: AttentionSpec, *, answers_only: bool) -> Tensor:
        trunk, (keys, values) = self._bucket.trunk, self._keys_values[spec.window]
        if spec.window not in self._masks:
            self._masks[spec.window] = self._masks_for(spec.window)
        trunk_mask, mask = self._masks[spec.window]
        query = query.transpose(0, 1)[None]
        attend = partial(attention, scale=spec.scale, enable_gqa=True)
        if answers_only:
            return attend(query, keys, values, mask[self.answer_rows - trunk])[0].transpose(0, 1)
        first = [each[:, :, :trunk] for each in (query, keys, values)]
        parts = (
            attend(first[0], first[1], first[2], trunk_mask, is_causal=trunk_mask is None),
            attend(query[:, :, trunk:], keys, values, mask),
        )
        return torch.cat([part[0].transpose(0, 1) for part in parts])

    def _masks_for(self, window: int | None) -> tuple[Tensor | None, Tensor]:
        """For the trunk, which needs none while it fits the window, and for the branches."""
        if window is None:
            return None, additive_mask(self._related, self._like)
        trunk = self._bucket.trunk
        near = self.positions > self.positions[:, None] - window  # [rows, rows]
        trunk_mask = additive_mask(near[:trunk, :trunk].tril(), self._like) if trunk > window else None
        return trunk_mask, additive_mask(self._related & near[trunk:], self._like)

    def recur(self, layer: int, scan: Scan, inputs: Tensor, rates: Tensor) -> Tensor:
        trunk, prompts = self._bucket.trunk, self._bucket.prompts
        trunk_rates = rates[None, :trunk] * self._in_trunk[:, None, None]
        first, (tail, state) = scan(inputs[None, :trunk], trunk_rates, scan.first_states(), self._trunk_length)
        # A branch's padding may disturb its last states, which nothing reads.
        inputs, rates = (each[trunk:].unflatten(0, (prompts, -1)) for each in (inputs, rates))
        before = tail.expand(prompts, -1, -1), state.expand(prompts, -1, -1, -1)
        rest, _ = scan(inputs, rates, before, self._branch_lengths)
        return torch.cat([first[0], rest.flatten(0, 1)])
