"""A small encoder in int8: which of its matrices the graph quantises, and a checkpoint that stores them so."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import save_file

from decision.backends.sentence.graph.builder import TABLE_STEPS, WEIGHT_STEPS, quantize_rows
from decision.backends.sentence.graph.layouts import INT8_CONFIG, LAYOUTS
from decision.backends.sentence.graph.tensors import SCALE_SUFFIX
from decision.loading.checkpoints.encoders import EncoderModel
from decision.loading.checkpoints.files import read_config
from decision.loading.checkpoints.sentence_layout import copy_layout
from decision.quantize.findings import Layers
from decision.support.storage import write_text


class Int8Encoder:
    def __init__(self, model: EncoderModel) -> None:
        self._model = model
        files = [safe_open(path, framework="numpy") for path in model.checkpoint.weight_files]
        self._files = {name: file for file in files for name in file.keys()}  # noqa: SIM118
        shapes = {name: file.get_slice(name).get_shape() for name, file in self._files.items()}
        layer = f"{LAYOUTS[model.config['model_type']].layer}."
        matrices = [name for name, shape in shapes.items() if len(shape) == 2 and name.endswith(".weight")]
        self._steps = {name: WEIGHT_STEPS for name in matrices if layer in name}
        self._steps |= {name: TABLE_STEPS for name in matrices if ".word_embeddings." in name}
        numbers = sum(int(np.prod(shapes[name])) for name in self._steps)
        converted_bytes = numbers + 4 * sum(shapes[name][0] for name in self._steps)
        kept = tuple(name for name in matrices if name not in self._steps)
        self.layers = Layers(len(self._steps), {"small, or run once a text": kept}, 2 * numbers, converted_bytes)
        self.float_bytes = 4 * sum(int(np.prod(shape)) for shape in shapes.values())
        self.int8_bytes = self.float_bytes - 4 * numbers + converted_bytes

    def write(self, folder: Path) -> None:
        checkpoint, tensors = self._model.checkpoint, dict[str, NDArray[Any]]()
        for name, file in self._files.items():
            tensors[name] = file.get_tensor(name)
            if steps := self._steps.get(name):
                tensors[name], tensors[name + SCALE_SUFFIX] = quantize_rows(tensors[name].astype(np.float32), steps)
        save_file(tensors, folder / "model.safetensors")
        copy_layout(checkpoint, self._model.spec.prompt, folder)
        config = read_config(checkpoint.folder) | {"quantization_config": INT8_CONFIG}
        write_text(folder / "config.json", json.dumps(config, indent=2))
