import json
import weakref
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from decision.analysis.compare.comparison import compare_runs
from decision.backends.pytorch.build import EnginePlan
from decision.backends.pytorch.hardware import has_onednn
from decision.backends.pytorch.quantized import fp8
from decision.core.decider import Decider
from decision.jobs import scoring
from decision.quantize import study
from decision.quantize.verdict import judge_loss
from decision.runs.folder import read_run
from decision.support.paths import example_path
from tests.support.models import tiny_model

TICKETS = example_path("tickets.jsonl")
QUESTIONS = {"team": {"type": "choice", "instructions": "Which team?", "criteria": ["billing", "technical"]}}


@pytest.fixture
def quantize(cli):
    return lambda *flags: cli("quantize", tiny_model(), "--limit", 4, *flags)


def write_cases(states):
    Path("cases.jsonl").write_text("".join(json.dumps({"state": s, "questions": QUESTIONS}) + "\n" for s in states))
    return "cases.jsonl"


@pytest.mark.native_bf16(False)
def test_the_study_keeps_both_runs_and_reports_what_compare_finds(quantize):
    result = quantize("--fp8", "--json")
    found = json.loads(result.stdout)
    base, quantized = (read_run(Path(found["runs"][side])) for side in ("before", "after"))
    comparison = compare_runs(base, quantized)
    assert result.exit_code == 0
    assert (found["agreement"], found["flips"]) == (comparison.agreement.share, comparison.flips)
    assert found["mean_kl"] == comparison.mean_kl > 1000 * found["batching_noise"]["before"]["mean_kl"]
    assert found["max_probability_change"] == comparison.max_probability_change
    assert sum(band["agreement"]["n"] for band in found["agreement_by_margin"]) == 12
    assert (found["emulated"], found["speedup"], found["decisions_per_second"]["after"]) == (True, None, None)
    assert found["weight_bytes"]["before"] - found["weight_bytes"]["after"] == (
        2 * found["layers"]["bf16_bytes"] - found["layers"]["converted_bytes"]
    )
    assert (found["layers"]["converted"], found["layers"]["skipped"]) == (8, 8)
    assert (base.info.provenance.quantization, quantized.info.provenance.quantization) == (None, "fp8 v1, emulated")
    assert json.loads(Path("runs/quantize-fp8/report.json").read_text()) == found
    assert "on the hardware that will run it" in result.stderr
    assert "emulated" in Path("runs/quantize-fp8/report.html").read_text()


def test_one_model_is_in_memory_at_a_time(quantize, monkeypatch):
    engines, alive_at_each_load, build = weakref.WeakSet(), [], EnginePlan.build

    def watched(plan, label_ids):
        alive_at_each_load.append(len(engines))
        engines.add(engine := build(plan, label_ids))
        return engine

    monkeypatch.setattr(EnginePlan, "build", watched)
    assert quantize("--int8", "--out", "saved").exit_code == 0
    assert alive_at_each_load == [0, 0, 0]


def test_the_noise_floor_comes_from_a_real_batch_however_slow_the_model(quantize, monkeypatch):
    sizes, score = [], Decider.score
    monkeypatch.setattr(scoring, "_WINDOW_SECONDS", 0)
    monkeypatch.setattr(
        Decider, "score", lambda self, asked, **how: sizes.append(len(asked)) or score(self, asked, **how)
    )
    assert quantize("--int8").exit_code == 0
    assert sizes[:5] == [1, 1, 1, 1, 4]


def test_unlabelled_cases_are_studied_and_their_text_can_be_left_out(quantize):
    result = quantize("--int8", "--data", write_cases(["<script>secret</script>", "b"]), "--no-text")
    assert result.exit_code == 0
    assert "Accuracy" not in result.stdout
    assert ("Decisions a second" in result.stdout) == has_onednn(torch.device("cpu"))
    assert "decision gate" in result.stderr
    assert not any("secret" in path.read_text() for path in Path("runs").rglob("*.*"))


def test_too_little_agreement_fails_and_saves_nothing(cli):
    result = cli("quantize", tiny_model(), "--fp8", "--limit", 20, "--out", "saved", "--min-agreement", 1)
    assert result.exit_code == 1
    assert "Nothing was saved" in result.stderr
    assert [path.name for path in Path().iterdir()] == ["runs"]


def test_a_quantised_model_that_gives_nan_is_not_saved(quantize, monkeypatch):
    monkeypatch.setattr(fp8, "widen", lambda values: torch.full(values.shape, torch.nan))
    result = quantize("--fp8", "--out", "saved")
    assert (result.exit_code, Path("saved").exists()) == (1, False)
    assert "12 decisions failed in only one" in result.stderr


