"""flash-linear-attention's real kernels, in Triton's interpreter. Run by ``make kernels``."""

import os

import numpy as np
import pytest
import torch

from decision import load
from decision.backends.pytorch.fast import engine
from decision.backends.pytorch.fast.fan_pass import FanPass, pack
from decision.backends.pytorch.fast.scan import Scan, fused_kernels
from decision.backends.pytorch.fast.specs import DeltaSpec
from tests.support.models import tiny_model

pytestmark = pytest.mark.skipif("TRITON_INTERPRET" not in os.environ, reason="needs Triton's interpreter: make kernels")

SIZES = DeltaSpec(key_heads=1, value_heads=2, key_width=32, value_width=16, kernel=4)


@pytest.fixture(scope="module")
def fused():
    from fla.ops.common import chunk_delta_h
    from triton import language
    from triton.runtime.autotuner import Autotuner

    run = Autotuner.run

    def with_one_configuration(tuner, *arguments, **keywords):
        tuner.configs = tuner.configs[:1]  # Timing the others would need a GPU.
        return run(tuner, *arguments, **keywords)

    class Index(int):
        """In a compiled kernel, a loop's index is a tensor."""

        def to(self, dtype):
            return language.full((), int(self), dtype)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Autotuner, "run", with_one_configuration)
        patch.setattr(chunk_delta_h, "range", lambda *bounds: map(Index, range(*bounds)), raising=False)
        yield fused_kernels(torch.device("cuda"), allow_slow=False)


def test_they_give_what_the_scan_in_torch_gives(fused):
    torch.manual_seed(0)
    lengths = torch.tensor([70, 9])
    rates = torch.stack([torch.rand(2, 70, 2), -torch.rand(2, 70, 2) / 9], dim=2)
    rates[1, 9:] = 0
    taps, before = torch.randn(96, 4), (torch.randn(2, 3, 96), torch.randn(2, 2, 32, 16))
    arguments = torch.randn(2, 70, 96), rates, before, lengths
    with torch.inference_mode():
        found, expected = (Scan(SIZES, taps, each)(*arguments) for each in (fused, None))
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-5)


def test_a_hybrid_model_on_them_equals_transformers_in_both_passes(fused, monkeypatch):
    folder = tiny_model("qwen3_5_text", num_hidden_layers=2, layer_types=["linear_attention", "full_attention"])
    monkeypatch.setattr(engine, "fused_kernels", lambda *_, **__: fused)
    fast, plain = (load(folder, backend=e, precision="float32").scorer.backend.engine for e in ("fast", "reference"))
    sequences = [[*range(10, 50), *range(start, start + length)] for start, length in ((100, 3), (120, 9))]
    expected, (bucket, tokens) = plain.label_logits(sequences), pack(sequences)
    np.testing.assert_allclose(fast.label_logits(sequences), expected, atol=1e-4)
    with torch.inference_mode():
        fixed = fast._fixed_logits(FanPass(bucket, torch.tensor(tokens), torch.float32))
    np.testing.assert_allclose(fixed, expected, atol=1e-4)
