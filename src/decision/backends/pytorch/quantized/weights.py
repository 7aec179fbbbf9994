"""A checkpoint's linear layers in 8 bits: converted as they are read, or as ``decision quantize`` saved them."""

from collections.abc import Sequence

import torch
from torch import Tensor

from decision.backends.checkpoint import Checkpoint
from decision.backends.pytorch.hardware import Placement, has_onednn, trim_heap
from decision.backends.pytorch.linear import Linear
from decision.backends.pytorch.quantized import fp8, int8
from decision.backends.pytorch.quantized.kept import KeptLayers
from decision.backends.pytorch.quantized.layer import Rounded
from decision.backends.pytorch.quantized.recipes import FP8, FP8_WEIGHT, INT8, Quantization, Recipe, saved_recipe
from decision.backends.pytorch.weights import Weights
from decision.support.errors import ModelError

SCALES_SUFFIX = "weight_scale"

_TRIM_BYTES = 2**24  # Rounding and packing leave holes between the layers, which would add up to more than those.

# In Llama's and T5's families these read the input of the layer before them, unchanged.
_SHARE_INPUT = {"up_proj", "k_proj", "v_proj", "wi_1", "k", "v"}


def quantization_on(placement: Placement, recipe: Recipe) -> Quantization:
    """Weight-only FP8 multiplies in floating point on any hardware, so it is never emulated."""
    native = {FP8: fp8.has_fp8_kernels(placement), FP8_WEIGHT: True, INT8: has_onednn(placement.device)}
    return Quantization(recipe, emulated=not native[recipe])


class QuantizedWeights(Weights):
    def __init__(self, checkpoint: Checkpoint, placement: Placement, quantization: Quantization) -> None:
        super().__init__(checkpoint, placement)
        self.recipe = quantization.recipe
        self._emulated = quantization.emulated
        self._saved = saved_recipe(checkpoint) is not None
        rounding = int8.round_to_int8 if self.recipe is INT8 else fp8.round_to_fp8
        self._values_type = torch.int8 if self.recipe is INT8 else fp8.E4M3
        self._kept = KeptLayers(self, rounding, self._values_type)
        self._untrimmed = 0

    def matrix_shape(self, layer: str) -> tuple[int, ...]:
        converted = f"{layer}.{self.recipe.values_suffix}"
        return self.shape(converted if converted in self else f"{layer}.weight")

    def converts(self, layer: str) -> bool:
        return self.recipe.reason_to_keep(layer, self.matrix_shape(layer)) is None

    def rounded(self, layer: str) -> Rounded:
        """Always from the weights as stored, so that the values do not depend on the precision of the other layers."""
        if not self._saved:
            return self._kept.rounded(f"{layer}.weight")
        values, scales = (self.stored(f"{layer}.{part}") for part in (self.recipe.values_suffix, SCALES_SUFFIX))
        if values.dtype != self._values_type:
            raise self._damage(f"{layer} is stored as {values.dtype}, and not in {self.recipe.name}")
        if scales.shape != (len(values), 1) or not (scales.isfinite() & (scales > 0)).all():
            raise self._damage(f"{layer}.{SCALES_SUFFIX} is not one positive scale for each of {len(values)} rows")
        return Rounded(values, scales.float())

    def linear(self, names: Sequence[str], *, bias: bool = False) -> Linear:
        (converted,) = {self.converts(name) for name in names}  # Each recipe treats layers that are stacked alike.
        if not converted:
            return super().linear(names, bias=bias)
        rounded = Rounded.stacked([self.rounded(name) for name in names], self.placement.device)
        self._untrimmed += rounded.values.nbytes
        if self._untrimmed > _TRIM_BYTES:
            self._untrimmed = 0
            trim_heap()
        return self._layer(names[0], rounded, self.biases(names) if bias else None)

    def _layer(self, name: str, rounded: Rounded, bias: Tensor | None) -> Linear:
        like = torch.empty(0, dtype=self.placement.dtype, device=self.placement.device)
        if self.recipe is INT8:
            kind = int8.int8_layer(*rounded.values.shape, emulated=self._emulated)
            return kind(rounded, bias, like, shares_input=name.rpartition(".")[2] in _SHARE_INPUT)
        if self.recipe is FP8_WEIGHT:
            return fp8.Fp8WeightLinear(rounded, bias, like)
        return (fp8.EmulatedFp8Linear if self._emulated else fp8.TorchaoFp8Linear)(rounded, bias, like)

    def _damage(self, fault: str) -> ModelError:
        return ModelError(f"{self.checkpoint.name}: {fault}. Download or save the model again.")
