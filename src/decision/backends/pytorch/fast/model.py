"""The decoder stack of Llama, Qwen2, Qwen3 and Qwen3.5, up to the hidden state at each answer."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from decision.backends.pytorch.fast.architecture import Architecture
from decision.backends.pytorch.fast.attention import Attention
from decision.backends.pytorch.fast.delta import GatedDelta
from decision.backends.pytorch.fast.mlp import Experts, GatedMlp
from decision.backends.pytorch.fast.norms import Rotary, rms_norm
from decision.backends.pytorch.fast.passes import Pass
from decision.backends.pytorch.fast.pictures import PassPictures, grid_rotation
from decision.backends.pytorch.fast.scan import Kernels
from decision.backends.pytorch.weights import Weights

_PREFIXES = ("model.", "model.language_model.", "language_model.model.", "model.text_model.", "")


class Layer:
    def __init__(
        self, weights: Weights, prefix: str, architecture: Architecture, index: int, kernels: Kernels | None
    ) -> None:
        kinds = architecture.linear_layers
        slot, self._last = kinds[:index].count(kinds[index]), index == len(kinds) - 1
        self._mixer = (
            GatedDelta(weights, f"{prefix}.linear_attn", architecture, slot, kernels, last=self._last)
            if kernels and kinds[index]
            else Attention(weights, f"{prefix}.self_attn", architecture, slot, last=self._last)
        )
        self._mlp = (
            Experts(weights, f"{prefix}.mlp", architecture.experts)
            if architecture.experts
            else GatedMlp(weights, f"{prefix}.mlp", bias=architecture.mlp_bias)
        )
        self._before, self._between = (
            weights.tensor(f"{prefix}.{name}.weight", torch.float32) + architecture.norm_offset
            for name in ("input_layernorm", "post_attention_layernorm")
        )
        self._epsilon = architecture.epsilon

    def forward(self, x: Tensor, run: Pass, rotation: tuple[Tensor, Tensor]) -> Tensor:
        mixed = self._mixer.mix(rms_norm(x, self._before, self._epsilon), run, rotation)
        if self._last:
            x = x[run.answer_rows]  # No later layer reads the other rows.
        if mixed is None:
            return x
        x = self._mixer.output.plus(mixed, x)
        return self._mlp.plus(rms_norm(x, self._between, self._epsilon), x)


class Decoder:
    def __init__(self, weights: Weights, config: Any, kernels: Kernels | None) -> None:
        architecture = Architecture.of(config)
        self._epsilon = architecture.epsilon
        self._dtype = weights.placement.dtype
        prefix = next((each for each in _PREFIXES if f"{each}embed_tokens.weight" in weights), _PREFIXES[0])
        table = f"{prefix}embed_tokens.weight"
        self.head_name = table if architecture.tied and "lm_head.weight" not in weights else "lm_head.weight"
        # Rows are converted as they are looked up, so the largest matrix never grows to float32.
        stored = weights.stored(table).dtype
        self._embeddings = weights.tensor(table, min(stored, self._dtype, key=lambda dtype: dtype.itemsize))
        self._text_config = config.get_text_config()
        self._rotary = Rotary(self._text_config, architecture.head_width, weights.placement.device)
        count = len(architecture.linear_layers)
        self._layers = [Layer(weights, f"{prefix}layers.{i}", architecture, i, kernels) for i in range(count)]
        self._scale = weights.tensor(f"{prefix}norm.weight", torch.float32) + architecture.norm_offset

    def forward(self, run: Pass, layers: Sequence[int], pictures: PassPictures | None = None) -> Tensor:
        """[answers, layers, width] in float32: the state after each of so many layers, and after the last its norm."""
        x, rotation = self._inputs(run, pictures)
        found = {}
        for depth, layer in enumerate(self._layers[: max(layers)], 1):
            x = layer.forward(x, run, rotation)
            if depth == len(self._layers):
                found[depth] = rms_norm(x.float(), self._scale, self._epsilon)
            elif depth in layers:
                found[depth] = x[run.answer_rows].float()
        return torch.stack([found[depth] for depth in layers], dim=1)

    def _inputs(self, run: Pass, pictures: PassPictures | None) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        x = self._embeddings[run.tokens.clamp(min=0) if pictures else run.tokens].to(self._dtype)
        for row, features in pictures.patches if pictures else ():
            x[row : row + len(features)] = features
        if pictures and pictures.positions is not None:
            return x, grid_rotation(self._rotary, self._text_config, pictures.positions, self._dtype)
        return x, self._rotary.at(run.positions, self._dtype)
