import csv
import json
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from decision import Choice, InputError, ModelError, Noul, load
from decision.analysis.compare.comparison import compare_runs
from decision.calibrate.fitting import calibrate_run
from decision.core.decider import Decider
from decision.core.scores import Temperatures
from decision.core.state_recipe import StateRecipe
from decision.loading.cascade import member_options
from decision.loading.options import ModelOptions, UrlFromFile
from decision.runs.folder import read_run
from decision.scorers.cascade import CascadeScorer, Member
from tests.support.models import tiny_model
from tests.support.runs import run_from_logits
from tests.support.scorers import KeywordScorer, use_scorer
from tests.support.tables import save

QUESTIONS = {"fruit": Choice(criteria=["fig", "lime"]), "pet": Choice(criteria=["cat", "dog"])}


class Reader(KeywordScorer):
    """Also reads capitals, and fails on nothing but BROKEN."""

    info = replace(KeywordScorer.info, name="reader")

    def _score(self, text, questions):
        return super()._score("FAIL" if "BROKEN" in text else text.lower(), questions)


def cascade(below=0.9, first_temperature=1.0):
    first = Member(KeywordScorer(), Temperatures({"choice": first_temperature}))
    second = Member(Reader(weights="1" * 32), Temperatures({"choice": 0.5}))
    return Decider(CascadeScorer(first, second, below)), second.scorer


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_only_the_unsure_questions_go_on_and_each_answer_names_its_model():
    decider, second = cascade()
    mixed, sure = decider.decide_batch([("DOG lime lime", QUESTIONS), ("cat cat fig fig", QUESTIONS)])
    assert [(r.state, list(r.questions)) for r in second.seen] == [("DOG lime lime", ["pet"])]
    wire = mixed.to_wire()["answers"]
    assert [(a["choice"], a["model"]) for a in wire.values()] == [("lime", "keywords"), ("dog", "reader")]
    assert mixed.answers["pet"].probability == pytest.approx(sigmoid(2 / 0.5))  # Under the second's temperature.
    assert (mixed.usage.input_tokens, sure.usage.input_tokens) == (6, 4)


def test_the_threshold_applies_after_the_first_models_temperature():
    models = [cascade(first_temperature=t)[0].decide("fig fig", QUESTIONS).answers["fruit"].model for t in (1, 4)]
    assert models == ["keywords", "reader"]


def test_a_question_that_a_members_head_answers_is_not_asked_again_reordered(cli, monkeypatch):
    monkeypatch.setattr(Reader, "info", replace(Reader.info, questions_with_heads={QUESTIONS["pet"].fingerprint}))
    use_scorer(monkeypatch, cascade()[0].scorer)
    wire = {name: question.to_wire() for name, question in QUESTIONS.items()}
    data = save("t.jsonl", [{"state": "fig cat", "questions": wire, "labels": {"fruit": "fig", "pet": "cat"}}])
    assert cli("eval", data, "--order-sensitivity", "--out", "run").exit_code == 0
    assert read_run(Path("run")).info.order_sensitivity.decisions == 1


def test_the_first_models_calibration_may_be_basals_with_nan_in_its_statistics(tmp_path):
    path = save(tmp_path / "c.json", json.dumps({"temperature_per_prim": {"noul": 2}, "ece": float("nan")}))
    decider = load(tiny_model(), calibration=path, cascade_to=tiny_model())
    assert decider.scorer.provenance.cascade.first_temperatures.of(Noul()) == 2


def test_a_run_counts_the_rows_that_calibrated_the_first_model(cli):
    def rows(name, numbers):
        question = {"q": {"type": "noul", "instructions": "Is it?"}}
        return save(name, [{"state": f"s{n}", "questions": question, "labels": {"q": n % 2 == 0}} for n in numbers])

    model = ["--model", tiny_model()]
    assert cli("calibrate", rows("fit.jsonl", range(40)), *model).exit_code == 0
    chained = [*model, "--calibration", "calibration.json", "--cascade-to", tiny_model("qwen3")]
    assert "fitted on 3 of these 10 cases" in cli("eval", rows("test.jsonl", range(37, 47)), *chained).stderr


