"""Tags, rankings and actions through eval, calibrate, compare and gate, and the commands that refuse them."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.support.scorers import ListScorer, StatedScorer, use_scorer

TAGS = {"tags": {"type": "multi", "criteria": ["late", "broken"], "objective": "f1"}}
COSTS = {"pay": {"true": 0, "false": 80}, "deny": {"true": 30, "false": 0}, "human": {"true": 20, "false": 20}}
ACT = {"claim": {"type": "act", "instructions": 'Is it "valid"?', "costs": COSTS}}
RANK = {"best": {"type": "rank", "instructions": "Does {candidate} help?", "top": 0}}
DATA = "in.jsonl", "--questions", "q.json"
QUERIES = [
    {"query": "Which one helps me?", "candidates": ["0.1", "0.9", "0.5"], "best": "1", "lang": "en"},
    {"query": "And which one now?", "candidates": {"a": "0.7", "b": "0.2"}, "best": ["b"], "lang": "de"},
]


@pytest.fixture
def run(cli, monkeypatch):
    """A command's JSON, once it has exited with ``code``."""
    use_scorer(monkeypatch, StatedScorer())

    def command(*words, code=0):
        result = cli(*words, "--json")
        assert result.exit_code == code, result.output
        return json.loads(result.stdout) if code != 2 else " ".join(result.output.split())

    return command


def write(questions, rows):
    Path("q.json").write_text(json.dumps(questions))
    Path("in.jsonl").write_text("".join(json.dumps({"id": at, **row}) + "\n" for at, row in enumerate(rows)))


