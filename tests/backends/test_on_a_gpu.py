"""Run by ``make gpu-check``, whose report has each test's ``gap``. Skipped without a CUDA device.

TEST_DEVICE=cpu tries out these tests themselves.
"""

import csv
import json
import os
from pathlib import Path

import numpy as np
import pytest
import torch

from decision import Choice, load
from decision.backends.pytorch.attention import attention
from decision.backends.pytorch.hardware import choose_placement
from decision.backends.pytorch.kernels import inference, observe_kernels
from decision.core.requests import Request
from decision.loading.engines import local
from decision.loading.options import ModelOptions
from decision.train.lessons import Example, shuffled
from decision.train.lora_model import LoraModel
from tests.backends import test_architectures as architectures
from tests.support.checkpoints import tiny_basal, tiny_julia
from tests.support.encoders import NLI_LABELS, tiny_classifier, tiny_embedder, tiny_plain_encoder
from tests.support.families import tiny_d3, tiny_decider, tiny_kev, tiny_laya
from tests.support.mixes import largest_gap, request_mix
from tests.support.models import CAUSAL_FAMILIES, VISION_FAMILIES, copy_model, edit_json, tiny_model
from tests.support.pictures import noise
from tests.support.training import TEAM, tickets, write_sheet

DEVICE = os.environ.get("TEST_DEVICE", "cuda")
pytestmark = pytest.mark.skipif(DEVICE == "cuda" and not torch.cuda.is_available(), reason="needs a CUDA device")
only_cuda = pytest.mark.skipif(DEVICE != "cuda", reason="needs a CUDA device")

BF16_TOLERANCE, FP8_TOLERANCE = 0.1, 0.2
TF32_TOLERANCE = 0.02  # Triton's and cuDNN's float32 products keep ten bits.
# A tiny router or tower magnifies rounding: transformers' own bf16 strays by up to 0.2. They are also held in float32.
LOOSE = {"qwen3_5_moe_text": 0.3, "gemma4": 0.3}
MODELS = {family: (family, {}) for family in (*CAUSAL_FAMILIES, "qwen3_5_moe_text", "gemma4_text", "t5")}
MODELS["width 256"] = "qwen3_5_text", {"head_dim": 256}
MODELS["one key head of width 512"] = "qwen3", {"head_dim": 512, "num_key_value_heads": 1}
OTHER_READOUTS = {
    **{each.__name__.removeprefix("tiny_"): each for each in (tiny_basal, tiny_d3, tiny_decider, tiny_julia, tiny_kev)},
    "laya": tiny_laya,
    "embeddings": tiny_embedder,
    "pairs": lambda: tiny_classifier(NLI_LABELS),
}


def folder_of(name):
    family, settings = MODELS[name]
    return tiny_model(family, **settings)


def on_a_cpu(folder, requests, precision="float32"):
    return load(folder, backend="reference", device="cpu", precision=precision).decide_batch(requests)


@pytest.fixture
def gap(record_property):
    def largest(model, requests, expected):
        """Over a batch, and over single requests when eager, recorded and replayed."""
        answers = [model.decide_batch(requests), *([model.decide_batch([e])[0] for e in requests] for _ in range(3))]
        record_property("gap", found := max(float(largest_gap(each, expected)) for each in answers))
        return found

    return largest


def assert_graphs_were_kept(model, fewest=2):
    engine = model.scorer.backend.engine
    if DEVICE == "cuda" and engine._tuning.graphs:
        assert (engine.graphs.dropped, len(engine.graphs.recorded) >= fewest) == (False, True)


@pytest.mark.parametrize("name", MODELS)
def test_bf16(gap, name):
    requests, model = request_mix(0, 8, longest=400), load(folder_of(name), device=DEVICE, precision="bf16")
    assert gap(model, requests, on_a_cpu(folder_of(name), requests)) < LOOSE.get(name, BF16_TOLERANCE)
    if name != "t5":
        assert_graphs_were_kept(model)


@pytest.mark.parametrize("name", ["llama", "qwen3", "qwen3_5_moe_text", "one key head of width 512"])
@pytest.mark.parametrize("backend", ["fast", "reference"])
def test_float32(gap, name, backend):
    requests, model = request_mix(1, 6), load(folder_of(name), backend=backend, device=DEVICE, precision="float32")
    assert gap(model, requests, on_a_cpu(folder_of(name), requests)) < (TF32_TOLERANCE if "qwen3_5" in name else 1e-4)
    if backend == "fast":
        assert_graphs_were_kept(model)


@pytest.mark.parametrize("variant", architectures.VARIANTS)
def test_windows_experts_and_long_rotations(gap, variant):
    folder, requests = architectures.folder_of(variant), request_mix(5, 4)
    model = load(folder, device=DEVICE, precision="float32")
    assert gap(model, requests, on_a_cpu(folder, requests)) < 1e-4
    assert_graphs_were_kept(model, fewest=0)  # Phi's long prompts take none.


@pytest.mark.parametrize("family", OTHER_READOUTS)
@pytest.mark.parametrize("precision", ["bf16", "float32"])
def test_other_readouts(gap, family, precision):
    folder, requests = OTHER_READOUTS[family](), [(text, {"team": TEAM}) for text, _ in tickets(6)]
    limit = BF16_TOLERANCE if precision == "bf16" else TF32_TOLERANCE
    expected = load(folder, device="cpu", precision="float32").decide_batch(requests)
    assert gap(load(folder, device=DEVICE, precision=precision), requests, expected) < limit


