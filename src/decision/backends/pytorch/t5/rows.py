"""A batch's tokens as the rows of one matrix, whatever their sequences' lengths."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from decision.backends.pytorch.fast.visibility import additive_mask


@dataclass(frozen=True)
class Bucket:
    """Sequences of like lengths, which share an attention call."""

    sequences: slice  # Of the batch's.
    rows: slice
    length: int  # Of each, with its padding.
    mask: Tensor | None  # [sequences, 1, length], added to the scores. None where nothing is padded.

    def of(self, x: Tensor) -> Tensor:
        """[the batch's rows, ...] to a view [sequences, length, ...]."""
        return torch.unflatten(x[self.rows], 0, (-1, self.length))

    def masked(self, scores: Tensor) -> Tensor:
        """[sequences or 1, heads, queries, keys], with the padding's keys hidden."""
        return scores if self.mask is None else scores + self.mask[:, None]


class Rows:
    def __init__(self, sequences: Sequence[list[int]], most_padding: float, like: Tensor) -> None:
        """``sequences`` come longest first. Masks take the device and the type of ``like``."""
        self.count, self.buckets = len(sequences), list[Bucket]()
        tokens: list[int] = []
        for members in _runs([len(ids) for ids in sequences], most_padding):
            length, start, mask = len(sequences[members.start]), len(tokens), None
            for ids in sequences[members]:
                tokens += ids + [0] * (length - len(ids))
            if len(sequences[members.stop - 1]) < length:
                lengths = torch.tensor([len(ids) for ids in sequences[members]])
                mask = additive_mask((torch.arange(length) < lengths[:, None, None]).to(like.device), like)
            self.buckets.append(Bucket(members, slice(start, len(tokens)), length, mask))
        self.tokens = torch.tensor(tokens, device=like.device)

    def mean_direction(self, states: Tensor) -> Tensor:
        """[rows, width] to [sequences, width] in float32. A plain mean is ruled by the few tokens with huge states."""
        directions, means = torch.nn.functional.normalize(states.float(), dim=1), []
        for bucket in self.buckets:
            own = bucket.of(directions)
            means.append(own.mean(1) if bucket.mask is None else (bucket.mask.float().softmax(2) @ own)[:, 0])
        return torch.cat(means)


def _runs(lengths: Sequence[int], most_padding: float) -> Iterator[slice]:
    start = 0
    for index, length in enumerate(lengths):
        if length < (1 - most_padding) * lengths[start]:
            yield slice(start, index)
            start = index
    yield slice(start, len(lengths))
