"""The GPU path's logic, on a CPU: buckets, padding, the fixed-shape forward, and the calls to the fused kernels."""

import random
import sys
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.fx.experimental.proxy_tensor import make_fx

from decision import ModelError, load
from decision.backends.pytorch.compiled import float_product, launch
from decision.backends.pytorch.fast import engine as engine_module
from decision.backends.pytorch.fast.fan_pass import Bucket, pack
from decision.backends.pytorch.fast.graphs import Graphs
from decision.backends.pytorch.fast.scan import fused_kernels
from decision.backends.pytorch.fast.tree import PrefixTree
from decision.backends.pytorch.fast.tuning import Tuning
from decision.backends.pytorch.fast.visibility import plan_attention
from decision.backends.pytorch.hardware import Placement
from decision.diagnose.checks.local import kernels_check
from tests.support.models import tiny_model

CUDA = Placement(torch.device("cuda"), "bf16")


def engine_of(folder, backend="fast"):
    return load(folder, backend=backend, device="cpu", precision="float32").scorer.backend.engine


def traced(forward, example):
    """As a CUDA graph does, this replays the recorded operators, and fails on a value read back to Python."""
    with patch.object(launch, "instruction_set", lambda: None):  # The CPU's own kernels cannot be traced.
        return make_fx(forward)(example)


def record_graphs(monkeypatch, recorder=traced):
    """Engines that are built from now on take a GPU's path, with products that can be traced."""
    tuning = Tuning.of(CUDA)
    monkeypatch.setattr(Tuning, "of", lambda *_, **__: tuning)
    monkeypatch.setattr(engine_module, "CudaRecorder", lambda device: recorder)
    monkeypatch.setattr(float_product, "suits", lambda weight: False)


@pytest.fixture
def with_graphs(monkeypatch):
    def make(family, recorder=traced):
        with monkeypatch.context() as own:
            record_graphs(own, recorder)
            return engine_of(tiny_model(family))

    return make


def fan(rng, shared, lengths):
    trunk = rng.choices(range(10, 200), k=shared)
    return [[*trunk, index, *rng.choices(range(10, 200), k=length - 1)] for index, length in enumerate(lengths)]


@given(st.integers(0, 4200), st.lists(st.integers(1, 600), min_size=1, max_size=9))
def test_packing_keeps_every_token_or_declines(shared, lengths):
    sequences = fan(random.Random(0), shared, lengths)
    packed = pack(sequences)
    if len(lengths) <= 8 and max(lengths) <= 512 and shared <= 4096:
        assert packed is not None
    if packed is not None:
        bucket, values = packed
        trunk, *branches = values[bucket.rows :]
        starts = range(bucket.trunk, bucket.rows, bucket.branch)
        assert [values[:trunk] + values[at : at + n] for at, n in zip(starts, branches, strict=True)] == sequences
        assert min(branches) >= 1


def test_the_smallest_bucket_is_taken():
    assert pack(fan(random.Random(0), 290, [50, 20, 45]))[0] == Bucket(320, 3, 64)
    assert pack(fan(random.Random(0), 260, [20, 20, 9]))[0] == Bucket(256, 3, 32)


@pytest.mark.parametrize("family", ["llama", "qwen3_5", "qwen3_5_moe_text"])
def test_a_graph_recorded_at_start_up_serves_other_tokens_and_lengths(with_graphs, family):
    engine, oracle, rng = with_graphs(family), engine_of(tiny_model(family), "reference"), random.Random(1)
    assert list(engine.graphs.recorded) == [Bucket(64, 3, 16)]
    eager_tokens = engine.tokens_computed
    for shared, lengths in [(64, [16, 1, 7]), (0, [3, 9, 16]), (2, [1, 1, 2]), (33, [5, 5, 12]), (70, [2, 4, 9])]:
        sequences = fan(rng, shared, lengths)
        np.testing.assert_allclose(engine.label_logits(sequences), oracle.label_logits(sequences), atol=1e-4)
    assert engine.tokens_computed == eager_tokens


def test_a_bucket_is_recorded_when_it_recurs_and_large_batches_stay_eager(with_graphs):
    engine, rng = with_graphs("llama", lambda forward, example: forward), random.Random(2)
    counts = []
    for sequences in (fan(rng, 100, [9]), fan(rng, 105, [3]), *[fan(rng, 9, [2] * 9)] * 2):
        engine.label_logits(sequences)
        counts.append(len(engine.graphs.recorded))
    assert counts == [1, 2, 2, 2]


def cannot_record(forward, example):
    raise RuntimeError("operation not permitted when stream is capturing")


@pytest.mark.parametrize(
    ("recorder", "cause"),
    [
        (lambda forward, example: lambda packed: -forward(packed), "differed from the eager path"),
        (lambda forward, example: lambda packed: forward(packed) * torch.nan, "differed from the eager path"),
        (cannot_record, "recording one failed"),
    ],
)
def test_graphs_that_disagree_are_dropped_at_start_up(with_graphs, caplog, recorder, cause):
    engine, sequences = with_graphs("llama", recorder), fan(random.Random(3), 50, [4, 5, 6])
    assert cause in caplog.text
    for _ in range(3):
        np.testing.assert_allclose(
            engine.label_logits(sequences), engine_of(tiny_model(), "reference").label_logits(sequences), atol=1e-4
        )
    assert not engine.graphs.recorded


@pytest.mark.parametrize(("misses", "kept"), [(2, True), (3, False)])
def test_a_graph_that_misses_the_tree_is_tried_again_and_never_answers(misses, kept):
    right, sequences = torch.tensor([[1.0, 0.0]]), [[1, 2, 3]]
    of_the_tree = iter([right, *[-right] * misses, right, right])
    placement = Placement(torch.device("cpu"), "bf16")
    graphs = Graphs(lambda run: right, lambda _: next(of_the_tree), placement, lambda forward, example: forward)
    answers = [graphs.label_logits(sequences)[0, 0] for _ in range(misses + 2)]
    assert answers == [1, *[-1] * misses, 1]
    assert (bool(graphs.recorded), graphs.dropped) == (kept, not kept)


@pytest.mark.parametrize(("device", "status"), [("cuda", "warn"), ("cpu", "pass")])
@pytest.mark.parametrize("kernel", ["unfused attention", "delta rule in torch"])
def test_check_warns_of_a_slow_kernel_on_a_gpu(kernel, device, status):
    assert kernels_check(["flash attention", kernel], device).status == status


def test_a_long_state_and_its_questions_need_no_mask_on_a_gpu():
    tuning, tree = Tuning.of(CUDA), PrefixTree(0, 4096, recurrent=False)
    nodes = tree.pending([tree.add(sequence) for sequence in fan(random.Random(4), 32_000, [40, 20, 30])])
    groups = plan_attention([(node, len(node)) for node in nodes[-4:]], tuning, lambda node: False, torch.empty(0))
    assert [[block.mask for block in group.blocks] for group in groups] == [[None]] * 3


def test_deterministic_runs_keep_no_cache_and_no_graphs():
    tuning = Tuning.of(CUDA, deterministic=True)
    assert (tuning.cache_bytes, tuning.graphs) == (0, False)


def test_without_its_kernels_a_hybrid_model_refuses_a_gpu(monkeypatch):
    monkeypatch.setitem(sys.modules, "fla.modules.causal_conv1d", None)
    with pytest.raises(ModelError, match=r"fla.*pip install .*'flash-linear-attention>=.*\n.*--allow-slow"):
        fused_kernels(CUDA.device, allow_slow=False)
    assert fused_kernels(CUDA.device, allow_slow=True) is None
