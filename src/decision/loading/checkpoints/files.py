"""A checkpoint's files: finding its weights and its tokenizer, and checking that they are whole."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from decision.backends.checkpoint import TEKKEN, Checkpoint
from decision.loading.checkpoints import hub
from decision.support.errors import ModelError, first_line
from decision.support.storage import read_object

_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_TOKENIZERS = ("tokenizer.json", "vocab.json", "vocab.txt", TEKKEN)
_LFS_POINTER = b"version https://git-lfs"


def read_config(folder: Path) -> dict[str, Any]:
    return read_object(folder / "config.json", strict=False)  # Some published ones hold Infinity.


def with_weights(checkpoint: Checkpoint) -> Checkpoint:
    """The checkpoint with its weight files, which are downloaded where that is needed."""
    source = checkpoint.base or checkpoint
    files = _weight_files(source.name, source.folder, source.commit)
    for path in files:
        _verify(path)
    return replace(checkpoint, weight_files=files)


def require_files(found: Checkpoint, marker: str, names: Sequence[str]) -> None:
    """Fetch and check the files that go with ``marker``, and that the download of small files leaves out."""
    if found.commit:
        hub.fetch_files(found.name, found.commit, names)
    for name in names:
        if not (found.folder / name).is_file():
            raise ModelError(f"{found.name} has a {marker} but no {name}. Download or copy it again, with its folders.")
        _verify(found.folder / name)


def has_tokenizer(folder: Path) -> bool:
    if any((folder / file).is_file() for file in _TOKENIZERS) or any(folder.glob("*.model")):
        return True
    settings = folder / "tokenizer_config.json"  # Enough for ByT5, which has no vocabulary, and for a model's own code.
    stored = read_object(settings, strict=False) if settings.is_file() else {}
    return "auto_map" in stored or stored.get("tokenizer_class") == "ByT5Tokenizer"


def _weight_files(name: str, folder: Path, commit: str | None) -> tuple[Path, ...]:
    # Weights that are already here come first, so that a cached model needs no network.
    pickled_only = any(folder.glob("pytorch_model*.bin")) and not any(folder.glob("*.safetensors"))
    for single in _WEIGHTS[::-1] if pickled_only else _WEIGHTS:
        index = folder / f"{single}.index.json"
        if (folder / single).is_file():
            return (folder / single,)
        if index.is_file():
            shards = _shards(index)
            if commit:
                hub.fetch_files(name, commit, shards)
            if missing := [shard for shard in shards if not (folder / shard).is_file()]:
                count = f"{len(missing)} of its {len(shards)} weight files"
                raise ModelError(f"{name} lacks {count}, such as {missing[0]}. Download or copy it again.")
            return tuple(folder / shard for shard in shards)
        if commit and hub.fetch_files(name, commit, [single]):
            return (folder / single,)
    raise ModelError(f"{name} has no weights: expected {_WEIGHTS[0]}, or its shards and their index.")


def _shards(index: Path) -> list[str]:
    shards = read_object(index).get("weight_map")
    if not isinstance(shards, dict) or not shards or not all(isinstance(each, str) for each in shards.values()):
        raise ModelError(f"{index} has no usable 'weight_map'. Download or copy the model again.")
    return sorted(set(shards.values()))


def refuse_pointer(path: Path) -> None:
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
                raise ModelError(f"{path} is a Git LFS pointer, not the file itself. In its folder, run: git lfs pull")


def _verify(path: Path) -> None:
    from safetensors import SafetensorError, safe_open

    refuse_pointer(path)
    if path.suffix == ".safetensors":
        try:
            with safe_open(path, framework="numpy"):  # Opening checks the header against the file's length.
                pass
        except SafetensorError as error:
            cause = first_line(error)
            raise ModelError(f"{path} is cut short or damaged ({cause}). Download or copy it again.") from None
