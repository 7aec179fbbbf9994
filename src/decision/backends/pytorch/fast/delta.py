"""A Gated DeltaNet layer over a tree: each node starts from its parent's convolution and recurrent states."""

import torch
from torch import Tensor
from torch.nn import functional

from decision.backends.pytorch.fast.architecture import Architecture
from decision.backends.pytorch.fast.forward_pass import ForwardPass
from decision.backends.pytorch.fast.norms import rms_norm
from decision.backends.pytorch.weights import Weights

_CHUNK = 64
_FORGOTTEN = -40.0  # A log decay that leaves nothing. Lower ones would only produce slow denormal numbers.


class GatedDelta:
    def __init__(self, weights: Weights, prefix: str, architecture: Architecture, slot: int, *, last: bool) -> None:
        """``slot`` is this layer's index among the linear layers. The ``last`` layer gives rows only for answers."""
        assert architecture.delta is not None
        self._sizes = architecture.delta
        self._epsilon = architecture.epsilon
        self._slot = slot
        self._last = last
        self._inputs = weights.linear([f"{prefix}.in_proj_qkv"])
        self._gate = weights.linear([f"{prefix}.in_proj_z"])
        self._rates = weights.linear([f"{prefix}.in_proj_b", f"{prefix}.in_proj_a"])
        self.output = weights.linear([f"{prefix}.out_proj"])
        self._taps = weights.tensor(f"{prefix}.conv1d.weight")[:, 0].T.contiguous()  # [kernel, channels]
        self._decay = -weights.tensor(f"{prefix}.A_log", torch.float32).exp()
        self._step_bias = weights.tensor(f"{prefix}.dt_bias", torch.float32)
        self._scale = weights.tensor(f"{prefix}.norm.weight", torch.float32)

    def mix(self, x: Tensor, run: ForwardPass, rotation: tuple[Tensor, Tensor]) -> Tensor:
        """[tokens, width] to [tokens or answers, value heads * value width], ready for ``output``."""
        sizes = self._sizes
        inputs = self._inputs.forward(x)
        write, step = self._rates.forward(x).float().T.chunk(2)  # each [value heads, tokens]
        write, log_decay = write.sigmoid(), self._decay[:, None] * functional.softplus(step + self._step_bias[:, None])
        mixed = x.new_empty(len(x), sizes.value_heads, sizes.value_width, dtype=torch.float32)
        start = 0
        for node in run.nodes:
            tail, state = run.states_before(node, self._slot) or self._first_states(x)
            for at in range(start, start + len(node), _CHUNK):
                rows = slice(at, min(at + _CHUNK, start + len(node)))
                window = torch.cat([tail, inputs[rows]])
                tail = window[rows.stop - rows.start :]
                out, state = delta_rule(*self._convolve(window), write[:, rows], log_decay[:, rows], state)
                mixed[rows] = out.transpose(0, 1)
            if node in run.states:
                run.states[node].append((tail.clone(), state))
            start += len(node)
        if self._last:
            if not run.answered:
                return x.new_empty(0, mixed[0].numel())
            x, mixed = x[run.answer_rows], mixed[run.answer_rows]
        return rms_norm(mixed, self._scale, self._epsilon).flatten(1).mul_(self._gate.silu(x)).to(x.dtype)

    def _first_states(self, like: Tensor) -> tuple[Tensor, Tensor]:
        sizes = self._sizes
        recurrent = like.new_zeros(sizes.value_heads, sizes.key_width, sizes.value_width, dtype=torch.float32)
        return like.new_zeros(sizes.kernel - 1, sizes.channels), recurrent

    def _convolve(self, window: Tensor) -> tuple[Tensor, Tensor]:
        """Unit queries and keys [value heads, 2, tokens, key width], and values [value heads, tokens, value width]."""
        sizes = self._sizes
        count = len(window) - sizes.kernel + 1
        window = window.float()
        total = window[:count] * self._taps[0]
        for tap in range(1, sizes.kernel):
            total.addcmul_(window[tap : tap + count], self._taps[tap])
        functional.silu(total, inplace=True)
        query_key, value = total.tensor_split([2 * sizes.key_heads * sizes.key_width], dim=1)
        query_key = query_key.unflatten(1, (2, sizes.key_heads, sizes.key_width)).permute(2, 1, 0, 3).contiguous()
        query_key.mul_(torch.linalg.vector_norm(query_key, dim=-1, keepdim=True).square_().add_(1e-6).rsqrt_())
        if sizes.value_heads > sizes.key_heads:
            query_key = query_key.repeat_interleave(sizes.value_heads // sizes.key_heads, dim=0)
        return query_key, value.unflatten(1, (sizes.value_heads, sizes.value_width)).transpose(0, 1)


def delta_rule(
    query_key: Tensor, value: Tensor, write: Tensor, log_decay: Tensor, state: Tensor
) -> tuple[Tensor, Tensor]:
    """One chunk's outputs [heads, tokens, value width], and the state [heads, key width, value width] after it.

    Token by token: S ← decay·S, then S ← S + k uᵀ with the correction u = write·(v - Sᵀk), and the output is Sᵀq/√d.
    Each correction depends linearly on the earlier ones, so one triangular solve finds them all.
    """
    key = query_key[:, 1]
    stacked = query_key.flatten(1, 2)  # [heads, 2 * tokens, key width]
    total = log_decay.cumsum(1)
    since_start = total.clamp(min=_FORGOTTEN).exp_()[..., None]  # [heads, tokens, 1]
    between = (total[:, :, None] - total[:, None, :]).clamp_(_FORGOTTEN, 0).exp_().tril_()  # [heads, later, earlier]
    query_read, key_read = (stacked @ state).unflatten(1, (2, -1)).mul_(since_start[:, None]).unbind(1)
    query_match, key_match = (stacked @ key.mT).unflatten(1, (2, -1)).mul_(between[:, None]).unbind(1)
    write = write[..., None]
    corrections = torch.linalg.solve_triangular(
        key_match.mul_(write), (value - key_read).mul_(write), upper=False, unitriangular=True
    )
    scale = key.shape[-1] ** -0.5
    out = torch.baddbmm(query_read, query_match, corrections, beta=scale, alpha=scale)
    return out, (state * since_start[:, -1:]).baddbmm_((key * between[:, -1, :, None]).mT, corrections)
