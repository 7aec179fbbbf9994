"""The files of a quantised checkpoint. FP8 is in the compressed-tensors layout, which transformers and vLLM read."""

import json
import os
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor

from decision.backends.pytorch.quantized.recipes import CONFIG_KEY, FP8, INT8, Recipe, StoredRecipe
from decision.backends.pytorch.quantized.survey import Survey, unconverted_tensors
from decision.backends.pytorch.quantized.weights import SCALES_SUFFIX, QuantizedWeights
from decision.core.provenance import Provenance
from decision.support.errors import InputError, first_line

_SHARD_BYTES = 2 * 10**9  # Saving holds one shard in memory.


def write_checkpoint(weights: QuantizedWeights, survey: Survey, source: Provenance, folder: Path) -> None:
    """Tensors that are not converted are stored as they were. A calibration is left behind: it was the original's."""
    checkpoint, recipe = weights.checkpoint, weights.recipe
    # Julia keeps its config and its tokenizer in folders of their own.
    for part in {checkpoint.folder, checkpoint.config_folder, checkpoint.tokenizer_folder}:
        (copy := folder / part.relative_to(checkpoint.folder)).mkdir(exist_ok=True)
        for path in replace(checkpoint, folder=part).companion_files():
            shutil.copyfile(path, copy / path.name)
    name = source.model if source.commit else checkpoint.folder.resolve().name  # Never a path: this gets published.
    stored = StoredRecipe(name=recipe.name, version=recipe.version, source=name, source_weights=source.weights)
    added = {"quantization_config": _for_other_programs(recipe, survey), CONFIG_KEY: stored.model_dump()}
    config = replace(checkpoint, folder=folder).config_folder / "config.json"
    _write_json(config, {**checkpoint.config, **added})
    try:
        _write_shards(_tensors(weights, survey), folder)
    except SafetensorError as error:
        raise InputError(f"{folder.parent}: the weights cannot be written: {first_line(error)}") from None
    for path in filter(Path.is_file, folder.rglob("*")):
        shutil.copymode(config, path)  # safetensors makes files that only their owner can read.
        with path.open("r+b") as file:
            os.fsync(file.fileno())


def _for_other_programs(recipe: Recipe, survey: Survey) -> dict[str, Any]:
    if recipe is INT8 or survey.model_class is None:
        return {"quant_method": "decision"}
    e4m3 = {"num_bits": 8, "type": "float", "symmetric": True}
    group = {
        "targets": ["Linear"],
        "weights": {**e4m3, "strategy": "channel", "dynamic": False},
        "input_activations": {**e4m3, "strategy": "token", "dynamic": True} if recipe is FP8 else None,
    }
    return {
        "quant_method": "compressed-tensors",
        "format": "float-quantized",
        "quantization_status": "compressed",
        "config_groups": {"group_0": group},
        "ignore": sorted({*survey.kept, *survey.kept_modules}),
    }


def _tensors(weights: QuantizedWeights, survey: Survey) -> Iterator[dict[str, Tensor]]:
    """In groups that belong in one file."""
    for name in unconverted_tensors(weights, survey):
        yield {name: weights.stored(name).contiguous().clone()}  # Tied tensors may not share memory in a file.
    for layer in survey.converted:
        values, scales = weights.rounded(layer)
        yield {f"{layer}.{weights.recipe.values_suffix}": values.contiguous(), f"{layer}.{SCALES_SUFFIX}": scales}


def _write_shards(groups: Iterator[dict[str, Tensor]], folder: Path) -> None:
    shards: list[dict[str, int]] = []  # The bytes of each tensor.
    waiting: dict[str, Tensor] = {}

    def flush() -> None:
        save_file(waiting, folder / f"{len(shards)}.part", metadata={"format": "pt"})
        shards.append({name: tensor.nbytes for name, tensor in waiting.items()})
        waiting.clear()

    for group in groups:
        if sum(tensor.nbytes for tensor in waiting.values()) >= _SHARD_BYTES:
            flush()
        waiting.update(group)
    flush()
    if len(shards) == 1:
        (folder / "0.part").rename(folder / "model.safetensors")
        return
    files: dict[str, str] = {}
    for number, shard in enumerate(shards):
        name = f"model-{number + 1:05}-of-{len(shards):05}.safetensors"
        (folder / f"{number}.part").rename(folder / name)
        files |= dict.fromkeys(shard, name)
    total = sum(size for shard in shards for size in shard.values())
    _write_json(folder / "model.safetensors.index.json", {"metadata": {"total_size": total}, "weight_map": files})


def _write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, indent=2) + "\n", encoding="utf-8")
