"""A stack of decoder layers built from their specs, up to the hidden state at each answer."""

from collections.abc import Callable, Sequence
from functools import cache, partial

import torch
from torch import Tensor

from decision.backends.pytorch.fast.attention import Attention
from decision.backends.pytorch.fast.delta import GatedDelta
from decision.backends.pytorch.fast.mlp import Experts, GatedMlp
from decision.backends.pytorch.fast.norms import RmsNorm, rotation_at
from decision.backends.pytorch.fast.passes import Pass
from decision.backends.pytorch.fast.pictures import PassPictures
from decision.backends.pytorch.fast.scan import Fused
from decision.backends.pytorch.fast.specs import Architecture, DeltaSpec, LayerSpec, RotarySpec
from decision.backends.pytorch.weights import Weights

_PREFIXES = ("model.", "model.language_model.", "language_model.model.", "model.text_model.", "")


class Layer:
    def __init__(self, weights: Weights, prefix: str, spec: LayerSpec, index: int, fused: Fused | None, *, last: bool):
        self._last = last
        self._mixer = (
            GatedDelta(weights, f"{prefix}.linear_attn", spec.mixer, spec.norm, index, fused)
            if isinstance(spec.mixer, DeltaSpec)
            else Attention(weights, f"{prefix}.self_attn", spec.mixer, spec.norm, index, last=last)
        )
        self._mlp = (Experts if spec.mlp.experts else GatedMlp)(weights, f"{prefix}.mlp", spec.mlp)
        self._before = RmsNorm(weights, f"{prefix}.input_layernorm", spec.norm)
        self._between = RmsNorm(weights, f"{prefix}.post_attention_layernorm", spec.norm)

    def forward(self, x: Tensor, run: Pass, rotations: Callable[[RotarySpec], Tensor]) -> Tensor:
        mixed = self._mixer.mix(self._before(x), run, rotations)
        if self._last:  # No later layer reads the other rows.
            x, mixed = x[run.answer_rows], mixed[run.answer_rows] if isinstance(self._mixer, GatedDelta) else mixed
            if not len(x):
                return x
        x = self._mixer.output.plus(mixed, x)
        return self._mlp.plus(self._between(x), x)


class Decoder:
    def __init__(self, weights: Weights, architecture: Architecture, fused: Fused | None) -> None:
        self._dtype, specs = weights.placement.dtype, architecture.layers
        prefix = next((each for each in _PREFIXES if f"{each}embed_tokens.weight" in weights), _PREFIXES[0])
        self.table_name = f"{prefix}embed_tokens.weight"
        # Rows are converted as they are looked up, so the largest matrix never grows to float32.
        narrowest = min(weights.stored(self.table_name).dtype, self._dtype, key=lambda dtype: dtype.itemsize)
        self._embeddings = weights.tensor(self.table_name, narrowest)
        self._layers = [
            Layer(weights, f"{prefix}layers.{i}", spec, i, fused, last=i == len(specs) - 1)
            for i, spec in enumerate(specs)
        ]
        self._norm = RmsNorm(weights, f"{prefix}norm", specs[-1].norm)

    def forward(self, run: Pass, layers: Sequence[int], pictures: PassPictures | None = None) -> Tensor:
        """[answers, layers, width] in float32: the state after each of so many layers, and after the last its norm."""
        x = self._embeddings[run.tokens.clamp(min=0) if pictures else run.tokens].to(self._dtype)
        for row, features in pictures.patches if pictures else ():
            x[row : row + len(features)] = features
        positions = pictures.positions if pictures and pictures.positions is not None else run.positions
        rotations = cache(partial(rotation_at, positions=positions, dtype=self._dtype))
        found = {}
        for depth, layer in enumerate(self._layers[: max(layers)], 1):
            x = layer.forward(x, run, rotations)
            if depth in layers:
                found[depth] = self._norm(x.float()) if depth == len(self._layers) else x[run.answer_rows].float()
        return torch.stack([found[depth] for depth in layers], dim=1)
