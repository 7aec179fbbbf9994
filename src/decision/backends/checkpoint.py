"""A model on disk, in the Hugging Face layout."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from decision.backends.parsed import StoredConfig
from decision.support.errors import DecisionError, ModelError, first_line
from decision.support.limits import DEFAULT_CONTEXT_TOKENS

TEKKEN = "tekken.json"

_OTHER_VOCABULARIES = ("tokenizer.json", "tokenizer.model", "vocab.json")
_COMPANIONS = ("*.json", "*.jinja", "*.model", "*.tiktoken", "*.py", "merges.txt", "vocab.txt", "LICENSE*", "NOTICE*")
_BOUND_TO_THE_WEIGHTS = ("config.json", "calibration.json", "*.index.json", "adapter_*")


@dataclass(frozen=True)
class Checkpoint:
    name: str  # As the user gave it.
    folder: Path
    config: Mapping[str, Any]  # config.json
    weight_files: tuple[Path, ...]
    commit: str | None = None
    trust_remote_code: bool = False
    bidirectional: bool = False  # StartLux "Instant": its full-attention layers see the whole prompt.
    encoder: bool = False  # Julia, which keeps its config and its tokenizer in folders of their own.
    listed: frozenset[str] = frozenset()  # The paths in its hub repository, of which the folder may hold only some.
    parts: tuple[str, ...] = ()  # Its family's own files that decide the answers, such as a head. They are hashed too.
    bare: bool = False  # d3 and kev: a backbone with no output matrix.
    base: "Checkpoint | None" = None  # Where the folder holds a LoRA adapter: whose config, tokenizer and weights.

    def has(self, name: str) -> bool:
        """Whether the file is in the folder, or can be downloaded into it."""
        return name in self.listed or (self.folder / name).is_file()

    @property
    def config_folder(self) -> Path:
        return self.folder / "encoder" if self.encoder else (self.base or self).folder

    @property
    def tokenizer_folder(self) -> Path:
        return self.folder / "tokenizer" if self.encoder else (self.base or self).folder

    @property
    def tekken_only(self) -> bool:
        """Whether Mistral's own file is its only vocabulary."""
        folder = self.tokenizer_folder
        return (folder / TEKKEN).is_file() and not any((folder / name).is_file() for name in _OTHER_VOCABULARIES)

    @contextmanager
    def loading(self, part: str) -> Iterator[None]:
        """Report whatever a library raises about a damaged or unsupported folder, which can be of any class."""
        try:
            yield
        except DecisionError:
            raise
        except Exception as error:
            if "trust_remote_code" in str(error):
                remedy = "Read that code, and pass --trust-remote-code if you trust it."
                raise ModelError(f"{self.name}: its {part} needs code that comes with the model. {remedy}") from error
            raise ModelError(f"{self.name}: its {part} cannot be loaded: {first_line(error)}") from error

    def companion_files(self) -> list[Path]:
        """What a copy with other weights takes over: tokenizer, template, decision config, own code and licence."""
        patterns = (*_COMPANIONS, *self.parts)
        found = {path for pattern in patterns for path in self.folder.glob(pattern) if path.is_file()}
        # By exact case on every system, since basal's CALIBRATION.json goes along for its temperatures.
        return sorted(path for path in found if not any(fnmatchcase(path.name, each) for each in _BOUND_TO_THE_WEIGHTS))

    def parsed_config(self) -> Any:
        """The config as transformers reads it, with its defaults filled in."""
        from transformers import AutoConfig

        with self.loading("config"):
            return AutoConfig.from_pretrained(self.config_folder, trust_remote_code=self.trust_remote_code)

    def stored_config(self) -> Any:
        """``parsed_config``, or a stand-in that spares importing transformers. Give that its ``original``."""
        if self.trust_remote_code:
            return self.parsed_config()
        with self.loading("config"):
            return StoredConfig.of(self.config_folder, self.parsed_config)


@dataclass(frozen=True)
class Context:
    limit: int  # Longer prompts are refused.
    trained: int  # Longer prompts get a warning.


def context_of(config: Any) -> Context:
    text = config if config.is_encoder_decoder else config.get_text_config()
    if hasattr(text, "relative_attention_num_buckets"):
        # T5's relative positions set no limit, but its attention's memory grows with the square of the length.
        return Context(DEFAULT_CONTEXT_TOKENS, getattr(text, "n_positions", 512))
    limit = getattr(text, "max_position_embeddings", None) or DEFAULT_CONTEXT_TOKENS
    return Context(limit, limit)
