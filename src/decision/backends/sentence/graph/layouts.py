"""The architectures that the graph implements: BERT's layers, under each one's own names."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from decision.backends.checkpoint import Checkpoint
from decision.backends.sentence.spec import Activation, Dense, EncoderSpec

INT8_CONFIG = {"quant_method": "decision-encoder-int8", "format": 1}  # In the config.json of a saved int8 encoder.


@dataclass(frozen=True)
class Layout:
    prefix: str = "bert"  # Of the encoder's tensors, in a checkpoint that has a head too.
    layer: str = "encoder.layer"
    attention: tuple[str, ...] = tuple(
        f"attention.{n}" for n in ("self.query", "self.key", "self.value", "output.dense")
    )
    attention_norm: str = "attention.output.LayerNorm"
    mlp: tuple[str, str] = ("intermediate.dense", "output.dense")
    mlp_norm: str = "output.LayerNorm"
    token_types: bool = True
    late_positions: bool = False  # Numbered from after the padding's id.
    relative_bias: str | None = None
    # A classifier's layers, on the first token: a hidden one, its activation, and the last.
    head: tuple[str, Activation, str] = ("pooler.dense", "Tanh", "classifier")
    # The config's keys for the layers, heads, width, inner width and activation.
    settings: tuple[str, ...] = (
        "num_hidden_layers",
        "num_attention_heads",
        "hidden_size",
        "intermediate_size",
        "hidden_act",
    )


_ROBERTA = Layout("roberta", late_positions=True, head=("classifier.dense", "Tanh", "classifier.out_proj"))
LAYOUTS = {
    "bert": Layout(),
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
    "camembert": _ROBERTA,
    "mpnet": replace(
        _ROBERTA,
        prefix="mpnet",
        attention=tuple(f"attention.attn.{name}" for name in "qkvo"),
        attention_norm="attention.LayerNorm",
        token_types=False,
        relative_bias="encoder.relative_attention_bias.weight",
    ),
    "distilbert": Layout(
        "distilbert",
        "transformer.layer",
        tuple(f"attention.{name}_lin" for name in ("q", "k", "v", "out")),
        "sa_layer_norm",
        ("ffn.lin1", "ffn.lin2"),
        "output_layer_norm",
        token_types=False,
        head=("pre_classifier", "ReLU", "classifier"),
        settings=("n_layers", "n_heads", "dim", "hidden_dim", "activation"),
    ),
}


def graph_obstacle(checkpoint: Checkpoint, spec: EncoderSpec) -> str | None:
    """What the graph lacks for this model, in words that follow "it does not implement"."""
    files = [*checkpoint.weight_files, *(stage.weights for stage in spec.stages if isinstance(stage, Dense))]
    pickled = any(path.suffix != ".safetensors" for path in files)
    return _unusual(checkpoint.config) or ("weights outside safetensors files" if pickled else None)


def _unusual(config: Mapping[str, Any]) -> str | None:
    if (layout := LAYOUTS.get(str(config.get("model_type")))) is None:
        return f"the architecture '{config.get('model_type')}'"
    if "auto_map" in config:
        return "a model's own code"
    if config.get("quantization_config", INT8_CONFIG) != INT8_CONFIG:
        return "other tools' quantised weights"
    *sizes, activation = layout.settings
    if missing := [key for key in sizes if not isinstance(config.get(key), int)]:
        return f"a config without '{missing[0]}'"
    usual = {activation: "gelu", "position_embedding_type": "absolute", "is_decoder": False}
    return next((f"'{key}': {config[key]!r}" for key in usual if config.get(key, usual[key]) != usual[key]), None)
