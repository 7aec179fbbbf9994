"""Julia's head: a type embedding, pre-norm transformer layers, and one score at each marker. Always in float32."""

from torch import Tensor
from torch.nn import functional

from decision.backends.encoder.layers import Norm, Product, attend, split_heads, whole_tensor
from decision.backends.encoder.modernbert import key_mask
from decision.backends.pytorch.weights import Weights

_HEAD_WIDTH = 64


class _Layer:
    def __init__(self, weights: Weights, name: str, width: int) -> None:
        self._heads = max(1, width // _HEAD_WIDTH)
        self._attention_norm, self._mlp_norm = (Norm(weights, f"{name}.norm{n}", width) for n in (1, 2))
        self._query, self._key_value = (
            Product.exact(weights, f"{name}.self_attn.in_proj_", (3 * width, width), rows)
            for rows in (slice(width), slice(width, None))
        )
        self._out = Product.exact(weights, f"{name}.self_attn.out_proj.", (width, width))
        self._up = Product.exact(weights, f"{name}.linear1.", (4 * width, width))
        self._down = Product.exact(weights, f"{name}.linear2.", (width, 4 * width))

    def __call__(self, wanted: Tensor, x: Tensor, seen: Tensor | None) -> Tensor:
        """The output for ``wanted``, which is ``x`` or some of its tokens."""
        normed = self._attention_norm(x)
        query = self._query(normed if wanted is x else self._attention_norm(wanted))
        query, key, value = (split_heads(each, self._heads) for each in (query, *self._key_value(normed).chunk(2, -1)))
        wanted = wanted + self._out(attend(query, key, value, seen))
        return wanted + self._down(self._up(self._mlp_norm(wanted)).relu_())


class MarkerHead:
    def __init__(self, weights: Weights, width: int, depth: int) -> None:
        self._types = whole_tensor(weights, "type_emb.weight", (3, width))
        self._layers = [_Layer(weights, f"head.layers.{index}", width) for index in range(depth)]
        self._norm = Norm(weights, "scorer.0", width)
        self._hidden = Product.exact(weights, "scorer.1.", (width, width))
        self._score = Product.exact(weights, "scorer.3.", (1, width))

    def logits(self, states: Tensor, present: Tensor, types: Tensor, markers: Tensor) -> Tensor:
        """[batch, options], from the encoder's states, their mask, types [batch] and positions [batch, options]."""
        x, seen = states + self._types[types, None], key_mask(present)
        for layer in self._layers[:-1]:
            x = layer(x, x, seen)
        marked = x.take_along_dim(markers[..., None], dim=1)
        if self._layers:  # Nothing reads the last layer's other tokens.
            marked = self._layers[-1](marked, x, seen)
        return self._score(functional.gelu(self._hidden(self._norm(marked)))).squeeze(-1)
