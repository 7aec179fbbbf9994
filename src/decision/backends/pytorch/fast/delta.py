"""A Gated DeltaNet layer."""

import torch
from torch import Tensor
from torch.nn import functional

from decision.backends.pytorch.fast.architecture import Architecture
from decision.backends.pytorch.fast.norms import rms_norm
from decision.backends.pytorch.fast.passes import Pass
from decision.backends.pytorch.fast.scan import Kernels, Scan
from decision.backends.pytorch.weights import Weights


class GatedDelta:
    def __init__(
        self, weights: Weights, prefix: str, architecture: Architecture, slot: int, kernels: Kernels, *, last: bool
    ) -> None:
        """``slot`` is this layer's index among the linear layers. The ``last`` layer gives rows only for answers."""
        assert architecture.delta is not None
        self._epsilon = architecture.epsilon
        self._slot = slot
        self._last = last
        self._inputs = weights.linear([f"{prefix}.in_proj_qkv"])
        self._gate = weights.linear([f"{prefix}.in_proj_z"])
        self._rates = weights.linear([f"{prefix}.in_proj_b", f"{prefix}.in_proj_a"])
        self.output = weights.linear([f"{prefix}.out_proj"])
        self._scan = Scan(architecture.delta, weights.tensor(f"{prefix}.conv1d.weight")[:, 0], kernels)
        self._decay = -weights.tensor(f"{prefix}.A_log", torch.float32).exp()
        self._step_bias = weights.tensor(f"{prefix}.dt_bias", torch.float32)
        self._scale = weights.tensor(f"{prefix}.norm.weight", torch.float32)

    def mix(self, x: Tensor, run: Pass, rotation: tuple[Tensor, Tensor]) -> Tensor | None:
        """[rows, width] to [rows or answers, heads * value width], ready for ``output``. None for no answers."""
        write, step = self._rates.forward(x).float().chunk(2, dim=1)
        rates = torch.stack([write.sigmoid(), self._decay * functional.softplus(step + self._step_bias)], dim=1)
        mixed = run.recur(self._slot, self._scan, self._inputs.forward(x), rates)
        if self._last:
            if not len(run.answer_rows):
                return None
            x, mixed = x[run.answer_rows], mixed[run.answer_rows]
        return self._gate.silu(x).mul_(rms_norm(mixed, self._scale, self._epsilon).flatten(1))