def test_a_request_that_the_first_fails_goes_on_and_one_that_the_second_fails_is_an_error():
    rescued, failed = cascade()[0].decide_batch(
        [("FAIL fig fig", QUESTIONS), ("BROKEN", QUESTIONS)], return_errors=True
    )
    assert {answer.model for answer in rescued.answers.values()} == {"reader"}
    assert [warning.code for warning in rescued.warnings] == ["first_model_failed"]
    assert isinstance(failed, ModelError)
    assert str(failed).startswith("reader: ")


def test_two_real_models_give_their_own_probabilities():
    small, large, question = tiny_model(), tiny_model("qwen3"), {"q": Noul(instructions="Is it?")}
    requests = [(state, question) for state in ("a", "b c", "zzz", "Evidence")]
    firsts, seconds = ([r.answers["q"] for r in load(model).decide_batch(requests)] for model in (small, large))
    below = float(np.median([answer.probability for answer in firsts]))
    expected = [b.noul if a.probability < below else a.noul for a, b in zip(firsts, seconds, strict=True)]
    with load(small, cascade_to=large, cascade_below=below) as decider:
        assert [r.answers["q"].noul for r in decider.decide_batch(requests)] == pytest.approx(expected, abs=1e-5)


def test_server_options_go_to_the_model_on_a_server_and_a_file_gives_the_second_its_own(tmp_path):
    first, second = member_options(ModelOptions(model="a", cascade_to="openai:b", url="u", precision="int8"))
    assert (first.url, first.precision, second.url, second.precision) == (None, "int8", "u", "auto")
    path = tmp_path / "big.toml"
    path.write_text('model = "vllm:b"\nurl = "v"\nrotations = 2\n')
    first, second = member_options(ModelOptions(model="llama:", cascade_to=str(path), url="u"))
    assert (first.url, second.url, second.rotations, type(second.url)) == ("u", "v", 2, UrlFromFile)
    path.write_text('model = "b"\ncascade_to = "c"\n')
    with pytest.raises(InputError, match="cascade-to does not apply"):
        member_options(ModelOptions(cascade_to=str(path)))
    with pytest.raises(InputError, match="cascade-below does not apply"):
        load(cascade_below=0.5)


@pytest.mark.parametrize(
    ("first", "limits", "urls"),
    [("openrouter:a", [1, 1], ["u", "u"]), ("openai:a", [None, 2], ["u", None]), ("a", [None, 2], [None, "u"])],
)
def test_the_spend_limit_covers_both_models_and_one_engine_has_one_address(first, limits, urls):
    both = member_options(ModelOptions(model=first, cascade_to="openrouter:b", url="u", max_spend=2))
    assert ([each.max_spend for each in both], [each.url for each in both]) == (limits, urls)


@pytest.fixture
def project(cli, monkeypatch):
    """Labelled rows, of which the small model cannot read the third that is in capitals."""
    scorers = {"small": KeywordScorer, "large": lambda: Reader(model="reader", weights="1" * 32)}
    scorers["other"] = lambda: Reader(weights="2" * 32)
    use_scorer(monkeypatch, lambda options: scorers[options.model]())
    rng = random.Random(0)
    labels = [rng.choice(["fig", "lime"]) for _ in range(300)]
    rows = [f"{n} {(label.upper() if n % 3 == 0 else label) * 2},{label}\n" for n, label in enumerate(labels)]
    Path("data.csv").write_text("text,fruit\n" + "".join(rows))
    Path("q.json").write_text(json.dumps({"fruit": QUESTIONS["fruit"].to_wire()}))

    def run(command, *arguments, code=0):
        result = cli(command, "data.csv", "--questions", "q.json", *arguments)
        assert result.exit_code == code, result.stderr
        return result

    return run


