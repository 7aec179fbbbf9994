"""Images through each command."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

from decision import load
from decision.core.requests import make_request
from decision.diagnose.latency.workloads import fresh
from decision.runs.folder import read_run
from tests.support.models import copy_model, tiny_model
from tests.support.pictures import cut_short, noise

QUESTIONS = {"colour": {"instructions": "Which colour?", "criteria": ["red", "blue"]}}
DATA = ["data/rows.csv", "--questions", "questions.json"]


@pytest.fixture
def model(cli):
    """Writes 24 labelled images with no text, and gives a model's flag."""
    Path("data").mkdir()
    Path("questions.json").write_text(json.dumps(QUESTIONS))
    rows = ["id,image,colour"]
    for number in range(24):
        colour = ("red", "blue")[number % 2]
        PIL.Image.blend(noise(number), PIL.Image.new("RGB", noise().size, colour), 0.8).save(f"data/{number}.png")
        rows.append(f"r{number},{number}.png,{colour}")
    Path("data/rows.csv").write_text("\n".join(rows))
    return ["--model", tiny_model("idefics3")]


def succeed(result):
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout) if result.stdout.startswith("{") else result


def test_ask_takes_images_as_flags_or_in_a_request_file(cli, model):
    images = ["data/0.png", "data/1.png"]
    expected = load(model[1]).decide("", QUESTIONS, images=images).to_wire()
    flags = ["--image", images[0], "--image", images[1], "--questions", "questions.json"]
    assert succeed(cli("ask", *flags, "--json", *model)) == expected
    Path("data/request.json").write_text(
        json.dumps({"state": "", "questions": QUESTIONS, "images": ["0.png", "1.png"]})
    )
    assert succeed(cli("ask", "--request", "data/request.json", "--json", *model)) == expected
    assert cli("ask", "--request", "data/request.json", "--image", images[0], *model).exit_code == 2


@pytest.mark.parametrize(
    "command",
    [
        ["ask", "--image", "data/0.png", "--noul", "q=Red?"],
        ["eval", *DATA],
        ["calibrate", *DATA],
        ["batch", *DATA, "--out", "out.csv"],
        ["train", *DATA, "--out", "adapter"],
        ["latency", "--request", "request.json"],
    ],
)
def test_a_text_only_model_refuses_before_its_weights_are_looked_at(cli, model, command):
    Path("request.json").write_text(json.dumps({"state": "", "questions": QUESTIONS, "images": ["data/0.png"]}))
    (copy_model(Path("text-model")) / "model.safetensors").unlink()
    result = cli(*command, "--model", "text-model")
    assert result.exit_code == 2
    assert "text-model reads text only" in result.stderr


def test_batch_resumes_by_an_images_content_and_fails_only_the_bad_rows(cli, model):
    def run():
        result = cli("batch", *DATA, "--out", "out.csv", "--json", *model)
        with Path("out.csv").open(encoding="utf-8-sig") as file:
            return json.loads(result.stdout), list(csv.DictReader(file))

    _, first = run()
    assert len({row["colour_probability"] for row in first}) > 20
    shutil.copy("data/1.png", "data/0.png")
    noise(99).save("data/2.png")
    Path("data/3.png").write_bytes(cut_short())
    Path("data/4.png").unlink()
    summary, second = run()
    assert (summary["reused"], summary["failed"]) == (21, 2)
    assert second[0]["colour_probability"] == first[1]["colour_probability"]
    assert second[2]["colour_probability"] != first[2]["colour_probability"]
    assert ["cut short" in second[3]["decision_error"], "no such file" in second[4]["decision_error"]] == [True, True]


def test_a_run_tells_images_apart_and_none_of_its_cases_is_blank(cli, model):
    result = cli("eval", *DATA, "--out", "run", *model)
    assert result.exit_code == 0
    assert "blank" not in result.stderr
    run = read_run(Path("run"))
    assert len({case.state_hash for case in run.cases}) == 24
    assert not any(case.blank for case in run.cases)
    succeed(cli("calibrate", "run", "--out", "calibration.json"))
    assert len(json.loads(Path("calibration.json").read_text())["fitted_on"]) == 24
    flags = ["--image", "data/0.png", "--questions", "questions.json", "--calibration", "calibration.json"]
    assert (
        succeed(cli("ask", *flags, "--max-error", "0.05", "--json", *model))["answers"]["colour"]["reason"] != "blank"
    )


