"""A Gated DeltaNet layer."""

import torch
from torch import Tensor
from torch.nn import functional

from decision.backends.pytorch.fast.norms import RmsNorm
from decision.backends.pytorch.fast.passes import Pass
from decision.backends.pytorch.fast.scan import Fused, Scan
from decision.backends.pytorch.fast.specs import DeltaSpec, NormSpec
from decision.backends.pytorch.weights import Weights


class GatedDelta:
    def __init__(self, weights: Weights, prefix: str, spec: DeltaSpec, norm: NormSpec, index: int, fused: Fused | None):
        self._index = index  # The layer's place in the model.
        self._inputs, self._gate = (weights.linear([f"{prefix}.in_proj_{part}"]) for part in ("qkv", "z"))
        self._rates = weights.linear([f"{prefix}.in_proj_b", f"{prefix}.in_proj_a"])
        self.output = weights.linear([f"{prefix}.out_proj"])
        self._scan = Scan(spec, weights.tensor(f"{prefix}.conv1d.weight")[:, 0], fused)
        self._decay = -weights.tensor(f"{prefix}.A_log", torch.float32).exp()
        self._step_bias = weights.tensor(f"{prefix}.dt_bias", torch.float32)
        self._norm = RmsNorm(weights, f"{prefix}.norm", NormSpec(norm.epsilon))  # This one is stored with no offset.

    def mix(self, x: Tensor, run: Pass, rotations: object) -> Tensor:
        """[rows, width] to [rows, heads * value width], ready for ``output``."""
        write, step = self._rates.forward(x).float().chunk(2, dim=1)
        rates = torch.stack([write.sigmoid(), self._decay * functional.softplus(step + self._step_bias)], dim=1)
        mixed = run.recur(self._index, self._scan, self._inputs.forward(x), rates)
        return functional.silu(self._gate.forward(x), inplace=True).mul_(self._norm(mixed).flatten(1))
