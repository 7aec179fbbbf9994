"""A softmax attention layer."""

from collections.abc import Callable

from torch import Tensor

from decision.backends.pytorch.fast.norms import RmsNorm, rotate_
from decision.backends.pytorch.fast.passes import Pass
from decision.backends.pytorch.fast.specs import AttentionSpec, NormSpec, RotarySpec
from decision.backends.pytorch.weights import Weights
from decision.support.errors import ModelError


class Attention:
    def __init__(self, weights: Weights, prefix: str, spec: AttentionSpec, norm: NormSpec, index: int, *, last: bool):
        """``index`` is the layer's place in the model. The ``last`` layer asks only at answers."""
        self._spec, self._index = spec, index
        query, key, value = (f"{prefix}.{part}_proj" for part in "qkv")
        # The outputs are cut apart by the config's sizes, so with other sizes they would be misread, not refused.
        for name, heads in {query: spec.heads * (1 + spec.gated), key: spec.kv_heads}.items():
            expected = heads * spec.head_width
            if f"{name}.weight" in weights and (found := weights.shape(f"{name}.weight")[0]) != expected:
                sizes = f"{name} has {found} outputs, and its config.json means {expected}"
                raise ModelError(f"{weights.checkpoint.name}: {sizes}. Use the config that came with the weights.")
        self._answers_query = weights.linear([query], bias=spec.qkv_bias) if last else None
        self._inputs = weights.linear([key, value] if last else [query, key, value], bias=spec.qkv_bias)
        self.output = weights.linear([f"{prefix}.o_proj"], bias=spec.output_bias)
        self._norms = {part: RmsNorm(weights, f"{prefix}.{part}_norm", norm) for part in "qk" if spec.qk_norm}

    def mix(self, x: Tensor, run: Pass, rotations: Callable[[RotarySpec], Tensor]) -> Tensor:
        """[rows, width] to [rows or answers, heads * head width], ready for ``output``."""
        spec, width, rotation = self._spec, self._spec.head_width, rotations(self._spec.rotary)
        query, key_value = self._inputs.forward(x).tensor_split([-2 * spec.kv_heads * width], dim=1)
        key_value = key_value.unflatten(1, (2, spec.kv_heads, width))
        self._place_(key_value[:, 0], "k", rotation)
        run.store(self._index, key_value)
        if self._answers_query is not None:
            if not len(run.answer_rows):
                return x[:0]
            query, rotation = self._answers_query.forward(x[run.answer_rows]), rotation[:, run.answer_rows]
        query, gate = query.unflatten(1, (spec.heads, -1)).tensor_split([width], dim=2)
        self._place_(query, "q", rotation)
        mixed = run.attend(self._index, query, answers_only=self._answers_query is not None)
        return (mixed.mul_(gate.sigmoid()) if spec.gated else mixed).flatten(1)

    def _place_(self, x: Tensor, part: str, rotation: Tensor) -> None:
        rotate_(x.copy_(self._norms[part](x)) if part in self._norms else x, *rotation)
