"""A layer's feed-forward half: one gated MLP, or a mixture of experts."""

import torch
from torch import Tensor
from torch.nn import functional

from decision.backends.pytorch.fast.specs import MlpSpec
from decision.backends.pytorch.weights import Weights


class GatedMlp:
    def __init__(self, weights: Weights, prefix: str, spec: MlpSpec) -> None:
        self._gate, self._up, self._down = (
            weights.linear([f"{prefix}.{part}_proj"], bias=spec.bias) for part in ("gate", "up", "down")
        )

    def forward(self, x: Tensor) -> Tensor:
        return self._down.forward(self._inner(x))

    def plus(self, x: Tensor, residual: Tensor) -> Tensor:
        return self._down.plus(self._inner(x), residual)

    def _inner(self, x: Tensor) -> Tensor:
        return functional.silu(self._gate.forward(x), inplace=True).mul_(self._up.forward(x))


class Experts:
    """Rows are sorted by expert for two grouped products. No shape depends on the routing."""

    def __init__(self, weights: Weights, prefix: str, spec: MlpSpec) -> None:
        self._chosen = spec.experts_per_token
        self._router = weights.tensor(f"{prefix}.gate.weight")
        self._shared = GatedMlp(weights, f"{prefix}.shared_expert", spec)
        self._shared_gate = weights.tensor(f"{prefix}.shared_expert_gate.weight")
        self._gate_up = _stacked(weights, f"{prefix}.experts", ("gate", "up"), spec.experts).mT
        self._down = _stacked(weights, f"{prefix}.experts", ("down",), spec.experts).mT

    def plus(self, x: Tensor, residual: Tensor) -> Tensor:
        logits, experts = functional.linear(x, self._router).float().topk(self._chosen, dim=1)
        experts, order = experts.flatten().sort(stable=True)
        ends = torch.searchsorted(experts, torch.arange(len(self._down), device=x.device), right=True, out_int32=True)
        # grouped_mm asks for a row beyond its last group.
        rows = x[functional.pad(order // self._chosen, (0, 1))]
        gate, up = functional.grouped_mm(rows, self._gate_up, offs=ends).chunk(2, dim=1)
        routed = functional.grouped_mm(functional.silu(gate) * up, self._down, offs=ends)
        routed = routed[order.argsort()].unflatten(0, (-1, self._chosen))  # [rows, chosen, width]
        total: Tensor = (routed * logits.softmax(1).to(x.dtype)[..., None]).sum(1)
        return total.addcmul_(self._shared.forward(x), functional.linear(x, self._shared_gate).sigmoid()).add_(residual)


def _stacked(weights: Weights, prefix: str, parts: tuple[str, ...], count: int) -> Tensor:
    """[experts, outputs, inputs]. A checkpoint holds that as one tensor, or as a matrix for each expert and part."""
    if (whole := f"{prefix}.{'_'.join(parts)}_proj") in weights:
        return weights.tensor(whole)
    each = (torch.cat([weights.tensor(f"{prefix}.{i}.{part}_proj.weight") for part in parts]) for i in range(count))
    return torch.stack(list(each))
