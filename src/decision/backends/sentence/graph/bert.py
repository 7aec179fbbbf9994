"""BERT's forward as a graph: from tokens to an embedding, or to a classifier's logits."""

import numpy as np

from decision.backends.checkpoint import Checkpoint
from decision.backends.sentence.graph.builder import Graph, Rows, Value
from decision.backends.sentence.graph.layouts import LAYOUTS
from decision.backends.sentence.graph.tensors import Tensors
from decision.backends.sentence.spec import Activation, Dense, EncoderSpec, PoolingMode

_HIDDEN = 1e9  # Taken from the score of a padded key, or from a state that is not pooled.
_OPERATORS = {"ReLU": "Relu", "GELU": "Gelu"}  # Where ONNX's name is not torch's.


def add_encoder(
    graph: Graph, checkpoint: Checkpoint, spec: EncoderSpec, unpooled: int, *, pairs: bool = False
) -> Value:
    """Add the inputs, each [windows, tokens], and return [windows, width]. Only ``pairs`` have token types."""
    with checkpoint.loading("weights"):
        bert = _Bert(graph, checkpoint, spec.window)
        states = bert.states(pairs)
        if spec.labels:
            return bert.classify(graph.op("Gather", states, 0, axis=1), len(spec.labels))
        places = graph.op("Mul", bert.present, bert.first(np.float32(np.arange(spec.window) >= unpooled)))
        ranks = graph.op("Mul", places, bert.first(np.arange(1, spec.window + 1, dtype=np.float32)))
        x = graph.op("Concat", *(_pool(graph, mode, states, places, ranks) for mode in spec.pooling), axis=1)
        for stage in spec.stages:
            if isinstance(stage, Dense):
                x = _dense(graph, x, Tensors(checkpoint.name, [stage.weights]), "linear", stage.activation)
            else:
                x = graph.unit(x)
        return x


