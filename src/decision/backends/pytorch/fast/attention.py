"""A full-attention layer."""

import torch
from torch import Tensor

from decision.backends.pytorch.fast.architecture import Architecture
from decision.backends.pytorch.fast.norms import rms_norm, rotate_
from decision.backends.pytorch.fast.passes import Pass
from decision.backends.pytorch.weights import Weights
from decision.support.errors import ModelError


class Attention:
    def __init__(self, weights: Weights, prefix: str, architecture: Architecture, slot: int, *, last: bool) -> None:
        """``slot`` is this layer's index among the attention layers. The ``last`` layer asks only at answers."""
        self._architecture = architecture
        self._slot = slot
        query, key, value = (f"{prefix}.{part}_proj" for part in "qkv")
        # The outputs are cut apart by the config's sizes, so with other sizes they would be misread, not refused.
        heads = {query: architecture.heads * (1 + architecture.gated_attention), key: architecture.kv_heads}
        for name, count in heads.items():
            expected = count * architecture.head_width
            if f"{name}.weight" in weights and (found := weights.shape(f"{name}.weight")[0]) != expected:
                sizes = f"{name} has {found} outputs, and its config.json means {expected}"
                raise ModelError(f"{weights.checkpoint.name}: {sizes}. Use the config that came with the weights.")
        bias = architecture.qkv_bias
        self._answers_query = weights.linear([query], bias=bias) if last else None
        self._inputs = weights.linear([key, value] if last else [query, key, value], bias=bias)
        self.output = weights.linear([f"{prefix}.o_proj"], bias=architecture.output_bias)
        self._scales = {
            part: weights.tensor(f"{prefix}.{part}_norm.weight", torch.float32) + architecture.norm_offset
            for part in ("qk" if architecture.qk_norm else "")
        }

    def mix(self, x: Tensor, run: Pass, rotation: tuple[Tensor, Tensor]) -> Tensor | None:
        """[rows, width] to [rows or answers, heads * head width], ready for ``output``. None for no answers."""
        heads, kv_heads, width = self._architecture.heads, self._architecture.kv_heads, self._architecture.head_width
        query, key_value = self._inputs.forward(x).tensor_split([-2 * kv_heads * width], dim=1)
        key_value = key_value.unflatten(1, (2, kv_heads, width))
        self._place_(key_value[:, 0], "k", rotation)
        run.store(self._slot, key_value)
        if self._answers_query is not None:
            if not len(run.answer_rows):
                return None
            query = self._answers_query.forward(x[run.answer_rows])
            rotation = rotation[0][run.answer_rows], rotation[1][run.answer_rows]
        query, gate = query.unflatten(1, (heads, -1)).tensor_split([width], dim=2)
        self._place_(query, "q", rotation)
        mixed = run.attend(self._slot, query, answers_only=self._answers_query is not None)
        return (mixed.mul_(gate.sigmoid()) if self._architecture.gated_attention else mixed).flatten(1)

    def _place_(self, x: Tensor, part: str, rotation: tuple[Tensor, Tensor]) -> None:
        if part in self._scales:
            x.copy_(rms_norm(x, self._scales[part], self._architecture.epsilon))
        rotate_(x, *rotation)
