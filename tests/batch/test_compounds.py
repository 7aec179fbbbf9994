"""Tags, rankings and actions through ``batch``."""

import csv
import json
from pathlib import Path

import pytest

from decision.core.calibration import Calibration, Threshold, write_calibration
from decision.datasets.documents import read_questions
from tests.support.scorers import ListScorer, StatedScorer, use_scorer

TAGS = {"tags": {"type": "multi", "criteria": ["late", "broken"]}}
COSTS = {"pay": {"true": 0, "false": 80}, "deny": {"true": 30, "false": 0}, "human": {"true": 20, "false": 20}}
ACT = {"claim": {"type": "act", "instructions": 'Is it "valid"?', "costs": COSTS}}
RANK = {"best": {"type": "rank", "instructions": "Does {candidate} help?", "top": 0}}
CERTIFIED = "--calibration", "c.json", "--max-error", "0.05"


def write(name, rows):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


@pytest.fixture
def answer(cli, monkeypatch):
    """Answers the rows, with a threshold of 0.9 under CERTIFIED, and gives those of the output."""

    def run(questions, rows, *flags, scorer=None):
        scorer = use_scorer(monkeypatch, scorer or StatedScorer())
        Path("q.json").write_text(json.dumps(questions))
        keys = [key for each in read_questions("q.json").values() for key in (each.fingerprint, each.whole.fingerprint)]
        thresholds = [Threshold(max_error=0.05, questions=keys, min_probability=0.9)]
        write_calibration(
            Path("c.json"), Calibration(provenance=scorer.provenance, temperatures={}, thresholds=thresholds)
        )
        write("in.csv", rows)
        result = cli("batch", "in.csv", "--questions", "q.json", "--out", "out.csv", "--overwrite", *flags)
        assert result.exit_code == 0, result.output
        with Path("out.csv").open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    return run


def column(rows, name):
    return [row[name] for row in rows]


TAGGED = [
    {"text": "late: 0.96 broken: 0.99", "tags": ""},
    {"text": "late: 0.01 broken: 0.01", "tags": ""},
    {"text": "late: 0.94 broken: 0.06", "tags": ""},
    {"text": "late: 0.99 broken: 0.02", "tags": "none"},
    {"text": "late: 0.98 broken: 0.99", "tags": "broken|late"},
]


def test_a_set_is_automated_as_a_whole_and_a_label_is_final(answer):
    rows = answer(TAGS, TAGGED, *CERTIFIED)
    assert column(rows, "tags_answer") == ["broken; late", "", "late", "late", "broken; late"]
    assert column(rows, "tags_reason") == ["", "", "uncertain", "conflict", ""]  # Each of the third's tags is sure.
    assert column(rows, "tags_final") == ["late; broken", "none", "", "none", "late; broken"]
    assert column(rows, "tags_source") == ["model", "model", "", "person", "person"]
    assert answer(TAGS, rows, *CERTIFIED) == rows


def test_a_models_no_tags_does_not_become_a_persons(answer):
    rows = answer(TAGS, TAGGED, *CERTIFIED)
    rows[1]["text"], rows[2]["tags_final"] = "late: 0.999 broken: 0.001", "none"
    again = answer(TAGS, rows, *CERTIFIED)
    assert [(row["tags_final"], row["tags_source"]) for row in again[1:3]] == [("late", "model"), ("none", "person")]


def test_columns_of_tags_are_labels(answer):
    rows = answer(TAGS, [{"text": "late: 0.99 broken: 0.99", "late": "1", "broken": "0"}], *CERTIFIED)
    assert (rows[0]["tags_final"], rows[0]["tags_reason"]) == ("late", "conflict")


CLAIMS = [{"text": f"It is valid: {p}", "claim": ""} for p in (0.99, 0.85, 0.2, 0.02)]


def test_an_action_is_deferred_unless_its_answer_is_certified(answer):
    rows = answer(ACT, CLAIMS)
    assert column(rows, "claim_action") == ["pay", "pay", "deny", "deny"]
    assert column(rows, "claim_expected_cost") == ["0.8", "12", "6", "0.6"]
    rows = answer(ACT, rows, *CERTIFIED)
    assert column(rows, "claim_action") == ["pay", "human", "human", "deny"]
    assert column(rows, "claim_answer") == ["true", "true", "false", "false"]
    assert "decision_kept" not in rows[0]


def test_a_person_overrules_an_action(answer):
    rows = answer(ACT, CLAIMS, *CERTIFIED)
    rows[0]["claim"], rows[1]["claim"], rows[3]["claim_action"] = "no", "yes", "pay"
    rows = answer(ACT, rows, *CERTIFIED)
    assert column(rows, "claim_action") == ["deny", "pay", "human", "human"]
    assert column(rows, "claim_reason") == ["conflict", "labelled", "uncertain", "edited"]
    assert column(rows, "decision_kept") == ["", "", "", "claim_action: pay"]


def test_an_act_that_cannot_defer_is_refused_before_the_model_loads(answer, cli, monkeypatch):
    answer({"claim": {**ACT["claim"], "costs": {"wrong": 1}}}, CLAIMS)
    use_scorer(monkeypatch, lambda options: pytest.fail("the model was loaded"))
    result = cli("batch", "in.csv", "--questions", "q.json", "--out", "other.csv", *CERTIFIED)
    assert (result.exit_code, "Add the action 'defer'" in result.output) == (2, True)


def test_each_row_ranks_its_own_candidates(answer):
    rows = [
        {"query": "Which one helps?", "candidates": '["0.1", "0.9", "0.5"]'},
        {"query": "Which one helps?", "candidates": '{"a": "0.7", "b": "0.2"}'},
    ]
    rows = answer(RANK, rows, scorer=ListScorer())
    assert [(row["best_answer"], row["best_probability"]) for row in rows] == [("1; 2; 0", "0.9"), ("a; b", "0.7")]
    assert answer(RANK, rows, scorer=ListScorer()) == rows
    rows[1]["best_answer"] = "b; a"
    assert column(answer(RANK, rows, scorer=ListScorer()), "decision_kept") == ["", "best_answer: b; a"]
