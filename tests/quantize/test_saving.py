import json
import shutil
from contextlib import nullcontext
from functools import cache

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from decision import Choice, load
from decision.backends.pytorch.hardware import choose_placement
from decision.backends.pytorch.reference import ReferenceEngine
from decision.core.requests import make_request
from decision.datasets.dataset import read_dataset
from decision.datasets.options import DataOptions
from decision.evaluate.selection import select_cases
from decision.loading.options import ModelOptions
from decision.quantize import layout
from decision.quantize.study import StudySettings, run_study
from decision.support.errors import InputError, ModelError
from decision.support.paths import example_path
from tests.support.models import copy_model, edit_json, tiny_model

REQUEST = make_request("Charged twice.", {"team": Choice(instructions="Which team?", criteria=["a", "b", "c"])})
LAYER = "model.layers.1.mlp.down_proj"


@cache
def selection():
    return select_cases(read_dataset(str(example_path("tickets.jsonl")), DataOptions()), limit=1)


def save(model, recipe, place):
    settings = StudySettings(recipe, runs=place / "runs", out=place / "saved")
    run_study(
        ModelOptions(model=str(model)), selection(), settings, lambda _: nullcontext(lambda *_: None), lambda _: None
    )
    return settings.out


def logits(model, **options):
    with load(model, **options) as decider:
        return decider.score([REQUEST])[0].scores["team"].logits


@pytest.mark.parametrize(
    ("family", "recipe"), [("qwen3_5", "fp8"), ("qwen3_5_moe", "int8"), ("t5", "int8"), ("qwen2", "fp8-weight")]
)
def test_a_reloaded_checkpoint_gives_the_logits_of_conversion_at_load(tmp_path, family, recipe):
    saved = save(tiny_model(family), recipe, tmp_path)
    for backend in ("fast", "reference"):
        wanted = logits(tiny_model(family), precision=recipe, backend=backend)
        assert np.array_equal(logits(saved, backend=backend), wanted)
    at_load = load(tiny_model(family), precision=recipe)
    assert load(saved).scorer.provenance.quantization == at_load.scorer.provenance.quantization


def test_converted_layers_are_stored_in_at_most_52_percent_of_their_bf16_bytes(tmp_path):
    model = tiny_model(hidden_size=128, intermediate_size=128, head_dim=32)
    stored = load_file(save(model, "fp8", tmp_path) / "model.safetensors")
    converted = {name: tensor for name, tensor in stored.items() if ".mlp." in name or ".o_proj." in name}
    weights = sum(tensor.numel() for name, tensor in converted.items() if name.endswith(".weight"))
    assert sum(tensor.nbytes for tensor in converted.values()) <= 0.52 * 2 * weights
    assert torch.equal(stored["lm_head.weight"], load_file(model / "model.safetensors")["lm_head.weight"])


def test_the_decision_config_is_kept_and_the_originals_calibration_is_not(tmp_path):
    model = copy_model(tmp_path / "model")
    edit_json(model / "decision_config.json", temperature_by_type={"choice": 2.0})
    edit_json(model / "calibration.json", format=1)
    saved = save(model, "int8", tmp_path)
    assert load(saved).temperatures.by_type == {"choice": 2.0}
    assert not (saved / "calibration.json").exists()
    assert str(tmp_path) not in (saved / "config.json").read_text()


def test_a_large_checkpoint_is_saved_in_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "_SHARD_BYTES", 100_000)
    saved = save(tiny_model(), "fp8", tmp_path)
    assert len(set(json.loads((saved / "model.safetensors.index.json").read_text())["weight_map"].values())) > 1
    assert np.array_equal(logits(saved), logits(tiny_model(), precision="fp8"))


def test_a_checkpoint_that_reloads_differently_is_not_kept(tmp_path, monkeypatch):
    def faulty(tensors, *arguments, **keywords):
        save_file({**tensors, f"{LAYER}.weight_scale": 1.1 * tensors[f"{LAYER}.weight_scale"]}, *arguments, **keywords)

    monkeypatch.setattr(layout, "save_file", faulty)
    with pytest.raises(ModelError, match="logits that differ"):
        save(tiny_model(), "int8", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["runs"]


@pytest.fixture(scope="module")
def saved_fp8(tmp_path_factory):
    return save(tiny_model(), "fp8", tmp_path_factory.mktemp("fp8"))


@pytest.fixture
def damaged(saved_fp8, tmp_path):
    return shutil.copytree(saved_fp8, tmp_path / "damaged")


@pytest.mark.parametrize("backend", ["fast", "reference"])
@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        (f"{LAYER}.weight_scale", None, f"lack {LAYER}.weight_scale"),
        (f"{LAYER}.weight", None, f"lack {LAYER}.weight"),
        ("model.norm.weight", None, "lack model.norm.weight"),
        (f"{LAYER}.weight_scale", lambda scales: scales[:1], "not one positive scale"),
        (f"{LAYER}.weight_scale", lambda scales: 0 * scales, "not one positive scale"),
        (f"{LAYER}.weight", lambda values: values.float(), "stored as torch.float32"),
    ],
)
def test_a_missing_scale_or_a_skipped_layer_fails_loading(damaged, backend, name, change, message):
    tensors = {key: tensor.clone() for key, tensor in load_file(damaged / "model.safetensors").items()}
    original = tensors.pop(name)
    save_file({**tensors, **({name: change(original)} if change else {})}, damaged / "model.safetensors")
    with pytest.raises(ModelError, match=message):
        load(damaged, backend=backend)


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ({"format": 1, "name": "fp8", "version": 9, "source": "x"}, "does not know version 9"),
        ({"format": 2}, "Upgrade decision"),
        ("fp8", "not written by decision"),
    ],
)
def test_a_recipe_that_this_release_does_not_know_is_refused(damaged, recipe, message):
    edit_json(damaged / "config.json", decision_recipe=recipe)
    with pytest.raises(InputError, match=message):
        load(damaged)


def test_a_saved_checkpoint_is_not_quantised_again(saved_fp8, tmp_path):
    with pytest.raises(InputError, match="already quantised as fp8"):
        load(saved_fp8, precision="int8")
    with pytest.raises(InputError, match="already quantised as fp8"):
        save(saved_fp8, "fp8", tmp_path)


@pytest.mark.parametrize("family", ["qwen3_5", "t5"])
@pytest.mark.native_bf16(False)
def test_transformers_reads_an_fp8_checkpoint(tmp_path, family):
    pytest.importorskip("compressed_tensors")
    saved = save(tiny_model(family), "fp8-weight", tmp_path)
    ours = load(saved, backend="reference").scorer.backend.engine
    kind = {"t5": "Seq2SeqLM", "qwen3_5": "ImageTextToText"}.get(family, "CausalLM")
    model = getattr(transformers, f"AutoModelFor{kind}").from_pretrained(saved, dtype=torch.float32)
    theirs = ReferenceEngine(model, choose_placement("cpu", "float32"), [0])
    prompt = [list(range(10, 40))]
    assert np.allclose(theirs.vocabulary_logits(prompt), ours.vocabulary_logits(prompt), atol=1e-3)
