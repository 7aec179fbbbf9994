import json
from pathlib import Path

import pytest

from decision import api
from tests.support.monitoring import MODEL, QUESTIONS, calibration_for, strangers, tickets, write_table


def test_rows_like_the_calibrations_raise_no_alarm(monitor):
    result = monitor(write_table("t.csv", tickets(150)))
    assert result.exit_code == 0
    assert (result.found["alarm"], result.found["drift"]["findings"], result.found["audit"]) == (False, [], None)
    assert not Path("c.audit.json").exists()


def test_drift_exits_1_says_what_moved_and_names_the_remedy(cli, scorer):
    result = cli("monitor", write_table("t.csv", tickets(120) + strangers(30)), "--questions", "q.json", *MODEL)
    assert result.exit_code == 1
    assert "20% of the rows for 'team' are unlike the training rows, against 0% at calibration" in result.stdout
    assert "calibrate again" in " ".join(result.stdout.split())


def test_near_copies_raise_no_false_alarm(monitor):
    copies = ["Where is my parcel?", "where is  my PARCEL"] * 100
    result = monitor(write_table("t.csv", tickets(150) + copies))
    assert (result.exit_code, result.found["drift"]["questions"][0]["rows"]) == (0, 151)


@pytest.mark.parametrize("out", ["a.csv", "a.jsonl"])
def test_batch_warns_alike_and_its_output_is_monitored_from_its_saved_scores(cli, monitor, scorer, out):
    write_table("t.csv", tickets(120) + strangers(30))
    answered = cli("batch", "t.csv", "--questions", "q.json", "--out", out, "--json", *MODEL)
    scorer.seen.clear()
    findings = monitor(out).found["drift"]["findings"]
    assert answered.exit_code == 0
    assert json.loads(answered.stdout)["drift"] == [each["message"] for each in findings] != []
    assert findings[0]["message"] in answered.stderr
    assert scorer.seen == []


def test_another_models_answers_in_the_file_are_pointed_out(monitor):
    earlier = {"team_answer": "sales", "team_probability": 0.9, "decision_error": ""}
    result = monitor(write_table("a.csv", [{"text": text, **earlier} for text in tickets(60)]))
    assert result.exit_code == 0
    assert "in 40 of 60 rows, the file has another answer" in result.stderr


def test_what_cannot_be_tested_is_never_called_free_of_drift(cli, monitor, scorer):
    few = cli("monitor", write_table("t.csv", strangers(10)), "--questions", "q.json", *MODEL)
    assert "not tested for drift: it has 10 distinct rows" in few.stdout
    assert "No drift" not in few.stdout
    failing = monitor(write_table("t.csv", [f"FAIL {n}" for n in range(30)] + tickets(25)))
    assert (failing.exit_code, "30 of 55 rows failed" in failing.stderr) == (4, True)
    Path("q.json").write_text(json.dumps({"team": {**QUESTIONS["team"], "instructions": "Who?"}}))
    reworded = monitor(write_table("t.csv", tickets(60)))
    assert (reworded.exit_code, "no drift reference for 'team'" in reworded.stderr) == (2, True)


def test_a_calibration_of_format_1_gets_the_remedy_and_can_still_be_audited(monitor, scorer):
    calibration_for(scorer, format=1, drift_reference={})
    result = monitor(write_table("t.csv", tickets(60)))
    assert (result.exit_code, "has no drift reference" in result.stderr) == (2, True)
    assert "Run decision calibrate again" in result.stderr
    calibration_for(scorer, drift_reference={}, why_uncertified="it knows one sheet. Add --new-rows.")
    assert "no drift reference: it knows one sheet" in monitor("t.csv").stderr
    drawing = monitor("t.csv", "--sample", 5, "--out", "s.csv")
    assert (drawing.exit_code, drawing.found["drawn"], "drift is not tested" in drawing.stderr) == (0, 5, True)


def test_the_report_follows_the_dates_and_groups_unfamiliar_rows(scorer):
    texts = tickets(200) + [f"<b>{text}" for text in strangers(60)]
    rows = [{"Created at": f"2026-03-{1 + at // 10:02}", "text": text} for at, text in enumerate(texts)]
    options = {"model": "keywords", "calibration": "c.json", "questions": "q.json", "report": "r.html"}
    result = api.monitor(write_table("t.csv", rows[::-1]), **options)
    page = Path("r.html").read_text(encoding="utf-8")
    assert result.findings.alarm
    assert 0 < page.index("2026-03-01") < page.index("2026-03-20")
    assert "30 rows: arrived, depot, parcel" in page
    assert "30 rows: olives, order, pizza, tonight" in page
    assert "&lt;b&gt;my parcel" in page
