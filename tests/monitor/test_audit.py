import json
from pathlib import Path

import openpyxl
import pytest

from decision.core.calibration import OptionThreshold, Threshold
from decision.core.wire_questions import parse_questions
from tests.support.monitoring import (
    MODEL,
    QUESTIONS,
    TEAMS,
    WaryScorer,
    calibration_for,
    read_table,
    tickets,
    write_table,
)
from tests.support.scorers import use_scorer


def right(row):
    return row["text"].split()[-1]


def wrong(row):
    return TEAMS[TEAMS.index(right(row)) - 1]


def filled(rows, label=right):
    return [{**row, "team": label(row)} for row in rows]


def counts(result):
    return result.exit_code, result.found["audit"]["labelled"], result.found["audit"]["wrong"]


@pytest.fixture
def sample(monitor):
    """Sixty drawn rows."""
    write_table("t.csv", [*tickets(150), "nothing to go by", "a parcel for billing"])
    assert monitor("t.csv", "--sample", 60, "--out", "s.csv").exit_code == 0
    return read_table("s.csv")


def test_samples_hold_automated_rows_once_and_hide_the_answers(cli, monitor, sample):
    cli("batch", "t.csv", "--questions", "q.json", "--out", "a.csv", "--max-error", 0.05, *MODEL)
    write_table("sorted.csv", read_table("a.csv")[::-1])
    result = monitor("sorted.csv", "--sample", 500, "--out", "rest.csv")
    rest = read_table("rest.csv")
    assert "only 90 had not" in result.stderr
    assert sorted(row["text"] for row in sample + rest) == sorted(tickets(150))
    assert {(*row, row["team"]) for row in rest} == {("text", "team", "decision_audit", "")}
    assert "was drawn before" in monitor("t.csv", "--sample", 5, "--out", "more.csv").stderr
    assert "ticket" not in Path("c.audit.json").read_text(encoding="utf-8")


def test_a_frequent_text_is_drawn_as_often_as_it_occurs(monitor):
    for week in range(2):
        write_table("t.csv", tickets(500, 500 * week) + ["thanks, billing"] * 500)
        monitor("t.csv", "--sample", 100, "--out", f"{week}.csv")
        assert 35 < sum(row["text"] == "thanks, billing" for row in read_table(f"{week}.csv")) < 65


def test_the_same_row_never_counts_twice(monitor, sample):
    labels = filled(sample[-2:], wrong) + filled(sample[:-2])
    write_table("s.csv", labels + labels[:2])
    assert [counts(monitor("t.csv", "--audit", "s.csv")) for _ in range(2)] == [(0, 60, 2)] * 2
    assert counts(monitor("t.csv")) == (0, 60, 2)


def test_the_order_and_dialect_of_the_file_do_not_matter(monitor, sample):
    labels = [{**row, "team": (wrong if at % 15 == 14 else right)(row)} for at, row in enumerate(sample)]
    plain = monitor("--audit", write_table("s.csv", labels), "--audit-record", Path("c.audit.json")).found["audit"]
    wrong_first = sorted(labels, key=lambda row: row["team"] == right(row))
    saved = [{"Decision Audit": r["decision_audit"].upper(), "Team": f" {r['team'].title()}"} for r in wrong_first]
    write_table("saved.txt", saved, "utf-16", delimiter=";")
    assert monitor("--audit", "saved.txt").found["audit"] == plain
    assert (plain["alarm"], plain["wrong"]) == (False, 4)


def test_labelling_the_wrong_rows_first_raises_no_false_alarm(monitor, sample):
    early = monitor("--audit", write_table("s.csv", filled(sample[14::15], wrong)))
    assert counts(early) == (3, 4, 4)
    assert (early.found["alarm"], early.found["audit"]["waiting"]) == (False, 56)
    rest = [{**row, "team": "" if at % 15 == 14 else right(row)} for at, row in enumerate(sample)]
    assert counts(monitor("--audit", write_table("s.csv", rest))) == (0, 60, 4)


def test_none_is_wrong_an_alarm_stays_and_a_correction_lifts_it(cli, monitor, sample):
    alarm = cli("monitor", "--audit", write_table("s.csv", filled(sample[:8], lambda _: "None")), *MODEL)
    assert alarm.exit_code == 1
    assert "8 of 8 labelled answers to 'team' are wrong" in alarm.stdout
    assert "Stop automating" in " ".join(alarm.stdout.split())
    assert counts(monitor("t.csv", "--audit", write_table("s.csv", filled(sample[8:])))) == (1, 60, 8)
    corrected = monitor("--audit", write_table("s.csv", filled(sample[:8])))
    assert (*counts(corrected), "8 of the labels replace" in corrected.stderr) == (0, 60, 0, True)


def test_only_drawn_rows_count(monitor, sample):
    picked = [{"text": text, "team": "none", "decision_audit": ""} for text in tickets(30, 500)]
    result = monitor("--audit", write_table("s.csv", filled(sample) + picked))
    assert (*counts(result), "s.csv:62: the row was not drawn" in result.stderr) == (0, 60, 0, True)
    own = monitor("--audit", write_table("own.csv", [{"text": "for sales", "team": "none"}]))
    assert (own.exit_code, "Only rows that --sample drew" in own.stderr) == (2, True)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda rows: [*rows[:5], {**rows[5], "team": "biling"}], "s.csv:7: label 'biling' is not an option"),
        (lambda rows: [*rows, {**rows[0], "team": "none"}], "s.csv:62: the same row has another label"),
        (lambda rows: [{"decision_audit": r["decision_audit"], "x": r["team"]} for r in rows], "no column 'team'"),
    ],
)
def test_a_faulty_file_changes_nothing(monitor, sample, spoil, message):
    before = Path("c.audit.json").read_bytes()
    result = monitor("--audit", write_table("s.csv", spoil(filled(sample))))
    assert (result.exit_code, message in result.stderr) == (2, True)
    assert Path("c.audit.json").read_bytes() == before