def test_the_threshold_that_compare_suggests_gives_what_it_promised(cli, project):
    for model in ("small", "large"):
        project("eval", "--model", model, "--out", model)
    suggested = json.loads(cli("compare", "small", "large", "--json", "--out", "r.html").stdout)
    suggested = suggested["escalation"]["suggested"]
    assert suggested == {"below": 0.51, "escalated": pytest.approx(1 / 3), "accuracy": 1}
    assert "Accuracy and escalation" in Path("r.html").read_text()

    both = project("eval", "--model", "small", "--cascade-to", "large", "--cascade-below", 0.51, "--out", "b", "--json")
    report = json.loads(both.stdout)
    assert (report["metrics"]["accuracy"], report["escalated"]) == (1, 100)
    assert read_run(Path("b")).blocks[0].escalated.tolist() == [n % 3 == 0 for n in range(300)]


def test_no_cascade_is_offered_where_the_second_model_adds_nothing_or_confidence_misleads():
    right, wrong = run_from_logits([[1, 0]] * 10, [0] * 10), run_from_logits([[1, 0]] * 5 + [[0, 3]] * 5, [0] * 10)
    assert compare_runs(right, wrong).escalation is None
    assert compare_runs(wrong, right).escalation.suggested is None


def test_a_cascade_is_certified_as_a_whole_and_never_by_one_models_thresholds(cli, project):
    project("calibrate", "--model", "small", "--out", "small.json")
    flags = ["--model", "small", "--cascade-to", "large"]
    refused = project("batch", *flags, "--calibration", "small.json", "--max-error", 0.05, "--out", "o.csv", code=2)
    assert "calibration of the whole cascade" in refused.stderr

    project("eval", *flags, "--calibration", "small.json", "--cascade-below", 0.7, "--out", "both")
    assert "--cascade-to" in cli("calibrate", "both", "--out", "both.json").stderr
    project("batch", *flags, "--calibration", "both.json", "--max-error", 0.05, "--out", "o.csv")
    rows = list(csv.DictReader(Path("o.csv").read_text().splitlines()))
    assert [row["fruit_model"] for row in rows[:3]] == ["reader", "keywords", "keywords"]
    assert {row["fruit_automate"].lower() for row in rows} == {"true"}
    for changed in (["--model", "small"], [*flags, "--cascade-below", 0.8]):
        assert "cascade" in project("batch", *changed, "--calibration", "both.json", "--out", "p.csv", code=2).stderr


def test_a_resumed_job_keeps_who_answered_and_refuses_another_cascade(project):
    flags = ["--model", "small", "--out", "o.jsonl", "--json"]
    project("batch", *flags, "--cascade-to", "large")
    first = Path("o.jsonl").read_text()
    assert json.loads(project("batch", *flags, "--cascade-to", "large").stdout)["reused"] == 300
    assert Path("o.jsonl").read_text() == first
    assert "cascade.to.weights" in project("batch", *flags, "--cascade-to", "other", code=2).stderr
    assert "cascade.below" in project("batch", *flags, "--cascade-to", "large", "--cascade-below", 0.6, code=2).stderr


def calibrated_on(scorer, *columns):
    calibration = calibrate_run(run_from_logits([[1, 0]] * 20, [0, 0, 0, 1] * 5), []).calibration
    recipe = StateRecipe(columns={column: column for column in columns})
    return Member.of(Decider(scorer, calibration.model_copy(update={"state_recipe": recipe})))


def test_each_member_reads_a_state_by_its_own_recipe_and_warns_of_any_other():
    first, second = calibrated_on(KeywordScorer(), "subject", "body"), calibrated_on(Reader(), "body", "subject")
    decider = Decider(CascadeScorer(first, second, 0.9))
    assert not decider.decide({"Body": "b", "Subject": "s"}, QUESTIONS).warnings
    assert [list(each.scorer.seen[0].state) for each in (first, second)] == [["subject", "body"], ["body", "subject"]]
    assert [each.code for each in decider.decide("text", QUESTIONS).warnings] == ["other_state"] * 2

    on_text = Decider(CascadeScorer(first, calibrated_on(Reader(), "body"), 0.9))
    (warning,) = on_text.decide({"subject": "s", "body": "b"}, QUESTIONS).warnings
    assert "calibrated on plain text" in warning.message
