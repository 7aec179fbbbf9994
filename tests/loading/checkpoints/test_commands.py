"""basal and Julia through the commands that other tests show on stock models."""

import csv
import json
from pathlib import Path

import httpx
import pytest
from PIL import Image
from safetensors.torch import load_file

from decision import Noul, load
from decision.backends.pytorch.weights import Weights
from decision.support.paths import example_path
from tests.support.checkpoints import tiny_basal, tiny_julia
from tests.support.models import tiny_model
from tests.support.servers import PATIENCE, server_thread

DATA = [example_path("tickets.csv"), "--questions", example_path("questions.yaml")]


@pytest.fixture(params=["basal", "julia"])
def model(request):
    return tiny_basal(1) if request.param == "basal" else tiny_julia()


@pytest.fixture
def run(cli):
    def succeeding(*arguments):
        result = cli(*arguments)
        assert result.exit_code == 0, result.stderr
        return result

    return succeeding


def test_from_a_run_to_a_calibrated_batch(run, model):
    run("eval", *DATA, "--model", model, "--limit", 12, "--out", "run")
    suggested = run("calibrate", "run").stderr
    assert f"--model {model}" in suggested
    Path("new.csv").write_text("text\nI was charged twice.\nThe app crashes.\n")  # A label would have the last word.
    calibrated = ["--model", model, "--calibration", "calibration.json", "--max-error", 0.05]
    run("batch", "new.csv", *DATA[1:], *calibrated, "--out", "out.csv")
    rows = list(csv.DictReader(Path("out.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert (len(rows), {row["team_reason"] for row in rows}) == (2, {"uncertified"})


def test_ask_and_latency(run, model):
    asked = json.loads(run("ask", "s", "--noul", "q=Is it?", "--model", model, "--json").stdout)
    expected = load(model).decide("s", {"q": Noul(instructions="Is it?")}).answers["q"]
    assert asked["answers"]["q"]["noul"] == pytest.approx(expected.probabilities["yes"], abs=1e-4)
    assert json.loads(run("latency", "--model", model, "--warmup", 1, "--timed", 3, "--json").stdout)["p50_ms"] > 0


def test_the_server_answers_and_refuses_what_is_too_long(model):
    decider = load(model)
    expected = decider.decide("s", {"q": Noul()}).answers["q"].probabilities["yes"]
    with (
        server_thread(decider) as server,
        httpx.Client(base_url=server.url, timeout=PATIENCE, trust_env=False) as client,
    ):
        fine, long = (
            client.post("/v1/systemone", json={"state": state, "questions": {"q": {"type": "noul"}}})
            for state in ("s", "z " * 9000)
        )
    assert fine.json()["answers"]["q"]["noul"] == pytest.approx(expected, abs=1e-4)
    assert (long.is_client_error, "tokens" in long.text) == (True, True)


def test_images_are_refused(cli, model):
    Image.new("RGB", (64, 64)).save("picture.png")
    result = cli("ask", "s", "--image", "picture.png", "--noul", "q=Is it?", "--model", model)
    assert (result.exit_code, "image" in result.stderr, "No such option" in result.stderr) == (2, True, False)


def test_either_end_of_a_cascade(model):
    for first, second in ((model, tiny_model()), (tiny_model(), model)):
        answer = load(first, cascade_to=second, cascade_below=0.999999).decide("s", {"q": Noul()}).answers["q"]
        alone = load(second).decide("s", {"q": Noul()}).answers["q"]
        assert (answer.model, answer.probability) == (str(second), pytest.approx(alone.probability, abs=1e-4))


def test_a_head_is_trained_and_then_answers(run, model):
    run("train", *DATA, "--model", model, "--out", "head")
    run("eval", *DATA, "--model", model, "--adapter", "head", "--out", "run")
    assert json.loads(Path("run/report.json").read_text())["metrics"]["accuracy"] > 0.5  # Most are its training rows.


@pytest.mark.parametrize(("recipe", "converted"), [("int8", 16), ("fp8", 12)])
def test_julia_is_studied_and_saved_in_eight_bits(run, recipe, converted):
    study = json.loads(run("quantize", tiny_julia(), f"--{recipe}", "--limit", 4, "--out", "small", "--json").stdout)
    stored = load_file("small/model.safetensors")
    assert study["layers"]["converted"] == sum(tensor.itemsize == 1 for tensor in stored.values()) == converted
    saved, studied, base = (
        model.decide("s", {"q": Noul()}).answers["q"].noul
        for model in (load("small"), load(tiny_julia(), precision=recipe), load(tiny_julia()))
    )
    assert saved == pytest.approx(studied, abs=1e-6) != base


def test_lora_on_julia_is_refused_before_its_weights_load(cli, monkeypatch):
    monkeypatch.delattr(Weights, "stored")
    result = cli("train", *DATA, "--method", "lora", "--out", "lora", "--model", tiny_julia())
    assert (result.exit_code, "is a Julia encoder checkpoint" in result.stderr) == (2, True)