@pytest.mark.parametrize("name", ["llama", "qwen3_5_text"])
@pytest.mark.parametrize("precision", ["fp8", "fp8-weight"])
def test_fp8_against_its_emulation(gap, name, precision):
    requests, model = request_mix(2, 6), load(folder_of(name), device=DEVICE, precision=precision)
    assert gap(model, requests, on_a_cpu(folder_of(name), requests, precision)) < FP8_TOLERANCE
    assert_graphs_were_kept(model)


@pytest.mark.parametrize("family", [*VISION_FAMILIES, "gemma4"])
@pytest.mark.parametrize("precision", ["bf16", "float32"])
def test_images(gap, family, precision):
    requests = [(state, questions, noise(seed)) for seed, (state, questions) in enumerate(request_mix(3, 2))]
    model = load(tiny_model(family), device=DEVICE, precision=precision)
    limit = LOOSE.get(family, BF16_TOLERANCE) if precision == "bf16" else TF32_TOLERANCE
    assert gap(model, requests, on_a_cpu(tiny_model(family), requests)) < limit


def test_instant(gap, tmp_path):
    folder, requests = copy_model(tmp_path / "model", "qwen3_5"), request_mix(4, 4)
    edit_json(folder / "config.json", jev_prompt_attention="bidirectional")
    assert gap(load(folder, device=DEVICE, precision="bf16"), requests, on_a_cpu(folder, requests)) < BF16_TOLERANCE


@pytest.mark.parametrize("name", ["llama", "qwen3_5_text"])
def test_lora_learns(name):
    model, question = local.Plan(ModelOptions(model=str(folder_of(name)))).model, Choice(criteria=["a", "b", "c"])
    random = np.random.default_rng(0)
    lessons = [shuffled(model, Example("x", Request(text, {}), question, 0), 3, random) for text in ("bug", "refund")]
    lora = LoraModel(model, choose_placement(DEVICE, "bf16"), 0)
    losses = [lora.learn(lessons, 1e-3)[0] for _ in range(5)]
    assert losses[-1] < losses[0]


@pytest.mark.parametrize("length", [33, 65, 257])
def test_keys_expanded_from_one_head(length):
    """The case of pytorch#191937."""
    torch.manual_seed(0)
    query, (key, value) = torch.randn(1, 8, length, 512).bfloat16(), torch.randn(2, 1, 1, length, 512).bfloat16()
    mask = torch.ones(length, length, dtype=torch.bool).tril()
    expected = attention(query.float(), key.float(), value.float(), mask, enable_gqa=True)
    with inference(own_attention=True):
        shared = (each.to(DEVICE).expand_as(query) for each in (key, value))
        found = attention(query.to(DEVICE), *shared, mask.to(DEVICE))
    torch.testing.assert_close(found.float().cpu(), expected, atol=0.05, rtol=0)


@only_cuda
@pytest.mark.parametrize("backend", ["fast", "reference"])
def test_a_hybrid_model_runs_fused_kernels(backend):
    model = load(folder_of("width 256"), backend=backend, device=DEVICE)
    kernels = observe_kernels(lambda: model.decide_batch(request_mix(2, 9)))
    assert "flash-linear-attention" in kernels
    assert {"delta rule in torch", "unfused attention"}.isdisjoint(kernels)


@pytest.mark.parametrize("name", ["llama", "qwen3_5_moe_text", "t5"])
def test_deterministic_reruns_are_the_same_bits(name):
    requests = request_mix(3, 6)
    first, second = (load(folder_of(name), device=DEVICE, deterministic=True) for _ in range(2))
    assert first.decide_batch(requests) == second.decide_batch(requests[::-1])[::-1]


@pytest.fixture
def run(cli):
    def succeeding(*arguments):
        result = cli(*arguments, "--device", DEVICE, "--json")
        assert result.exit_code == 0, result.stdout + result.stderr
        return json.loads(result.stdout)

    return succeeding


@pytest.mark.parametrize("name", ["llama", "qwen3_5_text", "t5"])
def test_check_latency_eval_and_batch(run, name):
    sheet, model = write_sheet(tickets(30)), ["--model", folder_of(name), "--deterministic"]
    run("check", folder_of(name))
    run("latency", *model[:2], "--warmup", 3, "--timed", 5)
    correct = run("eval", *sheet, *model)["metrics"]["correct"]
    run("batch", *sheet, *model, "--out", "answers.csv")
    rows = csv.DictReader(Path("answers.csv").read_text(encoding="utf-8-sig").splitlines())
    assert sum(row["team"] == row["team_answer"] for row in rows) == correct


@pytest.mark.parametrize("precision", ["fp8", "fp8-weight"])
def test_a_saved_copy_answers_as_the_model_does_in_that_precision(run, gap, precision):
    run("quantize", folder_of("llama"), f"--{precision}", "--limit", 8, "--out", "small")
    requests, live = request_mix(6, 4), load(folder_of("llama"), device=DEVICE, precision=precision)
    assert gap(load("small", device=DEVICE), requests, live.decide_batch(requests)) < BF16_TOLERANCE


@pytest.mark.parametrize(
    ("base", "flags"),
    [
        (tiny_model, ["--method", "head"]),
        (tiny_embedder, ["--method", "head"]),
        (tiny_plain_encoder, ["--method", "finetune", "--steps", 8]),
        (tiny_model, ["--method", "lora", "--steps", 4]),
    ],
)
def test_what_is_trained_there_answers_alike_on_a_cpu(run, gap, base, flags):
    run("train", *write_sheet(tickets(90)), "--model", base(), *flags, "--precision", "float32", "--out", "router")
    requests = [(text, {"team": TEAM}) for text, _ in tickets(6, seed=1)]
    expected = load("router", device="cpu").decide_batch(requests)
    assert gap(load("router", device=DEVICE), requests, expected) < 1e-3
