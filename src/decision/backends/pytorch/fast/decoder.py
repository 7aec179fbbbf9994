"""A stack of decoder layers built from their specs, up to the hidden state at each answer."""

from collections.abc import Callable, Sequence
from functools import cache, partial

import torch
from torch import Tensor

from decision.backends.pytorch.fast.attention import Attention
from decision.backends.pytorch.fast.delta import GatedDelta
from decision.backends.pytorch.fast.embeddings import LayerInputGate, LayerInputs, Table
from decision.backends.pytorch.fast.mlp import ExpertsBesideDense, GatedMlp, SparseMlp
from decision.backends.pytorch.fast.norms import RmsNorm, rotation_at
from decision.backends.pytorch.fast.passes import LONG_PROMPT, Pass
from decision.backends.pytorch.fast.pictures import PassPictures
from decision.backends.pytorch.fast.scan import Fused
from decision.backends.pytorch.fast.specs import Architecture, AttentionSpec, DeltaSpec, LayerSpec, RotarySpec
from decision.backends.pytorch.weights import Weights
from decision.support.turns import give_way

_PREFIXES = ("model.", "model.language_model.", "language_model.model.", "model.text_model.", "")


class Layer:
    def __init__(self, weights: Weights, prefix: str, spec: LayerSpec, index: int, fused: Fused | None, *, last: bool):
        """``index`` names its memory in a pass. The ``last`` layer that keeps any gives rows only for answers."""
        self._last, norm, experts = last, spec.norm, spec.mlp.experts
        self._mixer = (
            GatedDelta(weights, f"{prefix}.linear_attn", spec.mixer, norm, index, fused)
            if isinstance(spec.mixer, DeltaSpec)
            else Attention(weights, f"{prefix}.self_attn", spec.mixer, norm, index, last=last)
        )
        self._mlp = (
            SparseMlp(weights, f"{prefix}.mlp", spec.mlp, experts)
            if experts and experts.beside != "dense"
            else GatedMlp(weights, f"{prefix}.mlp", spec.mlp)
        )
        self._experts = None
        if experts and experts.beside == "dense":
            self._experts = ExpertsBesideDense(weights, prefix, spec.mlp.activation, experts, norm)
        names = ("input", "post_attention", *(("pre_feedforward", "post_feedforward") if spec.output_norms else ()))
        self._norms = [RmsNorm(weights, f"{prefix}.{name}_layernorm", norm) for name in names]  # In order of use.

    def forward(self, x: Tensor, run: Pass, rotations: Callable[[RotarySpec], Tensor]) -> Tensor:
        mixed = self._mixer.mix(self._norms[0](x), run, rotations)
        if self._last:
            x, mixed = x[run.answer_rows], mixed[run.answer_rows] if isinstance(self._mixer, GatedDelta) else mixed
            if not len(x):
                return x
        if len(self._norms) == 2:
            x = self._mixer.output.plus(mixed, x)
            return self._mlp.plus(self._norms[1](x), x)
        _, after_mixer, before_mlp, after_mlp = self._norms
        x = after_mixer(self._mixer.output.forward(mixed)).add_(x)
        update = self._mlp.forward(before_mlp(x))
        return after_mlp(self._experts.join(update, x) if self._experts else update).add_(x)


class Decoder:
    def __init__(self, weights: Weights, architecture: Architecture, fused: Fused | None) -> None:
        self._architecture, self._dtype, specs = architecture, weights.placement.dtype, architecture.layers
        prefix = next((each for each in _PREFIXES if f"{each}embed_tokens.weight" in weights), _PREFIXES[0])
        self.table_name = f"{prefix}embed_tokens.weight"
        self._table = Table(weights, self.table_name, architecture.embedding_scale)
        sources, names = _memory_sources(specs), [f"{prefix}layers.{i}" for i in range(len(specs))]
        self._last = max(sources)  # No later token reads what comes after this layer's keys, so only answers go on.
        self._layers = [
            Layer(weights, names[i], spec, sources[i], fused, last=i == self._last) for i, spec in enumerate(specs)
        ]
        self._scales = {i: weights.tensor(f"{names[i]}.layer_scalar") for i, spec in enumerate(specs) if spec.scaled}
        self._layer_inputs = None
        if width := architecture.layer_input_width:
            self._layer_inputs = LayerInputs(weights, prefix, width, specs[0].norm)
            self._gates = [LayerInputGate(weights, name, spec) for name, spec in zip(names, specs, strict=True)]
        self._norm = RmsNorm(weights, f"{prefix}norm", specs[-1].norm)

    def forward(self, run: Pass, layers: Sequence[int], pictures: PassPictures | None = None) -> Tensor:
        """[answers, layers, width] in float32: the state after each of so many layers, and after the last its norm."""
        x, layer_inputs, rotations = self._inputs(run, pictures)
        found = {}
        for index, layer in enumerate(self._layers[: max(layers)]):
            give_way()
            x = layer.forward(x, run, rotations)
            if not len(x):
                return x.new_empty(0, len(layers), x.shape[1], dtype=torch.float32)
            answers_only = index >= self._last
            if layer_inputs is not None:
                x = self._gates[index](x, layer_inputs[run.answer_rows if answers_only else slice(None), index])
            if index in self._scales:
                x = x.mul_(self._scales[index])
            if index + 1 in layers:
                state = (x if answers_only else x[run.answer_rows]).float()
                found[index + 1] = self._norm(state) if index + 1 == len(self._layers) else state
        return torch.stack([found[depth] for depth in layers], dim=1)

    def _inputs(
        self, run: Pass, pictures: PassPictures | None
    ) -> tuple[Tensor, Tensor | None, Callable[[RotarySpec], Tensor]]:
        tokens, in_long = run.tokens, None
        if pictures:
            tokens = tokens.where(tokens >= 0, self._architecture.padding_token)
        if self._architecture.long_after:
            tokens, in_long = tokens % LONG_PROMPT, tokens >= LONG_PROMPT
        x = self._table(tokens)
        for row, features in pictures.patches if pictures else ():
            x[row : row + len(features)] = features
        positions = pictures.positions if pictures and pictures.positions is not None else run.positions
        rotations = cache(partial(rotation_at, positions=positions, in_long=in_long, dtype=self._dtype))
        return x, self._layer_inputs(tokens, x) if self._layer_inputs else None, rotations


def _memory_sources(specs: Sequence[LayerSpec]) -> list[int]:
    """For each layer, the one whose keys or states it reads: itself, unless it borrows keys."""
    sources, latest = [], dict[int | None, int]()  # By window.
    for index, spec in enumerate(specs):
        if isinstance(spec.mixer, AttentionSpec) and not spec.mixer.borrows_keys:
            latest[spec.mixer.window] = index
        sources.append(latest[spec.mixer.window] if isinstance(spec.mixer, AttentionSpec) else index)
    return sources
