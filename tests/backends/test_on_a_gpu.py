"""Run by ``make gpu-check``. Skipped without a CUDA device."""

import pytest
import torch

from decision import load
from decision.backends.pytorch.kernels import observe_kernels
from tests.support.mixes import largest_gap, request_mix
from tests.support.models import CAUSAL_FAMILIES, tiny_model

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

BF16_TOLERANCE = 0.1
FAMILIES = [*CAUSAL_FAMILIES, "qwen3_5_moe_text", "t5"]


@pytest.mark.parametrize("family", FAMILIES)
def test_the_gpu_agrees_with_the_reference_on_a_cpu(family):
    requests = request_mix(0, 12, longest=400)
    expected = load(tiny_model(family), backend="reference", device="cpu", precision="float32").decide_batch(requests)
    model = load(tiny_model(family), device="cuda")
    assert largest_gap(model.decide_batch(requests), expected) < BF16_TOLERANCE
    for _ in range(3):  # Eager, recorded, replayed.
        assert largest_gap([model.decide(*request) for request in requests], expected) < BF16_TOLERANCE


@pytest.mark.parametrize("family", ["llama", "qwen3"])
def test_float32_graphs_are_recorded_and_exact(family):
    requests = request_mix(1, 6) * 3
    expected = load(tiny_model(family), backend="reference", device="cpu", precision="float32").decide_batch(requests)
    model = load(tiny_model(family), device="cuda", precision="float32")
    assert largest_gap([model.decide(*request) for request in requests], expected) < 1e-4
    assert len(model.scorer.backend.engine.graphs.recorded) > 1


def test_a_hybrid_model_runs_its_fused_kernels():
    model = load(tiny_model("qwen3_5"), device="cuda")
    kernels = observe_kernels(lambda: model.decide_batch(request_mix(2, 9)))
    assert {"flash-linear-attention", "causal-conv1d"} <= set(kernels)
    assert "delta rule in torch" not in kernels


@pytest.mark.parametrize("family", FAMILIES)
def test_deterministic_reruns_are_the_same_bits(family):
    requests = request_mix(3, 6)
    first, second = (load(tiny_model(family), device="cuda", deterministic=True) for _ in range(2))
    assert first.decide_batch(requests) == second.decide_batch(requests[::-1])[::-1]