def test_decisions_that_both_precisions_fail_do_not_count_as_agreement(cli):
    model, data = tiny_model(max_position_embeddings=256), write_cases(["short", "long text " * 500])
    result = cli("quantize", model, "--int8", "--data", data, "--min-agreement", 0.6, "--out", "saved", "--json")
    assert (result.exit_code, json.loads(result.stdout)["failed"], Path("saved").exists()) == (1, 1, False)
    result = cli("quantize", model, "--int8", "--data", write_cases(["long text " * 500]))
    assert result.exit_code == 4
    assert "answered none of the cases" in result.stderr


def test_a_calibration_fitted_on_the_quantised_run_serves_the_saved_model(cli):
    assert cli("quantize", tiny_model(), "--int8", "--runs", "study", "--out", "saved").exit_code == 0
    assert cli("calibrate", "study/quantized", "--out", "saved/calibration.json").exit_code == 0
    result = cli("ask", "Charged twice.", "--noul", "refund=Refund?", "--model", "saved")
    assert (result.exit_code, "calibration.json" in result.stderr) == (0, True)

    assert cli("calibrate", "study/base", "--out", "base.json").exit_code == 0
    assert cli("ask", "x", "--noul", "a=b", "--model", "saved", "--calibration", "base.json").exit_code == 2
    flags = "--int8", "--limit", 4, "--calibration", "base.json", "--runs", "again", "--json"
    calibrated = json.loads(cli("quantize", tiny_model(), *flags).stdout)
    kept = [read_run(Path("again", name)) for name in ("base", "quantized")]
    assert not any(run.temperatures.by_type for run in kept)
    assert calibrated["mean_kl"] < compare_runs(*kept).mean_kl / 2


def test_a_baseline_stands_in_for_the_base_only_if_it_is_the_same_model_and_data(cli, quantize):
    assert cli("eval", TICKETS, "--model", tiny_model(), "--limit", 3, "--out", "base").exit_code == 0
    found = json.loads(quantize("--int8", "--baseline", "base", "--json").stdout)
    assert (found["decisions"], found["runs"]["before"], found["speedup"]) == (9, "base", None)
    assert "weights was" in cli("quantize", tiny_model(seed=1), "--int8", "--baseline", "base").stderr
    assert "none of these cases" in quantize("--int8", "--baseline", "base", "--data", write_cases(["a"])).stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "choose one of"),
        (["--fp8", "--int8"], "choose one of"),
        (["--int8", "--min-agreement", "98"], "from 0 to 1"),
        (["--int8", "--min-agreement", "nan"], "from 0 to 1"),
        (["--int8", "--max-accuracy-drop", "2"], "from 0 to 1"),
        (["--int8", "--questions", "questions.yaml"], "need --data"),
        (["--int8", "--out", "mine"], "left alone"),
        (["--int8", "--runs", "mine"], "left alone"),
        (["--int8", "--out", "mine/notes.txt"], "left alone"),
        (["--int8", "--out", "mine/notes.txt/saved"], "cannot be written"),
        (["--int8", "--out", "new", "--runs", "new/runs"], "inside --out"),
        (["--int8", "--out", "-"], "names a file or folder"),
    ],
)
def test_bad_usage_is_refused_before_anything_is_written(quantize, flags, message):
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("keep")
    result = quantize(*flags)
    assert (result.exit_code, message in result.stderr) == (2, True)
    assert [path.as_posix() for path in Path().rglob("*")] == ["mine", "mine/notes.txt"]


def test_the_verdict_comes_first_and_decides_the_exit_code_only_with_a_limit(quantize):
    result = quantize("--int8")
    assert result.exit_code == 0
    assert result.stdout.split("\n\n")[1].startswith("! Too few rows to tell: accuracy")
    assert "| Metric | float32 | int8 | Change |" in Path("runs/quantize-int8/report.md").read_text()
    for limit, code, verdict in [(0.01, 3, "too_few_rows"), (0.9, 0, "safe")]:
        result = quantize("--int8", "--max-accuracy-drop", limit, "--out", "saved", "--json")
        found = json.loads(result.stdout)
        assert (result.exit_code, found["verdict"]) == (code, verdict)
        assert found["passed"] == Path("saved").exists() == (code == 0)


def test_a_model_that_is_not_safe_is_not_recommended(quantize, monkeypatch):
    data = write_cases(["a"])
    monkeypatch.setattr(study, "judge_loss", lambda *given: replace(judge_loss(*given), verdict="not_safe"))
    result = quantize("--fp8", "--data", data)
    assert (result.exit_code, "is not safe" in result.stderr, "Use it" in result.stderr) == (0, True, False)
    assert quantize("--fp8", "--data", data, "--max-accuracy-drop", 0.01).exit_code == 1
