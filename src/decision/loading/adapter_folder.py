"""An adapter on disk: heads, or a peft adapter. ``docs/training.md`` describes the files."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from safetensors import SafetensorError
from safetensors.numpy import load, save

from decision.core.compound.parts import Compound, parts_of, wholes_of
from decision.core.provenance import Provenance
from decision.core.questions import Question, Score
from decision.core.state_recipe import StateRecipe
from decision.core.wire_questions import parse_question, parse_whole
from decision.scorers.heads import Head, Heads, Kernel
from decision.support.errors import InputError, quote
from decision.support.paths import user_path
from decision.support.storage import read_object, read_stored, replacing, sha256_of
from decision.support.values import digest

TRAINING_FILE = "training.json"
HEADS_FILE = "heads.safetensors"
ENCODER_FOLDER = "encoder"  # Of a fine-tuned model, whose heads lie beside it.
TUNED_MARK = "FINE-TUNED.txt"  # In that folder.
PEFT_CONFIG = "adapter_config.json"
PEFT_WEIGHTS = "adapter_model.safetensors"

_OLDER_PEFT_WEIGHTS = "adapter_model.bin"
_TENSORS = ("centre", "spread", "weight", "bias", "damping", "examples")
_OPTIONAL_TENSORS = ("crowding", "none_rows", "none_crowding")
_KERNEL_TENSORS = ("anchors", "votes")
_REMEDY = "Copy the whole folder again, or train again."


def _parsed(wire: dict[str, Any]) -> dict[str, Any]:
    try:
        parse_whole(wire)
    except InputError as error:
        raise ValueError(str(error).rstrip(".")) from None
    return wire


Wire: TypeAlias = Annotated[dict[str, Any], AfterValidator(_parsed)]


class HeadEntry(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    name: str  # For people. The fingerprint decides where it applies.
    layer: int = Field(ge=1)
    max_distance: float
    question: Wire | None = None  # With its options in the head's order. None in format 1.


class Base(BaseModel, frozen=True):
    """The model that was trained on, and the options that it was read with, where they were not the defaults."""

    model: str  # As it was named.
    revision: str | None = None  # The hub commit. None for a local folder.
    places: tuple[str, ...] = ()  # Of a local folder: its path from the trained one, and its absolute path.
    prompt: str | None = None
    precision: str | None = None
    rotations: int | None = None
    prior_debias: bool | None = None


class Training(BaseModel, frozen=True):
    """The contents of ``training.json``."""

    format: Literal[1, 2] = 2
    method: Literal["head", "finetune", "lora", "cluster"]
    provenance: Provenance  # Of the model that was trained on, or of the fine-tuned encoder.
    base: Base | None = None  # None in format 1, whose provenance names it.
    questions: dict[str, Wire] = {}  # By name: those that every row was asked.
    weights: str  # SHA-256 of the safetensors file beside it.
    heads: dict[str, HeadEntry] = {}  # By fingerprint.
    state_recipe: StateRecipe | None = None  # None in format 1.
    trained_on: tuple[str, ...]  # State hashes.
    trained_on_alike: tuple[str, ...] = ()  # The further hashes that their near copies share.

    @property
    def asked(self) -> dict[str, Question]:
        return parts_of({name: parse_whole(wire) for name, wire in self.questions.items()})

    @property
    def head_questions(self) -> list[Question]:
        return [parse_question(entry.question) for entry in self.heads.values() if entry.question]


@dataclass(frozen=True)
class Description:
    """What makes a trained folder a model by itself."""

    provenance: Provenance
    base: Base
    questions: Mapping[str, Question]


@dataclass(frozen=True)
class TrainingRows:
    """What an adapter records of the rows that shaped it."""

    state_hashes: frozenset[str]
    likenesses: frozenset[str]
    state_recipe: StateRecipe | None


@dataclass(frozen=True)
class Adapter:
    folder: Path
    weights: Path
    identity: str  # For provenance: its kind and content hash.
    training: Training | None  # None for a peft adapter from elsewhere.

    @property
    def is_peft(self) -> bool:
        return self.weights.name != HEADS_FILE


def is_trained(folder: Path) -> bool:
    """Whether ``train`` wrote it. A checkpoint of another program's may have a file of that name too."""
    return os.path.isfile(folder / TRAINING_FILE) and not (folder / "config.json").is_file()  # noqa: PTH113


