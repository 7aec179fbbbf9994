"""Damaged files, files of a later format, and no network."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.engines import free_port
from tests.support.models import copy_model, edit_json
from tests.support.process import run

ASK = "ask", "x", "--noul", "q=Is it?"
RUN_READERS = [["report", "run"], ["calibrate", "run"], ["compare", "run", "run"], ["gate", "run", "--max-ece", "1"]]
DAMAGE = {
    "cut short": lambda whole: whole[: len(whole) // 2 - 1],
    "zeroed": lambda whole: bytes(len(whole)),
    "not text": lambda whole: b"\xff\xfe\x80" + whole,
    "of another shape": lambda whole: b"[1]\n",
}


def refused(result, *words, code=2):
    assert (result.exit_code, result.stdout) == (code, ""), result.stderr
    assert all(word in result.stderr for word in words), result.stderr


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", ["run.json", "questions.json", "cases.jsonl", "decisions.jsonl"])
def test_a_damaged_run_is_refused_by_file_and_left_as_it_is(cli, name, damage):
    path = Path("run", name)
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    before = {each: each.read_bytes() for each in Path("run").iterdir()}
    for command in RUN_READERS:
        refused(cli(*command), str(path))
    assert {each: each.read_bytes() for each in Path("run").iterdir()} == before


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_calibration_is_refused_and_never_ignored(cli, damage):
    assert cli("calibrate", "run").exit_code == 0
    path = Path("calibration.json")
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    refused(cli("report", "run", "--calibration", path), "calibration.json: ")
    shutil.copy(path, copy_model(Path("model")))
    refused(cli(*ASK, "--model", "model"), "model/calibration.json: ")


@pytest.mark.parametrize("keep", [0, 4, 200, -1])
def test_truncated_weights_are_named(cli, keep):
    path = copy_model(Path("model")) / "model.safetensors"
    path.write_bytes(path.read_bytes()[:keep])
    refused(cli(*ASK, "--model", "model"), "model.safetensors is cut short", "Download or copy it again", code=4)


def test_a_later_format_asks_for_an_upgrade(cli):
    Path("adapter").mkdir()
    for name in ("later.json", "adapter/training.json", "latency.json"):
        Path(name).write_text(json.dumps({"format": 3, "laid out": "otherwise"}))
    edit_json(copy_model(Path("saved")) / "config.json", decision_recipe={"format": 3})
    commands = [
        ["report", "run", "--calibration", "later.json"],
        [*ASK, "--model", copy_model(Path("model")), "--adapter", "adapter"],
        [*ASK, "--model", "saved"],
        ["gate", "run", "--latency", "latency.json", "--max-p95-ms", "9"],
    ]
    for command in commands:
        refused(cli(*command), "written in format 3", "Upgrade decision")
    edit_json(Path("run/run.json"), format=3)
    for command in [*RUN_READERS, ["eval", "t.csv", "--questions", "q.json", "--out", "run"]]:
        refused(cli(*command), "written in format 3", "Upgrade decision")


def offline(cache):
    return {"HF_ENDPOINT": f"http://127.0.0.1:{free_port()}", "NO_PROXY": "127.0.0.1", "HF_HUB_CACHE": str(cache)}


def test_with_no_network_a_model_that_is_not_here_says_what_to_do(tmp_path):
    result = run(*ASK, "--model", "owner/name", env=offline(tmp_path / "hub"))
    assert result.returncode == 4
    assert "owner/name is not a folder here and cannot be downloaded" in result.stderr


def test_with_no_network_a_cached_model_answers(tmp_path):
    commit, cached = "c" * 40, tmp_path / "hub/models--owner--name"
    copy_model(cached / "snapshots" / commit)
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text(commit)
    result = run(*ASK, "--model", "owner/name", "--json", env=offline(tmp_path / "hub"))
    assert list(json.loads(result.stdout)["answers"]) == ["q"], result.stderr
