"""The state recipe, from training and calibration to every command that answers."""

import csv
import json
import shutil
from contextlib import chdir
from pathlib import Path

import pytest

from decision import api, load
from decision.core.requests import make_request
from decision.core.state_recipe import StateRecipe
from decision.datasets.dataset import read_dataset
from decision.datasets.options import DataOptions
from decision.datasets.recipe import StoredRecipe
from decision.loading.options import ModelOptions
from decision.loading.stored_recipe import recipe_to_answer_by
from decision.runs.folder import read_run
from decision.support.errors import InputError
from tests.support.models import copy_model

QUESTIONS = {"team": {"criteria": ["billing", "sales"]}}
MODEL = {"model": "model", "device": "cpu", "precision": "float32"}
HEADS = {**MODEL, "adapter": "heads"}
TABLE = {"questions": "q.json"}
BOTH = StateRecipe(columns={"subject": "Subject", "message": "Message"})
TEXT = StateRecipe(columns={"state": "Message"})


def write_table(name, header, rows=40):
    """Each column of the header is written under its name, from the column after any "="."""
    with Path(name).open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(column.partition("=")[0] for column in header.split())
        for at in range(rows):
            team = ["billing", "sales"][at % 2]
            cells = {
                "Subject": f"for {team}",
                "Message": f"this is ticket {at} for {team}",
                "team": team,
                "State": "CA",
            }
            table.writerow(cells[column.rpartition("=")[2]] for column in header.split())
    return name


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("trained")):
        copy_model(Path("model"))
        Path("q.json").write_text(json.dumps(QUESTIONS))
        api.train(write_table("t.csv", "Subject Message team"), out="heads", holdout=0.4, **TABLE, **MODEL)
        api.calibrate("heads/holdout", max_error=0.5)
    return folder


@pytest.fixture(autouse=True)
def _in_a_copy(trained, tmp_path, monkeypatch):
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def first_state(recipe, header, *flags):
    options = DataOptions(**TABLE, state_columns=flags, recipe=StoredRecipe(recipe, "heads", "refuse"))
    return read_dataset(write_table("in.csv", header), options).cases[0].request.state


@pytest.mark.parametrize(
    ("header", "flags"),
    [
        ("Subject Message", ()),
        ("Message team Subject", ()),
        ("MESSAGE=Message subject=Subject text=Message", ()),
        ("Subject Message", ("Subject", "Message")),
        ("Subject Message", ("message", "SUBJECT")),
    ],
)
def test_the_same_columns_give_the_same_state_however_they_are_named_and_ordered(header, flags):
    state = first_state(BOTH, header, *flags)
    assert list(state.items()) == [("subject", "for billing"), ("message", "this is ticket 0 for billing")]


@pytest.mark.parametrize(
    ("header", "flags"), [("Subject Message", ()), ("body=Message State", ()), ("a=Subject b=Message", ("b",))]
)
def test_a_single_column_is_the_bare_text_whatever_its_name(header, flags):
    assert first_state(TEXT, header, *flags) == "this is ticket 0 for billing"


@pytest.mark.parametrize(
    ("recipe", "header", "flags", "named"),
    [
        (BOTH, "Subject Body=Message", (), "'Subject' . 'Body', but heads was made with 'Subject' . 'Message'"),
        (BOTH, "Subject Message", ("Message",), "from 'Message', but"),
        (BOTH, "Subject Message State", ("Subject", "Message", "State"), "'State', but"),
        (BOTH, "a=Message b=Message", (), "heads was made with 'Subject' . 'Message'"),
        (TEXT, "Subject Body=Message", (), "'Body', but heads was made with 'Message'"),
        (TEXT, "Subject Message", ("Subject",), "from 'Subject', but"),
    ],
)
def test_other_columns_are_refused_by_name(recipe, header, flags, named):
    with pytest.raises(InputError, match=named):
        first_state(recipe, header, *flags)


def test_a_recipe_of_dotted_paths_reads_nested_rows_without_flags():
    Path("in.jsonl").write_text(json.dumps({"state": "CA", "mail": {"body": "Charged twice", "head": "Bill"}}))
    named = read_dataset("in.jsonl", DataOptions(**TABLE, state_columns=("mail.head", "mail.body")))
    again = read_dataset("in.jsonl", DataOptions(**TABLE, recipe=StoredRecipe(named.state_recipe, "heads", "refuse")))
    assert list(again.cases[0].request.state.items()) == [("mail.head", "Bill"), ("mail.body", "Charged twice")]


def test_a_column_that_is_only_called_state_is_not_taken_for_a_requests_text():
    assert first_state(StateRecipe(columns={"state": "state"}), "State Message") == "this is ticket 0 for billing"


