import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

from decision import Choice, Noul, Score, load
from decision.backends.pytorch.hardware import choose_placement
from decision.core.requests import Request, make_request
from decision.core.scores import Temperatures, log_softmax
from decision.loading.engines import local as local_engine
from decision.loading.options import ModelOptions
from decision.runs.folder import read_run
from decision.support.errors import InputError
from decision.train.lessons import Example, as_asked, shuffled
from decision.train.lora_model import LoraModel
from tests.support.families import tiny_decider
from tests.support.models import copy_model, edit_json, tiny_model
from tests.support.training import TEAM, tickets, write_sheet

peft = pytest.importorskip("peft")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

LEVEL = {"type": "score", "instructions": "How much?", "criteria": ["none", "some", "all"]}


def local_model(family, **settings):
    options = ModelOptions(model=str(tiny_model(family, **settings)))
    return local_engine.Plan(options).model


def peft_adapter(folder, family, config, loader=None):
    """Save an adapter with random weights, and give the unmerged model."""
    loader = loader or (transformers.AutoModelForSeq2SeqLM if family == "t5" else transformers.AutoModelForCausalLM)
    torch.manual_seed(0)
    model = peft.get_peft_model(
        loader.from_pretrained(family if isinstance(family, Path) else tiny_model(family)), config
    )
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.requires_grad:
                parameter.add_(0.1 * torch.randn_like(parameter))
    model.save_pretrained(folder)
    return model.eval()


def assert_answers_like(unmerged, model, adapter):
    request = make_request("refund BUG", {"q": TEAM})
    decider, plain = load(model, adapter=adapter), load(model)
    letters = plain.scorer
    prompt = letters.readout.format.render(request.state, request.questions["q"], request.questions["q"].options)
    (tokens,) = letters.backend.tokenizer.encode([prompt])
    start = {"decoder_input_ids": torch.tensor([[0]])} if unmerged.config.is_encoder_decoder else {}
    logits = unmerged(input_ids=torch.tensor([tokens.ids]), **start).logits[0, -1, letters.backend.label_ids[:3]]
    expected = log_softmax(logits.detach().numpy())
    np.testing.assert_allclose(decider.score([request])[0].scores["q"].logits, expected, atol=1e-3)
    assert np.abs(plain.score([request])[0].scores["q"].logits - expected).max() > 0.01
    assert decider.scorer.info.runtime.backend == "fast"
    assert [each.field for each in letters.provenance.differences(decider.scorer.provenance)] == ["adapter"]


@pytest.mark.parametrize(
    ("family", "config"),
    [
        ("llama", lambda: peft.LoraConfig(target_modules="all-linear", use_dora=True)),
        ("llama", lambda: peft.IA3Config(target_modules=["k_proj", "down_proj"], feedforward_modules=["down_proj"])),
        ("qwen3_5_text", lambda: peft.LoraConfig(target_modules="all-linear", use_rslora=True)),
        ("phi3", lambda: peft.LoraConfig(target_modules="all-linear")),
        ("gemma4", lambda: peft.LoraConfig(target_modules=r".*language_model.*(q|down)_proj")),
        ("gemma3", lambda: peft.LoraConfig(target_modules=r".*language_model.*(q|down)_proj")),
        ("t5", lambda: peft.LoraConfig(target_modules=["q", "v"])),
    ],
)
@pytest.mark.native_bf16(False)
def test_a_peft_adapter_answers_on_the_fast_path_as_it_does_unmerged(tmp_path, family, config):
    assert_answers_like(peft_adapter(tmp_path, family, config()), tiny_model(family), tmp_path)


@pytest.mark.native_bf16(False)
def test_an_adapter_trained_beside_a_vision_tower_loads(tmp_path):
    config = peft.LoraConfig(target_modules=["gate_proj"])
    unmerged = peft_adapter(tmp_path, "qwen3_5", config, transformers.AutoModelForImageTextToText)
    assert_answers_like(unmerged, tiny_model("qwen3_5"), tmp_path)


@pytest.mark.parametrize("settings", [{"target_modules": ["lm_head"]}, {"modules_to_save": ["lm_head"]}])
@pytest.mark.native_bf16(False)
def test_a_change_to_a_tied_output_matrix_leaves_the_embeddings_alone(tmp_path, settings):
    model = tiny_model(tie_word_embeddings=True)
    assert_answers_like(peft_adapter(tmp_path, model, peft.LoraConfig(**settings)), model, tmp_path)


def test_an_adapter_is_merged_once_and_again_when_it_changes(tmp_path, caplog):
    caplog.set_level("INFO", "decision")
    peft_adapter(tmp_path, "llama", peft.LoraConfig(r=3))
    names = [load(tiny_model(), adapter=tmp_path).scorer.provenance.adapter for _ in range(2)]
    edit_json(tmp_path / "adapter_config.json", lora_alpha=1)
    assert names[0] == names[1] != load(tiny_model(), adapter=tmp_path).scorer.provenance.adapter
    assert caplog.text.count("Merging") == 2


def test_an_adapter_that_cannot_be_merged_is_refused(tmp_path):
    peft_adapter(tmp_path / "lora", "llama", peft.LoraConfig())
    for other in (tiny_model(num_hidden_layers=1), tiny_model(hidden_size=32), tiny_model("gpt2")):
        with pytest.raises(InputError, match="cannot be merged into"):
            load(other, adapter=tmp_path / "lora")
    quantised = copy_model(tmp_path / "quantised")
    edit_json(quantised / "config.json", quantization_config={"quant_method": "gptq"})
    with pytest.raises(InputError, match="needs the original weights"):
        load(quantised, adapter=tmp_path / "lora")
    peft_adapter(tmp_path / "soft", "llama", peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2))
    with pytest.raises(InputError, match="adds tokens"):
        load(tiny_model(), adapter=tmp_path / "soft")


