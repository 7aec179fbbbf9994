"""The fast engine for encoder-decoder models: batches of like lengths.

Their encoders read in both directions, so no prefix can be shared.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from decision.backends.local import Logits
from decision.backends.pytorch.hardware import Placement
from decision.backends.pytorch.kernels import inference
from decision.backends.pytorch.linear import float_linear
from decision.backends.pytorch.reference import decoder_start
from decision.core.seams import Runtime

_MOST_PADDING = 0.1  # Of a batch's longest sequence.


class _Float32Head(nn.Module):
    """Float32, because bf16 rounding can tie close options."""

    def __init__(self, head: nn.Linear) -> None:
        super().__init__()
        self.product = float_linear(head.weight.data.float(), None if head.bias is None else head.bias.data.float())

    def forward(self, hidden: Tensor) -> Tensor:
        return self.product.forward(hidden.float())


class Seq2SeqEngine:
    def __init__(self, model: Any, placement: Placement, label_ids: Sequence[int]) -> None:
        self.model = model
        self.runtime = Runtime("fast", placement.device.type, placement.precision, fast_kernels=True)
        self._device = placement.device
        self._label_ids = list(label_ids)
        self._start = torch.tensor([decoder_start(model)], device=self._device)
        self._batch_tokens = 16384 if self._device.type == "cuda" else 1024
        model.set_output_embeddings(_Float32Head(model.get_output_embeddings()))

    def label_logits(self, sequences: Sequence[list[int]]) -> Logits:
        return self._logits(sequences, self._label_ids)

    def vocabulary_logits(self, sequences: Sequence[list[int]]) -> Logits:
        return self._logits(sequences, slice(None))

    def _logits(self, sequences: Sequence[list[int]], columns: list[int] | slice) -> Logits:
        rows: dict[int, Tensor] = {}
        with inference():
            for batch in batches_by_length([len(ids) for ids in sequences], self._batch_tokens):
                padded = pad_sequence([torch.tensor(sequences[i]) for i in batch], batch_first=True, padding_value=-1)
                padded = padded.to(self._device)
                output = self.model(
                    input_ids=padded.clamp(min=0),
                    attention_mask=(padded >= 0).long(),
                    decoder_input_ids=self._start.expand(len(batch), -1),
                    use_cache=False,
                )
                rows.update(zip(batch, output.logits[:, -1, columns].cpu(), strict=True))
            return torch.stack([rows[index] for index in range(len(sequences))]).numpy()


def batches_by_length(lengths: Sequence[int], most_tokens: int) -> Iterator[list[int]]:
    """Indices in batches, longest first, each within ``most_tokens`` once padded (or of one sequence)."""
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        if batch:
            width = lengths[batch[0]]
            if (len(batch) + 1) * width > most_tokens or lengths[index] < (1 - _MOST_PADDING) * width:
                yield batch
                batch = []
        batch.append(index)
    if batch:
        yield batch
