"""A full-attention layer over a tree: each token sees its ancestors and its own node's earlier tokens."""

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from decision.backends.pytorch.fast.architecture import Architecture
from decision.backends.pytorch.fast.forward_pass import ForwardPass
from decision.backends.pytorch.fast.norms import rms_norm, rotate_
from decision.backends.pytorch.fast.visibility import Group
from decision.backends.pytorch.weights import Weights


class Attention:
    def __init__(self, weights: Weights, prefix: str, architecture: Architecture, slot: int, *, last: bool) -> None:
        """``slot`` is this layer's index among the attention layers. The ``last`` layer asks only at answers."""
        self._architecture = architecture
        self._slot = slot
        query, key, value = (f"{prefix}.{part}_proj" for part in "qkv")
        bias = architecture.qkv_bias
        self._answers_query = weights.linear([query], bias=bias) if last else None
        self._inputs = weights.linear([key, value] if last else [query, key, value], bias=bias)
        self.output = weights.linear([f"{prefix}.o_proj"], bias=architecture.output_bias)
        self._scales = {
            part: weights.tensor(f"{prefix}.{part}_norm.weight", torch.float32) + architecture.norm_offset
            for part in ("qk" if architecture.qk_norm else "")
        }

    def mix(self, x: Tensor, run: ForwardPass, rotation: tuple[Tensor, Tensor]) -> Tensor:
        """[tokens, width] to [queries, heads * head width], ready for ``output``."""
        heads, kv_heads, width = self._architecture.heads, self._architecture.kv_heads, self._architecture.head_width
        projected = self._inputs.forward(x)
        query, key_value = projected.tensor_split([-2 * kv_heads * width], dim=1)
        key_value = key_value.unflatten(1, (2, kv_heads, width))
        self._place_(key_value[:, 0], "k", rotation)
        for node, its in zip(run.nodes, key_value.permute(1, 2, 0, 3).split(run.lengths, dim=2), strict=True):
            run.keys_values[node][self._slot] = its

        groups = run.all_queries if self._answers_query is None else run.answer_queries
        if not groups:
            return x.new_empty(0, heads * width)
        if self._answers_query is not None:
            query = self._answers_query.forward(x[run.answer_rows])
            rotation = rotation[0][run.answer_rows], rotation[1][run.answer_rows]
        query, gate = query.unflatten(1, (heads, -1)).tensor_split([width], dim=2)
        self._place_(query, "q", rotation)
        mixed = self._attend(query, groups, run)
        return (mixed.mul_(gate.sigmoid()) if self._architecture.gated_attention else mixed).flatten(1)

    def _place_(self, x: Tensor, part: str, rotation: tuple[Tensor, Tensor]) -> None:
        if part in self._scales:
            x.copy_(rms_norm(x, self._scales[part], self._architecture.epsilon))
        rotate_(x, *rotation)

    def _attend(self, query: Tensor, groups: list[Group], run: ForwardPass) -> Tensor:
        query = query.transpose(0, 1)[None]  # [1, heads, queries, width]
        parts = []
        for group in groups:
            keys_values = torch.cat([run.keys_values_of(node)[self._slot] for node in group.nodes], dim=2)
            for block in group.blocks:
                keys, values = keys_values[:, None, :, : block.keys]  # each [1, kv heads, keys, width]
                part = scaled_dot_product_attention(query[:, :, block.rows], keys, values, block.mask, enable_gqa=True)
                parts.append(part[0].transpose(0, 1))
        return torch.cat(parts)  # [queries, heads, width]