@pytest.mark.parametrize("change", ["model", "temperature"])
def test_a_new_model_or_calibration_starts_a_new_audit(monitor, scorer, sample, monkeypatch, change):
    assert monitor("--audit", write_table("s.csv", filled(sample, wrong))).exit_code == 1
    calibration_for(WaryScorer(device="cuda", model="moved"), fitted_on=["other"])
    assert monitor("--audit", "s.csv").exit_code == 1
    if change == "model":
        calibration_for(use_scorer(monkeypatch, WaryScorer(weights="1" * 32)))
    else:
        calibration_for(scorer, temperatures={"choice": 0.9})
    stale, fresh = monitor("--audit", "s.csv"), monitor("t.csv")
    assert (stale.exit_code, "drawn under another calibration or model" in stale.stderr) == (2, True)
    assert (fresh.exit_code, fresh.found["audit"], fresh.found["earlier_labels"]) == (0, None, 60)


def test_a_read_only_model_needs_another_place_for_the_record(monitor, monkeypatch):
    Path("own").mkdir()
    write_table("t.csv", tickets(60))
    monkeypatch.setattr("os.access", lambda path, mode, **_: Path(path) != Path.cwd() or not mode & 2)
    refused = monitor("t.csv", "--sample", 5, "--out", "own/s.csv")
    assert (refused.exit_code, "--audit-record FILE" in refused.stderr, [*Path("own").iterdir()]) == (2, True, [])
    assert monitor("t.csv").exit_code == 0
    elsewhere = "--audit-record", "own/audit.json"
    monitor("t.csv", "--sample", 5, "--out", "own/s.csv", *elsewhere)
    write_table("own/s.csv", filled(read_table("own/s.csv")))
    assert counts(monitor("--audit", "own/s.csv", *elsewhere)) == (0, 5, 0)


def test_a_sample_overwrites_nothing(monitor, sample):
    result = monitor("t.csv", "--sample", 5, "--out", "s.csv")
    assert (result.exit_code, read_table("s.csv")) == (2, sample)


@pytest.mark.parametrize("name", ["s.jsonl", "s.tsv"])
def test_every_format_of_sample_is_read_back(monitor, name):
    monitor(write_table("t.csv", [f"={text}" for text in tickets(30)]), "--sample", 7, "--out", name)
    result = monitor("--audit", name)
    assert (result.found["audit"]["waiting"], "has no label yet" in result.stderr) == (7, True)


def test_a_workbook_offers_the_options_and_gives_its_labels_back(monitor):
    monitor(write_table("t.csv", tickets(30)), "--sample", 7, "--out", "s.xlsx")
    book = openpyxl.load_workbook("s.xlsx")
    assert [word for (word,) in book["options"].values] == [*TEAMS, "none"]
    for at, (text, team, _) in enumerate(book.active.iter_rows(min_row=2)):
        team.value = "none" if at == 6 else text.value.split()[-1]
    book.save("s.xlsx")
    assert counts(monitor("--audit", "s.xlsx")) == (0, 7, 1)


def test_each_question_is_audited_under_its_own_promise(monitor, scorer):
    questions = {**QUESTIONS, "anger": {"type": "score", "criteria": ["calm", "cross", "wild"]}}
    team, anger = (each.fingerprint for each in parse_questions(questions).values())
    calibration_for(
        scorer,
        questions,
        thresholds=[Threshold(max_error=0.05, questions=[team, anger], min_probability=0.7, tolerance=1)],
        option_thresholds=[OptionThreshold(questions=[team], option="sales", min_precision=0.99, min_probability=0.7)],
    )
    rows = [{"id": at, "text": f"0 for {TEAMS[at % 2]}"} for at in range(40)]
    monitor(write_table("t.csv", rows), "--sample", 40, "--out", "s.csv", "--max-error", 0.05)
    labels = [{**row, "team": "billing", "anger": "cross" if int(row["id"]) else "wild"} for row in read_table("s.csv")]
    audit = monitor("--audit", write_table("s.csv", labels)).found["audit"]
    found = [tuple(map(each.get, ("question", "option", "limit", "labelled", "wrong"))) for each in audit["promises"]]
    assert found == [("team", None, 0.05, 40, 20), ("team", "sales", 0.01, 20, 20), ("anger", None, 0.05, 40, 1)]
    assert (audit["labelled"], {each["needed"] for each in audit["promises"]}) == (80, {60})
    assert json.dumps(audit, allow_nan=False)


def test_no_label_is_asked_for_an_answer_that_no_audited_promise_covers(monitor, scorer):
    team = [parse_questions(QUESTIONS)["team"].fingerprint]
    recall = OptionThreshold(questions=team, option="access", min_recall=0.9, min_probability=0.5)
    precision = OptionThreshold(questions=team, option="sales", min_precision=0.9, min_probability=0.5)
    calibration_for(scorer, option_thresholds=[recall])
    refused = monitor(write_table("t.csv", tickets(30)), "--sample", 30, "--out", "s.csv")
    assert (refused.exit_code, "An audit tests an error level or a precision" in refused.stderr) == (2, True)
    calibration_for(scorer, option_thresholds=[recall, precision])
    monitor("t.csv", "--sample", 30, "--out", "s.csv")
    assert [right(row) for row in read_table("s.csv")] == ["sales"] * 10
