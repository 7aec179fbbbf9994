"""``monitor-1`` is a server's log and an audit record, from ``scripts.monitor_fixtures``. It is never edited."""

import json
import shutil
from pathlib import Path

import pytest

from decision.core.calibration import Calibration
from decision.core.decider import Decider
from decision.datasets.dataset import read_dataset
from decision.datasets.options import DataOptions
from decision.serve.log import LogSettings
from tests.support.monitoring import MODEL, QUESTIONS, WaryScorer, strangers, tickets
from tests.support.scorers import use_scorer
from tests.support.servers import post_all, server_thread


@pytest.fixture
def scorer(cli, monkeypatch):
    shutil.copytree(Path(__file__).with_name("monitor-1"), ".", dirs_exist_ok=True)
    return use_scorer(monkeypatch, WaryScorer())


def test_the_calibration_is_still_known_to_have_made_the_log_and_the_record(cli, scorer):
    found = json.loads(cli("monitor", "log.db", *MODEL, "--json").stdout)
    assert (found["alarm"], found["drift"]["alarm"], found["rows"], scorer.seen) == (True, True, 32, [])
    assert (found["drift"]["findings"][0]["kind"], found["drift"]["findings"][0]["now"]) == ("unfamiliar", 0.25)
    assert [found["audit"][key] for key in ("alarm", "labelled", "wrong", "waiting")] == [False, 8, 1, 1]


@pytest.mark.parametrize(("rows", "left"), [("log.db", 18), ("new.csv", 1)])
def test_rows_that_were_drawn_are_not_drawn_again(cli, scorer, rows, left):
    result = cli("monitor", rows, "--questions", "q.json", *MODEL, "--sample", 50, "--out", "next.csv", "--json")
    assert json.loads(result.stdout)["drawn"] == left


def test_a_server_goes_on_writing_the_log_and_it_reads_as_data(scorer):
    decider = Decider(scorer, Calibration.model_validate_json(Path("c.json").read_bytes()), 0.05)
    with server_thread(decider, log=LogSettings(Path("log.db"), 1e6)) as server:
        post_all(server.url, [(json.dumps({"state": "one more", "questions": QUESTIONS}).encode(), {})], 1)
    cases = read_dataset("log.db", DataOptions()).cases
    assert [case.request.state for case in cases] == [*tickets(24), *strangers(8), "one more"]
    labelled = {case.request.state: case.gold["team"].option for case in cases if case.gold}
    assert [int(state.split()[1]) % 3 for state in labelled] == list(labelled.values())
    assert len(labelled) == 4
