"""Families that would load as language models and answer wrongly are refused by name, wherever their folder is met."""

import json
import shutil

import pytest

from decision import InputError, load
from decision.calibrate.startlux import find_config
from decision.loading.checkpoints.folder import family_of, find_checkpoint
from decision.loading.options import ModelOptions
from tests.support.hub import fake_hub
from tests.support.mock_hosts import mock_host
from tests.support.models import byte_tokenizer, copy_model, edit_json

CODES = {"codes": ["A", "B"], "token_ids": [32, 33], "temperature": 1.2}
JOINT = {"template": "joint-question-inline-readout-v1"}
CONFIG, READOUT = "decision_config.json", {"readout.safetensors": None}
FOLDERS = [
    ("Clef", {"joint_head_config.json": {}, "joint_head.safetensors": None}),
    ("Intern-Decision", {"inference.py": None}),
    ("pplx-decider v1.2", {"joint_config.json": JOINT, CONFIG: CODES, **READOUT}),
    ("pplx-decider v1.2", {"joint_config.json": JOINT, CONFIG: {"format_id": "d3-code-readout-v1"}, **READOUT}),
    ("GLiDE", {CONFIG: {"prompt_format": "glide-v1", **CODES}, **READOUT}),
    ("GLiDE", {CONFIG: CODES, "glide/prompt.py": None, **READOUT}),
    ("pplx-decider v1, v1.1 or AutoJev", {CONFIG: CODES, **READOUT}),
    ("pplx-decider v1, v1.1 or AutoJev", {CONFIG: CODES}),
    ("Decision 1.0 or 2.0", {"decision_head.safetensors": None, "backbone/model.safetensors": None}),
    ("an unknown family", READOUT),
    ("an unknown family", {CONFIG: {"letter_token_ids": list(range(26))}, **READOUT}),
    ("an unknown family", {CONFIG: {"format_id": "code-readout-v1", **CODES}, **READOUT}),
    ("an unknown family", {CONFIG: {"pooling": "last", "temperature_by_type": {"noul": 2}}}),
]


@pytest.fixture(params=FOLDERS, ids=[name for name, _ in FOLDERS])
def refused(request, tmp_path):
    """The family's name, and a whole stock model with its files added."""
    name, files = request.param
    folder = copy_model(tmp_path / "model")
    for file, content in files.items():
        (folder / file).parent.mkdir(exist_ok=True)
        (folder / file).write_text(json.dumps(content))
    if name == "Intern-Decision":
        tokenizer = byte_tokenizer()
        tokenizer.add_tokens(["<decision>"])
        tokenizer.save_pretrained(folder)
    return name, folder


def test_a_command_exits_with_its_name(cli, refused):
    name, folder = refused
    result = cli("ask", "s", "--noul", "q=Is it?", "--model", folder)
    assert (result.exit_code, name in result.stderr, result.stdout) == (2, True, "")
    checked = cli("check", folder, "--json")
    assert (checked.exit_code, name in checked.stdout) == (1, True)


def test_on_the_hub_no_weights_are_fetched(refused, tmp_path, monkeypatch):
    name, folder = refused
    fetched = fake_hub(monkeypatch, tmp_path / "hub", {"owner/model": folder})
    with pytest.raises(InputError, match=name):
        load("owner/model")
    assert {file.rpartition(".")[2] for *_, file in fetched} == {"json", "jinja"}


def test_behind_a_gguf_file_or_a_server(refused):
    name, folder = refused
    file = folder / "model.gguf"
    file.write_bytes(b"GGUF")
    served = {"data": [{"id": "m", "root": str(folder)}], "default_generation_settings": {"n_ctx": 99}}
    with mock_host(lambda _: {**served, "model_path": str(file), "tokens": []}) as host:
        for model in (f"llama:{folder}", "llama:", "vllm:"):
            with pytest.raises(InputError, match=f"^{folder}.* is .*{name}"):
                load(model, url=host.url)
    with pytest.raises(InputError, match=name):
        load(file)


@pytest.mark.parametrize(
    ("marker", "prompt"), [("basal.json", "auto"), ("decider_config.json", "auto"), ("decider_config.json", "plain")]
)
def test_a_llama_server_that_holds_a_trained_format_must_be_named_by_its_file(tmp_path, marker, prompt):
    file = tmp_path / "model.gguf"
    file.write_bytes(b"GGUF")
    edit_json(tmp_path / marker)
    properties = {"default_generation_settings": {"n_ctx": 99}, "model_path": str(file)}
    with mock_host(lambda _: properties) as host, pytest.raises(InputError, match=f"{marker} .* llama:{file}"):
        load("llama:", url=host.url, prompt=prompt)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"format": "lodestar-letter-readout-v1", "temperature_by_type": {"noul": 2}},
        {"letter_token_ids": list(range(26)), "temperature": 1, "prompt": "x"},
    ],
)
def test_any_other_decision_config_is_startluxs(tmp_path, settings):
    edit_json(tmp_path / CONFIG, **settings)
    assert family_of(find_checkpoint(str(tmp_path), ModelOptions())).title == "a StartLux checkpoint"


def test_a_models_name_and_its_ordinary_vocabulary_decide_nothing(tmp_path):
    folder = shutil.move(copy_model(tmp_path / "model"), tmp_path / "clef-GLiDE-Intern-Decision")
    (folder / "inference.py").touch()
    stored = json.loads((folder / "tokenizer.json").read_text())
    stored["model"]["vocab"]["<decision>"] = 9999
    edit_json(folder / "tokenizer.json", **stored)
    assert family_of(find_checkpoint(str(folder), ModelOptions())).title == "a language model"


def test_temperatures_are_not_written_into_another_familys_config(tmp_path):
    edit_json(tmp_path / CONFIG, **CODES)
    with pytest.raises(InputError, match="not a StartLux"):
        find_config(tmp_path)
