import json
import sys
import types

import pytest

from decision import load
from decision.backends.pytorch import hardware
from decision.backends.pytorch.fast import attention
from decision.backends.pytorch.kernels import observe_kernels
from decision.core.calibration import Calibration
from decision.loading.checkpoints import files
from tests.support.models import copy_model, edit_json, tiny_model


@pytest.fixture
def check(cli):
    def run(*arguments):
        result = cli("check", *arguments, "--json")
        report = json.loads(result.stdout)
        assert (result.exit_code, report["ok"]) in {(0, True), (1, False)}
        assert report["ok"] == all(each["status"] != "fail" for each in report["checks"])
        assert all(each["remedy"] for each in report["checks"] if each["status"] != "pass")
        return {each["name"]: types.SimpleNamespace(**each) for each in report["checks"]}

    return run


def test_a_whole_model_at_chance_passes_with_warnings(check):
    assert {name: found.status for name, found in check(tiny_model("qwen3_5")).items()} == {
        "files": "pass",
        "config": "pass",
        "chat template": "pass",
        "label tokens": "pass",
        "device": "pass",
        "precision": "pass",
        "memory": "pass",
        "kernels": "pass",
        "fast path": "pass",
        "probability on the letters": "warn",
        "trivial questions": "warn",
        "images": "warn",
        "calibration": "warn",
    }


def test_the_table_gives_each_remedy_and_the_next_command(cli):
    result = cli("check", tiny_model("gpt2"))
    assert "does not implement the architecture 'gpt2', so the reference backend runs" in result.stdout
    assert "Prefer its instruction-tuned version." in result.stdout
    assert "Next: decision ask " in result.stderr
    assert f"--model {tiny_model('gpt2')}" in result.stderr


def test_faults_in_the_folder(check, tmp_path):
    folder = copy_model(tmp_path / "model")
    (folder / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert check(folder)["files"].remedy == "In its folder, run: git lfs pull"
    edit_json(folder / "basal.json", two_way=True)
    assert "a basal checkpoint" in check(folder)["config"].detail


@pytest.mark.parametrize("name", ["./absent", "absent.gguf", "not a hub id"])
def test_a_name_that_leads_to_no_model_is_bad_input(cli, name):
    result = cli("check", name)
    assert (result.exit_code, result.stdout, name in result.stderr) == (2, "", True)


def test_the_checkpoint_is_opened_once(check, monkeypatch):
    verified = []
    monkeypatch.setattr(files, "_verify", verified.append)
    check(tiny_model())
    assert verified == [tiny_model() / "model.safetensors"]


def test_a_model_that_does_not_fit_is_not_loaded(check, monkeypatch):
    monkeypatch.setattr(hardware, "free_memory", lambda device: 1000)
    *_, last = check(tiny_model()).values()
    assert (last.name, last.status) == ("memory", "fail")


def test_a_wrong_fast_path_fails(check, monkeypatch):
    monkeypatch.setattr(attention, "rotate_", lambda x, cos, sin: x)
    assert check(tiny_model(), "--precision", "float32")["fast path"].status == "fail"


def test_a_calibration_is_checked_against_the_model(check, tmp_path):
    path = tmp_path / "fitted.json"
    path.write_text(Calibration(provenance=load(tiny_model()).scorer.provenance, temperatures={}).model_dump_json())
    assert check(tiny_model(), "--calibration", path)["calibration"].status == "pass"
    found = check(tiny_model(seed=1), "--calibration", path)["calibration"]
    assert (found.status, "weights was" in found.detail) == ("fail", True)


def test_a_kernel_is_reported_when_it_runs_and_not_because_it_is_installed(check, monkeypatch):
    package = types.ModuleType("fla.ops.gated_delta_rule.chunk")
    exec("def kernel(): pass", package.__dict__)
    monkeypatch.setitem(sys.modules, package.__name__, package)
    assert observe_kernels(package.kernel) == ["flash-linear-attention"]
    detail = check(tiny_model("qwen3_5_text"), "--device", "cpu")["kernels"].detail
    assert "delta rule in torch" in detail
    assert "flash-linear-attention" not in detail
    assert "delta rule" not in check(tiny_model("llama"))["kernels"].detail
