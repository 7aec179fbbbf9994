"""A layer's feed-forward half: one gated MLP, a mixture of experts, or both."""

import torch
from torch import Tensor
from torch.nn import functional

from decision.backends.pytorch.fast.norms import RmsNorm
from decision.backends.pytorch.fast.specs import ExpertSpec, MlpSpec, NormSpec
from decision.backends.pytorch.linear import gate_
from decision.backends.pytorch.weights import Weights


class GatedMlp:
    def __init__(self, weights: Weights, prefix: str, spec: MlpSpec) -> None:
        self._activation = spec.activation
        parts = ("gate_up", "down") if spec.fused else ("gate", "up", "down")
        *self._inputs, self._down = (weights.linear([f"{prefix}.{part}_proj"], bias=spec.bias) for part in parts)

    def forward(self, x: Tensor) -> Tensor:
        return self._down.after_gate(x, self._inputs, self._activation, None)

    def plus(self, x: Tensor, residual: Tensor) -> Tensor:
        return self._down.after_gate(x, self._inputs, self._activation, residual)


class Experts:
    """Rows are sorted by expert for two grouped products. No shape depends on the routing."""

    def __init__(self, weights: Weights, prefix: str, activation: str, spec: ExpertSpec) -> None:
        self._activation, self._spec = activation, spec
        self._gate_up = _stacked(weights, prefix, ("gate", "up"), spec.count).mT
        self._down = _stacked(weights, prefix, ("down",), spec.count).mT

    def choose(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """From a router's logits, each row's weights in float32 and its experts, both [rows, chosen]."""
        if self._spec.renormalised:
            best, experts = logits.float().topk(self._spec.per_token, dim=1)
            return best.softmax(1), experts
        return logits.float().softmax(1).topk(self._spec.per_token, dim=1)

    def forward(self, x: Tensor, shares: Tensor, chosen: Tensor) -> Tensor:
        experts, order = chosen.flatten().sort(stable=True)
        ends = torch.searchsorted(experts, torch.arange(len(self._down), device=x.device), right=True, out_int32=True)
        # grouped_mm asks for a row beyond its last group.
        rows = x[functional.pad(order // self._spec.per_token, (0, 1))]
        gate, up = functional.grouped_mm(rows, self._gate_up, offs=ends).chunk(2, dim=1)
        routed = functional.grouped_mm(gate_(gate, up, self._activation), self._down, offs=ends)
        routed = routed[order.argsort()].unflatten(0, chosen.shape)  # [rows, chosen, width]
        total: Tensor = (routed * shares.to(x.dtype)[..., None]).sum(1)
        return total


class SparseMlp:
    """Experts in the MLP's place, with or without one more that every token uses."""

    def __init__(self, weights: Weights, prefix: str, spec: MlpSpec, experts: ExpertSpec) -> None:
        self._router = weights.tensor(f"{prefix}.gate.weight")
        self._experts = Experts(weights, f"{prefix}.experts", spec.activation, experts)
        self._shared = None
        if experts.beside == "shared expert":
            self._shared = GatedMlp(weights, f"{prefix}.shared_expert", spec)
            self._shared_gate = weights.tensor(f"{prefix}.shared_expert_gate.weight")

    def forward(self, x: Tensor) -> Tensor:
        total = self._experts.forward(x, *self._experts.choose(functional.linear(x, self._router)))
        if self._shared:
            total.addcmul_(self._shared.forward(x), functional.linear(x, self._shared_gate).sigmoid())
        return total

    def plus(self, x: Tensor, residual: Tensor) -> Tensor:
        return self.forward(x).add_(residual)


class ExpertsBesideDense:
    """Experts that read the stream through norms of their own, and whose result is added to the dense MLP's."""

    def __init__(self, weights: Weights, layer: str, activation: str, spec: ExpertSpec, norm: NormSpec) -> None:
        self._experts = Experts(weights, f"{layer}.experts", activation, spec)
        self._router_norm, self._router = RmsNorm(weights, None, norm), weights.tensor(f"{layer}.router.proj.weight")
        self._router_scale = weights.tensor(f"{layer}.router.scale")
        self._expert_scales = weights.tensor(f"{layer}.router.per_expert_scale")
        self._before, self._after, self._after_dense = (
            RmsNorm(weights, f"{layer}.{when}_feedforward_layernorm_{branch}", norm)
            for when, branch in (("pre", 2), ("post", 2), ("post", 1))
        )

    def join(self, dense: Tensor, stream: Tensor) -> Tensor:
        routed_by = self._router_norm(stream).mul_(self._router_scale).mul_(stream.shape[1] ** -0.5)
        shares, chosen = self._experts.choose(functional.linear(routed_by, self._router))
        sparse = self._experts.forward(self._before(stream), shares * self._expert_scales[chosen], chosen)
        return self._after_dense(dense).add_(self._after(sparse))


def _stacked(weights: Weights, prefix: str, parts: tuple[str, ...], count: int) -> Tensor:
    """[experts, outputs, inputs]. A checkpoint holds that as one tensor, or as a matrix for each expert and part."""
    if (whole := f"{prefix}.{'_'.join(parts)}_proj") in weights:
        return weights.tensor(whole)
    each = (torch.cat([weights.tensor(f"{prefix}.{i}.{part}_proj.weight") for part in parts]) for i in range(count))
    return torch.stack(list(each))