def test_options_are_shuffled_and_the_answer_follows_its_option():
    model, random = local_model("llama"), np.random.default_rng(0)
    example = Example("x", Request("text", {}), Choice(criteria=[f"o{n}" for n in range(40)]), 33)
    letters = Counter()
    for most in [4, 26] * 40:
        lesson = shuffled(model, example, most, random)
        assert (lesson.letters, len(set(lesson.answers))) == (most, 4)
        for ids, answer in zip(lesson.sequences, lesson.answers, strict=True):
            assert f"{chr(65 + answer)}) o33" in model.tokenizer.raw.decode(ids)
        letters.update(lesson.answers)
    assert len(letters) == 26


@pytest.mark.parametrize(("folder", "place_of_yes"), [(tiny_model, 0), (tiny_decider, 1)])
def test_validation_shows_yes_and_no_in_the_order_that_answering_does(folder, place_of_yes):
    model, question = local_engine.Plan(ModelOptions(model=str(folder()))).model, Noul(instructions="Late?")
    lesson = as_asked(model, Example("x", Request("text", {}), question, 0))
    (asked,) = model.tokenizer.encode(next(model.readout.steps(model.readout.format.render_state("text"), question)))
    assert (lesson.sequences, lesson.answers) == ([asked.ids], [place_of_yes])


def test_a_scores_levels_stay_in_sequence():
    lesson = shuffled(
        local_model("llama"),
        Example("x", Request("t", {}), Score(criteria=list("vwxyz")), 1),
        4,
        np.random.default_rng(),
    )
    assert (lesson.letters, lesson.answers) == (5, [1, 3])


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        *((family, {}) for family in ("llama", "qwen3_5", "t5", "gpt2", "mistral", "phi3", "gemma4")),
        ("gemma4", {"sliding_window": 512}),  # Wide enough for the tree's one mask.
        ("gemma3", {"sliding_window": 512}),
        ("mistral3", {}),
        ("qwen3_moe", {}),
    ],
)
@pytest.mark.native_bf16(False)
def test_training_reads_the_logits_that_inference_reads_and_lowers_their_loss(family, settings):
    model, random = local_model(family, **settings), np.random.default_rng(0)
    question = Choice(criteria=TEAM["criteria"])
    examples = [Example("x", Request(text, {}), question, 0) for text in ("BUG", "refund charge")]
    lessons = [shuffled(model, example, 4, random) for example in examples]
    sequences = [ids for lesson in lessons for ids in lesson.sequences]
    lora = LoraModel(model, choose_placement("cpu", "float32"), 0)
    engine = load(tiny_model(family, **settings), backend="reference").scorer.backend.engine
    np.testing.assert_allclose(lora.label_logits(sequences).detach(), engine.label_logits(sequences), atol=2e-4)
    assert lora.learn(lessons, 1e-4)[0] > lora.validate(lessons)[0]


def train(cli, out, *more):
    """Levels have only two orders, which a tiny model can learn in a few steps."""
    rows = [(text, "some" if team == "sales" else "") for text, team in tickets(90)]
    sheet = write_sheet(rows, header=("text", "level"), questions={"level": LEVEL})
    flags = ["--method", "lora", "--steps", 8, "--learning-rate", 0.003, "--holdout", 0.3, "--json"]
    return cli("train", *sheet, "--model", tiny_model(), "--out", out, *flags, *more)


def test_a_trained_adapter_drops_the_letter_bias_and_temperatures_of_the_old_weights(cli, tmp_path):
    model = copy_model(tmp_path / "model")
    edit_json(model / "decision_config.json", letter_bias=[1.0] + [0.0] * 25, temperature_by_type={"score": 3.0})
    train(cli, "lora", "--model", model, "--steps", 1)
    decider = load(model, adapter="lora")
    assert (decider.scorer.provenance.letter_bias, decider.temperatures.by_type) == (None, {})


def test_a_trained_adapter_drops_a_decider_checkpoints_temperatures_too(cli):
    model = tiny_decider(temperature_by_options={"a": 0.1, "b": 0.1})
    assert train(cli, "lora", "--model", model, "--steps", 1).exit_code == 0
    assert load(model, adapter="lora").temperatures == Temperatures.uniform(1)


def test_an_interrupted_training_resumes_to_the_same_adapter(cli, monkeypatch):
    report = json.loads(train(cli, "whole").stdout)
    assert report["questions"][0]["trained"]["accuracy"] == 1
    assert report["validations"][-1]["loss"] < report["validations"][0]["loss"] / 2
    scorer, run = load(tiny_model(), adapter="whole").scorer, read_run(Path("whole/holdout"))
    assert (len(scorer.info.trained_on), len(run.cases), run.info.provenance) == (21, 9, scorer.provenance)

    learn, calls = LoraModel.learn, []

    def interrupted_once(*arguments):
        calls.append(None)
        if len(calls) == 6:
            raise KeyboardInterrupt
        return learn(*arguments)

    monkeypatch.setattr(LoraModel, "learn", interrupted_once)
    assert train(cli, "broken").exit_code == 130
    assert "--learning-rate changed" in train(cli, "broken", "--learning-rate", 0.1).stderr
    assert "Resuming at step 4 of 8" in train(cli, "broken").stderr
    assert len(calls) == 6 + 4
    assert Path("broken/adapter_model.safetensors").read_bytes() == Path("whole/adapter_model.safetensors").read_bytes()
    assert not Path("broken/checkpoint.safetensors").exists()
    with pytest.raises(InputError, match="trained on another model"):
        load(tiny_model(seed=1), adapter="whole")
