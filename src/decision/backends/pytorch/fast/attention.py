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
        """``index`` is the place in the model of the layer whose keys it reads: its own, unless it borrows them.

        The ``last`` layer with keys of its own asks only at answers. Those that borrow are given only those rows.
        """
        self._spec, self._index, self._answers_only = spec, index, last or spec.borrows_keys
        _require_sizes(weights, prefix, spec)
        names = [f"{prefix}.{part}_proj" for part in spec.projections]
        self._answers_query = weights.linear([names.pop(0)], bias=spec.qkv_bias) if last and len(names) > 1 else None
        self._inputs = weights.linear(names, bias=spec.qkv_bias)
        self.output = weights.linear([f"{prefix}.o_proj"], bias=spec.output_bias)
        normed = ("q" if spec.borrows_keys else "qk") if spec.qk_norm else ""
        self._norms = {part: RmsNorm(weights, f"{prefix}.{part}_norm", norm) for part in normed}
        self._value_norm = RmsNorm(weights, None, norm) if spec.value_norm else None
        # In the plainest layers, queries and keys lie side by side, and one call rotates both.
        self._turns_together = not (normed or spec.gated or self._answers_only or spec.projections == ("q", "k"))

    def mix(self, x: Tensor, run: Pass, rotations: Callable[[RotarySpec], Tensor]) -> Tensor:
        """[rows, width] to [rows or answers, heads * head width], ready for ``output``."""
        spec, query, rotation = self._spec, self._inputs.forward(x), rotations(self._spec.rotary)
        rows = run.answer_rows if self._answers_only else slice(None)
        if self._turns_together:
            turned = (spec.heads + spec.kv_heads) * spec.head_width
            rotate_(query[:, :turned].unflatten(1, (-1, spec.head_width)), *rotation)
        if not spec.borrows_keys:
            query = self._store_keys(query, run, rotation)
            if self._answers_only and not len(run.answer_rows):
                return x[:0]
            query = query[rows] if self._answers_query is None else self._answers_query.forward(x[rows])
        query, gate = query.unflatten(1, (spec.heads, -1)).tensor_split([spec.head_width], dim=2)
        self._place_(query, "q", rotation[:, rows] if self._answers_only else rotation)
        if spec.query_growth:
            rate, period = spec.query_growth
            query.mul_((run.positions[rows, None, None] // period).float().log1p_().mul_(rate).add_(1))
        mixed = run.attend(self._index, query, spec, answers_only=self._answers_only)
        return (mixed.mul_(gate.sigmoid()) if spec.gated else mixed).flatten(1)

    def _store_keys(self, projected: Tensor, run: Pass, rotation: Tensor) -> Tensor:
        """Gives the columns before those of the keys and values."""
        spec, parts = self._spec, 1 if self._spec.projections == ("q", "k") else 2
        query, key_value = projected.tensor_split([-parts * spec.kv_heads * spec.head_width], dim=1)
        key_value = key_value.unflatten(1, (parts, spec.kv_heads, spec.head_width))
        if parts == 1:
            key_value = key_value.repeat(1, 2, 1, 1)
        self._place_(key_value[:, 0], "k", rotation)
        if self._value_norm:
            key_value[:, 1] = self._value_norm(key_value[:, 1])
        run.store(self._index, key_value, spec)
        return query

    def _place_(self, x: Tensor, part: str, rotation: Tensor) -> None:
        if not self._turns_together:
            rotate_(x.copy_(self._norms[part](x)) if part in self._norms else x, *rotation)


def _require_sizes(weights: Weights, prefix: str, spec: AttentionSpec) -> None:
    """The outputs are cut apart by the config's sizes, so with other sizes they would be misread, not refused."""
    heads = {"q": spec.heads * (1 + spec.gated), "k": spec.kv_heads, "v": spec.kv_heads}
    for parts in spec.projections:
        name, expected = f"{prefix}.{parts}_proj", sum(heads[part] for part in parts) * spec.head_width
        if f"{name}.weight" in weights and (found := weights.shape(f"{name}.weight")[0]) != expected:
            sizes = f"{name} has {found} outputs, and its config.json means {expected}"
            raise ModelError(f"{weights.checkpoint.name}: {sizes}. Use the config that came with the weights.")
