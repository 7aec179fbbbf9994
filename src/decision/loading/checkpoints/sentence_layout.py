"""The files by which sentence-transformers says how a model's token states become one embedding."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, Field, RootModel

from decision.backends.checkpoint import Checkpoint
from decision.backends.sentence.spec import Activation, Dense, EncoderSpec, Normalize, PoolingMode
from decision.loading.checkpoints import hub
from decision.loading.checkpoints.files import refuse_pointer
from decision.support.errors import ModelError, UnsupportedModelError, located, quote
from decision.support.storage import read_settings, validate, write_text
from decision.support.values import parse_json

MODULES = "modules.json"

_OLDER_MODES: dict[str, PoolingMode] = {
    "cls_token": "cls",
    "max_tokens": "max",
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean_tokens": "weightedmean",
    "lasttoken": "lasttoken",
}
# E5's model cards ask for this prompt in classification, and its files do not name it.
_E5 = re.compile(r"(?<![a-z0-9])e5-(small|base|large)(?!-instruct)", re.I)


class _Module(BaseModel):
    path: str = Field(pattern=r"^(\w[\w.-]*)?$")
    type: str

    @property
    def kind(self) -> str:
        return self.type.rpartition(".")[2] if self.type.startswith("sentence_transformers.") else self.type


class _Pooling(BaseModel, extra="allow"):
    pooling_mode: PoolingMode | tuple[PoolingMode, ...] | None = None
    include_prompt: bool = True

    @property
    def modes(self) -> tuple[PoolingMode, ...]:
        older = tuple(mode for key, mode in _OLDER_MODES.items() if getattr(self, f"pooling_mode_{key}", False))
        return (self.pooling_mode,) if isinstance(self.pooling_mode, str) else self.pooling_mode or older or ("mean",)


class _Dense(BaseModel):
    activation_function: str = "torch.nn.modules.activation.Tanh"
    module_input_name: str = "sentence_embedding"
    use_residual: bool = False


class _Transformer(BaseModel):
    max_seq_length: int | None = Field(default=None, ge=4)
    do_lower_case: bool = False


class _Prompts(BaseModel):
    prompts: dict[str, str | None] = {}
    default_prompt_name: str | None = None


def modules_in(folder: Path) -> list[_Module]:
    if not (path := folder / MODULES).is_file():
        return []
    with located(str(path)):
        return validate(RootModel[list[_Module]], parse_json(path.read_text("utf-8-sig", "replace"))).root


def embedding_spec(checkpoint: Checkpoint, plain: EncoderSpec) -> EncoderSpec:
    """``plain`` is how the model would be read without these files. What lies in folders is fetched."""
    modules, folder = modules_in(checkpoint.folder), checkpoint.folder
    kinds = [module.kind for module in modules]
    if kinds[:2] != ["Transformer", "Pooling"] or modules[0].path or not {"Dense", "Normalize"} >= {*kinds[2:]}:
        raise UnsupportedModelError(
            f"{checkpoint.name} has the modules {quote(', '.join(kinds), 120)}, and decision reads a Transformer in "
            "the folder itself, then Pooling, and any Dense and Normalize. Use another model."
        )
    pooling = read_settings(_part(checkpoint, modules[1], "config.json"), _Pooling)
    own, prompts = folder / "sentence_bert_config.json", folder / "config_sentence_transformers.json"
    settings = read_settings(own, _Transformer) if own.is_file() else _Transformer()
    return replace(
        plain,
        window=settings.max_seq_length or plain.window,
        pooling=pooling.modes,
        stages=tuple(_dense(checkpoint, each) if each.kind == "Dense" else Normalize() for each in modules[2:]),
        prompt=_prompt(checkpoint, read_settings(prompts, _Prompts) if prompts.is_file() else _Prompts()),
        pools_prompt=pooling.include_prompt,
        lower_case=settings.do_lower_case,
    )


def _prompt(checkpoint: Checkpoint, stored: _Prompts) -> str:
    """States and options get the same one, since neither is a document to search."""
    names = (stored.default_prompt_name, "classification", "Classification", "query")
    named = next((prompt for name in names if name and (prompt := stored.prompts.get(name))), "")
    # A hub model's folder is in one named after it.
    return named or "query: " * any(map(_E5.search, (checkpoint.name, *checkpoint.folder.resolve().parts[-3:])))


def _dense(checkpoint: Checkpoint, module: _Module) -> Dense:
    settings = read_settings(_part(checkpoint, module, "config.json"), _Dense)
    activation: Any = settings.activation_function.rpartition(".")[2]
    if activation not in get_args(Activation) or settings.use_residual or "sentence" not in settings.module_input_name:
        fault = f"its {module.path} ({settings}) is a kind of dense layer that decision does not implement"
        raise UnsupportedModelError(f"{checkpoint.name}: {fault}. Use another model.")
    return Dense(_part(checkpoint, module, "model.safetensors", "pytorch_model.bin"), activation)


def _part(checkpoint: Checkpoint, module: _Module, *names: str) -> Path:
    """The first of these files that the module has."""
    paths = [checkpoint.folder / module.path / name for name in names]
    if checkpoint.commit and not any(path.is_file() for path in paths):
        any(hub.fetch_files(checkpoint.name, checkpoint.commit, [f"{module.path}/{name}"]) for name in names)
    if (path := next(filter(Path.is_file, paths), None)) is None:
        remedy = "Download or copy it again, with its folders."
        raise ModelError(f"{checkpoint.name} has a {MODULES} but no {module.path}/{names[0]}. {remedy}")
    refuse_pointer(path)
    return path


def copy_layout(source: Checkpoint, prompt: str, folder: Path) -> None:
    """Give a copy with other weights all but those and config.json. ``prompt`` is what leads the source's texts."""
    for path in source.companion_files():
        shutil.copyfile(path, folder / path.name)
    for module in modules_in(source.folder):
        if module.path and (source.folder / module.path).is_dir():
            shutil.copytree(source.folder / module.path, folder / module.path, copy_function=shutil.copyfile)
    if prompt:  # E5's goes by the model's name, which the copy does not have.
        prompts = {"prompts": {"query": prompt}, "default_prompt_name": "query"}
        write_text(folder / "config_sentence_transformers.json", json.dumps(prompts))
