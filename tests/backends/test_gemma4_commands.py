"""The architectures with windows, towers or experts, under the commands that load their weights in other ways."""

import pytest

from decision import load
from decision.support.paths import example_path
from tests.backends.test_images import QUESTIONS, WIDE
from tests.support.models import tiny_model
from tests.support.sounds import recorded, tune

pytestmark = pytest.mark.native_bf16(False)

DATA = [example_path("tickets.csv"), "--questions", example_path("questions.yaml")]
FAMILIES = ["gemma4", "gemma4_unified", "gemma3", "mistral3", "phi3", "qwen3_moe"]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_saved_copy_answers_as_the_model_does_in_that_precision(cli, family):
    result = cli("quantize", tiny_model(family), "--fp8", "--limit", 2, "--out", "small")
    assert result.exit_code == 0, result.stderr
    media = {"images": WIDE, "audio": recorded(tune())} if family.startswith("gemma4") else {}
    live = load(tiny_model(family), precision="fp8").decide("s", QUESTIONS, **media).answers
    for backend in ("fast", "reference"):
        saved = load("small", backend=backend).decide("s", QUESTIONS, **media).answers
        for name, answer in live.items():
            assert saved[name].probabilities == pytest.approx(
                answer.probabilities, abs=1e-5 if backend == "fast" else 0.05
            )


@pytest.mark.parametrize("family", FAMILIES)
def test_lora_is_trained_and_its_folder_passes_check(cli, family):
    result = cli("train", *DATA, "--model", tiny_model(family), "--method", "lora", "--steps", 1, "--out", "lora")
    assert result.exit_code == 0, result.stderr
    result = cli("check", "lora")
    assert "within" in result.stdout, result.stdout + result.stderr
    print(result.stdout)
