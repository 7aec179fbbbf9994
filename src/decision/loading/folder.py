"""From a model's name to a checkpoint on disk whose files are whole."""

from pathlib import Path
from typing import Any

from decision.backends.checkpoint import Checkpoint
from decision.loading import hub
from decision.loading.options import ModelOptions
from decision.loading.recognise import (
    JULIA_CONFIG,
    MissingModelError,
    is_instant,
    read_julia_config,
    refuse_unreadable,
)
from decision.support.errors import InputError, ModelError, first_line
from decision.support.paths import user_path
from decision.support.storage import read_object

_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_TOKENIZERS = ("tokenizer.json", "vocab.json", "vocab.txt")
_ENCODER_FILES = ("encoder/config.json", "tokenizer/tokenizer.json", "tokenizer/tokenizer_config.json")
_LFS_POINTER = b"version https://git-lfs"


def open_checkpoint(options: ModelOptions) -> Checkpoint:
    name = options.name
    folder, commit = find_folder(name, options)
    if (folder / JULIA_CONFIG).is_file():
        return _open_encoder(name, folder, commit)
    for path in sorted(folder.iterdir()):
        if path.suffix in (".json", ".model", ".jinja"):
            _refuse_pointer(path)
    config = read_config(folder) if (folder / "config.json").is_file() else {}
    refuse_unreadable(name, folder, config, reads_instant=True)
    if not config:
        raise InputError(f"{name} has no config.json. Give a model folder in the Hugging Face layout.")
    if not _has_tokenizer(folder):
        raise ModelError(f"{name} has no tokenizer files. Copy tokenizer.json and tokenizer_config.json into it.")
    files = _whole_weights(name, folder, commit)
    return Checkpoint(name, folder, config, files, commit, options.trust_remote_code, is_instant(folder, config))


def read_config(folder: Path) -> dict[str, Any]:
    return read_object(folder / "config.json", strict=False)  # Some published ones hold Infinity.


def find_folder(name: str, options: ModelOptions) -> tuple[Path, str | None]:
    """The folder, and for a hub model its commit. No weights are fetched."""
    folder = user_path(name)
    if not name.strip():
        raise MissingModelError("the name is blank. Give a folder or a hub id.", ("model",))
    if folder.is_file():
        raise MissingModelError(f"{name} is a file. Give the folder that holds config.json and the weights.")
    if folder.is_dir():
        if options.revision:
            raise MissingModelError(f"{name} is a folder, and --revision applies to hub models. Leave it out.")
        return folder, None
    if folder.is_absolute() or name.startswith((".", "~")):
        raise MissingModelError(f"{name}: no such folder.")
    folder = hub.fetch_settings(name, options.revision, with_code=options.trust_remote_code)
    return folder, folder.name


def _open_encoder(name: str, folder: Path, commit: str | None) -> Checkpoint:
    _refuse_pointer(folder / JULIA_CONFIG)
    settings = read_julia_config(folder)
    if commit:
        hub.fetch_files(name, commit, _ENCODER_FILES)
    for file in _ENCODER_FILES:
        if not (folder / file).is_file():
            raise ModelError(f"{name} has a {JULIA_CONFIG} but no {file}. Download or copy it again, with its folders.")
        _refuse_pointer(folder / file)
    config = read_config(folder / "encoder") | settings.model_dump()  # Both enter provenance.
    return Checkpoint(name, folder, config, _whole_weights(name, folder, commit), commit, encoder=True)


def _whole_weights(name: str, folder: Path, commit: str | None) -> tuple[Path, ...]:
    files = _weight_files(name, folder, commit)
    for path in files:
        _verify(path)
    return files


def _has_tokenizer(folder: Path) -> bool:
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


def _refuse_pointer(path: Path) -> None:
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
                raise ModelError(f"{path} is a Git LFS pointer, not the file itself. In its folder, run: git lfs pull")


def _verify(path: Path) -> None:
    from safetensors import SafetensorError, safe_open

    _refuse_pointer(path)
    if path.suffix == ".safetensors":
        try:
            with safe_open(path, framework="numpy"):  # Opening checks the header against the file's length.
                pass
        except SafetensorError as error:
            cause = first_line(error)
            raise ModelError(f"{path} is cut short or damaged ({cause}). Download or copy it again.") from None
