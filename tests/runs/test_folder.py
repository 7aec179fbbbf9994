import json

import numpy as np
import pytest

from decision.core.questions import Choice, Noul, Score
from decision.core.scores import Round, Scores, probabilities
from decision.datasets.cases import Gold
from decision.runs.blocks import Decision
from decision.runs.folder import read_run, start_run, write_run
from decision.runs.run import RunCase
from decision.support.errors import InputError
from tests.support.runs import run_of

WIDE = Choice(instructions="Which?", criteria=list("abcde"))
WIDE_SCORES = Scores(np.array([0.5, 2.0]), (Round(np.arange(5.0), (3, 2), np.array([2, 4])),), 0.001)


@pytest.fixture
def run():
    level = Score(instructions="How much?", criteria=["low", "high"])
    decisions = [
        Decision(0, "wide", WIDE, "too long.", Gold(1)),
        Decision(0, "level", level, Scores(np.array([0.1, 1 / 3])), Gold(1, (0.25, 0.75), 0.75)),
        Decision(1, "wide", WIDE, WIDE_SCORES, Gold(4), unfamiliar=True),
        Decision(1, "level", level, Scores(np.array([2.0, 1.0]))),
        Decision(1, "angry", Noul(instructions="Angry?"), "too long."),
    ]
    cases = [RunCase("007", "a", "g", {"tier": "easy"}, {"text": "é\u2028\n"}), RunCase("8", "b", trained_on=True)]
    return run_of(decisions, cases, temperatures={"by_type": {"score": 2.0}})


@pytest.fixture
def folder(run, tmp_path):
    write_run(run, tmp_path / "run")
    return tmp_path / "run"


def plain(run):
    return [
        (
            d.case,
            d.name,
            d.question,
            d.gold,
            d.unfamiliar,
            d.result if isinstance(d.result, str) else d.result.to_json(),
        )
        for block in run.blocks
        for d in block.decisions()
    ]


def test_a_run_comes_back_as_it_was_written(run, folder):
    back = read_run(folder)
    assert (back.info, back.cases, plain(back)) == (run.info, run.cases, plain(run))
    assert back.complete
    assert back.temperatures.of(back.blocks[1].question) == 2


def test_a_failed_row_is_nan_beside_a_wide_choice(folder):
    block = read_run(folder).blocks[0]
    stacked = probabilities(block.scores, 2.0)
    assert np.isnan(stacked[0]).all()
    assert stacked[1] == pytest.approx(probabilities(WIDE_SCORES, 2.0))
    assert block.take(block.judged).gold.tolist() == [4]


def test_cases_that_share_a_group_or_a_state_are_one_cluster():
    cases = [RunCase("1", "a", "g"), RunCase("2", "b", "h"), RunCase("3", "b", "g"), RunCase("4", "c")]
    first, second, third, fourth = run_of([], cases).groups
    assert first == second == third != fourth


def test_missing_decisions_make_a_run_incomplete(folder):
    path = folder / "decisions.jsonl"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:3]))
    with pytest.raises(InputError, match="holds 3 of 5 decisions"):
        read_run(folder)
    assert not read_run(folder, allow_incomplete=True).complete


def test_a_restarted_run_does_not_show_the_earlier_decisions(run, folder):
    start_run(run.info, folder)
    with pytest.raises(InputError, match="did not finish"):
        read_run(folder)
    assert read_run(folder, allow_incomplete=True).size == 0


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("decisions.jsonl", '"gold":"e"', '"gol', r"decisions.jsonl:3: Invalid JSON"),
        ("decisions.jsonl", "[2.0,1.0]", "[2.0]", r"decisions.jsonl:4: the scores do not fit"),
        ("decisions.jsonl", "[2.0,1.0]", "[2.0,NaN]", r"decisions.jsonl:4: scores.logits.1: .* finite"),
        ("decisions.jsonl", '"kept":[2,4]', '"kept":[2,5]', r"decisions.jsonl:3: the scores do not fit"),
        ("decisions.jsonl", '"gold":"e"', '"gold":"z"', "the label 'z' does not fit"),
        ("decisions.jsonl", '"case":1', '"case":2', "has no case 2"),
        ("decisions.jsonl", '"case":1', '"case":0', "repeats an earlier decision"),
        ("questions.json", "Angry?", "Sad?", "does not match its fingerprint"),
        ("run.json", '"format": 2', '"format": 3', "Upgrade decision"),
        ("run.json", '"expected": 5', '"expected": 4', "holds 5 decisions where 4"),
    ],
)
def test_damage_is_named(folder, name, old, new, message):
    path = folder / name
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        read_run(folder, allow_incomplete=True)


@pytest.mark.parametrize("name", ["cases.jsonl", "run.json"])
def test_a_folder_that_holds_something_else_is_left_alone(run, tmp_path, name):
    (tmp_path / name).write_text(json.dumps({"mine": True}))
    for target in (tmp_path, tmp_path / name):
        with pytest.raises(InputError, match="is not a run"):
            write_run(run, target)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, '{"mine": true}')]
