"""Audio through each command."""

import csv
import json
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import parquet

from decision import load
from tests.cli.test_images import succeed
from tests.support.models import copy_model, tiny_model
from tests.support.sounds import recorded, tune, wire

pytestmark = pytest.mark.native_bf16(False)

QUESTIONS = {"pitch": {"instructions": "Which tune?", "criteria": ["first", "second"]}}
DATA = ["data/rows.csv", "--questions", "questions.json"]


@pytest.fixture
def model(cli):
    """Writes 24 labelled clips with no text, and gives a model's flag."""
    Path("data").mkdir()
    Path("questions.json").write_text(json.dumps(QUESTIONS))
    rows = ["id,recording,pitch"]
    for number in range(24):
        Path(f"data/{number}.wav").write_bytes(recorded(tune(number % 2, 0.2) + tune(number + 2, 0.2) / 1000))
        rows.append(f"r{number},{number}.wav,{('first', 'second')[number % 2]}")
    Path("data/rows.csv").write_text("\n".join(rows))
    return ["--model", tiny_model("gemma4")]


def test_ask_takes_clips_as_flags(cli, model):
    expected = load(model[1]).decide("", QUESTIONS, audio=["data/0.wav", "data/1.wav"]).to_wire()
    flags = ["--audio", "data/0.wav", "--audio", "data/1.wav", "--questions", "questions.json"]
    assert succeed(cli("ask", *flags, "--json", *model)) == expected


@pytest.mark.parametrize(
    "command",
    [["ask", "--audio", "data/0.wav", "--noul", "q=High?"], ["eval", *DATA], ["batch", *DATA, "--out", "out.csv"]],
)
def test_a_model_that_only_sees_refuses_before_its_weights_are_looked_at(cli, model, command):
    (copy_model(Path("seeing"), "qwen3_5") / "model.safetensors").unlink()
    result = cli(*command, "--model", "seeing")
    assert (result.exit_code, "seeing does not hear audio" in result.stderr) == (2, True)


def test_each_kind_of_row_plays_its_clip_and_one_beside_text_only_when_named(cli, model):
    def answer(name, *flags):
        result = cli("batch", f"data/{name}", *DATA[1:], "--out", "out.csv", "--overwrite", *flags, *model)
        assert result.exit_code == 0, result.stderr
        with Path("out.csv").open(encoding="utf-8-sig") as file:
            return float(next(csv.DictReader(file))["pitch_probability"]), result.stderr

    clip, state, decider = Path("data/0.wav").read_bytes(), "The line was bad.", load(model[1])
    heard, unheard = (decider.decide(state, QUESTIONS, audio=a).answers["pitch"].probability for a in (clip, None))
    assert abs(heard - unheard) > 0.002
    Path("data/text.csv").write_text(f"text,audio\n{state},0.wav\n")
    parquet.write_table(pa.table({"text": [state], "audio": [{"bytes": clip, "path": "x"}]}), "data/bytes.parquet")
    for name, more in {"own": {"audio": "0.wav"}, "basal": {"media": [wire("audio", clip)]}}.items():
        Path(f"data/{name}.jsonl").write_text(json.dumps({"state": state, "questions": QUESTIONS, **more}))
    named, none = ["--audio-column", "audio"], ["--audio-column", "none"]
    for arguments in (["text.csv", *named], ["bytes.parquet", *named], ["own.jsonl"], ["basal.jsonl"]):
        assert answer(*arguments)[0] == pytest.approx(heard, abs=2e-4)
    for arguments in (["text.csv"], ["text.csv", *none], ["own.jsonl", *none], ["basal.jsonl", *none]):
        probability, said = answer(*arguments)
        assert probability == pytest.approx(unheard, abs=2e-4)
        assert ("seems to hold audio" in said) == (len(arguments) == 1)


@pytest.mark.parametrize("method", [["head"], ["lora", "--steps", "1"]])
def test_training_on_clips_gives_a_model_that_tells_them_apart(cli, model, method):
    succeed(cli("train", *DATA, "--out", "adapter", "--method", *method, *model))
    decider = load(model[1], adapter="adapter")
    first, second = (decider.decide("", QUESTIONS, audio=recorded(tune(n, 0.2))).answers["pitch"] for n in (0, 1))
    assert first.probabilities != second.probabilities
    assert method[0] == "lora" or (first.choice, second.choice) == ("first", "second")
