"""Running Julia's and laya's prompts, in batches of like length."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, Self, TypeAlias, TypeVar

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from decision.backends.checkpoint import Checkpoint
from decision.backends.encoder.head import MarkerHead
from decision.backends.encoder.modernbert import ModernBert
from decision.backends.encoder.tokenizer import Marked, MarkerTokenizer
from decision.backends.local import Logits, run_halving
from decision.backends.pytorch.build import EnginePlan, plan_engine
from decision.backends.pytorch.hardware import respect_cpu_quota
from decision.backends.pytorch.kernels import inference
from decision.backends.pytorch.pretrained import mean_direction
from decision.backends.pytorch.quantized.recipes import saved_recipe
from decision.backends.pytorch.quantized.survey import ENCODER_PRODUCT
from decision.backends.pytorch.seq2seq import batches_by_length
from decision.backends.pytorch.weights import Weights
from decision.core.prompts import Prompt
from decision.core.seams import Backend, Hidden, Layers, Reading, Runtime
from decision.support.errors import DecisionError, or_raise

Result = TypeVar("Result")
# From a batch, the encoder's states layer by layer, and their mask: a row for each prompt.
_Forward: TypeAlias = Callable[[list[Marked], Iterator[Tensor], Tensor], Tensor]

_WINDOW = 1024  # Prompts whose tokens are in memory together.


class EncoderPlan(EnginePlan):
    @classmethod
    def of(cls, checkpoint: Checkpoint, config: Any, device: str, precision: str) -> Self:
        if precision == "auto" and not saved_recipe(checkpoint):
            precision = "float32"  # That of the published figures.
        return cls(**vars(plan_engine(checkpoint, config, "auto", device, precision)))

    def _itemsize(self, weights: Weights, name: str) -> int:
        """All but the encoder's products stays in float32, and the vocabulary is most of the model."""
        return (self.placement.dtype if ENCODER_PRODUCT.match(name) else torch.float32).itemsize


class EncoderBackend(Backend):
    def __init__(self, plan: EnginePlan, tokenizer: MarkerTokenizer, head_layers: int, max_labels: int) -> None:
        respect_cpu_quota()
        self.max_labels = max_labels
        placement, depth = plan.placement, plan.config.num_hidden_layers
        self.runtime = Runtime("encoder", placement.device.type, placement.precision)
        self.layers = Layers(depth, pooled=depth)
        self._tokenizer = tokenizer
        self._device = placement.device
        self._batch_tokens = 0 if plan.deterministic else 16384 if placement.device.type == "cuda" else 1024
        with plan.checkpoint.loading("weights"):
            weights = plan.weights()
            self._encoder = ModernBert(weights, plan.config)
            self._head = MarkerHead(weights, plan.config.hidden_size, head_layers)

    def read(self, prompts: Sequence[Prompt]) -> list[Reading | DecisionError]:
        def forward(batch: list[Marked], states: Iterator[Tensor], present: Tensor) -> Tensor:
            types = torch.tensor([each.type for each in batch], device=self._device)
            markers = self._padded([each.markers for each in batch]).clamp(min=0)
            return self._head.logits(deque(states, maxlen=1).pop(), present, types, markers)

        return self._results(prompts, forward, lambda m, row: Reading(row[: len(m.markers)], len(m.ids), m.warnings))

    def hidden_states(self, prompts: Sequence[Prompt], layers: Sequence[int]) -> list[Hidden | DecisionError]:
        def forward(_: list[Marked], states: Iterator[Tensor], present: Tensor) -> Tensor:
            numbered = enumerate(islice(states, max(layers)), 1)
            pooled = {number: mean_direction(each, present) for number, each in numbered if number in layers}
            return torch.stack([pooled[number] for number in layers], dim=1)

        return self._results(prompts, forward, lambda marked, row: Hidden(row, len(marked.ids), marked.warnings))

    def count_tokens(self, prompts: Sequence[Prompt]) -> list[int]:
        return [len(or_raise(self._tokenizer.encode(prompt))) for prompt in prompts]

    def close(self) -> None:
        del self._encoder, self._head

    def _results(
        self, prompts: Sequence[Prompt], forward: _Forward, result: Callable[[Marked, Logits], Result]
    ) -> list[Result | DecisionError]:
        found: dict[int, Result | DecisionError] = {}
        for start in range(0, len(prompts), _WINDOW):
            readable = []
            for index, marked in enumerate(map(self._tokenizer.encode, prompts[start : start + _WINDOW]), start):
                if isinstance(marked, DecisionError):
                    found[index] = marked
                else:
                    readable.append((index, marked))
            for places in batches_by_length([len(marked.ids) for _, marked in readable], self._batch_tokens):
                batch = [readable[place] for place in places]
                rows = run_halving(partial(self._run, forward), [each for _, each in batch])
                for (index, marked), row in zip(batch, rows, strict=True):
                    found[index] = row if isinstance(row, DecisionError) else result(marked, row)
        return [found[index] for index in range(len(prompts))]

    def _run(self, forward: _Forward, batch: list[Marked]) -> Logits:
        with inference():
            tokens = self._padded([each.ids for each in batch])
            present = tokens >= 0
            return forward(batch, self._encoder.states(tokens.clamp(min=0), present), present).cpu().numpy()

    def _padded(self, rows: list[list[int]]) -> Tensor:
        return pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=-1).to(self._device)
