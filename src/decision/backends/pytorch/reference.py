"""The reference engine: plain transformers, one prompt at a time. The oracle for every fast path."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from decision.backends.local import Logits
from decision.backends.pytorch.hardware import Placement
from decision.backends.pytorch.kernels import inference
from decision.backends.pytorch.pretrained import answer_arguments, layers_of, mean_direction
from decision.backends.vision import Pictured, Vision
from decision.core.seams import Runtime
from decision.support.turns import give_way


class ReferenceEngine:
    def __init__(
        self,
        model: Any,
        placement: Placement,
        label_ids: Sequence[int],
        *,
        vision: Vision | None = None,
        with_tower: Callable[[], Any] | None = None,
    ) -> None:
        """``with_tower`` loads the model that takes over at the first image, where ``model`` is its text part alone."""
        self.model = model
        self._vision = vision
        self._with_tower = with_tower
        self.runtime = Runtime("reference", placement.device.type, placement.precision, fast_kernels=False)
        self._device = placement.device
        self._label_ids = list(label_ids)
        self._arguments = answer_arguments(model)
        layers = layers_of(model.config)
        self.depth, self.pooled = layers.depth, layers.pooled

    def label_logits(self, sequences: Sequence[list[int]]) -> Logits:
        with inference():
            return torch.stack([self._next_token(ids)[self._label_ids] for ids in sequences]).numpy()

    def vocabulary_logits(self, sequences: Sequence[list[int]]) -> Logits:
        with inference():
            return torch.stack([self._next_token(ids) for ids in sequences]).numpy()

    def hidden_states(self, sequences: Sequence[list[int]], layers: Sequence[int]) -> Logits:
        with inference():
            return torch.stack([self._hidden(ids)[[layer - 1 for layer in layers]] for ids in sequences]).numpy()

    def _hidden(self, ids: list[int]) -> torch.Tensor:
        """[depth, width]"""
        output = self._forward(ids, output_hidden_states=True)
        if self.pooled:
            present = torch.ones(1, len(ids), device=self._device)
            states = [mean_direction(each, present) for each in output.encoder_hidden_states[1:]]
            states.append(output.decoder_hidden_states[-1][:, -1].float())
        else:
            states = [each[:, -1].float() for each in output.hidden_states[1:]]
        return torch.cat(states).cpu()

    def _next_token(self, ids: list[int]) -> torch.Tensor:
        logits: torch.Tensor = self._forward(ids).logits[0, -1].to("cpu", torch.float32, copy=True)
        return logits

    def _forward(self, ids: list[int], **more: bool) -> Any:
        give_way()
        inputs = {"input_ids": torch.tensor([ids])}
        if self._vision and isinstance(ids, Pictured):
            inputs = self._vision.whole_inputs(ids)
            if self._with_tower:
                with torch.inference_mode(False):
                    self.model, self._with_tower = self._with_tower(), None
        return self.model(**{name: each.to(self._device) for name, each in inputs.items()}, **self._arguments, **more)
