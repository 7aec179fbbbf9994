import json
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from decision.core.decider import Decider
from decision.datasets.dataset import read_dataset
from decision.datasets.options import DataOptions
from decision.serve import log as log_module
from decision.serve.log import LogSettings
from decision.support.errors import InputError
from tests.support.monitoring import MODEL, QUESTIONS, WaryScorer, calibration_for, read_table, strangers, tickets
from tests.support.scorers import use_scorer
from tests.support.servers import post_all, server_thread, wait_until

LOG = Path("log.db")
THREE = {**QUESTIONS, "refund": {"type": "noul"}, "anger": {"type": "score", "criteria": ["calm", "cross", "wild"]}}
AUDITED = '{max_error="0.05",option="",question="team"}'


@pytest.fixture
def decider(cli, monkeypatch):
    scorer = use_scorer(monkeypatch, WaryScorer())
    return Decider(scorer, calibration_for(scorer), 0.05)


@pytest.fixture
def logging(decider, serve):
    def start(days=30, states=True):
        return serve(decider, log=LogSettings(LOG.absolute(), days, states, Path("c.audit.json").absolute()))

    return start


def query(statement, path=LOG):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement).fetchall()


def send(url, states, clients=4):
    bodies = [(json.dumps({"state": state, "questions": QUESTIONS}).encode(), {}) for state in states]
    return [json.loads(body)["id"] for _, body in post_all(url, bodies, clients)]


def outcome(client, key, **body):
    return client.post(f"/v1/decisions/{key}/outcome", json=body)


def test_without_a_log_there_is_no_id_and_no_outcome(client):
    assert "id" not in client.ask().json()
    assert "--log" in outcome(client, "a", labels={"team": "sales"}).json()["error"]


def test_every_answered_request_is_on_disk_by_the_time_of_its_response(logging):
    states = tickets(256)
    ids = send(logging().url, states, clients=64)
    for suffix in ("", "-wal"):  # What a kill would leave.
        shutil.copyfile(f"{LOG}{suffix}", f"left.db{suffix}")
    cases = read_dataset("left.db", DataOptions()).cases
    assert {case.id: case.request.state for case in cases} == dict(zip(ids, states, strict=True))


def test_on_a_full_disk_it_says_so_once_keeps_answering_and_recovers(logging, monkeypatch, caplog):
    opened, connect = [], log_module.connect_to_write
    monkeypatch.setattr(log_module, "connect_to_write", lambda *given: opened.append(connect(*given)) or opened[-1])
    client = logging()
    assert "id" in client.ask().json()
    opened[0].execute("PRAGMA max_page_count = 1")
    answers = [client.ask("billing " * 2000).json() for _ in range(3)]
    assert {("id" in each, each["warnings"][0]["code"], each["answers"]["team"]["choice"]) for each in answers} == {
        (False, "not_logged", "billing")
    }
    assert caplog.text.count("disk is full") == 1
    assert (client.metric("decision_log_failing"), client.metric("decision_log_lost_total")) == (1, 3)
    opened[0].execute("PRAGMA max_page_count = 100000")
    assert "id" in client.ask("billing " * 2000).json()
    assert (client.metric("decision_log_failing"), "3 decisions were not kept" in caplog.text) == (0, True)


def test_old_decisions_go_unless_they_have_an_outcome(logging, monkeypatch):
    monkeypatch.setattr(log_module, "_PURGE_SECONDS", 0.01)
    monkeypatch.setattr(log_module, "_PURGE_ROWS", 2)
    client, now = logging(days=2), time.time
    old = send(client.url, tickets(6))
    outcome(client, old[0], labels={"team": "sales"})
    monkeypatch.setattr(time, "time", lambda: now() + 1.5 * 86_400)
    recent = send(client.url, tickets(1))
    monkeypatch.setattr(time, "time", lambda: now() + 3 * 86_400)
    wait_until(lambda: query("SELECT id FROM decisions ORDER BY id") == [(old[0],), (recent[0],)])


