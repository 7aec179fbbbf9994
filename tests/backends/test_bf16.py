"""What a CPU with native bf16 gets by default. Other CPUs emulate bf16, so these run everywhere."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from decision import load
from decision.backends.pytorch import hardware
from tests.support.checkpoints import tiny_julia
from tests.support.mixes import largest_gap, request_mix
from tests.support.models import CAUSAL_FAMILIES, VISION_FAMILIES, copy_model, edit_json, tiny_model
from tests.support.pictures import noise
from tests.support.training import TEAM, tickets, write_sheet

pytestmark = pytest.mark.native_bf16(True)

ROUNDING = 0.1  # In probability: what `decision check` allows bf16.
REQUESTS = request_mix(2, 3, longest=12)
BOTH_CPUS = pytest.mark.parametrize(
    "precision", [pytest.param("float32", marks=pytest.mark.native_bf16(False)), "bf16"]
)


def on_cpu(folder, **options):
    return load(folder, device="cpu", **options)


def assert_rounding_apart(folder, answer):
    """The fast path in bf16 against the reference in bf16 and in float32. ``answer`` gives a model's responses."""
    fast, reference = (on_cpu(folder, backend=name) for name in ("fast", "reference"))
    assert fast.scorer.info.runtime.precision == reference.scorer.info.runtime.precision == "bf16"
    ours, exact = answer(fast), answer(on_cpu(folder, backend="reference", precision="float32"))
    assert largest_gap(ours, answer(reference)) < ROUNDING
    assert 1e-4 < largest_gap(ours, exact) < ROUNDING  # In float32 the two would be closer than 1e-4.
    assert largest_gap(answer(fast), exact) < ROUNDING  # From the cache.


@BOTH_CPUS
def test_auto_takes_bf16_only_where_it_is_native(precision):
    automatic, named = on_cpu(tiny_model()), on_cpu(tiny_model(), precision=precision)
    assert automatic.scorer.info.runtime.precision == precision
    assert automatic.decide_batch(REQUESTS) == named.decide_batch(REQUESTS)


@BOTH_CPUS
def test_a_subprocess_finds_the_same_cpu_as_its_test(precision):
    script = f"import {hardware.__name__} as hardware; print(hardware.choose_placement('cpu', 'auto').precision)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == precision


@pytest.mark.parametrize("native", [True, False])
def test_detection_goes_by_what_torch_finds(monkeypatch, native):
    asked = []
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: asked.append(native) or native)
    found = hardware.has_native_bf16.__wrapped__(torch.device("cpu"))  # The product's own, under the tests' stand-in.
    if not asked:
        pytest.skip("has_native_bf16 has been edited to give a fixed answer")
    assert found is native


def test_int8_and_julia_stay_in_float32():
    assert on_cpu(tiny_model(), precision="int8").scorer.provenance.precision == "float32"
    assert on_cpu(tiny_julia()).scorer.provenance.precision == "float32"


@pytest.mark.parametrize("family", [*CAUSAL_FAMILIES, "qwen3_5_moe_text", "t5"])
def test_the_fast_path_is_within_rounding_of_the_reference(family):
    assert_rounding_apart(tiny_model(family), lambda model: model.decide_batch(REQUESTS))


@pytest.mark.parametrize("family", VISION_FAMILIES)
def test_images_are_within_rounding_of_the_reference(family):
    assert_rounding_apart(tiny_model(family), lambda model: [model.decide("s", {"q": TEAM}, images=noise())])


def test_an_instant_checkpoint_is_within_rounding_of_the_reference(tmp_path):
    folder = copy_model(tmp_path / "model", "qwen3_5", num_hidden_layers=8)
    edit_json(folder / "config.json", jev_prompt_attention="bidirectional")
    assert_rounding_apart(folder, lambda model: model.decide_batch(REQUESTS))


@pytest.mark.parametrize("family", ["llama", "t5"])
def test_a_head_trained_in_bf16_answers_in_either_precision(cli, family):
    result = cli("train", *write_sheet(tickets(45)), "--model", tiny_model(family), "--out", "head", "--json")
    assert json.loads(result.stdout)["provenance"]["precision"] == "bf16"
    texts, teams = zip(*tickets(12, seed=1), strict=True)
    for precision in ("bf16", "float32"):
        model = on_cpu(tiny_model(family), adapter="head", precision=precision)
        assert tuple(model.decide(text, {"q": TEAM}).answers["q"].choice for text in texts) == teams


def test_lora_learns_in_bf16_and_merges_in_either_precision(cli):
    pytest.importorskip("peft")
    level = {"level": {"type": "score", "instructions": "How much?", "criteria": ["none", "some", "all"]}}
    sheet = write_sheet([(text, "all") for text, _ in tickets(30)], header=("text", "level"), questions=level)
    flags = ["--method", "lora", "--steps", 8, "--learning-rate", 0.003, "--json"]
    report = json.loads(cli("train", *sheet, "--model", tiny_model(), "--out", "lora", *flags).stdout)
    assert report["provenance"]["precision"] == "bf16"
    assert report["validations"][-1]["loss"] < report["validations"][0]["loss"] / 2
    plain, rounded, exact = (
        [on_cpu(tiny_model(), **options).decide("100 999", level)]
        for options in ({}, {"adapter": "lora"}, {"adapter": "lora", "precision": "float32"})
    )
    assert 0 < largest_gap(rounded, exact) < ROUNDING < largest_gap(rounded, plain)


@pytest.mark.parametrize("recipe", ["fp8", "int8"])
def test_quantize_starts_from_bf16_and_saves_what_it_studied(cli, recipe):
    result = cli("quantize", tiny_model(), f"--{recipe}", "--limit", 2, "--runs", "study", "--out", "saved", "--json")
    assert result.exit_code == 0, result.stderr
    assert json.loads(Path("study/base/run.json").read_text())["provenance"]["precision"] == "bf16"
    saved = on_cpu("saved").decide_batch(REQUESTS)
    assert largest_gap(saved, on_cpu(tiny_model(), precision=recipe).decide_batch(REQUESTS)) < 1e-6
    assert largest_gap(saved, on_cpu(tiny_model()).decide_batch(REQUESTS)) > 1e-4
