"""A graph in ONNX Runtime. Each thread runs whole batches, since these products are too small to share."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from decision.backends.sentence.spec import Batch, Network
from decision.core.encoding import Vectors
from decision.core.seams import Runtime
from decision.support.threads import usable_cores

_ERRORS_ONLY = 3


class OnnxNetwork(Network):
    batch_tokens = 384  # Each batch reads all the weights, but the activations of a larger one outgrow the cache.
    padding_tokens = 0  # Padding changes a sum's last bit, which int8 can turn into a whole step.
    overlaps = True

    def __init__(
        self,
        model: bytes | Path,
        outputs: Sequence[str] | None = None,
        weights: Mapping[str, NDArray[Any]] | None = None,
    ) -> None:
        """``outputs``, each [rows, ·], are joined side by side. ``weights`` stand in for the graph's own file."""
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads, settings.log_severity_level = 1, _ERRORS_ONLY
        # The graph is fused as it was written. The runtime's own fusions take time, and its SkipLayerNorm is slower.
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        settings.enable_mem_pattern = False  # It would plan anew for each shape.
        values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(array) for name, array in (weights or {}).items()}
        if values:
            settings.add_external_initializers(list(values), list(values.values()))
        self._session = onnxruntime.InferenceSession(model, settings, ["CPUExecutionProvider"])
        self._inputs, self._outputs = [each.name for each in self._session.get_inputs()], outputs
        self._threads = ThreadPoolExecutor(usable_cores())
        self.runtime = Runtime("onnx", "cpu", "float32")  # Of the layers that are not quantised.

    def run(self, batches: Sequence[Batch]) -> list[Vectors]:
        return list((self._threads.map if len(batches) > 1 else map)(self._run, batches))

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        del self._session

    def _run(self, batch: Batch) -> Vectors:
        found = self._session.run(self._outputs, {name: getattr(batch, name) for name in self._inputs})
        return np.concatenate([each.reshape(len(each), -1) for each in found], axis=1, dtype=np.float32)
