"""The branches that only a GPU takes, on fake tensors. They show devices, shapes and strides, and no values."""

from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend

from decision import load
from decision.backends.pytorch import attention, hybrids
from decision.backends.pytorch.fast.architecture import describe
from decision.backends.pytorch.fast.engine import FastEngine
from decision.backends.pytorch.fast.fan_pass import FanPass, pack
from decision.backends.pytorch.fast.tuning import Tuning
from decision.backends.pytorch.hardware import Placement
from decision.backends.pytorch.kernels import inference
from decision.backends.pytorch.weights import Weights
from decision.loading.engines import local
from decision.loading.options import ModelOptions
from tests.support.fake_cuda import CUDA, fake_cuda
from tests.support.models import tiny_model

SEQUENCES = [[*range(10, 90), *range(start, start + 9)] for start in (100, 120, 140)]


@pytest.fixture
def calls(monkeypatch):
    """What PyTorch's attention is given."""
    found = []

    def note(query, key, value, mask=None, **options):
        found.append(SimpleNamespace(query=query, key=key, value=value, mask=mask))
        return torch.empty_like(query)

    monkeypatch.setattr(attention, "scaled_dot_product_attention", note)
    return found


def assert_a_fused_kernel_is_right_for(call):
    """Flash attention takes shared keys. The memory-efficient kernel takes the rest, with keys of their own."""
    assert 0 not in (*call.key.stride(), *call.value.stride())
    if call.query.shape[1] != call.key.shape[1]:
        assert call.mask is None or type(call.mask).__name__ == "CausalBias"
        assert (call.query.dtype, call.query.shape[-1] <= 256) == (torch.bfloat16, True)


@pytest.mark.parametrize("precision", ["bf16", "float32"])
@pytest.mark.parametrize(
    ("family", "settings"),
    [("llama", {"num_key_value_heads": 1}), ("qwen3", {"head_dim": 512}), ("qwen3_5_text", {}), ("gemma4_text", {})],
)
def test_both_passes_stay_on_the_device_and_suit_a_fused_kernel(monkeypatch, calls, family, settings, precision):
    model = local.Plan(ModelOptions(model=str(tiny_model(family, **settings)))).model
    weights = Weights(model.checkpoint, placement := Placement(CUDA, precision))
    stored = {name: weights.stored(name) for name in weights}
    of, architecture = Tuning.of, describe(model.config)
    monkeypatch.setattr("decision.backends.pytorch.fast.engine.describe", lambda _: architecture)
    monkeypatch.setattr(Tuning, "of", lambda *given, **more: replace(of(*given, **more), graphs=False))
    monkeypatch.setattr(weights, "stored", lambda name: torch.empty(stored[name].shape, dtype=stored[name].dtype))
    with fake_cuda():
        engine = FastEngine(weights, model.config, [1, 2, 3], allow_slow=True)
        bucket, tokens = pack(SEQUENCES)
        fixed = engine._fixed_logits(FanPass(bucket, torch.tensor(tokens, device=CUDA), placement.dtype))
        hidden = engine._hidden(SEQUENCES, [engine.depth])
    assert (fixed.device, hidden.device, fixed.shape, len(hidden)) == (CUDA, CUDA, (3, 3), 3)
    assert any(call.mask is not None for call in calls)
    for call in calls:
        assert_a_fused_kernel_is_right_for(call)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("expanded", [False, True])
def test_transformers_calls_are_redirected(monkeypatch, calls, dtype, expanded):
    """Its own two ways to share keys: expanded from one head under a mask, and else left to PyTorch."""
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    with fake_cuda(), inference():
        query, key = (torch.empty(1, heads, 33, 64, dtype=dtype, device=CUDA) for heads in (4, 1))
        key, mask = (key.expand_as(query), query.new_empty(33, 33)) if expanded else (key, None)
        functional.scaled_dot_product_attention(query, key, key, attn_mask=mask, enable_gqa=not expanded)
    (call,) = calls
    assert_a_fused_kernel_is_right_for(call)


def test_redirecting_changes_no_answer(monkeypatch):
    def answers():
        return load(tiny_model(num_key_value_heads=1), backend="reference").decide("Late.", {"q": {"type": "noul"}})

    expected = answers()
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    assert answers() == expected


def test_cudnn_comes_before_the_slower_kernels_only_for_fixed_shapes():
    with inference():
        with attention.fixed_shapes():
            rank = torch._C._get_sdp_priority_order().index
            assert torch.backends.cuda.cudnn_sdp_enabled()
            assert rank(int(SDPBackend.CUDNN_ATTENTION)) < rank(int(SDPBackend.EFFICIENT_ATTENTION))
        assert (torch.backends.cuda.cudnn_sdp_enabled(), torch.backends.cuda.mem_efficient_sdp_enabled()) == (0, 1)


@pytest.mark.parametrize(
    ("device", "major", "triton", "learns", "expected"),
    [
        ("cpu", 8, "3.9.0", False, "torch"),
        ("cuda", 9, "3.6.0", False, "fused"),
        ("cuda", 9, "3.6.0", True, "torch"),
        ("cuda", 9, "3.7.0", True, "torch"),
        ("cuda", 9, "3.7.1", True, "fused"),
        ("cuda", 8, "3.6.0", True, "fused"),
    ],
)
def test_a_hybrid_takes_the_fused_kernels_only_where_they_work(monkeypatch, device, major, triton, learns, expected):
    def fused(x):
        return "fused"

    fused.__wrapped__ = lambda x: "torch"
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (major, 0))
    monkeypatch.setattr(hybrids, "version", lambda package: triton)
    monkeypatch.setattr(hybrids, "find_spec", lambda package: package == "fla")
    monkeypatch.setattr(hybrids, "_backward_fails", hybrids._backward_fails.__wrapped__)
    with fake_cuda() if device == "cuda" else nullcontext():
        assert hybrids._guarded(fused)(torch.empty(1, device=device, requires_grad=learns)) == expected
