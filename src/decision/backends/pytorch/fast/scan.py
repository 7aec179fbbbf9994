"""The convolution and gated delta rule of one linear layer, over a batch of token runs."""

from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.nn import functional

from decision.backends.pytorch.fast.specs import DeltaSpec
from decision.support.errors import ModelError, first_line
from decision.support.extras import missing_extra

# The last inputs [runs, kernel - 1, channels], and the recurrent state [runs, heads, key width, value width].
States: TypeAlias = tuple[Tensor, Tensor]
Fused: TypeAlias = tuple[Any, Any]  # flash-linear-attention's convolution and delta rule, for CUDA.

_CHUNK = 64
_FORGOTTEN = -40.0  # A log decay that leaves nothing. Lower ones would only produce slow denormal numbers.


class Scan:
    def __init__(self, sizes: DeltaSpec, taps: Tensor, fused: Fused | None) -> None:
        self._sizes, self._fused = sizes, fused
        self._taps = taps  # [channels, kernel]

    def first_states(self) -> States:
        sizes, like = self._sizes, self._taps
        recurrent = like.new_zeros(1, sizes.value_heads, sizes.key_width, sizes.value_width, dtype=torch.float32)
        return like.new_zeros(1, sizes.kernel - 1, len(like)), recurrent

    def __call__(self, inputs: Tensor, rates: Tensor, before: States, lengths: Tensor) -> tuple[Tensor, States]:
        """``inputs`` are [runs, tokens, channels], and ``rates`` [runs, tokens, 2, heads]: write and log decay.

        Past each run's length the rates must be zero, which leaves its recurrent state as it is.
        """
        tail, state = before
        window = torch.cat([tail, inputs], dim=1)
        out, state = (self._in_fused if self._fused else self._in_torch)(window, rates, state)
        last = lengths[:, None] + torch.arange(tail.shape[1], device=lengths.device)
        return out, (window.gather(1, last[..., None].expand_as(tail)), state)

    def _in_torch(self, window: Tensor, rates: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Outputs [runs, tokens, heads, value width] and the last state, in chunks that stay in a CPU's cache."""
        runs, count, _, heads = rates.shape
        taps = self._taps.T.float().contiguous()
        write, log_decay = rates.permute(2, 0, 3, 1).flatten(1, 2)  # each [runs * heads, tokens]
        out = state.new_empty(runs, count, heads, state.shape[-1])
        state = state.flatten(0, 1)
        for start in range(0, count, _CHUNK):
            stop = min(start + _CHUNK, count)
            query_key, value = self._convolve(window[:, start : stop + len(taps) - 1].float(), taps)
            part, state = delta_rule(query_key, value, write[:, start:stop], log_decay[:, start:stop], state)
            out[:, start:stop] = part.unflatten(0, (runs, heads)).transpose(1, 2)
        return out, state.unflatten(0, (runs, heads))

    def _convolve(self, window: Tensor, taps: Tensor) -> tuple[Tensor, Tensor]:
        """Unit queries and keys [runs * heads, 2, tokens, width], and values [runs * heads, tokens, width]."""
        sizes = self._sizes
        count = window.shape[1] - len(taps) + 1
        total = window[:, :count] * taps[0]
        for tap in range(1, len(taps)):
            total.addcmul_(window[:, tap : tap + count], taps[tap])
        query_key, value = self._split(functional.silu(total, inplace=True))
        query_key = query_key.permute(0, 3, 2, 1, 4).flatten(0, 1).contiguous()
        query_key.mul_(torch.linalg.vector_norm(query_key, dim=-1, keepdim=True).square_().add_(1e-6).rsqrt_())
        if sizes.value_heads > sizes.key_heads:
            query_key = query_key.repeat_interleave(sizes.value_heads // sizes.key_heads, dim=0)
        return query_key, value.transpose(1, 2).flatten(0, 1)

    def _in_fused(self, window: Tensor, rates: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        assert self._fused
        convolve, rule = self._fused
        query_key, value = self._split(convolve(window, self._taps, activation="silu")[0][:, -rates.shape[1] :])
        inputs = {"q": query_key[:, :, 0], "k": query_key[:, :, 1], "v": value, "g": rates[:, :, 1]}
        options = {"initial_state": state, "output_final_state": True, "use_qk_l2norm_in_kernel": True}
        out, state = rule(**inputs, beta=rates[:, :, 0].to(value.dtype), **options)
        return out, state

    def _split(self, channels: Tensor) -> tuple[Tensor, Tensor]:
        """[runs, tokens, 2, key heads, key width] and [runs, tokens, value heads, value width]."""
        sizes = self._sizes
        query_key, value = channels.tensor_split([2 * sizes.key_heads * sizes.key_width], dim=2)
        return query_key.unflatten(2, (2, sizes.key_heads, -1)), value.unflatten(2, (sizes.value_heads, -1))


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


def fused_kernels(device: torch.device, *, allow_slow: bool) -> Fused | None:
    """None where a hybrid model may run without them."""
    if device.type != "cuda":
        return None
    try:
        from fla.modules.causal_conv1d import causal_conv1d
        from fla.ops.gated_delta_rule import chunk_gated_delta_rule
    except Exception as error:  # A build for another torch or Triton fails in many ways.
        if allow_slow:
            return None
        needs = missing_extra("cuda", "A hybrid model on a GPU")
        raise ModelError(f"{first_line(error)}. {needs}\nOr pass --allow-slow, to run many times slower.") from error
    return causal_conv1d, chunk_gated_delta_rule
