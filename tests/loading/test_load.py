import json
import shutil
import subprocess
import sys

import pytest
from safetensors.torch import load_file, save_file
from scipy.special import softmax
from transformers import AutoModelForCausalLM, AutoTokenizer

import decision
from decision import Choice, InputError, ModelError, Noul, load
from decision.core.calibration import Calibration
from decision.core.prompts import LETTERS
from decision.core.requests import make_request
from tests.support.mixes import largest_gap
from tests.support.models import copy_model, edit_json, tiny_model

QUESTIONS = {"q": Choice(criteria=["a", "b", "c"])}


@pytest.fixture
def folder(tmp_path):
    return copy_model(tmp_path / "model")


def test_importing_the_package_or_asking_for_help_loads_nothing_heavy():
    script = """
import sys, decision, decision.cli.main as cli
try:
    cli.app(["--help"])
except SystemExit:
    print(sorted({"torch", "transformers", "numpy", "pydantic", "rich"} & set(sys.modules)))
[getattr(decision, name) for name in decision.__all__]
print(sorted({"torch", "transformers"} & set(sys.modules)))
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert printed.splitlines()[-2:] == ["[]", "[]"]
    assert dir(decision) == sorted(decision.__all__)


def test_a_decision_config_sets_bias_temperature_and_wide_choice(folder):
    (raw,) = load(folder).score([make_request("s", QUESTIONS)])
    letters = AutoTokenizer.from_pretrained(folder).convert_tokens_to_ids(list(LETTERS))
    edit_json(
        folder / "decision_config.json",
        letter_token_ids=letters,
        temperature_by_type={"choice": 2.0},
        letter_bias=[1.0] + [0.0] * 25,
        wide_choice={"group": 10},
        auto_think={"threshold": 0.5},
    )
    model = load(folder)
    answer = model.decide("s", QUESTIONS).answers["q"]
    assert list(answer.probabilities.values()) == pytest.approx(softmax((raw.scores["q"].logits + [1, 0, 0]) / 2))  # noqa: RUF005
    (wide,) = model.score([make_request("s", {"q": Choice(criteria=[f"o{i}" for i in range(30)])})])
    assert wide.scores["q"].rounds[0].sizes == (10, 10, 10)


@pytest.mark.parametrize(
    ("settings", "recurse"),
    [
        ({"format": "StartLux-Decision-v1"}, True),
        ({"format": "StartLux-Decision-v1", "auto_think": {}}, False),
        ({"format": "StartLux-Decision-v1.1"}, False),
        ({}, False),
    ],
)
def test_only_startluxs_first_release_reads_further_rounds(folder, settings, recurse):
    assert load(folder).scorer.provenance.wide_choice.recurse  # A model with no such config.
    edit_json(folder / "decision_config.json", **settings)
    assert load(folder).scorer.provenance.wide_choice.recurse is recurse


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", {"is_causal": False}, "bidirectional attention"),
        ("config.json", {"architectures": ["BertForMaskedLM"]}, "BertForMaskedLM, not a causal"),
        ("decision_config.json", {"temperature_by_type": {"noul": 0}}, "temperature_by_type.noul: .* greater than 0"),
        ("decision_config.json", {"letter_token_ids": list(range(26))}, "gives 'A' the token 0"),
    ],
)
def test_a_checkpoint_that_would_be_read_wrongly_is_refused_by_name(folder, file, content, message):
    edit_json(folder / file, **content)
    with pytest.raises(decision.DecisionError, match=message):
        load(folder)


def test_the_prompt_format_follows_the_folder_unless_forced():
    formats = [(tiny_model(), "auto"), (tiny_model("t5"), "auto"), (tiny_model("t5"), "startlux")]
    assert [load(m, prompt=prompt).scorer.provenance.prompt for m, prompt in formats] == [
        "startlux",
        "plain",
        "startlux",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda whole: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer.*git lfs pull"),
        (lambda whole: whole[:-100], "cut short or damaged"),
        (lambda whole: b"", "cut short or damaged"),
    ],
)
def test_damaged_weights(folder, content, message):
    path = folder / "model.safetensors"
    path.write_bytes(content(path.read_bytes()))
    with pytest.raises(ModelError, match=message):
        load(folder)


def test_shards_load_and_a_missing_one_is_named(folder):
    (folder / "model.safetensors").unlink()
    AutoModelForCausalLM.from_pretrained(tiny_model()).save_pretrained(folder, max_shard_size="100KB")
    assert largest_gap([load(folder).decide("s", QUESTIONS)], [load(tiny_model()).decide("s", QUESTIONS)]) < 1e-6
    shard = sorted(folder.glob("*.safetensors"))[1]
    shard.unlink()
    with pytest.raises(ModelError, match=f"lacks 1 of its .* {shard.name}"):
        load(folder)


@pytest.mark.parametrize("backend", ["fast", "reference"])
def test_a_missing_tensor_is_never_filled_with_noise(folder, backend):
    tensors = {name: tensor.clone() for name, tensor in load_file(folder / "model.safetensors").items()}
    del tensors["model.layers.1.mlp.up_proj.weight"]
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    with pytest.raises(ModelError, match=r"lack model\.layers\.1\.mlp\.up_proj\.weight"):
        load(folder, backend=backend)


def test_a_models_own_code_never_runs_unasked(folder, tmp_path):
    witness = tmp_path / "ran"
    (folder / "custom.py").write_text(f"open({str(witness)!r}, 'w').close()")
    edit_json(folder / "config.json", model_type="custom", auto_map={"AutoConfig": "custom.Config"})
    with pytest.raises(ModelError, match="--trust-remote-code"):
        load(folder)
    assert not witness.exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "./absent"}, "no such folder"),
        ({"model": "~nobody-by-this-name/x"}, "no such folder"),
        ({"rotation": 2}, "Did you mean 'rotations'"),
        ({"rotations": 0}, "rotations: expected 1 to 26"),
        ({"rotations": "2"}, "rotations: expected a whole number"),
        ({"precision": "bfloat16"}, "precision: 'bfloat16' is not one of auto, float32, bf16"),
        ({"device": "gpu"}, "device: 'gpu' is not known"),
        ({"device": "cuda:63"}, "sees no cuda:63"),
        ({"revision": "main"}, "is a folder"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        load(**{"model": tiny_model(), **options})


def calibrate(folder, **options):
    calibration = Calibration(provenance=load(folder, **options).scorer.provenance, temperatures={"noul": 2.0})
    (folder / "calibration.json").write_text(calibration.model_dump_json())


def test_a_calibration_does_not_survive_new_weights_at_the_same_path(folder, monkeypatch):
    monkeypatch.setattr("decision.support.cache._SETTLED_SECONDS", -1)  # So that the first hash is remembered.
    calibrate(folder)
    assert load(folder).temperatures.of(Noul()) == 2.0
    shutil.copy2(tiny_model(seed=1) / "model.safetensors", folder)
    with pytest.raises(InputError, match=r"weights was \w+ and is now \w+"):
        load(folder)


def test_a_calibration_moves_with_its_folder_and_warns_of_another_precision(folder, caplog):
    calibrate(folder, precision="float32")
    moved = folder.rename(folder.with_name("moved"))
    assert load(moved, precision="bf16").temperatures.of(Noul()) == 2.0
    assert "precision was float32 and is now bf16" in caplog.text


@pytest.mark.parametrize(
    ("change", "field"),
    [
        (lambda folder: edit_json(folder / "config.json", rms_norm_eps=0.1), "config"),
        (lambda folder: (path := folder / "chat_template.jinja").write_text("Hi" + path.read_text()), "template"),
        (
            lambda folder: (path := folder / "tokenizer.json").write_text(json.dumps(json.loads(path.read_text()))),
            "tokenizer",
        ),
        (
            lambda folder: edit_json(
                folder / "decision_config.json", format="StartLux-Decision-v1", letter_bias=[1] * 26
            ),
            "letter_bias",
        ),
    ],
)
def test_provenance_names_what_changed(folder, change, field):
    before = load(folder).scorer.provenance
    change(folder)
    assert [(d.field, d.binding) for d in before.differences(load(folder).scorer.provenance)] == [(field, True)]


def test_saving_a_nested_config_again_changes_no_provenance(tmp_path):
    folder = copy_model(tmp_path / "model", "qwen3_5")
    before, text = load(folder).scorer.provenance, json.loads((folder / "config.json").read_text())["text_config"]
    edit_json(folder / "config.json", text_config={**dict(reversed(text.items())), "transformers_version": "9"})
    assert before.differences(load(folder).scorer.provenance) == []
    edit_json(folder / "config.json", text_config={**text, "rms_norm_eps": 0.1})
    assert [each.field for each in before.differences(load(folder).scorer.provenance)] == ["config"]


def test_provenance_follows_how_images_are_scaled(tmp_path):
    folder = copy_model(tmp_path / "model", "qwen3_5")
    before = load(folder).scorer.provenance
    edit_json(folder / "preprocessor_config.json", image_mean=[0.1, 0.2, 0.3])
    assert [each.field for each in before.differences(load(folder).scorer.provenance)] == ["config"]


def test_provenance_follows_gemma_4s_processor_unless_it_was_stored_without_one(tmp_path):
    folder = copy_model(tmp_path / "model", "gemma4")
    before = load(folder).scorer.provenance
    settings = json.loads((folder / "processor_config.json").read_text())["image_processor"]
    edit_json(folder / "processor_config.json", image_processor={**settings, "rescale_factor": 0.5})
    now = load(folder).scorer.provenance
    assert [(each.field, each.binding) for each in before.differences(now)] == [("processor", True)]
    assert before.model_copy(update={"processor": None}).differences(now) == []


def test_a_trained_checkpoint_takes_no_other_prompt(folder):
    edit_json(folder / "decision_config.json")
    with pytest.raises(InputError, match="trained on the startlux prompt"):
        load(folder, prompt="question-first")


@pytest.mark.parametrize("backend", ["fast", "reference"])
def test_a_config_that_does_not_fit_the_weights_is_refused(folder, backend):
    edit_json(folder / "config.json", num_key_value_heads=1)
    with pytest.raises(ModelError, match=r"k_proj.*Use the config that came with the weights"):
        load(folder, backend=backend)


def test_a_config_may_hold_infinity_as_some_published_ones_do(folder):
    edit_json(folder / "config.json", time_step_limit=[0.0, float("inf")])
    assert load(folder).scorer.provenance.config != load(tiny_model()).scorer.provenance.config


def test_a_missing_vocabulary_is_named(folder):
    (folder / "tokenizer.json").unlink()
    with pytest.raises(ModelError, match="has no tokenizer files"):
        load(folder)