class _Bert:
    def __init__(self, graph: Graph, checkpoint: Checkpoint, window: int) -> None:
        self._graph, self._config, self._window = graph, checkpoint.config, window
        self._layout = layout = LAYOUTS[self._config["model_type"]]
        self._depth, self._heads, self._width, self._inner = (self._config[key] for key in layout.settings[:4])
        self._tensors = Tensors(checkpoint.name, checkpoint.weight_files, layout.prefix)
        self._ids = graph.input("input_ids", np.int64, ["windows", "tokens"])
        self.present = graph.floats(graph.input("attention_mask", np.int64, ["windows", "tokens"]))
        self._length = graph.op("Shape", self._ids, start=1)
        self._counts = graph.op("Gather", graph.op("Shape", self._ids), [1, 0])  # Of tokens, and of windows.
        self._tokens = graph.op("ReduceProd", self._counts)
        by_head = [self._heads, self._width // self._heads]
        self._head_shape = graph.op("Concat", self._counts, by_head, axis=0)

    def first(self, by_position: object) -> Value:
        """The rows of a table that a batch's positions reach."""
        return self._graph.op("Slice", by_position, [0], self._length)

    def states(self, pairs: bool) -> Value:
        """[windows, tokens, width]. Between the layers, all tokens lie in one matrix, position by position."""
        op = self._graph.op
        by_position = op("Transpose", self._embeddings(pairs), perm=[1, 0, 2])
        x = self._norm(op("Reshape", by_position, [-1, self._width]), "embeddings.LayerNorm")
        bias = op("Unsqueeze", op("Mul", op("Sub", self.present, 1.0), _HIDDEN), [1, 2])  # [windows, 1, 1, tokens]
        if self._layout.relative_bias:
            bias = op("Add", bias, self._relative_bias(self._layout.relative_bias))
        for index in range(self._depth):
            name = f"{self._layout.layer}.{index}"
            x = self._norm(op("Add", self._attention(x, name, bias), x), f"{name}.{self._layout.attention_norm}")
            x = self._norm(op("Add", self._mlp(x, name), x), f"{name}.{self._layout.mlp_norm}")
        return op("Transpose", op("Reshape", x, op("Concat", self._counts, [self._width], axis=0)), perm=[1, 0, 2])

    def classify(self, first: Value, labels: int) -> Value:
        hidden, activation, last = self._layout.head
        self._tensors.get(f"{last}.weight", labels, None)  # Or other logits would get these labels' names.
        x = _dense(self._graph, first, self._tensors, hidden, activation)
        return _dense(self._graph, x, self._tensors, last, "Identity")

    def _embeddings(self, pairs: bool) -> Value:
        graph = self._graph
        words, positions = (self._table(f"{kind}_embeddings") for kind in ("word", "position"))
        padding = 1 if self._layout.relative_bias else self._config.get("pad_token_id", 1)  # MPNet's is fixed.
        positions = positions[padding + 1 if self._layout.late_positions else 0 :][: self._window]
        types = self._table("token_type_embeddings") if self._layout.token_types else np.zeros_like(positions[:1])
        x = graph.op("Add", graph.lookup(words, self._ids), self.first(positions + types[0]))
        if pairs and len(types) > 1:
            given = graph.input("token_type_ids", np.int64, ["windows", "tokens"])
            x = graph.op("Add", x, graph.op("Gather", types - types[0], given))
        return x

    def _table(self, name: str) -> np.ndarray:
        return self._tensors.get(f"embeddings.{name}.weight", None, self._width)

    def _relative_bias(self, name: str) -> Value:
        """MPNet's [heads, tokens, tokens]: 16 buckets each way, exact up to 8 tokens and logarithmic up to 128."""
        op, offsets = self._graph.op, np.arange(1 - self._window, self._window)  # Of the key from the query.
        far = 8 + np.searchsorted([12, 16, 23, 32, 46, 64, 91], np.abs(offsets), side="right")  # 8 * 16^(k/8)
        buckets = 16 * (offsets > 0) + np.where(np.abs(offsets) < 8, np.abs(offsets), far)
        places = self.first(np.arange(self._window))
        apart = op("Sub", op("Add", places, self._window - 1), op("Unsqueeze", places, [1]))
        return op("Gather", self._tensors.get(name, None, self._heads)[buckets].T, apart, axis=1)

    def _attention(self, x: Value, layer: str, bias: Value) -> Value:
        graph, op, width = self._graph, self._graph.op, self._width
        names = [f"{layer}.{name}" for name in self._layout.attention]
        weights = [self._tensors.get(f"{name}.weight", width, width) for name in names]
        query_bias, _, value_bias, out_bias = (self._tensors.get(f"{name}.bias", width) for name in names)
        rows = graph.rows(x, self._tokens)
        query, key, value = (graph.product(rows, weight) for weight in weights[:3])
        # The keys' bias moves all of a query's scores alike, and the values' passes through the mean unchanged.
        query, key, value = (
            op("Reshape", each, self._head_shape) for each in (op("Add", query, query_bias), key, value)
        )
        # transBatch reads [tokens, windows, heads, ·] as [windows, heads, tokens, ·], with no copy.
        scale = (width // self._heads) ** -0.5
        scores = op("FusedMatMul", query, key, transBatchA=1, transBatchB=1, transB=1, alpha=scale)
        mixed = op("FusedMatMul", op("Softmax", op("Add", scores, bias)), value, transBatchB=1)
        mixed = op("Transpose", mixed, perm=[2, 0, 1, 3])
        out = graph.product(graph.rows(op("Reshape", mixed, [-1, width]), self._tokens), weights[3])
        return op("Add", out, out_bias + graph.as_multiplied(weights[3]) @ value_bias)

    def _mlp(self, x: Value, layer: str) -> Value:
        graph, get, (up, down) = self._graph, self._tensors.get, (f"{layer}.{name}" for name in self._layout.mlp)
        inner = graph.product(graph.rows(x, self._tokens), get(f"{up}.weight", self._inner, self._width))
        gelu = "FastGelu" if graph.int8 else "BiasGelu"  # By tanh, it errs by under a tenth of int8's least step.
        rows: Rows = graph.rows(graph.op(gelu, inner, get(f"{up}.bias", self._inner)), self._tokens, after_gelu=True)
        out = graph.product(rows, get(f"{down}.weight", self._width, self._inner))
        return graph.op("Add", out, get(f"{down}.bias", self._width))

    def _norm(self, x: Value, name: str) -> Value:
        weight, bias = (self._tensors.get(f"{name}.{part}", self._width) for part in ("weight", "bias"))
        epsilon = 1e-12 if self._layout.prefix == "distilbert" else float(self._config.get("layer_norm_eps", 1e-12))
        return self._graph.op("LayerNormalization", x, weight, bias, epsilon=epsilon)


def _pool(graph: Graph, mode: PoolingMode, states: Value, places: Value, ranks: Value) -> Value:
    """``places`` [windows, tokens] is 1 where a token is pooled, and ``ranks`` is its position there, from 1."""
    op = graph.op
    if mode in ("cls", "lasttoken"):
        return op("GatherND", states, op("ArgMax", places if mode == "cls" else ranks, axis=1), batch_dims=1)
    if mode == "max":
        hidden = op("Unsqueeze", op("Mul", op("Sub", places, 1.0), _HIDDEN), [2])
        return op("ReduceMax", op("Add", states, hidden), [1], keepdims=0)
    weights = ranks if mode == "weightedmean" else places
    total = op("Max", op("ReduceSum", weights, [1]), 1e-9)
    summed = op("Squeeze", op("MatMul", op("Unsqueeze", weights, [1]), states), [1])
    return op("Div", summed, op("Sqrt", total) if mode == "mean_sqrt_len_tokens" else total)


def _dense(graph: Graph, x: Value, tensors: Tensors, name: str, activation: Activation) -> Value:
    """Always in float32: it runs once a text, and not once a token."""
    weight = tensors.get(f"{name}.weight", None, None)
    bias = [tensors.get(f"{name}.bias", len(weight))] if f"{name}.bias" in tensors else []
    return graph.op(_OPERATORS.get(activation, activation), graph.op("Gemm", x, weight, *bias, transB=1))
