"""The engine for T5 and mT5. The encoder reads in both directions, so no prefix can be shared."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from decision.backends.checkpoint import Checkpoint
from decision.backends.local import Logits
from decision.backends.pytorch.fast.embeddings import Table
from decision.backends.pytorch.kernels import inference
from decision.backends.pytorch.pretrained import misfit
from decision.backends.pytorch.t5.layers import FEED_FORWARDS, EncoderLayer, FirstStepLayer, SelfAttention, norm_of
from decision.backends.pytorch.t5.rows import Rows
from decision.backends.pytorch.weights import Weights
from decision.core.seams import Runtime
from decision.support.packing import packed
from decision.support.storage import read_object
from decision.support.turns import give_way

_BIAS = "encoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight"
_HEAD_ROWS = 8192  # Of the output matrix, converted to float32 at a time.


def t5_start_token(checkpoint: Checkpoint, config: Any, *, quantized: bool) -> int | None:
    """The one token that the decoder reads before its answer. None for a model that this engine does not implement."""
    if config.model_type not in ("t5", "mt5") or config.feed_forward_proj not in FEED_FORWARDS:
        return None
    by_another_tool = "quantization_config" in checkpoint.config and not quantized
    if by_another_tool or (checkpoint.trust_remote_code and "auto_map" in checkpoint.config):
        return None
    path = checkpoint.folder / "generation_config.json"
    settings = read_object(path) if path.is_file() else checkpoint.config
    start = settings.get("decoder_start_token_id")
    start = getattr(config, "decoder_start_token_id", None) if start is None else start
    return start if isinstance(start, int) and settings.get("forced_bos_token_id") is None else None


class T5Engine:
    def __init__(self, weights: Weights, config: Any, label_ids: Sequence[int], start_token: int) -> None:
        _require_sizes(weights, config)
        self._weights, device = weights, weights.placement.device
        self.runtime = Runtime("fast", device.type, weights.placement.precision, fast_kernels=True)
        self.pooled, self.depth = config.num_layers, config.num_layers + 1
        # On a CPU arithmetic is dear and a call is cheap. On a GPU it is the other way round.
        self._most_padding = 0.0 if device.type == "cpu" else 0.1
        self._batch_tokens = 16384 if device.type == "cuda" else 1024

        self._table = Table(weights, _vocabulary_matrix(weights, "encoder.embed_tokens"), 1.0)
        self._attention = SelfAttention(weights, _BIAS, config)
        self._encoder = [EncoderLayer(weights, f"encoder.block.{i}", config) for i in range(config.num_layers)]
        self._encoder_norm = norm_of(weights, "encoder.final_layer_norm", config)
        start = weights.stored(_vocabulary_matrix(weights, "decoder.embed_tokens"))[[start_token]]
        self._start = start.to(device, weights.placement.dtype)
        self._decoder = [
            FirstStepLayer(weights, f"decoder.block.{i}", config) for i in range(config.num_decoder_layers)
        ]
        self._decoder_norm = norm_of(weights, "decoder.final_layer_norm", config)
        self._head_name = _vocabulary_matrix(weights, "lm_head")
        self._logit_scale = config.d_model**-0.5 if config.model_type == "t5" and config.scale_decoder_outputs else 1.0
        # Float32, because bf16 rounding can tie close options.
        self._label_rows = weights.stored(self._head_name)[list(label_ids)].to(device, torch.float32)

    def label_logits(self, sequences: Sequence[list[int]]) -> Logits:
        return self._in_batches(sequences, lambda rows: self._answers(rows) @ self._label_rows.T).numpy()

    def vocabulary_logits(self, sequences: Sequence[list[int]]) -> Logits:
        head = self._weights.stored(self._head_name)  # Only checks ask for this, so it is not kept loaded.
        hidden = self._in_batches(sequences, self._answers)
        with inference():
            return torch.cat([hidden @ rows.float().T for rows in head.split(_HEAD_ROWS)], dim=1).numpy()

    def hidden_states(self, sequences: Sequence[list[int]], layers: Sequence[int]) -> Logits:
        """[sequences, layers, width]. Layers up to ``pooled`` are the encoder's, and the next is the decoder's last.

        The forward stops at the deepest of ``layers``.
        """
        return self._in_batches(sequences, lambda rows: self._hidden(rows, layers)).numpy()

    def _answers(self, rows: Rows) -> Tensor:
        return self._hidden(rows, [self.depth])[:, 0] * self._logit_scale

    def _hidden(self, rows: Rows, layers: Sequence[int]) -> Tensor:
        x, attend, found = self._table(rows.tokens), self._attention.over(rows), {}
        for depth, layer in enumerate(self._encoder[: max(layers)], 1):
            give_way()
            x = layer(x, attend)
            if depth == self.pooled:
                x = self._encoder_norm(x)
            if depth in layers:
                found[depth] = rows.mean_direction(x)
        if self.depth in layers:
            answers = self._start.repeat(rows.count, 1)
            for step in self._decoder:
                answers = step(answers, x, rows)
            found[self.depth] = self._decoder_norm(answers.float())
        return torch.stack([found[depth] for depth in layers], dim=1)

    def _in_batches(self, sequences: Sequence[list[int]], forward: Callable[[Rows], Tensor]) -> Tensor:
        found: dict[int, Tensor] = {}
        with inference():
            longest_first = sorted(range(len(sequences)), key=lambda index: -len(sequences[index]))
            for batch in packed(longest_first, lambda index: len(sequences[index]), self._batch_tokens):
                rows = Rows([sequences[index] for index in batch], self._most_padding, self._start)
                found.update(zip(batch, forward(rows).cpu(), strict=True))
            return torch.stack([found[index] for index in range(len(sequences))])


def _vocabulary_matrix(weights: Weights, layer: str) -> str:
    """The two embeddings and the output matrix are one tensor, except for those that are stored apart."""
    tied = (layer, "shared", "encoder.embed_tokens", "decoder.embed_tokens", "lm_head")
    return next((f"{each}.weight" for each in tied if f"{each}.weight" in weights), "shared.weight")


def _require_sizes(weights: Weights, config: Any) -> None:
    """Heads and buckets are cut apart by the config's sizes, so with other sizes they would be misread."""
    width, attention = config.d_model, config.num_heads * config.d_kv
    shapes = {
        r"Attention\.[qkv]": (attention, width),
        r"Attention\.o": (width, attention),
        r"\.wi(_[01])?": (config.d_ff, width),
        r"\.wo": (width, config.d_ff),
        r"\.relative_attention_bias": (config.relative_attention_num_buckets, config.num_heads),
        r"(shared|embed_tokens|lm_head)": (config.vocab_size, width),
    }
    for name in sorted(weights):
        for layer, shape in shapes.items():
            if re.search(rf"{layer}\.weight(_int8)?$", name) and weights.shape(name) != shape:
                raise misfit(weights.checkpoint, name)
