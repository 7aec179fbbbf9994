import csv
import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from decision import load
from decision.cli.main import app
from decision.core.requests import make_request
from decision.loading.adapter_folder import open_adapter
from decision.runs.folder import read_run
from decision.support.errors import InputError, LimitError
from tests.support.models import copy_model, edit_json, tiny_model
from tests.support.training import TEAM, tickets, write_sheet

URGENT = {"type": "noul", "instructions": "Is it urgent?"}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A head from 330 rows with the default holdout: its folder, and what the command printed."""
    folder = tmp_path_factory.mktemp("trained")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        arguments = ["train", *write_sheet(tickets(330)), "--model", str(tiny_model("t5")), "--out", "head"]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return folder / "head", result


@pytest.fixture
def train(cli):
    def run(sheet, *more, family="t5"):
        return cli("train", *sheet, "--model", tiny_model(family), "--out", "head", *more)

    return run


def test_the_report_sets_the_head_beside_its_baselines(trained):
    folder, printed = trained
    report = json.loads((folder / "report.json").read_text())
    (question,) = report["questions"]
    assert (report["training_rows"], report["holdout_rows"], question["judged_on"]) == (165, 165, "holdout")
    assert question["zero_shot"]["accuracy"] < 0.6 < 0.95 < question["trained"]["accuracy"]
    assert question["tfidf"]["n"] == 165
    assert [point["rows"] for point in question["curve"]] == [16, 33, 66, 132]
    assert all(word in printed.stdout for word in ("Zero-shot", "TF-IDF", "learning curve"))
    assert "decision calibrate head/holdout" in printed.stderr


def test_the_holdout_is_a_run_of_rows_that_the_head_never_saw(trained):
    run, scorer = read_run(trained[0] / "holdout"), load(tiny_model("t5"), adapter=trained[0]).scorer
    assert len(open_adapter(str(trained[0])).training.trained_on) == 165
    assert not scorer.info.trained_on & {case.state_hash for case in run.cases}
    assert run.info.provenance == scorer.provenance
    assert scorer.provenance.adapter.startswith("head:")


def test_a_row_that_cannot_be_rendered_fails_alone_under_a_head(trained):
    huge = {"k" * 5000: {str(number): 0 for number in range(4000)}}  # Every line of its text repeats the long key.
    decider = load(tiny_model("t5"), adapter=trained[0])
    results = decider.decide_batch([(state, {"team": TEAM}) for state in ("Late.", huge, "Lost.")], return_errors=True)
    assert [isinstance(each, LimitError) for each in results] == [False, True, False]
    assert results[1].path == ("state",)


def test_train_calibrate_and_batch_automate_familiar_rows_only(trained, cli):
    assert cli("calibrate", trained[0] / "holdout", "--out", ".").exit_code == 0
    sheet = write_sheet([*tickets(30, seed=1), ("~~~ ^^^ ||| ### @@@", "")])
    flags = ["--model", tiny_model("t5"), "--adapter", trained[0], "--calibration", "calibration.json"]
    assert cli("batch", *sheet, "--out", "out.csv", *flags, "--max-error", 0.05).exit_code == 0
    *familiar, strange = csv.DictReader(Path("out.csv").read_text(encoding="utf-8-sig").splitlines())
    automated = [row for row in familiar if row["team_automate"].lower() == "true"]
    assert len(automated) >= 24
    assert all(row["team_answer"] == row["team"] for row in automated)
    assert strange["team_reason"] == "unfamiliar"


def test_a_head_follows_the_fingerprint_and_other_questions_go_to_letters(trained):
    questions = {"urgent": URGENT, "renamed": TEAM, "team": {**TEAM, "instructions": "Who?"}}
    state = "refund invoice charge refund"
    plain = load(tiny_model("t5")).decide(state, questions).answers
    response = load(tiny_model("t5"), adapter=trained[0]).decide(state, questions)
    assert list(response.answers) == list(questions)
    assert response.answers["renamed"].probabilities["billing"] > 0.9 > plain["renamed"].probabilities["billing"]
    for name in ("urgent", "team"):
        assert response.answers[name].probabilities == pytest.approx(plain[name].probabilities, abs=1e-5)
    assert "no_head" in [warning.code for warning in response.warnings]


def test_one_bad_request_fails_alone(trained):
    decider = load(tiny_model("t5"), adapter=trained[0])
    long, fine = decider.decide_batch([("a " * 5000, {"q": TEAM}), ("BUG ERROR", {"q": TEAM})], return_errors=True)
    assert isinstance(long, LimitError)
    assert fine.answers["q"].choice == "technical"


def test_a_head_is_refused_on_another_model_or_prompt(trained):
    with pytest.raises(InputError, match=r"weights was .* Pass --model"):
        load(tiny_model("t5", seed=1), adapter=trained[0])
    with pytest.raises(InputError, match=r"prompt was plain .* --prompt plain"):
        load(tiny_model("t5"), adapter=trained[0], prompt="startlux")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "heads.safetensors").write_bytes(b"x"), "is not the file that"),
        (lambda folder: (folder / "heads.safetensors").unlink(), "missing"),
        (lambda folder: (folder / "training.json").unlink(), "is no adapter"),
        (lambda folder: edit_json(folder / "training.json", format=3), "Upgrade"),
        (shutil.rmtree, "does not exist"),
    ],
)
def test_a_damaged_adapter_is_refused(trained, tmp_path, damage, message):
    damage(shutil.copytree(trained[0], tmp_path / "copy"))
    with pytest.raises(InputError, match=message):
        load(tiny_model("t5"), adapter=tmp_path / "copy")


def test_few_labels_all_go_into_training_and_the_lack_is_counted(train):
    result = train(write_sheet(tickets(45)), family="llama")
    assert "at least 255 more labelled rows" in result.stdout
    assert not Path("head/holdout").exists()
    assert load(tiny_model(), adapter="head").decide("100 999 2500 100", {"q": TEAM}).answers["q"].choice == "sales"


def test_an_adapter_is_replaced_only_when_asked_and_leaves_nothing_stale(train):
    sheet = write_sheet(tickets(30))
    train(sheet, "--holdout", 0.3, "--no-text")
    assert [case.state for case in read_run(Path("head/holdout")).cases] == [None] * 9
    Path("head/calibration.json").write_text("{}")
    assert "--overwrite" in train(sheet, "--holdout", 0).stderr
    assert Path("head/holdout").exists()
    assert train(sheet, "--holdout", 0, "--overwrite").exit_code == 0
    assert [path.name for path in Path("head").glob("calibration*")] == ["calibration.earlier.json"]
    assert not Path("head/holdout").exists()


def test_a_wide_choice_takes_one_short_prompt_and_unseen_options_are_named(train):
    wide = {**TEAM, "criteria": [*TEAM["criteria"], *(f"x{n}" for n in range(27))]}
    assert "'x0'" in train(write_sheet(tickets(12), questions={"team": wide})).stderr
    decider, request = load(tiny_model("t5"), adapter="head"), make_request("BUG CRASH ERROR BUG", {"q": wide})
    (scored,) = decider.score([request])
    assert (scored.scores["q"].logits.shape, scored.scores["q"].rounds) == ((30,), ())
    assert decider.scorer.prompt_tokens(request) == [scored.input_tokens]
    assert scored.input_tokens < 60


def test_each_question_learns_from_its_own_labels(train):
    level = {"type": "score", "instructions": "How much?", "criteria": ["low", "high"]}
    rows = [
        (text, team, "" if n % 4 == 0 else team == "technical", "low" if n < 3 else "")
        for n, (text, team) in enumerate(tickets(40))
    ]
    questions = {"team": TEAM, "urgent": URGENT, "level": level}
    result = train(write_sheet(rows, header=("text", *questions), questions=questions), "--json")
    assert {q["name"]: q["training_rows"] for q in json.loads(result.stdout)["questions"]} == {"team": 40, "urgent": 30}
    assert "No head for 'level'" in result.stderr
    assert load(tiny_model("t5"), adapter="head").decide("BUG ERROR BUG", questions).answers["urgent"].noul > 0.5


def test_questions_that_differ_only_in_name_are_refused(train):
    questions = {"urgent": {"type": "noul"}, "spam": {"type": "noul"}}
    rows = [(text, team == "sales", team != "sales") for text, team in tickets(20)]
    assert "its own instructions" in train(write_sheet(rows, header=("text", *questions), questions=questions)).stderr


def test_a_row_that_cannot_be_read_is_named_and_left_out(train):
    result = train(write_sheet([("a " * 5000, "sales"), ("", "sales"), *tickets(15)]), "--json")
    assert "sheet.csv:2" in result.stderr
    assert json.loads(result.stdout)["questions"][0]["training_rows"] == 15


def test_training_takes_pytorch_where_auto_would_take_mlx(train, monkeypatch):
    monkeypatch.setattr("decision.loading.engines.local.runs_in_mlx", lambda _, options: options.backend == "auto")
    result = train(write_sheet(tickets(12)), "--json", family="gpt2")
    assert json.loads(result.stdout)["provenance"]["backend"] == "reference"


def test_a_checkpoints_letter_temperatures_leave_a_head_alone(cli, tmp_path):
    model = copy_model(tmp_path / "model")
    edit_json(model / "decision_config.json", temperature_by_type={"choice": 3.0, "noul": 2.0})
    cli("train", *write_sheet(tickets(12)), "--model", model, "--out", "head")
    temperatures = load(model, adapter="head").temperatures
    assert [temperatures.of(q) for q in make_request("", {"a": TEAM, "b": URGENT}).questions.values()] == [1, 2]


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        (tickets(9), [], "training needs 10"),
        (tickets(30), ["--holdout", 0.9], "after the holdout"),
        (tickets(30), ["--holdout", 30], "--holdout takes a share"),
        (tickets(30), ["--method", "laura"], "Did you mean 'lora'"),
        (tickets(30), ["--steps", 5], "are for --method lora"),
        (tickets(30), ["--out", "."], "left alone"),
        (tickets(30), ["--model", "./absent.gguf"], "weights in PyTorch"),
        (tickets(36)[::3], [], "two different labels"),
        ([(text, "") for text, _ in tickets(30)], [], "no row has both"),
    ],
)
def test_bad_input_is_refused_before_a_model_loads(cli, rows, flags, message):
    result = cli("train", *write_sheet(rows), "--model", "./absent", "--out", "head", *flags)
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr
    assert not Path("head").exists()
