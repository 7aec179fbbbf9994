"""The fast engine for encoder-decoder models other than T5: transformers, in batches of like lengths.

Their encoders read in both directions, so no prefix can be shared.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from decision.backends.local import Logits
from decision.backends.pytorch.hardware import Placement
from decision.backends.pytorch.kernels import inference
from decision.backends.pytorch.linear import float_linear
from decision.backends.pytorch.pretrained import answer_arguments, layers_of, mean_direction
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
        layers = layers_of(model.config)
        self.depth, self.pooled = layers.depth, layers.pooled
        self._batch_tokens = 16384 if self._device.type == "cuda" else 1024
        model.set_output_embeddings(_Float32Head(model.get_output_embeddings()))

    def label_logits(self, sequences: Sequence[list[int]]) -> Logits:
        return self._logits(sequences, self._label_ids)

    def vocabulary_logits(self, sequences: Sequence[list[int]]) -> Logits:
        return self._logits(sequences, slice(None))

    def hidden_states(self, sequences: Sequence[list[int]], layers: Sequence[int]) -> Logits:
        def forward(tokens: Tensor, present: Tensor) -> Tensor:
            if max(layers) <= self.pooled:
                output = self.model.get_encoder()(tokens, attention_mask=present, output_hidden_states=True)
                encoded = output.hidden_states[1:]
            else:
                output = self._answer(tokens, present, output_hidden_states=True)
                encoded, answer = output.encoder_hidden_states[1:], output.decoder_hidden_states[-1][:, -1].float()
            states = [mean_direction(encoded[n - 1], present) if n <= self.pooled else answer for n in layers]
            return torch.stack(states, dim=1)

        return self._in_batches(sequences, forward)

    def _answer(self, tokens: Tensor, present: Tensor, **more: bool) -> Any:
        arguments = answer_arguments(self.model, len(tokens))
        return self.model(input_ids=tokens, attention_mask=present, **arguments, **more)

    def _logits(self, sequences: Sequence[list[int]], columns: list[int] | slice) -> Logits:
        return self._in_batches(sequences, lambda *batch: self._answer(*batch).logits[:, -1, columns])

    def _in_batches(self, sequences: Sequence[list[int]], forward: Callable[[Tensor, Tensor], Tensor]) -> Logits:
        """``forward`` takes padded tokens and their mask, and gives a row for each sequence."""
        rows: dict[int, Tensor] = {}
        with inference():
            for batch in batches_by_length([len(ids) for ids in sequences], self._batch_tokens):
                padded = pad_sequence([torch.tensor(sequences[i]) for i in batch], batch_first=True, padding_value=-1)
                padded = padded.to(self._device)
                rows.update(zip(batch, forward(padded.clamp(min=0), (padded >= 0).long()).cpu(), strict=True))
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
