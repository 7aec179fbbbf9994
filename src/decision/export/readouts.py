"""The end of an exported graph: from each window's vector to each question's probabilities."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from decision.backends.sentence.graph.bert import add_encoder
from decision.backends.sentence.graph.builder import Graph, Shape, Value
from decision.core.encoding import Vectors
from decision.core.questions import Question
from decision.core.scores import Temperatures
from decision.core.seams import Scorer
from decision.loading.checkpoints.encoders import EncoderModel
from decision.scorers.adapted import AdaptedScorer
from decision.scorers.classifier import label_columns
from decision.scorers.embeddings import EmbeddingScorer
from decision.scorers.familiarity import NEIGHBOURS
from decision.scorers.heads import SHARPNESS, Head, Heads
from decision.support.errors import InputError


@dataclass(frozen=True)
class Readout:
    """One question, and what answers it."""

    question: Question
    by: Head | Vectors | list[int]  # A head, the options' embeddings, or the places of a classifier's labels.


Readouts: TypeAlias = Mapping[str, Readout]  # By the question's name.


def readout_of(scorer: Scorer, heads: Heads, model: EncoderModel, name: str, question: Question) -> Readout:
    """A question with a head gets the head's order of the options."""
    trained = scorer.info.trained_questions.get(question.unordered_fingerprint, question)
    if trained.fingerprint in heads:
        return Readout(trained, heads[trained.fingerprint][1])
    base = scorer.base if isinstance(scorer, AdaptedScorer) else scorer
    if isinstance(base, EmbeddingScorer):
        return Readout(question, base.option_vectors(name, question))
    if columns := label_columns(question, model.spec.labels):
        return Readout(question, columns)
    labels = ", ".join(model.spec.labels[:12])
    raise InputError(f"each option must name one of the classifier's labels: {labels}.", ("questions", name))


def whole_graph(model: EncoderModel, readouts: Readouts, temperatures: Temperatures, *, int8: bool) -> Graph:
    graph = Graph(int8=int8)
    windows = add_encoder(graph, model.checkpoint, model.spec, model.tokenizer.unpooled)
    texts = graph.op("MatMul", graph.input("shares", np.float32, ["texts", "windows"]), windows)
    texts = graph.unit(texts) if model.spec.normalised else texts
    for name, readout in readouts.items():
        if isinstance(readout.by, Head):
            logits, unfamiliar = _head(graph, texts, readout.by)
        else:
            if isinstance(readout.by, list):
                logits = graph.op("Gather", texts, readout.by, axis=1)
            else:
                logits = graph.op("Gemm", graph.unit(texts), readout.by, transB=1)
            unfamiliar = graph.op("Expand", np.False_, graph.op("Shape", texts, end=1))
        shape: Shape = ["texts", len(readout.question.options)]
        tempered = graph.op("Div", logits, float(temperatures.of(readout.question)))
        graph.output(f"{name}.probabilities", graph.op("Softmax", tempered), np.float32, shape)
        graph.output(f"{name}.unfamiliar", unfamiliar, np.bool_, ["texts"])
        graph.output(f"{name}.logits", logits, np.float32, shape)
    return graph


def _head(graph: Graph, texts: Value, head: Head) -> tuple[Value, Value]:
    """``Head.answer`` as operators."""
    op = graph.op
    features = graph.unit(op("Div", op("Sub", texts, head.centre), head.spread))
    points = features
    if len(head.damping):
        points = graph.unit(op("Sub", features, op("MatMul", op("MatMul", features, head.damping.T), head.damping)))
    rows = graph.rows(points, op("Shape", points, end=1))
    examples = head.kernel.anchors if head.kernel else head.examples
    similarities = graph.product(rows, examples)
    logits = op("Gemm", features, head.weight, head.bias, transB=1)
    if head.kernel:  # The constant factor of each closeness lies in the votes.
        closeness = op("Exp", op("Mul", similarities, SHARPNESS))
        logits = op("Gemm", closeness, head.kernel.votes * np.float32(np.exp(-SHARPNESS)), logits)
        similarities = op("Sub", similarities, head.crowding)
    nearest, _ = graph.ops(2, "TopK", similarities, [min(NEIGHBOURS, len(examples))])
    limit: Value | float = float(head.max_distance)
    if head.none_rows is not None:
        to_none = op("Sub", graph.product(rows, head.none_rows), head.none_crowding)
        limit = op("Min", op("Sub", 1.0, op("ReduceMax", to_none, [1], keepdims=0)), limit)
    return logits, op("Greater", op("Sub", 1.0, op("ReduceMean", nearest, [1], keepdims=0)), limit)
