"""The GPU path's logic, on a CPU: buckets, padding, the fixed-shape forward, and the calls to the fused kernels."""

import random
import sys
import types

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional
from transformers.models.qwen3_5.modeling_qwen3_5 import torch_recurrent_gated_delta_rule

from decision import ModelError, load
from decision.backends.pytorch.fast import engine as engine_module
from decision.backends.pytorch.fast.fan_pass import Bucket, pack
from decision.backends.pytorch.fast.scan import Scan, fused_kernels
from decision.backends.pytorch.fast.specs import DeltaSpec
from decision.backends.pytorch.fast.tree import PrefixTree
from decision.backends.pytorch.fast.tuning import Tuning
from decision.backends.pytorch.fast.visibility import plan_attention
from decision.backends.pytorch.hardware import Placement
from tests.support.models import tiny_model

CUDA = Placement(torch.device("cuda"), "bf16")
SIZES = DeltaSpec(key_heads=2, value_heads=4, key_width=8, value_width=8, kernel=4)


def engine_of(folder, backend="fast"):
    return load(folder, backend=backend, device="cpu", precision="float32").scorer.backend.engine


def traced(forward, example):
    """As a CUDA graph does, this replays the recorded operators, and fails on a value read back to Python."""
    return make_fx(forward)(example)


@pytest.fixture
def with_graphs(monkeypatch):
    def make(family, recorder=traced):
        tuning = Tuning.of(CUDA)
        with monkeypatch.context() as patch:
            patch.setattr(Tuning, "of", lambda *_, **__: tuning)
            patch.setattr(engine_module, "CudaRecorder", lambda device: recorder)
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


def test_a_long_state_and_its_questions_need_no_mask_on_a_gpu():
    tuning, tree = Tuning.of(CUDA), PrefixTree(0, 4096, recurrent=False)
    nodes = tree.pending([tree.add(sequence) for sequence in fan(random.Random(4), 32_000, [40, 20, 30])])
    groups = plan_attention([(node, len(node)) for node in nodes[-4:]], tuning, lambda node: False, torch.empty(0))
    assert [[block.mask for block in group.blocks] for group in groups] == [[None]] * 3


def test_deterministic_runs_keep_no_cache_and_no_graphs():
    tuning = Tuning.of(CUDA, deterministic=True)
    assert (tuning.cache_bytes, tuning.graphs) == (0, False)


def test_without_its_kernels_a_hybrid_model_refuses_a_gpu(monkeypatch):
    monkeypatch.setitem(sys.modules, "causal_conv1d", None)
    with pytest.raises(ModelError, match=r"causal_conv1d.*pip install .*'causal-conv1d>=.*\n.*--allow-slow"):
        fused_kernels(CUDA.device, allow_slow=False)
    assert fused_kernels(CUDA.device, allow_slow=True) is None


def test_the_fused_kernels_are_called_as_their_libraries_define_them(monkeypatch):
    """Plain stand-ins with the signatures and layouts of causal-conv1d 1.5 and flash-linear-attention 0.6."""

    def causal_conv1d_fn(x, weight, *, activation):
        assert (x.stride(1), activation) == (1, "silu")  # [batch, channels, tokens], with the channels adjacent
        return functional.silu(functional.conv1d(functional.pad(x, (3, 0)), weight[:, None], groups=len(weight)))

    def chunk_gated_delta_rule(*, q, k, v, g, beta, **options):
        assert options["initial_state"].dtype == torch.float32
        q, k = (each.repeat_interleave(v.shape[2] // q.shape[2], dim=2) for each in (q, k))  # The kernel shares them.
        return torch_recurrent_gated_delta_rule(q, k, v, g=g, beta=beta, **options)

    for name, function in {
        "causal_conv1d": causal_conv1d_fn,
        "fla.ops.gated_delta_rule": chunk_gated_delta_rule,
    }.items():
        monkeypatch.setitem(sys.modules, name, types.SimpleNamespace(**{function.__name__: function}))
    torch.manual_seed(0)
    rates = torch.stack([torch.rand(3, 70, 4), -torch.rand(3, 70, 4) / 9], dim=2)
    taps, before = torch.randn(64, 4), (torch.randn(3, 3, 64), torch.randn(3, 4, 8, 8))
    arguments = torch.randn(3, 70, 64), rates, before, torch.tensor([70] * 3)
    fused = Scan(SIZES, taps, fused_kernels(CUDA.device, allow_slow=False))
    torch.testing.assert_close(fused(*arguments), Scan(SIZES, taps, None)(*arguments), atol=1e-4, rtol=1e-4)
