"""Gemma 4, which has windows and towers, under the commands that load its weights in other ways."""

import pytest

from decision import load
from decision.support.paths import example_path
from tests.backends.test_images import QUESTIONS, WIDE
from tests.support.models import tiny_model
from tests.support.sounds import recorded, tune

pytestmark = pytest.mark.native_bf16(False)


def test_a_saved_copy_sees_and_hears_as_the_model_does_in_that_precision(cli):
    """Its towers' projections are converted too, and FP8 stores them under their usual names."""
    result = cli("quantize", tiny_model("gemma4"), "--fp8", "--limit", 2, "--out", "small")
    assert result.exit_code == 0, result.stderr
    models = load(tiny_model("gemma4"), precision="fp8"), load("small")
    live, saved = (each.decide("s", QUESTIONS, images=WIDE, audio=recorded(tune())).answers for each in models)
    for name, answer in live.items():
        assert saved[name].probabilities == pytest.approx(answer.probabilities, abs=1e-5)


def test_lora_is_trained_and_its_folder_passes_check(cli):
    data = [example_path("tickets.csv"), "--questions", example_path("questions.yaml")]
    result = cli("train", *data, "--model", tiny_model("gemma4"), "--method", "lora", "--steps", 1, "--out", "lora")
    assert result.exit_code == 0, result.stderr
    result = cli("check", "lora")
    assert (result.exit_code, "within" in result.stdout) == (0, True), result.stdout
