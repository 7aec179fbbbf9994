"""Loading a checkpoint through mlx-lm, and finding the rows of its output matrix that the labels need."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import mlx.core as mx
from mlx.utils import tree_flatten
from mlx_lm.utils import load_model

from decision.backends.checkpoint import Checkpoint
from decision.backends.mlx.fidelity import apply_windows, settings, with_stacked_experts
from decision.backends.mlx.support import model_type

# Their logits are the last hidden state times the output matrix. Others scale or cap them, and are run whole.
_PLAIN_HEADS = {"llama", "qwen2", "qwen3", "qwen3_moe", "qwen3_5", "qwen3_5_moe"}
_QWEN_EXPERTS = {"qwen2_moe", "qwen3_moe", "qwen3_5_moe"}


@dataclass(frozen=True)
class Model:
    """A language model, cut in two at the last place that comes before the vocabulary-wide product."""

    whole: Any
    body: Callable[..., mx.array]  # (tokens [rows, length], cache=) -> [rows, length, width]
    labels: Callable[[mx.array], mx.array]  # [rows, width] -> [rows, labels]
    vocabulary: Callable[[mx.array], mx.array]  # [rows, width] -> [rows, vocabulary]
    dtype: mx.Dtype


def load(checkpoint: Checkpoint, label_ids: Sequence[int], dtype: mx.Dtype | None) -> Model:
    """``dtype`` None keeps the checkpoint's own."""
    kind, config = model_type(checkpoint), checkpoint.parsed_config()
    whole: Any
    whole, _ = load_model(
        checkpoint.folder,
        lazy=True,
        model_config={"model_type": kind, **settings(checkpoint, config)},
        **({"get_model_classes": _expert_classes} if kind in _QWEN_EXPERTS else {}),
        **({"trust_remote_code": True} if checkpoint.trust_remote_code else {}),
    )
    if dtype is not None:
        _cast(whole, dtype)
    apply_windows(whole, config)
    mx.eval(whole.parameters())
    stored = next(p.dtype for p in _parameters(whole).values() if mx.issubdtype(p.dtype, mx.floating))
    ids = mx.array(list(label_ids))
    mx.eval(ids)
    if kind not in _PLAIN_HEADS:
        return Model(whole, whole, lambda logits: logits[:, ids], lambda logits: logits, dtype or stored)

    text = getattr(whole, "language_model", whole)
    head = text.lm_head if "lm_head" in text else text.model.embed_tokens
    rows = _rows(head, ids)
    mx.eval(rows)
    # Float32, because bf16 rounding can tie close options.
    return Model(
        whole,
        text.model,
        lambda hidden: hidden.astype(mx.float32) @ rows.T,
        getattr(head, "as_linear", head),
        dtype or stored,
    )


def _parameters(model: Any) -> dict[str, mx.array]:
    return dict(tree_flatten(model.parameters()))


def _cast(model: Any, dtype: mx.Dtype) -> None:
    may_cast = getattr(model, "cast_predicate", lambda name: True)  # Qwen3.5's decay rates stay in float32.
    floats = ((name, p) for name, p in _parameters(model).items() if mx.issubdtype(p.dtype, mx.floating))
    model.load_weights([(name, p.astype(dtype)) for name, p in floats if may_cast(name)], strict=False)


def _expert_classes(config: dict[str, Any]) -> tuple[Any, Any]:
    module = import_module(f"mlx_lm.models.{config['model_type']}")

    def sanitize(model: Any, weights: dict[str, mx.array]) -> Any:
        return module.Model.sanitize(model, with_stacked_experts(weights))

    return type("Model", (module.Model,), {"sanitize": sanitize}), module.ModelArgs


def _rows(head: Any, ids: mx.array) -> mx.array:
    """[labels, width] in float32."""
    if "scales" not in head:
        rows: mx.array = head.weight[ids]
    else:
        biases = head.get("biases")
        packed = head.weight[ids], head.scales[ids], None if biases is None else biases[ids]
        rows = mx.dequantize(*packed, group_size=head.group_size, bits=head.bits, mode=head.mode)
    return rows.astype(mx.float32)