def test_batch_answers_alike_under_any_naming_and_refuses_other_columns_under_max_error(caplog):
    def answers(header, **flags):
        api.batch(write_table("new.csv", header, 6), out="out.jsonl", overwrite=True, **TABLE, **HEADS, **flags)
        return [json.loads(line)["answers"] for line in Path("out.jsonl").read_text().splitlines()]

    guessed = answers("Subject Message", max_error=0.5)
    assert any(each["team"]["automate"] for each in guessed)
    assert answers("Message Subject", max_error=0.5, state_column=["Message", "Subject"]) == guessed
    with pytest.raises(InputError, match="'Body'"):
        answers("Subject Body=Message", max_error=0.5)
    assert len(answers("Subject Body=Message")) == 6
    assert "'Body', but heads/calibration.json was made with" in caplog.text.replace("\\", "/")


def test_calibrate_knows_training_rows_however_their_columns_are_named():
    for flags in ([], ["Message", "Subject"]):
        found = api.calibrate("t.csv", out="again.json", state_column=flags, **TABLE, **HEADS).json
        assert found["certificates"][0]["labels"] == 16
    with pytest.raises(InputError, match="No threshold holds for other columns"):
        api.calibrate("t.csv", out="again.json", state_column=["Message"], **TABLE, **HEADS)


def test_a_run_on_other_columns_says_so_and_neither_certifies_nor_passes_for_automated():
    api.evaluate(write_table("body.csv", "Subject Body=Message team"), out="run", **TABLE, **HEADS)
    assert sum(case.trained_on for case in read_run(Path("run")).cases) == 24
    with pytest.raises(InputError, match=r"an object with 'subject' . 'body'"):
        api.calibrate("run")
    assert api.gate("run", min_automated=0.0).json["status"] == "inconclusive"


def test_a_calibration_without_an_adapter_keeps_the_recipe_of_its_run():
    for folder, flags in (("named", ["Message", "Subject"]), ("guessed", [])):
        api.evaluate("t.csv", out=folder, state_column=flags, limit=12, **TABLE, **MODEL)
    api.calibrate("named", out="model", max_error=0.9)
    api.evaluate("t.csv", out="later", limit=12, **TABLE, **MODEL)
    assert list(read_run(Path("later")).cases[0].state) == ["Message", "Subject"]
    gates = (api.gate(run, calibration="model/calibration.json", min_automated=0.0) for run in ("later", "guessed"))
    assert [each.json["status"] for each in gates] == ["passed", "inconclusive"]


def test_a_request_is_put_in_the_recipes_order_and_any_other_is_never_automated():
    subject, message = "for billing", "this is ticket 0 for billing"
    with load(**HEADS, max_error=0.5) as decider:
        covered = decider.decide({"subject": subject, "message": message}, QUESTIONS)
        assert (covered.answers["team"].automate, covered.warnings) == (True, ())
        reordered = decider.decide({"Message": message, "Subject": subject}, QUESTIONS)
        assert (reordered.answers["team"].automate, reordered.warnings) == (True, ())
        # The second pass starts from the cache, so its sums are rounded otherwise.
        expected = pytest.approx(covered.answers["team"].probabilities, rel=1e-3, abs=0)
        assert reordered.answers["team"].probabilities == expected
        for other in (message, {"subject": subject, "body": message}, {"subject": subject}, [subject, message]):
            response = decider.decide(other, QUESTIONS)
            assert (response.answers["team"].reason, response.warnings[-1].code) == ("uncertified", "other_state")


def test_a_table_is_read_by_the_recipe_of_a_cascades_second_model_where_the_first_has_none():
    Path("second.toml").write_text('model = "model"\nadapter = "heads"\n')
    assert recipe_to_answer_by(ModelOptions(model="model", cascade_to="second.toml")).recipe == BOTH


def test_an_object_of_one_text_is_that_text_to_a_recipe_of_one_column():
    assert TEXT.applied_to(make_request({"body": "Hello"}, QUESTIONS)).state == "Hello"
    assert TEXT.mismatch(make_request({"body": "Hello"}, QUESTIONS)) is None
    assert TEXT.mismatch(make_request({"body": "Hello", "subject": "Hi"}, QUESTIONS))


@pytest.mark.parametrize(
    ("states", "columns"),
    [
        (["a", "", "b"], {"state": "state"}),
        ([{"b": 1, "a": 2}, ""], {"b": "b", "a": "a"}),
        ([{"b": 1, "a": 2}, {"a": 2, "b": 1}], None),
        (["a", {"a": 1, "b": 2}], None),
        ([["a"]], None),
    ],
)
def test_requests_have_a_recipe_only_where_their_states_have_one_shape(states, columns):
    found = StateRecipe.of(states, {})
    assert (found and found.columns) == columns
