import logging
import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from scipy.special import softmax

from decision.backends.pytorch import build
from decision.backends.pytorch.hardware import Placement
from decision.backends.pytorch.quantized import fp8
from decision.backends.pytorch.quantized.layer import QuantizedLinear
from decision.backends.pytorch.quantized.recipes import RECIPES
from decision.backends.pytorch.quantized.survey import survey_layers
from decision.loading.checkpoints.folder import open_checkpoint
from decision.loading.options import ModelOptions
from decision.support.errors import InputError
from tests.support.models import copy_model, edit_json, tiny_model

LABELS = [40, 41, 42, 43]
BLANK = 7


def plan_for(folder, precision, device="cpu"):
    checkpoint = open_checkpoint(ModelOptions(model=str(folder)))
    return build.plan_engine(checkpoint, checkpoint.parsed_config(), "auto", device, precision)


def sequences(lengths=(3, 70, 19, 18, 18, 41)):
    draw = random.Random(0)
    shared = draw.choices(range(8, 90), k=2)
    return [shared + draw.choices(range(8, 90), k=length) for length in lengths]


def answers(plan, batch):
    return softmax(plan.build(LABELS).label_logits(batch), axis=1)


def with_blank_token(folder):
    """A token whose embedding is zero. At the start of a prompt, it keeps every layer's input zero."""
    tensors = load_file(folder / "model.safetensors")
    for name, tensor in tensors.items():
        if name.endswith(("embed_tokens.weight", "shared.weight")):
            tensor[BLANK] = 0
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return folder


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("family", ["qwen2", "qwen3_5", "t5"])
@pytest.mark.native_bf16(False)
def test_mixed_batches_with_all_zero_rows_equal_the_reference_one_at_a_time(tmp_path, family, recipe):
    plan = plan_for(with_blank_token(copy_model(tmp_path / "model", family)), recipe)
    batch = [*sequences(), [BLANK] * 4, [BLANK, BLANK, *sequences()[2]]]
    together, alone = answers(plan, batch), answers(replace(plan, fast=False), batch)
    assert plan.fast
    assert np.abs(together - alone).max() < 0.1
    ranked = np.sort(alone, axis=1)
    clear = ranked[:, -1] - ranked[:, -2] >= 0.2
    assert clear.any()
    assert (together.argmax(axis=1) == alone.argmax(axis=1))[clear].all()


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("family", ["llama", "t5"])
def test_quantising_changes_the_answers_a_little(family, recipe):
    before, after = (answers(plan_for(tiny_model(family), each), sequences()) for each in ("float32", recipe))
    assert 1e-4 < np.abs(after - before).mean() < 0.05


def test_only_the_text_backbone_is_converted_and_the_rest_is_accounted_for():
    plan = plan_for(tiny_model("qwen3_5"), "int8")
    survey = survey_layers(plan.weights(), plan.config)
    stored = load_file(plan.checkpoint.weight_files[0])
    assert {f"{layer}.weight" for layer in (*survey.converted, *survey.kept)} == {
        name for name, tensor in stored.items() if tensor.ndim > 1
    }
    assert len(survey.converted) == 4 * 3 + 3 * 3 + 4  # Four MLPs, three linear-attention layers and one of attention.
    assert survey.kept["lm_head"] == "the letter readout"
    assert {why for layer, why in survey.kept.items() if ".visual." in layer} == {"outside the text backbone"}
    model = replace(plan, fast=False).build(LABELS).model
    quantized = {name for name, layer in model.named_modules() if isinstance(layer, QuantizedLinear)}
    assert quantized == set(survey.converted.values())


def test_fp8_leaves_attentions_inputs_in_float_and_the_other_recipes_do_not():
    inputs = {f"model.layers.0.self_attn.{part}_proj" for part in "qkv"}
    for recipe in RECIPES:
        plan = plan_for(tiny_model(), recipe)
        survey = survey_layers(plan.weights(), plan.config)
        assert inputs <= set(survey.kept if recipe == "fp8" else survey.converted)


def test_layers_of_sizes_that_fp8_cannot_take_stay_in_float_beside_the_others():
    plan = plan_for(tiny_model("llama", intermediate_size=72), "fp8")
    survey = survey_layers(plan.weights(), plan.config)
    assert "multiple of 16" in survey.kept["model.layers.0.mlp.up_proj"]
    assert "model.layers.0.self_attn.o_proj" in survey.converted
    assert np.abs(answers(plan, sequences()) - answers(replace(plan, fast=False), sequences())).max() < 0.1


def test_a_model_with_nothing_to_convert_is_refused():
    with pytest.raises(InputError, match="no linear layer that int8 can convert"):
        plan_for(tiny_model("gpt2"), "int8").build(LABELS)


def test_a_model_whose_experts_cannot_be_converted_says_so(caplog):
    folder = tiny_model("mixtral", num_local_experts=2)
    with caplog.at_level(logging.WARNING):
        found = answers(plan_for(folder, "int8"), sequences()[:2])
    assert "most weights are not in plain linear layers" in caplog.text
    assert np.abs(found - answers(plan_for(folder, "float32"), sequences()[:2])).max() < 0.1


def test_pickled_weights_convert_as_safetensors_do(tmp_path):
    folder = copy_model(tmp_path / "model", "t5")
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    found, wanted = (answers(plan_for(each, "int8"), sequences()) for each in (folder, tiny_model("t5")))
    assert np.array_equal(found, wanted)


def test_another_tools_quantised_weights_are_not_quantised_again(tmp_path):
    edit_json(copy_model(tmp_path / "model") / "config.json", quantization_config={"quant_method": "awq"})
    with pytest.raises(InputError, match="already quantised by another tool"):
        plan_for(tmp_path / "model", "fp8")


def test_provenance_names_the_recipe_its_version_and_emulation(monkeypatch):
    names = [plan_for(tiny_model(), each).quantization for each in ("float32", "fp8", "fp8-weight")]
    assert names == [None, "fp8 v1, emulated", "fp8-weight v1"]
    monkeypatch.setattr("decision.backends.pytorch.quantized.weights.has_onednn", lambda device: False)
    assert plan_for(tiny_model(), "int8").quantization == "int8 v1, emulated"


def test_a_capable_gpu_without_torchao_names_the_extra(monkeypatch):
    monkeypatch.setattr(build, "choose_placement", lambda *_: Placement(torch.device("cuda"), "bf16"))
    monkeypatch.setattr(fp8, "find_spec", lambda name: None)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (8, 6))
    assert plan_for(tiny_model(), "fp8", "auto").quantized.emulated
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (8, 9))
    with pytest.raises(InputError, match=r"pip install .*'torchao>="):
        plan_for(tiny_model(), "fp8", "auto")