def test_a_head_learns_from_images_alone(cli, model):
    succeed(cli("train", *DATA, "--out", "adapter", "--json", *model))
    decider = load(model[1], adapter="adapter")
    unseen = [PIL.Image.blend(noise(50), PIL.Image.new("RGB", noise().size, c), 0.8) for c in ("red", "blue")]
    assert [decider.decide("", QUESTIONS, images=each).answers["colour"].choice for each in unseen] == ["red", "blue"]


@pytest.mark.parametrize("family", ["qwen3_5", "idefics3", "gemma4"])
@pytest.mark.native_bf16(False)
def test_lora_sees_images_as_the_engine_does_and_its_adapter_keeps_the_tower(cli, model, family):
    from decision.backends.pytorch.hardware import choose_placement
    from decision.loading.engines import local as local_engine
    from decision.loading.options import ModelOptions
    from decision.train.lessons import Example, as_asked
    from decision.train.lora_model import LoraModel

    options = ModelOptions(model=str(tiny_model(family)))
    local, request = local_engine.Plan(options).model, make_request("Late.", QUESTIONS, noise(1, (300, 90)))
    sequences = as_asked(local, Example("here", request, request.questions["colour"], 0)).sequences
    in_training = LoraModel(local, choose_placement("cpu", "float32"), 0, images=True).label_logits(sequences)
    untrained = load(options.model).scorer.backend.engine.label_logits(sequences)
    assert in_training.detach().numpy() == pytest.approx(untrained, abs=1e-4)

    flags = ["--method", "lora", "--steps", "2", "--learning-rate", "0.01", "--model", options.model]
    succeed(cli("train", *DATA, "--out", "adapter", *flags))
    trained = load(options.model, adapter="adapter").scorer
    assert trained.image_obstacle() is None
    assert np.abs(trained.base.backend.engine.label_logits(sequences) - untrained).max() > 1e-3


@pytest.mark.parametrize("family", ["qwen3_5", "idefics3"])
def test_lora_on_text_alone_leaves_a_model_that_reads_images(cli, model, family):
    rows = (f"ticket number {number},{('red', 'blue')[number % 2]}" for number in range(24))
    Path("data/rows.csv").write_text("\n".join(["text,colour", *rows]))
    succeed(cli("train", *DATA, "--out", "adapter", "--method", "lora", "--steps", "1", "--model", tiny_model(family)))
    trained = load(tiny_model(family), adapter="adapter")
    first, second = trained.decide_batch([("", QUESTIONS, f"data/{number}.png") for number in (0, 1)])
    assert first.answers != second.answers


def test_quantize_studies_images_and_its_saved_model_reads_them(cli, model):
    study = succeed(cli("quantize", model[1], "--int8", "--data", *DATA, "--out", "small", "--json"))
    assert study["mean_kl"] > 0
    responses = load("small").decide_batch([("", QUESTIONS, f"data/{number}.png") for number in (0, 1)])
    assert responses[0].answers != responses[1].answers


def test_check_asks_about_shapes_or_says_why_not(cli, model):
    for folder, detail in ((model[1], "of 3 drawn shapes"), (tiny_model(), "refused, since it reads text only")):
        checks = {check["name"]: check for check in succeed(cli("check", folder, "--json"))["checks"]}
        assert detail in checks["images"]["detail"]
        assert checks["fast path"]["status"] == "pass"


def test_latency_makes_each_image_new_to_every_cache_with_the_same_pixels():
    request = make_request("Late.", QUESTIONS, noise())
    first, second = (fresh(request, mark).images[0] for mark in "12")
    assert len({first, second, *request.images}) == 3
    assert first.portable() != second.portable()
    assert first.pixels() == second.pixels() == request.images[0].pixels()
