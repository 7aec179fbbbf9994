import json
from pathlib import Path

import pytest

from decision.core.requests import Request
from decision.runs.folder import read_run
from tests.support.encoders import tiny_embedder
from tests.support.person import QUESTIONS, TOPICS, save_rows, texts_of
from tests.support.tables import load_table, save_table

TRAIN = ("train", "sheet.csv", "--out", "router")


def hashes(texts):
    return {Request(text, {}).state_hash for text in texts}


def split():
    held = {case.state for case in read_run(Path("router/holdout")).cases}
    return held, set(json.loads(Path("router/training.json").read_text())["trained_on"])


@pytest.fixture
def run(cli):
    def run(*arguments, code=0):
        result = cli(*arguments)
        assert result.exit_code == code, result.output
        return result.stdout if "--json" in arguments else result.output

    Path("questions.json").write_text(json.dumps(QUESTIONS))
    save_table("sheet.csv", [["text", "Team"], *texts_of(TOPICS, 120).items()])
    first = ("--questions", "questions.json", "--model", tiny_embedder(), "--holdout", "0.5", "--seed", "3")
    run(*TRAIN, "--label", "Team", *first)
    return run


def test_reviewed_rows_teach_and_the_holdout_stays(run):
    held, taught = split()
    hard = texts_of({"refund": "late", "none": "card"}, 30)
    easy = [text for text in texts_of(TOPICS, 30, seed=1) if text not in dict(texts_of(TOPICS, 120))]
    save_table("new.csv", [["text", "topic"], *([text, ""] for text in (*hard, *easy)), [min(held).upper(), "refund"]])
    run("calibrate", "router/holdout", "--max-error", "0.2")
    run("batch", "new.csv", "--model", "router", "--max-error", "0.2", "--out", "reviewed.csv")
    rows = load_table("reviewed.csv")
    assert any(row["topic_source"] == "model" for row in rows if row["text"] in easy)
    save_rows("reviewed.csv", [row | {"topic_final": hard.get(row["text"], row["topic_final"])} for row in rows])

    assert "1 of the added rows are in the holdout" in run(*TRAIN, "--label", "Team", "--add", "reviewed.csv")
    assert split() == (held, taught | hashes(hard))
    late, card = (
        json.loads(run("ask", f"{word} " * 6 + "5", "--model", "router", "--json")) for word in ("late", "card")
    )
    assert (late["answers"]["topic"]["choice"], card["warnings"][0]["code"]) == ("refund", "unfamiliar")

    save_table("more.csv", [["text", "topic"], ["a late parcel", "delivery"]])
    assert "Give each earlier --add again" in run(*TRAIN, "--label", "Team", "--add", "more.csv", code=2)
    run(*TRAIN, "--label", "Team", "--add", "reviewed.csv", "--add", "more.csv")
    assert split() == (held, taught | hashes([*hard, "a late parcel"]))


def test_a_reviewed_label_replaces_the_earlier_one(run):
    held, taught = split()
    texts = [text for text, label in texts_of(TOPICS, 120).items() if label == "billing" and text not in held]
    save_table("reviewed.csv", [["text", "Team"], *([text, "refund"] for text in texts)])
    run(*TRAIN, "--label", "Team", "--add", "reviewed.csv")
    assert split() == (held, taught)
    assert json.loads(run("ask", texts[0], "--model", "router", "--json"))["answers"]["topic"]["choice"] == "refund"


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (
            [["text", "topic_final", "topic_source"], ["late", "refund", "model"]],
            "no row of r.csv has a person's label",
        ),
        (
            [["text", "topic", "topic_final", "topic_source"], ["late", "billing", "refund", "person"]],
            "r.csv:2: 'topic' and 'topic_final' hold different labels",
        ),
        ([["text", "topic"], ["late", "refnud"]], "r.csv:2: label 'refnud' is not an option"),
    ],
)
def test_a_file_that_cannot_teach_is_refused(run, table, message):
    before = split()
    save_table("r.csv", table)
    assert message in run(*TRAIN, "--label", "Team", "--add", "r.csv", code=2)
    assert split() == before


def test_the_holdouts_groups_are_not_forgotten(run):
    rows = [[text, label, f"c{at // 2}"] for at, (text, label) in enumerate(texts_of(TOPICS, 120).items())]
    save_table("sheet.csv", [["text", "topic", "who"], *rows])
    save_table("r.csv", [["text", "topic"], ["late", "refund"]])
    train = (*TRAIN, "--state-column", "text")
    run(*train, "--group-column", "who", "--model", "router", "--holdout", "0.5", "--overwrite")
    assert "Pass the same --group-column again" in run(*train, "--add", "r.csv", code=2)
    assert "r.csv has no column 'who'" in run(*train, "--add", "r.csv", "--group-column", "who")
    assert all(case.group for case in read_run(Path("router/holdout")).cases)
