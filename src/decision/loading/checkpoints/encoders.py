"""Small encoders: embedding models, plain encoders, NLI models, cross-encoders and sequence classifiers."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from decision.backends.checkpoint import Checkpoint
from decision.backends.sentence.encoder import Encoder
from decision.backends.sentence.graph.layouts import INT8_CONFIG, graph_obstacle
from decision.backends.sentence.spec import Dense, EncoderSpec, Network
from decision.backends.sentence.tokenizer import WindowTokenizer, load_tokenizer
from decision.core.questions import Question
from decision.core.seams import TEXT_ONLY
from decision.loading.checkpoints.family import Family
from decision.loading.checkpoints.hashes import checkpoint_provenance, files_hash
from decision.loading.checkpoints.model import PreparedModel
from decision.loading.checkpoints.sentence_layout import embedding_spec, modules_in
from decision.loading.options import ModelOptions
from decision.scorers.classifier import ClassifierScorer, TagScorer, label_columns
from decision.scorers.embeddings import EmbeddingScorer, PlainEncoderScorer
from decision.scorers.encoders import EncoderScorer
from decision.scorers.option_texts import option_texts
from decision.scorers.pairs import CrossEncoderScorer, EntailmentScorer, entailment_column
from decision.support.errors import InputError, ModelError
from decision.support.storage import read_object

# These number their positions from after the padding's id.
_LATE_POSITIONS = {"roberta", "xlm-roberta", "xlm-roberta-xl", "camembert", "mpnet", "longformer"}
_ENCODERS = {*_LATE_POSITIONS, "bert", "distilbert", "modernbert", "deberta", "deberta-v2", "electra", "albert"}
_ENCODERS |= {"mobilebert", "squeezebert", "big_bird", "roformer", "rembert", "ernie", "eurobert", "nomic_bert"}
_ENCODERS |= {"megatron-bert", "convbert", "new"}


@dataclass(frozen=True)
class EncoderModel(PreparedModel):
    """A small encoder with its tokenizer. Its ``config`` is config.json as it stands."""

    spec: EncoderSpec
    tokenizer: WindowTokenizer
    kind: type[EncoderScorer]

    def open(self, options: ModelOptions) -> EncoderScorer:
        int8 = options.precision == "int8" or self.saved_in_int8
        obstacle = self.fast_obstacle(options)
        if obstacle and (int8 or options.backend == "fast"):
            asked = "int8 needs" if int8 else "--backend fast is"
            raise InputError(
                f"{self.checkpoint.name}: {asked} the ONNX graph, which does not implement {obstacle}. "
                f"{'Give the original model' if self.saved_in_int8 else 'Leave out --precision and --backend'}."
            )
        network = self._reference(options) if obstacle else self._fast(int8)
        encoder = Encoder(self.tokenizer, network, alone=options.deterministic)
        provenance = partial(checkpoint_provenance, self.checkpoint, None, "int8" if int8 else None)
        return self.kind(self.checkpoint.name, encoder, provenance)

    @property
    def saved_in_int8(self) -> bool:
        return self.checkpoint.config.get("quantization_config") == INT8_CONFIG

    def can_answer(self, question: Question) -> bool:
        """Without a head."""
        if issubclass(self.kind, ClassifierScorer):
            return label_columns(question, self.spec.labels) is not None
        return self.kind is EntailmentScorer or (self.kind is not PlainEncoderScorer and bool(option_texts(question)))

    def fast_obstacle(self, options: ModelOptions) -> str | None:
        """What sends the model to transformers, in words that follow "the graph does not implement"."""
        fast = {"backend": ("auto", "fast"), "device": ("auto", "cpu"), "precision": ("auto", "float32", "int8")}
        flags = [f"--{name} {value}" for name in fast if (value := getattr(options, name)) not in fast[name]]
        return flags[0] if flags else graph_obstacle(self.checkpoint, self.spec)

    def _fast(self, int8: bool) -> Network:
        from decision.backends.sentence.graph.bert import add_encoder
        from decision.backends.sentence.graph.builder import Graph
        from decision.backends.sentence.graph.session import OnnxNetwork

        graph = Graph(int8=int8)
        vectors = add_encoder(graph, self.checkpoint, self.spec, self.tokenizer.unpooled, pairs=bool(self.spec.labels))
        graph.output("vectors", vectors, np.float32, ["windows", "width"])
        with self.checkpoint.loading("weights"):
            return OnnxNetwork(graph.serialized("memory"), weights=graph.weights)

    def _reference(self, options: ModelOptions) -> Network:
        from decision.backends.pytorch.hardware import choose_placement
        from decision.backends.sentence.reference import EncoderModule, TorchNetwork

        placement = choose_placement(options.device, "bf16" if options.precision == "bf16" else "float32")
        return TorchNetwork(EncoderModule(self.checkpoint, self.spec, self.tokenizer.unpooled), placement)


class _EncoderFamily(Family):
    reads_letters = False

    def spec(self, checkpoint: Checkpoint) -> EncoderSpec:
        return EncoderSpec(_window(checkpoint))

    def kind(self, checkpoint: Checkpoint, spec: EncoderSpec) -> tuple[str, type[EncoderScorer]]:
        """What the model is, in words, and the scorer that reads it."""
        return self.title, PlainEncoderScorer

    def unreadable_kind(self, checkpoint: Checkpoint) -> str | None:
        return None

    def open(self, found: Checkpoint) -> Checkpoint:
        spec = self.spec(found)
        stages = [[files_hash([s.weights]), s.activation] if isinstance(s, Dense) else None for s in spec.stages]
        # So that provenance covers what the other files say.
        return replace(super().open(found), config={**found.config, "read_as": asdict(spec) | {"stages": stages}})

    def prepare(self, checkpoint: Checkpoint, options: ModelOptions) -> EncoderModel:
        spec = self.spec(checkpoint)
        title, kind = self.kind(checkpoint, spec)
        options.refuse(("prompt", "rotations"), f"{checkpoint.name}, {title}")
        if options.backend == "mlx" or options.precision.startswith("fp8"):
            flag = "--backend mlx" if options.backend == "mlx" else f"--precision {options.precision}"
            raise InputError(f"{flag} does not apply to {checkpoint.name}, {title}. For speed, use --precision int8.")
        tokenizer = WindowTokenizer(load_tokenizer(checkpoint), spec)
        description = f"{title} ({checkpoint.config.get('model_type')}), {spec.window:,} tokens a window"
        description += f", with the prompt {spec.prompt!r}" if spec.prompt else ""
        return EncoderModel(checkpoint, checkpoint.config, description, TEXT_ONLY, spec, tokenizer, kind)


class EmbeddingFamily(_EncoderFamily):
    title = "an embedding model"

    def matches(self, checkpoint: Checkpoint) -> bool:
        """A cross-encoder may list its modules too, and has no pooling among them."""
        kinds = {module.kind for module in modules_in(checkpoint.folder)}
        return not kinds <= {"Transformer", "LogitScore"}

    def spec(self, checkpoint: Checkpoint) -> EncoderSpec:
        spec = embedding_spec(checkpoint, super().spec(checkpoint))
        return replace(spec, window=min(spec.window, _positions(checkpoint.config) or spec.window))

    def kind(self, checkpoint: Checkpoint, spec: EncoderSpec) -> tuple[str, type[EncoderScorer]]:
        return self.title, EmbeddingScorer


class ClassifierFamily(_EncoderFamily):
    title = "a sequence classifier"

    def matches(self, checkpoint: Checkpoint) -> bool:
        """Not one on a causal model: each of those needs a prompt of its own."""
        config = checkpoint.config
        return _saved_as(config, "ForSequenceClassification") and config.get("model_type") in (*_ENCODERS, "bart")

    def spec(self, checkpoint: Checkpoint) -> EncoderSpec:
        named = checkpoint.config.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}  # transformers' default.
        if not isinstance(named, dict) or set(named) != set(map(str, range(len(named)))):
            raise ModelError(f"{checkpoint.name}: 'id2label' in config.json does not number its labels from 0. Fix it.")
        return EncoderSpec(_window(checkpoint), tuple(str(named[str(index)]) for index in range(len(named))))

    def kind(self, checkpoint: Checkpoint, spec: EncoderSpec) -> tuple[str, type[EncoderScorer]]:
        if len(spec.labels) == 1:
            return "a cross-encoder", CrossEncoderScorer
        if entailment_column(spec.labels) is not None:
            return "an NLI model", EntailmentScorer
        if checkpoint.config.get("problem_type") in ("multi_label_classification", "regression"):
            return "a multi-label classifier", TagScorer
        return self.title, ClassifierScorer


class PlainEncoderFamily(_EncoderFamily):
    title = "a plain encoder"

    def matches(self, checkpoint: Checkpoint) -> bool:
        config = checkpoint.config
        untrained = _saved_as(config, "ForMaskedLM", "ForPreTraining", "Model") or not config.get("architectures")
        return untrained and str(config.get("model_type")) in _ENCODERS and not config.get("is_decoder")


# In order, since an embedding model is also saved as a plain encoder is.
SMALL_ENCODERS = (EmbeddingFamily(), ClassifierFamily(), PlainEncoderFamily())


def _saved_as(config: Mapping[str, Any], *endings: str) -> bool:
    return any(str(each).endswith(endings) for each in config.get("architectures") or ())


def _positions(config: Mapping[str, Any]) -> int | None:
    if not isinstance(count := config.get("max_position_embeddings"), int):
        return None
    return count - (int(config.get("pad_token_id", 1)) + 1 if str(config.get("model_type")) in _LATE_POSITIONS else 0)


def _window(checkpoint: Checkpoint) -> int:
    path = checkpoint.folder / "tokenizer_config.json"
    stated = read_object(path, strict=False).get("model_max_length") if path.is_file() else None
    # A tokenizer with no limit states a huge one.
    limits = [each for each in (stated, _positions(checkpoint.config)) if isinstance(each, int) and 4 <= each < 2**20]
    return min(limits, default=512)
