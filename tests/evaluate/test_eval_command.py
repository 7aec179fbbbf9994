import json

import numpy as np
import pytest

from decision.core.answers import Notice
from decision.core.calibration import Calibration, write_calibration
from decision.core.decider import Decider
from decision.core.scores import Scores
from decision.core.seams import Scored
from decision.runs.folder import read_run
from decision.support.values import digest
from tests.support.scorers import KeywordScorer, use_scorer

TEAMS = ["billing", "sales", "technical"]
QUESTIONS = {"team": {"instructions": "Which team?", "criteria": TEAMS}}
TICKETS = [(f"ticket {at} about {TEAMS[at % 3]}", TEAMS[at % 3]) for at in range(60)]


@pytest.fixture
def use(monkeypatch):
    """Make ``eval`` load this scorer."""
    return lambda scorer: use_scorer(monkeypatch, scorer)


@pytest.fixture
def scorer(use):
    return use(KeywordScorer())


@pytest.fixture
def no_model(monkeypatch):
    return lambda: use_scorer(monkeypatch, lambda _: pytest.fail("weights loaded"))


@pytest.fixture
def data(tmp_path):
    def write(tickets=TICKETS):
        rows = [
            {"id": state, "state": state, "questions": QUESTIONS, "labels": {"team": team}} for state, team in tickets
        ]
        (tmp_path / "tickets.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return "tickets.jsonl"

    return write


@pytest.fixture(autouse=True)
def _no_charts(monkeypatch):
    """Drawing takes most of an evaluation's time here, and tests/reports covers it."""
    monkeypatch.setattr("decision.reports.render.html.to_svg", lambda _: "")


def test_eval_writes_a_run_and_prints_the_same_json_as_its_report(cli, scorer, data, tmp_path):
    result = cli("eval", data(), "--json")
    printed, folder = json.loads(result.stdout), tmp_path / "runs" / "tickets-keywords"
    assert result.exit_code == 0
    assert printed["metrics"].items() >= {"n": 60, "correct": 60, "failed": 0, "accuracy": 1, "score_mae": None}.items()
    assert printed["metrics"]["nll"] == pytest.approx(np.log(1 + 2 * np.exp(-2)))
    assert tmp_path / printed.pop("run") == folder
    assert printed == json.loads((folder / "report.json").read_text())
    assert {path.name for path in folder.iterdir()} == {
        *("run.json", "questions.json", "cases.jsonl", "decisions.jsonl", "report.json", "report.md", "report.html")
    }
    assert "decision calibrate runs" in result.stderr
    assert "warning" not in result.stderr
    assert json.loads(cli("eval", data(), "--json").stdout)["run"].endswith("tickets-keywords-2")


def test_failed_rows_count_as_wrong_and_are_all_that_a_second_try_scores(cli, scorer, data):
    tickets = data([*TICKETS, ("FAIL", "sales")])
    result = cli("eval", tickets, "--out", "run")
    assert result.exit_code == 1
    assert "60 of 61 labelled decisions right" in result.stdout
    assert "1 of 61 decisions failed" in result.stderr
    scorer.seen.clear()
    cli("eval", tickets, "--out", "run")
    assert [request.state for request in scorer.seen] == ["FAIL"]


class Interrupted(KeywordScorer):
    def score(self, requests):
        if len(self.seen) >= 25:
            raise KeyboardInterrupt
        return super().score(requests)


def test_an_interrupted_eval_resumes_on_a_resorted_file_and_only_with_the_same_weights(cli, use, data, tmp_path):
    first = use(Interrupted())
    assert cli("eval", data()).exit_code == 130
    folder = tmp_path / "runs" / "tickets-keywords"
    assert "incomplete" in cli("report", folder).stderr

    use(KeywordScorer(weights="1" * 32))
    refused = cli("eval", data())
    assert refused.exit_code == 2
    assert "weights was" in refused.stderr

    second = use(KeywordScorer())
    assert json.loads(cli("eval", data(TICKETS[::-1]), "--json").stdout)["metrics"]["correct"] == 60
    assert sorted(request.state for request in first.seen + second.seen) == sorted(state for state, _ in TICKETS)
    assert read_run(folder).info.timings.requests == len(second.seen) < 60


def test_an_earlier_run_is_replaced_unasked_only_by_the_same_data_and_model(cli, use, data, tmp_path):
    use(KeywordScorer())
    assert [cli("eval", data(), "--out", "run").exit_code for _ in range(2)] == [0, 0]
    assert "it has 60 decisions and this one 5" in cli("eval", data(), "--out", "run", "--limit", 5).stderr
    assert "other data" in cli("eval", data(TICKETS[:9]), "--out", "run").stderr
    use(KeywordScorer(rotations=3))
    assert "rotations was 1 and is now 3" in cli("eval", data(), "--out", "run").stderr
    assert read_run(tmp_path / "run").info.provenance.rotations == 1
    assert cli("eval", data(), "--out", "run", "--overwrite").exit_code == 0
    assert read_run(tmp_path / "run").info.provenance.rotations == 3


@pytest.mark.parametrize("out", ["tickets.jsonl", "."])
def test_the_input_is_never_overwritten(cli, no_model, data, tmp_path, out):
    no_model()
    before = (tmp_path / data()).read_text()
    assert cli("eval", "tickets.jsonl", "--out", out, "--overwrite").exit_code == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == [before]


def test_bad_input_is_refused_before_the_weights_load(cli, no_model, data):
    no_model()
    result = cli("eval", data([("a", "biling"), ("b", "sales"), ("c", "nobody")]))
    assert result.exit_code == 2
    assert all(words in result.stderr for words in ("tickets.jsonl:1", "Did you mean 'billing'?", "tickets.jsonl:3"))
    assert "no row has a label" in cli("eval", data([("a", None)])).stderr
    assert "no slice 'region'" in cli("eval", data(), "--slice", "region").stderr


def test_unlabelled_rows_are_answered_only_on_request(cli, scorer, data):
    def counts(tickets, *flags):
        printed = json.loads(cli("eval", data(tickets), "--json", *flags).stdout)
        return printed["decisions"], printed["metrics"]["n"], printed["metrics"]["accuracy"]

    mixed = [*TICKETS[:4], ("sales", None)]
    assert counts(mixed) == (4, 4, 1)
    assert counts(mixed, "--unlabelled") == (5, 4, 1)
    assert counts(mixed[4:], "--unlabelled") == (1, 0, None)


def test_a_sample_ignores_the_order_of_the_file_and_grows_by_adding_cases(cli, scorer, data):
    def sample(tickets, limit):
        scorer.seen.clear()
        cli("eval", data(tickets), "--limit", limit)
        return {request.state for request in scorer.seen}

    ten = sample(TICKETS, 10)
    assert len(ten) == 10
    assert ten == sample(TICKETS[::-1], 10) != {state for state, _ in TICKETS[:10]}
    assert ten < sample(TICKETS, 20)


def test_no_text_keeps_states_and_unique_columns_out_of_every_file(cli, scorer, tmp_path):
    (tmp_path / "q.json").write_text(json.dumps(QUESTIONS))
    rows = [f"secret {text},sales,secret{at}@example.com,{'ab'[at % 2]}" for at, (text, _) in enumerate(TICKETS)]
    (tmp_path / "t.csv").write_text("\n".join(["text,team,email,region", *rows]))
    result = cli("eval", "t.csv", "--questions", "q.json", "--no-text", "--out", "run", "--json")
    assert [each["value"] for each in json.loads(result.stdout)["slices"]["region"]] == ["a", "b"]
    assert not [path.name for path in (tmp_path / "run").iterdir() if "secret" in path.read_text()]


class FirstOption(KeywordScorer):
    """Always picks whatever is shown first, would rather not give a letter, and cannot read some states."""

    def score(self, requests):
        scores = {"team": Scores(np.array([1.0, 0.0, 0.0]))}
        unread = (Notice("unreadable", "the tokenizer has no tokens for some of the text."),)
        return [Scored(scores, 1, unread if "sales" in request.state else ()) for request in requests]

    def letter_mass(self, requests):
        return [0.01] * len(requests)


def test_a_model_that_goes_by_position_is_exposed(cli, use, data):
    use(FirstOption())
    result = cli("eval", data(), "--order-sensitivity", "--json")
    printed = json.loads(result.stdout)
    assert printed["order_sensitivity"] == {"decisions": 60, "flips": 60, "flip_rate": 1}
    assert printed["questions"][0]["never_chosen"] == ["sales", "technical"]
    for warning in ("changed 60 of 60 answers", "Never chosen for 'team'", "does not beat the baseline of 33.3%"):
        assert warning in result.stderr


def test_training_is_suggested_for_a_weak_model_with_enough_labels(cli, use, data):
    many = [*TICKETS, *((f"another {state}", team) for state, team in TICKETS)]
    use(KeywordScorer())
    assert "decision train" not in cli("eval", data(many)).stderr
    use(FirstOption())
    assert "decision train" not in cli("eval", data()).stderr
    suggested = cli("eval", data(many), "--model", "my model", "--rotations", 2, "--calibration", "none").stderr
    assert "decision train tickets.jsonl --model 'my model' --rotations 2 --out trained" in suggested


def test_a_model_that_reads_the_options_has_no_flips(cli, scorer, data):
    assert "changed 0 of 60 answers" in cli("eval", data(), "--order-sensitivity").stdout


def test_little_probability_on_the_letters_and_unreadable_states_are_warned_of(cli, use, data):
    use(FirstOption())
    for result in (cli("eval", data(), "--out", "run"), cli("report", "run")):
        assert "only 1.0% of its probability on the option letters" in result.stderr
        assert "In 20 of 60 cases: the tokenizer has no tokens" in result.stderr


def test_a_calibration_applies_once_and_its_own_rows_are_found_by_content(cli, scorer, data, tmp_path):
    fitted_on = [digest(state) for state, _ in TICKETS[:7]]
    calibration = Calibration(provenance=scorer.provenance, temperatures={"choice": 2}, fitted_on=fitted_on)
    write_calibration(tmp_path / "fitted.json", calibration)
    result = cli("eval", data(), "--calibration", "fitted.json", "--json", "--out", "run")
    answer = Decider(scorer, calibration).decide(TICKETS[0][0], QUESTIONS).answers["team"]
    assert json.loads(result.stdout)["metrics"]["nll"] == pytest.approx(-np.log(answer.probability))
    assert read_run(tmp_path / "run").blocks[0].scores.logits.max() == 2
    assert "fitted on 7 of these 60 cases" in result.stderr

    plain = json.loads(cli("eval", data(), "--json", "--out", "plain").stdout)["metrics"]
    later = cli("report", "plain", "--calibration", "fitted.json", "--json")
    assert json.loads(later.stdout)["metrics"] == json.loads(result.stdout)["metrics"] != plain
    assert json.loads((tmp_path / "plain" / "report.json").read_text())["metrics"] == plain


def test_scoring_the_output_of_batch_gives_what_eval_gives(cli, scorer, data):
    tickets = data([*TICKETS, ("sales or billing or billing", "sales"), ("FAIL", "sales")])
    cli("batch", tickets, "--out", "answers.jsonl")
    imported = json.loads(cli("eval", tickets, "--predictions", "answers.jsonl", "--json").stdout)["metrics"]
    assert imported == pytest.approx(json.loads(cli("eval", tickets, "--json").stdout)["metrics"])
    assert (imported["correct"], imported["failed"]) == (60, 1)


def test_report_writes_where_it_is_told_and_replaces_only_reports(cli, scorer, data, tmp_path):
    cli("eval", data([*TICKETS, ("private sales", "billing")]), "--out", "run")
    outs = ["--out", "a.md", "--out", "a.html", "--out", "a.json"]
    assert cli("report", "run", *outs).exit_code == 0
    assert (tmp_path / "a.md").read_text() == (tmp_path / "run" / "report.md").read_text()
    assert "Which team?" in cli("report", "run", "--out", "-").stdout
    assert cli("report", "run", "--no-text", *outs).exit_code == 0
    assert "Which team?" not in (tmp_path / "a.html").read_text()
    assert json.loads((tmp_path / "a.json").read_text())["confident_errors"][0]["state"] is None
    for taken in ("run/run.json", "a.pdf"):
        assert cli("report", "run", "--out", taken).exit_code == 2
    assert read_run(tmp_path / "run").complete


@pytest.mark.parametrize("header", ["text,team,note", "subject,team,message"])
def test_answers_to_a_table_without_ids_are_refused_once_it_is_resorted(cli, scorer, tmp_path, header):
    def evaluate(tickets):
        table.write_text("\n".join([header, *(f"{state}\xa0 ,{team},x" for state, team in tickets)]), "utf-8")
        if not (tmp_path / "answers.jsonl").exists():
            cli("batch", *source, "--out", "answers.jsonl")
        return cli("eval", *source, "--predictions", "answers.jsonl", "--json")

    table, source = tmp_path / "tickets.csv", ["tickets.csv", "--questions", "questions.json"]
    (tmp_path / "questions.json").write_text(json.dumps(QUESTIONS))
    same = evaluate(TICKETS)
    assert (json.loads(same.stdout)["metrics"]["correct"], "warning" in same.stderr) == (60, False)
    assert "answers.jsonl:1: answers another text than tickets.csv:2" in evaluate(TICKETS[::-1]).stderr


def test_matching_by_position_alone_is_warned_of(cli, scorer, tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps({"state": "x", "questions": QUESTIONS, "labels": {"team": "sales"}}))
    cli("batch", "a.jsonl", "--out", "answers.jsonl")
    assert "a.jsonl has no ids" in cli("eval", "a.jsonl", "--predictions", "answers.jsonl").stderr


def test_scoring_predictions_leaves_an_interrupted_run_alone(cli, use, data, tmp_path):
    use(KeywordScorer())
    cli("batch", data(), "--out", "answers.jsonl")
    use(Interrupted())
    cli("eval", data())
    imported, folder = ["eval", data(), "--predictions", "answers.jsonl"], tmp_path / "runs" / "tickets-keywords"
    assert [cli(*imported, *out).exit_code for out in ([], ["--out", folder])] == [0, 2]
    assert (folder / "progress.sqlite").exists()
