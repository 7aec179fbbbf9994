"""Content hashes of a checkpoint, for provenance."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from decision.backends.checkpoint import TEKKEN, Checkpoint
from decision.core.provenance import Provenance
from decision.support.cache import file_hash
from decision.support.storage import read_object
from decision.support.values import digest

_OLDER_TOKENIZER_FILES = ("tokenizer.model", "spiece.model", "vocab.json", "vocab.txt", "merges.txt")
_UNREAD_SETTINGS = {"_name_or_path", "transformers_version", "use_cache", "dtype", "torch_dtype"}


def checkpoint_provenance(checkpoint: Checkpoint, template: str | None, quantization: str | None) -> Provenance:
    folder = checkpoint.tokenizer_folder
    # tokenizer.json says it all, and copies of a model differ in which of the older files they keep beside it.
    names = ("tokenizer.json",) if (folder / "tokenizer.json").is_file() else _OLDER_TOKENIZER_FILES
    names = (TEKKEN,) if checkpoint.tekken_only else names
    tokenizer_files = [path for name in names if (path := folder / name).is_file()]
    parts = [checkpoint.folder / name for name in checkpoint.parts]
    own_settings = {path.name: read_object(path, strict=False) for path in parts if path.suffix == ".json"}
    return Provenance(
        model=checkpoint.name,
        commit=checkpoint.commit,
        weights=files_hash([*checkpoint.weight_files, *(path for path in parts if path.suffix != ".json")]),
        config=digest(list(_as_read({**_settings(checkpoint), **own_settings}).items())),
        tokenizer=files_hash(tokenizer_files),
        template=None if template is None else digest(template),
        processor=_processor_hash(checkpoint),
        bidirectional=checkpoint.bidirectional,
        quantization=quantization,
    )


def _as_read(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Without what saving a config again may change, at any depth."""
    kept = {name: value for name, value in sorted(settings.items()) if name not in _UNREAD_SETTINGS}
    return {name: _as_read(value) if isinstance(value, Mapping) else value for name, value in kept.items()}


def _settings(checkpoint: Checkpoint) -> Mapping[str, Any]:
    """The config, and for a model that reads images the settings that scale their pixels."""
    preprocessor = checkpoint.folder / "preprocessor_config.json"
    if "vision_config" in checkpoint.config and preprocessor.is_file():
        return {**checkpoint.config, preprocessor.name: read_object(preprocessor, strict=False)}
    return checkpoint.config


def _processor_hash(checkpoint: Checkpoint) -> str | None:
    """Newer folders keep the settings for pixels and sound in one file, which transformers reads first."""
    if "vision_config" not in checkpoint.config:
        return None
    path = checkpoint.folder / "processor_config.json"
    return digest(list(_as_read(read_object(path, strict=False) if path.is_file() else {}).items()))


def files_hash(paths: Iterable[Path]) -> str:
    return digest([file_hash(path) for path in paths])
