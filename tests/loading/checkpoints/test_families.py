"""What laya, decider, d3 and kev have in common: the commands that work on them, and those that refuse by name."""

import json
from functools import cache, partial
from pathlib import Path

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from decision import InputError, load
from decision.core.requests import make_request
from decision.loading.options import ModelOptions
from decision.loading.plan import plan
from decision.support.paths import example_path
from tests.support.families import QUESTIONS, tiny_d3, tiny_decider, tiny_kev, tiny_laya
from tests.support.models import edit_json

pytestmark = pytest.mark.native_bf16(False)

DATA = [example_path("tickets.csv"), "--questions", example_path("questions.yaml")]
BUILDERS = {
    "laya": tiny_laya,
    "decider": partial(tiny_decider, layout="chat", isolated_levels=True),
    "d3": tiny_d3,
    "kev": tiny_kev,
    "kev adapter": partial(tiny_kev, adapter=True),
}
WITH_HEADS = ["laya", "d3", "kev"]


@cache
def folder_of(family):
    return BUILDERS[family]()


@pytest.mark.parametrize("family", BUILDERS)
def test_check_fails_nothing(cli, family):
    checks = {each["name"]: each for each in json.loads(cli("check", folder_of(family), "--json").stdout)["checks"]}
    assert family.split()[0] in checks["config"]["detail"]
    assert [name for name, each in checks.items() if each["status"] == "fail"] == []
    assert family == "laya" or checks["fast path"]["status"] == "pass"


@pytest.mark.parametrize("family", ["laya", "decider", "d3", "kev"])
def test_users_text_never_becomes_a_control_token(family):
    scorer = load(folder_of(family)).scorer

    def tokens(text):
        question = {"instructions": f"x{text}", "criteria": {f"x{text}": None, "b": None}}
        return scorer.prompt_tokens(make_request(f"x{text}", {"q": question}))[0]

    # One token in each of three places, were it read as the control token.
    for control in ["<eos>", "<bos>"] if family == "laya" else ["<|im_end|>", "<|box_end|>", "<think>"]:
        assert tokens(control) - tokens("") >= 9


@pytest.mark.parametrize("family", ["decider", "d3", "kev adapter"])
def test_a_head_is_trained_and_then_answers(cli, family):
    trained = cli("train", *DATA, "--model", folder_of(family), "--out", "head")
    assert trained.exit_code == 0, trained.stderr
    assert cli("eval", *DATA, "--model", folder_of(family), "--adapter", "head", "--limit", 4).exit_code == 0


@pytest.mark.parametrize("family", ["laya", "decider", "d3", "kev"])
def test_a_quantised_copy_takes_its_own_files_along(cli, family):
    result = cli("quantize", folder_of(family), "--int8", "--limit", 2, "--out", "small")
    assert result.exit_code == 0, result.stderr
    saved = load("small").decide("s", QUESTIONS).answers
    live = load(folder_of(family), precision="int8").decide("s", QUESTIONS).answers
    for name, answer in live.items():
        assert saved[name].probabilities == pytest.approx(answer.probabilities, abs=1e-5)


def test_a_kev_adapter_is_quantised_only_as_it_loads(cli):
    result = cli("quantize", folder_of("kev adapter"), "--int8", "--limit", 2, "--out", "small")
    assert (result.exit_code, "kev" in result.stderr, Path("small/config.json").exists()) == (2, True, False)
    assert load(folder_of("kev adapter"), precision="int8").decide("s", QUESTIONS).answers.keys() == QUESTIONS.keys()


@pytest.mark.parametrize("family", WITH_HEADS)
def test_what_reads_only_letters_is_refused_by_name(cli, family):
    folder = BUILDERS[family]()
    (folder / "model.gguf").write_bytes(b"GGUF")
    edit_json(Path("adapter_config.json"))
    Path("adapter_model.safetensors").touch()
    for model, options in [
        (folder, {"backend": "mlx"}),
        (folder, {"prompt": "startlux"}),
        (folder, {"adapter": "."}),
        (folder / "model.gguf", {}),
        (f"llama:{folder}", {}),
    ]:
        with pytest.raises(InputError, match=f"a {family} "):
            load(model, **options)
    result = cli("train", *DATA, "--model", folder, "--method", "lora", "--out", "lora")
    assert (result.exit_code, f"a {family} " in result.stderr) == (2, True)


def test_lora_cannot_train_isolated_levels(cli):
    result = cli("train", *DATA, "--model", folder_of("decider"), "--method", "lora", "--out", "lora")
    assert (result.exit_code, "isolated levels" in result.stderr) == (2, True)


@pytest.mark.parametrize("family", ["laya", "decider", "kev adapter"])
def test_images_are_refused(family):
    with pytest.raises(InputError, match="cannot be asked about images"):
        load(folder_of(family)).decide("s", {"q": QUESTIONS["plain"]}, images=Image.new("RGB", (64, 64)))


def change_tensors(path):
    save_file({name: 2 * tensor for name, tensor in load_file(path).items()}, path.with_suffix(".new"))
    path.with_suffix(".new").replace(path)


def change_head(path):
    stored = torch.load(path)
    stored["head"]["k.bias"] += 1
    torch.save(stored, path)


@pytest.mark.parametrize(
    ("family", "file", "change", "field"),
    [
        ("laya", "rl_agent_config.json", partial(edit_json, head_max_len=99), "config"),
        ("decider", "decider_config.json", partial(edit_json, neutralize_none=False), "config"),
        ("d3", "decision_config.json", partial(edit_json, readout_dtype="bfloat16"), "config"),
        ("d3", "readout.safetensors", change_tensors, "weights"),
        ("kev", "head.pt", change_head, "weights"),
        ("kev adapter", "adapter_model.safetensors", change_tensors, "weights"),
        ("kev adapter", "adapter_config.json", partial(edit_json, lora_alpha=1), "config"),
    ],
)
def test_each_file_that_decides_the_answers_enters_provenance(family, file, change, field):
    folder = BUILDERS[family]()
    before = load(folder).scorer.provenance
    change(folder / file)
    assert before.differences(load(folder).scorer.provenance)[0].field == field


def test_a_calibration_of_choices_leaves_a_score_its_publishers_temperature_for_that_many_levels(cli):
    folder, asked = tiny_laya(temperature_by_options={"score:3-5": 4, "choice:2": 4}), {"level": QUESTIONS["level"]}
    rows = ({"state": f"Row {n}", "team": "ab"[n % 2]} for n in range(40))
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    Path("q.yaml").write_text("team: {instructions: Which, criteria: [a, b]}")
    assert cli("eval", "rows.jsonl", "--questions", "q.yaml", "--model", folder, "--out", "run").exit_code == 0
    assert cli("calibrate", "run").exit_code == 0
    own, calibrated = (load(folder, calibration=file).decide("s", asked) for file in ("none", "calibration.json"))
    assert calibrated.answers == own.answers


@pytest.mark.parametrize("family", BUILDERS)
def test_a_prior_that_the_family_would_not_subtract_is_refused_before_the_weights_load(family):
    served = [f"llama:{folder_of(family)}"] if family == "decider" else []
    for model in (folder_of(family), *served):
        with pytest.raises(InputError, match=f"--prior-debias does not apply to a {family.split()[0]} "):
            plan(ModelOptions(model=str(model), prior_debias=True))