def lines(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def values(whole):
    return {name: each["value"] for name, each in whole["figures"].items()}


def write_tickets():
    """With tags and a claim, both labelled as their stated probabilities have it."""
    random = np.random.default_rng(0)
    p = (1 / (1 + np.exp(random.normal(0, 9, (300, 3))))).clip(1e-6, 1 - 1e-6)
    names = ("".join(random.choice(list("abcdefgh"), 8)) for _ in p)  # Texts that differ only in numbers are copies.
    rows = [
        {"text": "{} late: {} broken: {} valid: {}".format(name, *own), "tags": true[:2], "claim": true[2]}
        for name, own, true in zip(names, p.tolist(), (random.random(p.shape) < p).tolist(), strict=True)
    ]
    write(TAGS | ACT, rows)
    return rows


def test_a_stored_run_tells_what_batch_does(run):
    rows = write_tickets()
    run("eval", *DATA, "--out", "run")
    certificates = run("calibrate", "run", "--max-error", "0.1", "--out", "c.json")["certificates"]
    assert [(each["name"], each["of"]) for each in certificates] == [
        ("tags", "set"),
        ("tags.late", "tag"),
        ("tags.broken", "tag"),
        ("claim", "question"),
    ]
    write(TAGS | ACT, [{"text": row["text"]} for row in rows])
    run("batch", *DATA, "--calibration", "c.json", "--max-error", "0.1", "--out", "out.jsonl")
    answers = [line["answers"] for line in lines("out.jsonl")]
    sure = np.array([each["tags"]["automate"] for each in answers])
    flags = np.array([[tag in each["tags"]["selected"] for tag in ("late", "broken")] for each in answers])
    right = (flags == [row["tags"] for row in rows]).all(axis=1)
    paid = [COSTS[each["claim"]["action"]][str(row["claim"]).lower()] for each, row in zip(answers, rows, strict=True)]
    assert 0.2 < sure.mean() == certificates[0]["automated"] < 1

    judged = "gate", "run", "--calibration", "c.json", "--max-error", "0.1"
    limits = "--min-accuracy", "0", "--min-automated", "0", "--max-automated-error", "0.1", "--slice", "question=tags"
    found = [each["value"] for each in run(*judged, *limits)["rules"]]
    assert found == pytest.approx([right.mean(), sure.mean(), 1 - right[sure].mean()])
    (cost,) = run(*judged, "--max-mean-cost", "1", code=1)["rules"]
    assert cost["value"] == pytest.approx(np.mean(paid))
    assert values(run("report", "run", "--calibration", "c.json")["wholes"][1])["always_deferring"] == 20

    (recall,) = run("gate", "run", "--calibration", "c.json", "--min-recall", "tags=Broken:0.5")["rules"]
    assert recall["value"] == pytest.approx(flags[[bool(row["tags"][1]) for row in rows], 1].mean())
    assert "only --max-error certifies" in run("calibrate", "run", "--min-recall", "tags=late:0.9", code=2)


def test_batchs_answers_score_as_predictions(run):
    write_tickets()
    direct = run("eval", *DATA, "--out", "run")
    run("batch", *DATA, "--out", "out.jsonl")
    imported = run("eval", *DATA, "--predictions", "out.jsonl", "--out", "imported")
    assert [values(each) for each in imported["wholes"]] == [pytest.approx(values(each)) for each in direct["wholes"]]
    assert run("compare", "run", "imported")["flips"] == 0


def test_a_gate_catches_a_change_that_leaves_every_probability_alone(run):
    rows = write_tickets()
    run("eval", *DATA, "--out", "base")
    write({**ACT, "tags": {"type": "multi", "criteria": ["late", "broken"], "threshold": 0.999}}, rows)
    run("eval", *DATA, "--out", "run")
    limits = "--max-accuracy-drop", "0.05", "--min-micro-f1", "0.8", "--min-macro-f1", "0.8"
    found = run("gate", "run", "--baseline", "base", *limits, code=1)
    assert [each["status"] for each in found["rules"]] == ["failed"] * 3
    assert "No rule judges the cost of 'claim'. Add one, such as --max-mean-cost." in found["warnings"]


def test_each_row_may_have_costs_of_its_own(run):
    def claim(p, valid, amount, **more):
        costs = {**COSTS, "pay": {"true": 0, "false": amount}}
        asked = {"claim": {**ACT["claim"], "costs": costs, **more}}
        return {"state": f"valid: {p}", "questions": asked, "labels": {"claim": valid}}

    write(
        {},
        [claim(0.9, False, 50), claim(0.9, False, 500), claim(0.99, True, 5, max_error=0.01), claim("FAIL", True, 5)],
    )
    run("eval", "in.jsonl", "--out", "run", code=1)
    assert values(run("report", "run")["wholes"][0]) == {"mean_cost": (50 + 20 + 20 + 20) / 4, "always_deferring": 20}


def test_rankings_are_measured_gated_and_compared(run, monkeypatch):
    use_scorer(monkeypatch, ListScorer())
    write(RANK, QUERIES)
    found = values(run("eval", *DATA, "--out", "run")["wholes"][0])
    assert (found["mrr"], found["recall_at_1"], found["ndcg_at_10"]) == (
        0.75,
        0.5,
        pytest.approx((1 + 1 / np.log2(3)) / 2),
    )
    rules = run("gate", "run", "--min-ndcg", "0.5", "--k", "1", "--slice", "lang", code=1)["rules"]
    assert [(each["slice"], each["value"]) for each in rules] == [("lang=en", 1), ("lang=de", 0)]
    assert run("gate", "run", "--min-mrr", "0.7", "--confidence-level", "0.95", code=3)["status"] == "inconclusive"
    assert "matches no labelled multi question" in run("gate", "run", "--min-micro-f1", "0.5", code=2)
    assert "matches no" in run("gate", "run", "--min-accuracy", "0.5", "--slice", "lang", code=2)

    theirs = [{"id": at, "answers": {"best": {"ranking": [{"key": key}]}}} for at, key in enumerate("1b")]
    Path("theirs.jsonl").write_text("\n".join(map(json.dumps, theirs)))
    run("eval", *DATA, "--predictions", "theirs.jsonl", "--out", "theirs")
    mrr = run("compare", "run", "theirs")["wholes"][0]["figures"]["mrr"]
    assert (mrr["base"], mrr["value"]) == (0.75, 1)

    write(RANK, [QUERIES[0], {**QUERIES[1], "best": "a"}])
    run("eval", *DATA, "--out", "relabelled")
    assert "1 only in the base, and 1 only in the run" in run("compare", "run", "relabelled")["warnings"][0]

    Path("run/rankings.jsonl").write_text(json.dumps(lines("run/rankings.jsonl")[0]))
    assert "holds 1 of 2" in run("gate", "run", "--min-mrr", "0.1", code=1)["reason"]


def test_a_ranking_that_fails_scores_nothing(run, monkeypatch):
    use_scorer(monkeypatch, ListScorer())
    write(RANK, [QUERIES[0], {**QUERIES[1], "query": "This will FAIL."}])
    found = run("eval", *DATA, "--out", "run", code=1)
    assert (found["failed"], values(found["wholes"][0])["mrr"]) == (1, 0.5)
    assert run("gate", "run", "--min-mrr", "0.1", code=3)["rules"][0]["reason"] == "1 of 2 rows failed"


@pytest.mark.parametrize(
    ("words", "fault"),
    [
        (("train", *DATA, "--out", "out"), "decision train takes no rank question"),
        (("calibrate", *DATA), "a rank question has no calibration"),
        (("quantize", "--int8", "--data", *DATA), "decision quantize takes no rank question"),
        (("export", "model", "--out", "out", *DATA[1:]), "a rank question cannot be exported"),
        (("eval", *DATA, "--model", "a", "--cascade-to", "b"), "a cascade takes no rank question"),
        (("batch", *DATA, "--out", "o.csv", "--model", "a", "--cascade-to", "b"), "a cascade takes no rank question"),
    ],
)
def test_a_command_that_takes_no_rank_says_so_before_a_model_loads(run, monkeypatch, words, fault):
    use_scorer(monkeypatch, lambda options: pytest.fail("the model was loaded"))
    write(RANK, QUERIES)
    assert fault in run(*words, code=2)
