"""Labels that are a model's own answers never certify without a word."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from decision.calibrate.fitting import calibrate_run
from decision.cli.main import app
from decision.support.errors import InputError
from tests.support.runs import calibrated_logits, run_from_logits

ROWS = 300
TOP = np.linspace(0.999, 0.6, ROWS)
ANSWERS = ["billing"] * ROWS
PERSONS = ["sales" if at > 200 and at % 3 == 0 else "billing" for at in range(ROWS)]
SOURCES = ["model" if at < 200 else "person" for at in range(ROWS)]


def calibrated(columns, *flags):
    """The JSON of calibrating a table with these columns, on a model that always answers billing."""

    def run(*words):
        result = CliRunner().invoke(app, [*words, "--json"], catch_exceptions=False)
        if result.exit_code:
            raise InputError(f"{words[0]}: {result.stderr}")
        return json.loads(result.stdout)

    with Path("in.csv").open("w", newline="") as file:
        rows = zip(range(ROWS), (f"this is ticket {at}" for at in range(ROWS)), *columns.values(), strict=True)
        csv.writer(file).writerows([["id", "text", *columns], *rows])
    with Path("answers.jsonl").open("w") as file:
        for at, p in enumerate(TOP):
            answer = {"type": "choice", "probabilities": {"billing": p, "sales": 1 - p}}
            print(json.dumps({"id": str(at), "answers": {"team": answer}}), file=file)
    with Path("q.json").open("w") as file:
        json.dump({"team": {"criteria": ["billing", "sales"]}}, file)
    run("eval", "in.csv", "--questions", "q.json", "--predictions", "answers.jsonl", "--out", "run", *flags)
    return run("calibrate", "run", "--max-error", "0.05")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("columns", "flags"),
    [
        ({"team_answer": ANSWERS, "team_probability": TOP}, ["--label", "team=team_answer"]),
        ({"team_answer": PERSONS, "team_probability": TOP}, ["--label", "team=team_answer", "--no-text"]),  # A teacher.
        ({"team_final": ANSWERS, "team_source": ["model"] * ROWS}, ["--label", "team=team_final"]),
        ({"team": ANSWERS, "team_probability": TOP}, []),
        ({"label": ANSWERS, "team_probability": TOP}, []),
        ({"team": PERSONS, "team_final": PERSONS, "team_source": SOURCES}, []),  # Filled in from the finals.
    ],
)
def test_a_file_that_shows_its_labels_to_be_answers_is_refused_and_passes_no_gate(cli, columns, flags):
    with pytest.raises(InputError, match=r"(?s)^calibrate: .*Have a person label"):
        calibrated(columns, *flags)
    assert cli("gate", "run", "--min-accuracy", 0.5).exit_code == 3


@pytest.mark.parametrize("column", ["team_final", "team", "checked"])
def test_rows_whose_source_is_the_model_are_left_out(column):
    found = calibrated({column: PERSONS, "team_source": SOURCES}, "--label", f"team={column}")
    assert (found["certificates"][0]["labels"], found["certificates"][0]["min_probability"]) == (100, None)
    assert "200 labels of 'team' are a model's answers" in found["warnings"][0]


@pytest.mark.parametrize(
    ("columns", "warning"),
    [
        ({"team": ANSWERS}, "All 300 labels of 'team' equal the model's answers"),
        ({"team": PERSONS, "team_probability": TOP}, "but no 'team_answer'"),
        ({"team": PERSONS, "team_answer": PERSONS, "team_probability": TOP}, "equal the column 'team_answer'"),
        ({"team": PERSONS}, "None of the 201 surest answers"),
    ],
)
def test_labels_that_only_look_like_answers_certify_with_a_warning(columns, warning):
    found = calibrated(columns)
    assert found["certificates"][0]["min_probability"]
    assert warning in found["warnings"][0]


def test_a_persons_labels_beside_the_answers_count():
    labels = np.where(np.random.default_rng(0).random(ROWS) < TOP, "billing", "sales")
    beside = {"team_answer": ANSWERS, "team_probability": TOP, "team_final": ANSWERS, "team_source": SOURCES}
    found = calibrated({"team": labels, **beside})
    assert (found["certificates"][0]["labels"], found["warnings"]) == (ROWS, [])


def test_honest_labels_are_seldom_suspected_and_half_echoed_ones_mostly_are(monkeypatch):
    monkeypatch.setattr("decision.calibrate.fitting.ece_noise_floor", lambda *_: None)  # Slow, and only for the report.
    suspected = []
    for seed in range(40):
        logits, gold = calibrated_logits(800, 4, seed)
        margin = np.diff(np.sort(logits)[:, -2:])[:, 0]
        echoed = np.where(margin > np.median(margin), logits.argmax(axis=1), gold)
        suspected.append([bool(calibrate_run(run_from_logits(logits, each)).warnings) for each in (gold, echoed)])
    honest, half_echoed = np.mean(suspected, axis=0)
    assert honest <= 0.05
    assert half_echoed >= 0.9