def test_states_can_be_left_out(cli, decider):
    with server_thread(decider, log=LogSettings(LOG, 30, states=False)) as server:
        send(server.url, tickets(30) + strangers(30))
    assert [path.name for path in Path().glob("log.db*")] == ["log.db"]
    assert b"ticket" not in LOG.read_bytes()
    assert cli("monitor", LOG, *MODEL, "--sample", 3, "--out", "s.csv", "--report", "r.md").exit_code == 1
    assert list(read_table("s.csv")[0]) == ["id", "created", "team", "decision_audit"]
    assert "--no-log-states" in cli("eval", LOG, "--unlabelled").stderr


def test_outcomes_become_labels_for_every_command(cli, logging):
    client = logging()
    first, second, third = (client.ask({"text": f"{n} billing yes"}, THREE).json()["id"] for n in range(3))
    outcome(client, first, labels={"team": "access"})
    corrections = {"refund": {"correct": False}, "anger": {"correct": True}}
    kept = outcome(client, first, labels={"team": "Sales"}, corrections=corrections).json()
    assert kept == {"id": first, "labels": {"team": "sales", "refund": False, "anger": 0}}
    many = [{"id": second, "labels": {"team": "none", "refund": 0.8, "anger": "wild"}}]
    assert (
        client.post("/v1/decisions/outcomes", json={"outcomes": many}).json()["outcomes"][0]["labels"]["team"] is None
    )
    cases = read_dataset(str(LOG), DataOptions()).cases
    labels = [{name: gold.option for name, gold in case.gold.items()} for case in cases]
    assert labels == [{"team": 1, "refund": 1, "anger": 0}, {"refund": 0, "anger": 2}, {}]
    assert cases[1].gold["refund"].distribution == pytest.approx((0.8, 0.2))
    evaluated = cli("eval", LOG, "--out", "run")
    assert (evaluated.exit_code, "2 of 3 decisions have an outcome" in evaluated.stderr) == (0, True)
    assert "only some of a log's decisions" in cli("calibrate", "run", "--out", "new.json", "--json").stdout
    assert cli("batch", LOG, "--out", "a.csv").exit_code == 0
    assert [row["id"] for row in read_table("a.csv")] == [first, second, third]


def test_a_bad_outcome_names_its_place_and_stores_nothing(logging):
    client = logging()
    key = client.ask("billing", THREE).json()["id"]
    faults = [
        ({"id": "unknown", "labels": {"team": "sales"}}, 404, ["id"]),
        ({}, 422, []),
        ({"label": {"team": "sales"}}, 422, ["label"]),
        ({"labels": {"taem": "sales"}}, 422, ["labels", "taem"]),
        ({"labels": {"team": "sails"}}, 422, ["labels", "team"]),
        ({"labels": {"team": None}}, 422, ["labels", "team"]),
        ({"labels": {"team": "sales"}, "corrections": {"team": {"correct": True}}}, 422, ["corrections", "team"]),
        ({"corrections": {"team": {"correct": False}}}, 422, ["corrections", "team"]),
        ({"corrections": {"team": {"correct": True, "answer": "sales"}}}, 422, ["corrections", "team"]),
        ({"corrections": {"team": {"correct": False, "answer": "billing"}}}, 422, ["corrections", "team"]),
    ]
    for fault, status, place in faults:
        body = {"outcomes": [{"id": key, "labels": {"refund": True}}, {"id": key, **fault}]}
        response = client.post("/v1/decisions/outcomes", json=body)
        assert (response.status_code, response.json()["detail"][0]["loc"]) == (status, ["body", "outcomes", 1, *place])
    assert client.post("/v1/decisions/outcomes", json={"outcomes": body["outcomes"][:1] * 1001}).status_code == 422
    assert query("SELECT * FROM outcomes") == []


