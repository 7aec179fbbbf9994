"""Writing an ONNX graph one operator at a time, and its matrix products in float32 or int8."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from decision.core.encoding import Vectors

Value: TypeAlias = str  # An operator's output, or an input of the graph.
Shape: TypeAlias = Sequence[str | int]

_CONTRIB = "com.microsoft"
_RUNTIME_OPERATORS = ("BiasGelu", "FastGelu", "FusedMatMul", "Gelu", "MatMulIntegerToFloat")  # ONNX Runtime's own.
_INLINE_BYTES = 4096  # Shapes and axes must lie in the graph itself.
_PAGE = 65_536  # Weights that start on a page can be mapped instead of read.

# Without VNNI, x86 adds pairs of products in 16 bits. Weights of 7 bits cannot overflow that, so every CPU agrees.
WEIGHT_STEPS, TABLE_STEPS = 63, 127
_GELU_FLOOR, _GELU_ZERO = 0.17, 32  # GELU's least value, and the steps that are kept for what lies below zero.


def quantize_rows(matrix: Vectors, steps: int = WEIGHT_STEPS) -> tuple[NDArray[np.int8], Vectors]:
    """Whole numbers, and the [rows, 1] scales that they are multiplied by."""
    scales = np.maximum(np.abs(matrix).max(axis=1, keepdims=True), np.float32(1e-20)) / np.float32(steps)
    # With few digits, steps times a scale is exact. So a matrix that was saved this way quantises to itself.
    scales = (scales.view(np.uint32) & np.uint32(0xFFFF_F000)).view(np.float32)
    return np.rint(matrix / scales).astype(np.int8), scales


@dataclass(frozen=True)
class Rows:
    """[tokens, width], ready for a product. In int8 each token has its own scale, so none depends on its batch."""

    values: Value
    scales: Value | None = None  # [tokens, 1]
    zero: int = 128


class Graph:
    def __init__(self, *, int8: bool = False) -> None:
        self.int8 = int8
        self.weights: dict[str, NDArray[Any]] = {}  # The large constants, which lie outside the graph.
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []
        self._zeros: dict[tuple[int, Value], Value] = {}  # A zero point for each of so many rows.

    def input(self, name: str, dtype: type, shape: Shape) -> Value:
        self._inputs.append(_declared(name, dtype, shape))
        return name

    def output(self, name: str, value: Value, dtype: type, shape: Shape) -> None:
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(_declared(name, dtype, shape))

    def op(self, kind: str, *inputs: object, **attributes: Any) -> Value:
        """An input is a value's name, or a constant: an array, a float, or a list of whole numbers."""
        return self.ops(1, kind, *inputs, **attributes)[0]

    def ops(self, count: int, kind: str, *inputs: object, **attributes: Any) -> list[Value]:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        outputs = [f"{kind}_{len(self._nodes)}_{index}" for index in range(count)]
        domain = _CONTRIB if kind in _RUNTIME_OPERATORS else None
        self._nodes.append(helper.make_node(kind, names, outputs, domain=domain, **attributes))
        return outputs

    def rows(self, x: Value, count: Value, *, after_gelu: bool = False) -> Rows:
        """``count`` [1] is how many rows ``x`` has."""
        if not self.int8:
            return Rows(x)
        zero, largest = _GELU_ZERO if after_gelu else 128, self.op("ReduceMax", x, [1])
        if not after_gelu:  # Reading twice is faster than writing the absolute values.
            largest = self.op("Max", largest, self.op("Neg", self.op("ReduceMin", x, [1])))
        least = _GELU_FLOOR / zero if after_gelu else 1e-20
        scales = self.op("Max", self.op("Mul", largest, 1 / (255 - zero)), least)
        if (zero, count) not in self._zeros:
            self._zeros[zero, count] = self.op("Expand", np.uint8(zero), count)
        steps = self.op("QuantizeLinear", x, self.op("Reshape", scales, [-1]), self._zeros[zero, count], axis=0)
        return Rows(steps, scales, zero)

    def product(self, rows: Rows, weight: Vectors) -> Value:
        """``weight`` is [outputs, width], as checkpoints store it."""
        if rows.scales is None:
            return self.op("Gemm", rows.values, weight, transB=1)
        steps, scales = quantize_rows(weight)
        # Given as [tokens, 1], the rows' scales are applied in place.
        return self.op("MatMulIntegerToFloat", rows.values, steps.T, rows.scales, scales[:, 0], np.uint8(rows.zero))

    def as_multiplied(self, weight: Vectors) -> Vectors:
        """The weight that ``product`` in effect uses."""
        steps, scales = quantize_rows(weight) if self.int8 else (weight, np.float32(1))
        return steps * scales

    def lookup(self, table: Vectors, ids: Value) -> Value:
        if not self.int8:
            return self.op("Gather", table, ids)
        steps, scales = quantize_rows(table, TABLE_STEPS)
        found = self.op("Cast", self.op("Gather", steps, ids), to=TensorProto.FLOAT)
        return self.op("Mul", found, self.op("Gather", scales, ids))

    def floats(self, x: Value) -> Value:
        return self.op("Cast", x, to=TensorProto.FLOAT)

    def unit(self, x: Value) -> Value:
        """Each row at length 1."""
        return self.op("Div", x, self.op("Max", self.op("ReduceL2", x, [-1]), 1e-12))

    def offsets(self) -> Mapping[str, int]:
        """Where each of ``weights`` starts in their file."""
        sizes = [-(-array.nbytes // _PAGE) * _PAGE for array in self.weights.values()]
        return dict(zip(self.weights, np.cumsum([0, *sizes]).tolist(), strict=False))

    def serialized(self, weights_file: str) -> bytes:
        outside = []
        for (name, array), offset in zip(self.weights.items(), self.offsets().values(), strict=True):
            kind = helper.np_dtype_to_tensor_dtype(array.dtype)
            tensor = TensorProto(name=name, data_type=kind, dims=array.shape, data_location=TensorProto.EXTERNAL)
            for key, value in {"location": weights_file, "offset": offset, "length": array.nbytes}.items():
                tensor.external_data.add(key=key, value=str(value))
            outside.append(tensor)
        graph = helper.make_graph(self._nodes, "encoder", self._inputs, self._outputs, [*self._constants, *outside])
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid(_CONTRIB, 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=8, producer_name="decision")
        return bytes(model.SerializeToString())

    def _constant(self, value: object) -> Value:
        dtype = np.float32 if isinstance(value, float) else np.int64 if isinstance(value, int | list) else None
        array, name = np.asarray(value, dtype, order="C"), f"constant_{len(self._constants) + len(self.weights)}"
        if array.nbytes > _INLINE_BYTES:
            self.weights[name] = array
        else:
            self._constants.append(numpy_helper.from_array(array, name))
        return name


def _declared(name: str, dtype: type, shape: Shape) -> Any:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
