"""ModernBERT's forward over a padded batch. A local layer's time and memory grow only linearly with the length."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from decision.backends.encoder.layers import Norm, Product, attend, split_heads, whole_tensor
from decision.backends.pytorch.weights import Weights

_QUERY_BLOCK = 256


@dataclass(frozen=True)
class _View:
    """What the layers of one kind share within a batch."""

    cos: Tensor  # [tokens, head width / 2]
    sin: Tensor
    blocks: list[tuple[slice, slice, Tensor | None]]  # Queries, the keys in their reach, and which of those they see.


class _Layer:
    def __init__(self, weights: Weights, config: Any, index: int) -> None:
        name, width, inner = f"encoder.layers.{index}", config.hidden_size, config.intermediate_size
        self.kind = config.layer_types[index]
        self._heads = config.num_attention_heads
        self._attention_norm = _norm(weights, config, f"{name}.attn_norm") if index else None
        self._qkv = Product.load(weights, f"{name}.attn.Wqkv", (3 * width, width), bias=config.attention_bias)
        self._out = Product.load(weights, f"{name}.attn.Wo", (width, width), bias=config.attention_bias)
        self._mlp_norm = _norm(weights, config, f"{name}.mlp_norm")
        self._up = Product.load(weights, f"{name}.mlp.Wi", (2 * inner, width), bias=config.mlp_bias)
        self._down = Product.load(weights, f"{name}.mlp.Wo", (width, inner), bias=config.mlp_bias)

    def __call__(self, x: Tensor, view: _View) -> Tensor:
        qkv = self._qkv(self._attention_norm(x) if self._attention_norm else x)
        query, key, value = (split_heads(part, self._heads) for part in qkv.chunk(3, dim=-1))
        query, key = _rotated(query, view), _rotated(key, view)
        parts = [
            attend(query[:, :, rows], key[:, :, near], value[:, :, near], seen) for rows, near, seen in view.blocks
        ]
        x = x + self._out(torch.cat(parts, dim=1))
        activated, gate = self._up(self._mlp_norm(x)).chunk(2, dim=-1)
        return x + self._down(functional.gelu(activated).mul_(gate))


class ModernBert:
    def __init__(self, weights: Weights, config: Any) -> None:
        self._config = config
        shape = (config.vocab_size, config.hidden_size)
        self._vocabulary = whole_tensor(weights, "encoder.embeddings.tok_embeddings.weight", shape)
        self._first_norm = _norm(weights, config, "encoder.embeddings.norm")
        self._layers = [_Layer(weights, config, index) for index in range(config.num_hidden_layers)]
        self._final_norm = _norm(weights, config, "encoder.final_norm")

    def states(self, tokens: Tensor, present: Tensor) -> Iterator[Tensor]:
        """From tokens and their mask [batch, tokens]: each layer's output, of which the last is normalised."""
        views = {kind: self._view(kind, present) for kind in set(self._config.layer_types)}
        x = self._first_norm(self._vocabulary[tokens])
        for layer in self._layers:
            x = layer(x, views[layer.kind])
            yield self._final_norm(x) if layer is self._layers[-1] else x

    def _view(self, kind: str, present: Tensor) -> _View:
        config, length = self._config, present.shape[1]
        positions = torch.arange(length, device=present.device)
        head = config.hidden_size // config.num_attention_heads
        speeds = config.rope_parameters[kind]["rope_theta"] ** -(torch.arange(0, head, 2, device=present.device) / head)
        angles = positions[:, None] * speeds
        if kind == "full_attention":
            return _View(angles.cos(), angles.sin(), [(slice(None), slice(None), key_mask(present))])
        reach = config.local_attention // 2
        blocks: list[tuple[slice, slice, Tensor | None]] = []
        for start in range(0, length, _QUERY_BLOCK):
            rows, near = slice(start, start + _QUERY_BLOCK), slice(max(0, start - reach), start + _QUERY_BLOCK + reach)
            close = (positions[rows, None] - positions[near]).abs() <= reach
            # Padding may see padding, so that no row of the softmax is empty.
            blocks.append((rows, near, close & (present[:, None, None, near] | ~present[:, None, rows, None])))
        return _View(angles.cos(), angles.sin(), blocks)


def key_mask(present: Tensor) -> Tensor | None:
    return None if present.all() else present[:, None, None, :]


def _norm(weights: Weights, config: Any, name: str) -> Norm:
    return Norm(weights, name, config.hidden_size, config.norm_eps, bias=config.norm_bias)


def _rotated(x: Tensor, view: _View) -> Tensor:
    first, second = x.chunk(2, dim=-1)
    return torch.cat([first * view.cos - second * view.sin, second * view.cos + first * view.sin], dim=-1)