def open_adapter(name: str) -> Adapter:
    folder = user_path(name)
    if not name.strip() or not folder.is_dir():
        cause = "is a file" if folder.is_file() else "does not exist"
        raise InputError(
            f"{quote(name, 200)} {cause}. Give the folder that decision train or peft wrote.", ("adapter",)
        )
    training = read_stored(folder / TRAINING_FILE, Training) if (folder / TRAINING_FILE).is_file() else None
    if training is None and not (folder / PEFT_CONFIG).is_file():
        remedy = "If its training was interrupted, run the same decision train command again."
        raise InputError(f"{folder} is no adapter: it has neither {TRAINING_FILE} nor {PEFT_CONFIG}. {remedy}")
    of_heads = training is not None and training.method != "lora"
    weights = folder / (HEADS_FILE if of_heads else PEFT_WEIGHTS)
    if not training and not weights.is_file() and (folder / _OLDER_PEFT_WEIGHTS).is_file():
        weights = folder / _OLDER_PEFT_WEIGHTS
    if not weights.is_file():
        raise InputError(f"{weights}: missing. {_REMEDY}")
    content = sha256_of(weights)
    if training and content != training.weights:
        raise InputError(f"{weights} is not the file that {TRAINING_FILE} describes. {_REMEDY}")
    if training and of_heads:
        settings = {key: [entry.layer, entry.max_distance] for key, entry in sorted(training.heads.items())}
        return Adapter(folder, weights, f"head:{digest([content, settings])}", training)
    config = read_object(folder / PEFT_CONFIG)
    kind = str(config.get("peft_type") or "peft").lower()
    return Adapter(folder, weights, f"{kind}:{digest([content, sorted(config.items())])}", training)


def read_heads(adapter: Adapter) -> Heads:
    if adapter.training is None or adapter.is_peft:
        return {}
    heads = {}
    try:
        tensors = load(adapter.weights.read_bytes())
        for fingerprint, entry in adapter.training.heads.items():
            parts = {part: tensors[f"{fingerprint}.{part}"].astype(np.float32) for part in _TENSORS}
            parts |= {part: tensors[key] for part in _OPTIONAL_TENSORS if (key := f"{fingerprint}.{part}") in tensors}
            kernel = None
            if f"{fingerprint}.anchors" in tensors:
                kernel = Kernel(*(tensors[f"{fingerprint}.{part}"] for part in _KERNEL_TENSORS))
            heads[fingerprint] = entry.name, Head(entry.layer, entry.max_distance, **parts, kernel=kernel)
    except (KeyError, SafetensorError):
        raise InputError(f"{adapter.weights} lacks a head that {TRAINING_FILE} lists. {_REMEDY}") from None
    return heads


def write_heads(
    folder: Path,
    heads: Sequence[tuple[str, Question, Head]],
    description: Description,
    rows: TrainingRows,
    method: str = "head",
) -> None:
    """Each head comes with its question, and that question's name."""
    entries = {
        question.fingerprint: HeadEntry(
            name=name, layer=head.layer, max_distance=head.max_distance, question=_wire(question)
        )
        for name, question, head in heads
    }
    tensors = {
        f"{question.fingerprint}.{part}": np.ascontiguousarray(getattr(owner, part))
        for _, question, head in heads
        for owner, parts in ((head, _TENSORS + _OPTIONAL_TENSORS), (head.kernel, _KERNEL_TENSORS))
        for part in parts
        if owner and getattr(owner, part) is not None
    }
    _write(folder, {HEADS_FILE: save(tensors)}, description, rows, method=method, heads=entries)


def write_lora(folder: Path, config: bytes, weights: bytes, description: Description, rows: TrainingRows) -> None:
    """``config`` and ``weights`` are the two files that peft saves."""
    _write(folder, {PEFT_WEIGHTS: weights, PEFT_CONFIG: config}, description, rows, method="lora")


def _wire(question: Question | Compound) -> dict[str, Any]:
    """With the keys of a score's levels, which some prompts show."""
    named = question.named if isinstance(question, Score) else None
    return question.to_wire() | ({"criteria": named} if named else {})


def _write(folder: Path, files: dict[str, bytes], description: Description, rows: TrainingRows, **facts: Any) -> None:
    """The weights are the first file. A kill between two replacements leaves a folder that fails its hash."""
    content = hashlib.sha256(next(iter(files.values()))).hexdigest()
    training = Training(
        provenance=description.provenance,
        base=description.base,
        questions={name: _wire(question) for name, question in wholes_of(description.questions).items()},
        weights=content,
        state_recipe=rows.state_recipe,
        trained_on=tuple(sorted(rows.state_hashes)),
        trained_on_alike=tuple(sorted(rows.likenesses - rows.state_hashes)),
        **facts,
    )
    with ExitStack() as written:  # Once all are written, it replaces them in reverse, and so the weights last.
        for name, data in (*files.items(), (TRAINING_FILE, f"{training.model_dump_json(indent=2)}\n".encode())):
            written.enter_context(replacing(folder / name)).write_bytes(data)
    for name in {HEADS_FILE, PEFT_CONFIG, PEFT_WEIGHTS} - files.keys():
        (folder / name).unlink(missing_ok=True)