def test_drift_in_the_latest_decisions_shows_in_monitor_and_the_metrics(cli, logging, decider, monkeypatch):
    monkeypatch.setattr("decision.monitor.rows.LOG_WINDOW", 60)
    client = logging()
    for states, alarm in ((tickets(60), 0), (strangers(20), 1), (tickets(60, 100), 0)):
        send(client.url, states)
        decider.scorer.seen.clear()
        assert client.metric('decision_drift_alarm{question="team"}') == alarm
        assert (cli("monitor", LOG, *MODEL).exit_code, decider.scorer.seen) == (alarm, [])


def test_of_a_very_long_log_samples_come_from_all_of_it_and_the_latest_are_tested(cli, logging, monkeypatch):
    monkeypatch.setattr("decision.monitor.rows._MOST_LOGGED", 100)
    ids = send(logging().url, tickets(300))
    found = json.loads(cli("monitor", LOG, *MODEL, "--sample", 300, "--out", "s.csv", "--json").stdout)
    early, late = (len({row["id"] for row in read_table("s.csv")} & set(half)) for half in (ids[:150], ids[150:]))
    assert (found["rows"], found["drift"]["questions"][0]["rows"]) == (300, 300)
    assert 20 < min(early, late) <= max(early, late) < 80


def test_a_candidate_is_monitored_on_the_logged_states(cli, logging, decider):
    send(logging().url, tickets(30) + strangers(30))
    calibration_for(decider.scorer, temperatures={"choice": 0.9})
    result = cli("monitor", LOG, *MODEL)
    assert (result.exit_code, "asked again" in result.stderr, len(decider.scorer.seen)) == (1, True, 120)


def test_a_calibration_that_the_server_has_left_behind_is_pointed_out(cli, logging, decider):
    send(logging().url, tickets(30))
    with server_thread(Decider(decider.scorer), log=LogSettings(LOG, 30)) as later:
        send(later.url, strangers(7))
    result = cli("monitor", LOG, *MODEL)
    assert (result.exit_code, "its latest 7 decisions are left out" in result.stderr) == (0, True)


def test_only_outcomes_of_drawn_rows_are_an_audit(cli, logging):
    client = logging()
    ids = send(client.url, tickets(60))
    cli("monitor", LOG, *MODEL, "--sample", 20, "--out", "s.csv")
    drawn = read_table("s.csv")

    def report(keys):
        client.post("/v1/decisions/outcomes", json={"outcomes": [{"id": k, "labels": {"team": "none"}} for k in keys]})

    def audit(*arguments):
        found = json.loads(cli("monitor", LOG, *MODEL, "--json", *arguments).stdout)["audit"]
        assert [client.metric(f"decision_audit_{key}{AUDITED}") for key in ("alarm", "wrong")] == [
            found["alarm"],
            found["wrong"],
        ]
        return found["alarm"], found["labelled"], found["wrong"]

    report(set(ids) - {row["id"] for row in drawn})
    assert audit() == (False, 0, 0)
    report(row["id"] for row in drawn[:10])
    assert audit() == (True, 10, 10)
    lines = [json.dumps({**row, "team": row["state"].split()[-1]}) for row in drawn]
    Path("corrected.jsonl").write_text("\n".join(lines))
    assert audit("--audit", "corrected.jsonl") == audit() == (False, 20, 0)
    newer = send(client.url, tickets(9, 100))
    cli("monitor", LOG, *MODEL, "--sample", 9, "--out", "next.csv")
    assert {row["id"] for row in read_table("next.csv")} == set(newer)


def test_a_damaged_audit_record_leaves_the_other_metrics(logging):
    Path("c.audit.json").write_text("{")
    assert logging().metric("decision_monitor_failing") == 1


def test_a_file_that_is_no_log_is_left_alone(cli):
    query("CREATE TABLE mine (x)", "mine.db")
    Path("notes.txt").write_text("some words")
    for name in ("mine.db", "notes.txt"):
        before = Path(name).read_bytes()
        with pytest.raises(InputError, match="Name another file"):
            LogSettings(Path(name), 30).check()
        assert Path(name).read_bytes() == before
    assert "not a log of decision serve" in cli("eval", "mine.db").stderr
    assert "Add --log FILE" in cli("serve", "--no-log-states").stderr
