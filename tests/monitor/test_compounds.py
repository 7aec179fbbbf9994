import json
from pathlib import Path

import httpx
import pytest

from decision.analysis.profiles import Reply, profile_of
from decision.core.calibration import Calibration, Threshold, write_calibration
from decision.core.decider import Decider
from decision.core.wire_questions import parse_questions
from decision.datasets.dataset import read_dataset
from decision.datasets.options import DataOptions
from decision.serve.log import LogSettings
from tests.support.monitoring import MODEL, read_table, write_table
from tests.support.scorers import StatedScorer, use_scorer
from tests.support.servers import post_all, server_thread

QUESTIONS = {
    "tags": {"type": "multi", "criteria": ["late", "broken"]},
    "claim": {"type": "act", "instructions": 'Is it "valid"?', "costs": {"wrong": 5, "defer": 1}},
}


def states(count, broken=0.05):
    return [f"number {number}, late=0.95 broken={broken} valid=0.95" for number in range(count)]


def promises(result):
    return {each["question"]: (each["labelled"], each["wrong"]) for each in result.found["audit"]["promises"]}


@pytest.fixture
def scorer(cli, monkeypatch):
    scorer, parts = use_scorer(monkeypatch, StatedScorer()), parse_questions(QUESTIONS)
    reference = {
        part.unordered_fingerprint: profile_of([Reply(name, "no" if "broken" in name else "yes", 0.95, False)] * 99)
        for name, part in parts.items()
    }
    certified = [each.fingerprint for each in (*parts.values(), parts["tags.late"].whole)]
    thresholds = [Threshold(max_error=0.05, questions=certified, min_probability=0.8)]
    fields = {"temperatures": {}, "thresholds": thresholds, "drift_reference": reference}
    write_calibration(Path("c.json"), Calibration(provenance=scorer.provenance, **fields))
    Path("q.json").write_text(json.dumps(QUESTIONS), encoding="utf-8")
    return scorer


def test_drift_names_the_tag_that_moved(cli, monitor):
    calm = monitor(write_table("t.csv", states(60)), "--report", "r.md")
    assert (calm.exit_code, "warning" in calm.stderr) == (0, False)
    findings = monitor(write_table("t.csv", states(60, broken=0.95))).found["drift"]["findings"]
    assert [(each["question"], each["option"]) for each in findings] == [("tags.broken", "yes")]
    assert findings[0]["message"] in cli("batch", "t.csv", "--questions", "q.json", "--out", "a.csv", *MODEL).stderr


def test_one_label_audits_the_set_and_each_tag_that_was_automated(monitor):
    monitor(write_table("t.csv", states(10) + states(5, broken=0.4)), "--sample", 15, "--out", "s.csv")
    rows = sorted(read_table("s.csv"), key=lambda row: "0.4" in row["text"])
    assert list(rows[0]) == ["text", "tags", "claim", "decision_audit"]
    for row, tags in zip(rows, ["none", "broken; late", *["Late"] * 8, *["late, broken"] * 5], strict=True):
        row |= {"tags": tags, "claim": "false" if tags == "none" else "true"}
    found = promises(monitor("--audit", write_table("s.csv", rows)))
    assert found == {"tags": (10, 2), "tags.late": (15, 1), "tags.broken": (10, 1), "claim": (15, 1)}


def test_outcomes_of_a_multi_are_labels_and_an_audit(monitor, scorer):
    decider = Decider(scorer, Calibration.model_validate_json(Path("c.json").read_bytes()), 0.05)
    bodies = [(json.dumps({"state": state, "questions": QUESTIONS}).encode(), {}) for state in states(3)]
    given = [
        {"labels": {"tags": [], "claim": False}},
        {"corrections": {"tags": {"correct": True}, "claim": {"correct": True}}},
        {"corrections": {"tags": {"correct": False, "answer": ["broken", "late"]}}},
    ]
    with server_thread(decider, log=LogSettings(Path("log.db"), 1)) as server:
        ids = [json.loads(body)["id"] for _, body in post_all(server.url, bodies, 1)]
        outcomes = [{"id": key, **each} for key, each in zip(ids, given, strict=True)]
        kept = httpx.post(f"{server.url}/v1/decisions/outcomes", json={"outcomes": outcomes}, trust_env=False).json()
    assert [each["labels"]["tags"] for each in kept["outcomes"]] == [[], ["late"], ["late", "broken"]]
    labels = [
        {name: gold.option for name, gold in case.gold.items()} for case in read_dataset("log.db", DataOptions()).cases
    ]
    assert labels[:2] == [
        {"tags.late": 1, "tags.broken": 1, "claim": 1},
        {"tags.late": 0, "tags.broken": 1, "claim": 0},
    ]
    monitor("log.db", "--sample", 3, "--out", "s.csv")
    assert promises(monitor("log.db")) == {"tags": (3, 2), "tags.late": (3, 1), "tags.broken": (3, 1), "claim": (2, 1)}
