import json
import shutil
from pathlib import Path

import pytest

from decision.label import models
from decision.loading import plan as planning
from decision.loading.engines import local
from tests.support.encoders import tiny_embedder
from tests.support.models import tiny_model
from tests.support.person import QUESTIONS, TOPICS, Person, save_rows, texts_of
from tests.support.scorers import KeywordScorer, engine_of
from tests.support.tables import load_table, save_table


def batch(cli, texts, model="work"):
    save_table("new.csv", [["text"], *([text] for text in texts)])
    result = cli("batch", "new.csv", "--model", model, "--max-error", "0.1", "--out", "answers.csv", "--overwrite")
    assert result.exit_code == 0, result.output
    return load_table("answers.csv"), result.output


def test_from_no_labels_to_a_finished_sheet_and_a_certified_model(cli, person):
    first = person.run()
    assert [first[key] for key in ("stage", "finished", "rows", "labelled", "automated")] == ["teach", None, 400, 0, 0]
    texts, handed = list(person.truth), load_table(first["to_label"])
    assert list(handed[0]) == ["id", "text", "decision_row", "topic"]
    assert all(row["text"] == texts[int(row["decision_row"]) - 1] and not row["topic"] for row in handed)
    assert person.run() == first

    rows = person.finish()
    assert [row["text"] for row in rows] == texts
    assert list(rows[0]) == ["id", "text", "topic_final", "topic_source"]
    assert person.errors(rows, "person") == (0, len(person.asked))
    assert person.errors(rows, "model") == (0, 400 - len(person.asked))
    assert len(person.asked) == person.asked.total() == person.status["labelled"] < 200
    assert (person.status["to_label"], person.status["automated"]) == (None, 400 - len(person.asked))
    assert "At most 10% of the model&#39;s answers in this sheet" in Path("work/report.html").read_text()

    fresh = texts_of(TOPICS, 50, seed=1)
    answered, said = batch(cli, fresh)
    assert {row["topic_reason"] for row in answered} == {"uncertified"}
    assert "--new-rows" in said

    person.finish("--new-rows")
    assert person.run()["new_rows"]["topic"] > 0.5
    Path("moved").mkdir()
    for name in ("training.json", "heads.safetensors", "calibration.json"):
        shutil.copy(Path("work", name), "moved")
    automated = [row for row in batch(cli, fresh, "moved")[0] if row["topic_automate"] == "true"]
    assert len(automated) > 25
    assert all(row["topic_answer"] == fresh[row["text"]] for row in automated)
    trained_on = json.loads(Path("work/training.json").read_text())["trained_on"]
    assert set(trained_on).isdisjoint(json.loads(Path("work/calibration.json").read_text())["fitted_on"])


def test_later_rounds_load_no_model_and_a_finished_folder_is_left_alone(person, monkeypatch):
    person.run()
    person.fill()
    with monkeypatch.context() as patch:
        patch.delattr(local, "plan_in_torch")
        assert person.run()["labelled"] == len(person.asked)
    person.finish()
    status, stamps = person.status, {each: each.stat().st_mtime_ns for each in Path("work").glob("[fht]*.*")}
    monkeypatch.delattr(local, "plan_in_torch")
    assert person.run() == status
    assert stamps == {each: each.stat().st_mtime_ns for each in Path("work").glob("[fht]*.*")}


def test_several_questions_and_tags_share_the_rows(cli):
    words = {"billing": "charged", "delivery": "parcel", "refund": "twice"}
    tags = {"billing": "money", "delivery": "none", "refund": "money; angry"}
    truth = {
        text: {"topic": label, "post": "yes" if label == "delivery" else "no", "tags": tags[label]}
        | {"level": "high" if label == "refund" else "low"}
        for text, label in texts_of(words, 400).items()
    }
    questions = QUESTIONS | {
        "post": {"type": "noul", "instructions": "About the post?"},
        "level": {"type": "score", "instructions": "How bad?", "criteria": ["low", "high"]},
        "tags": {"type": "multi", "instructions": "Which?", "criteria": ["money", "angry", "rare"]},
    }
    person = Person(cli, truth, questions=questions)
    rows = person.finish("--new-rows")
    assert person.errors(rows, "person") == (0, 4 * len(person.asked))
    assert person.errors(rows, "model") == (0, 4 * (400 - len(person.asked)))
    assert len(person.asked) == person.asked.total() < 250
    assert all(share > 0.5 for share in person.status["new_rows"].values())
    answered = batch(cli, fresh := texts_of(words, 30, seed=1))[0]
    assert sum(row["tags_automate"] == "true" for row in answered) > 15
    assert all(
        set(row["tags_answer"].split("; ")) == {"money", "angry"} for row in answered if fresh[row["text"]] == "refund"
    )


def test_copies_are_labelled_once_and_the_sheets_own_labels_win(person):
    texts = list(person.truth)
    own = {text: person.truth[text] for text in texts[:40]} | {texts[0]: "none", texts[1]: "NONE"}
    table = [[text, own.get(text, "")] for text in texts] + [[texts[50], ""]] * 100 + [[f" {texts[2]}\n", ""]]
    save_table("sheet.csv", [["text", "topic"], *table])
    assert person.run()["labelled"] == 41
    rows = person.finish()
    assert person.asked[texts[50]] == 1
    assert person.asked.keys().isdisjoint(own)
    assert [(row["topic_final"], row["topic_source"]) for row in rows[:2]] == [("none", "person")] * 2
    assert {(row["topic_final"], row["topic_source"]) for row in rows[400:500]} == {(person.truth[texts[50]], "person")}
    assert (rows[-1]["topic"], rows[-1]["topic_final"]) == ("", own[texts[2]])


def test_none_teaches_and_a_new_option_asks_for_those_rows_again(cli):
    person = Person(cli, texts_of(TOPICS | {"none": "card"}, 400))
    rows = person.finish("--new-rows")
    strays = [row for row in rows if "card" in row["text"]]
    assert {(row["topic_final"], row["topic_source"]) for row in strays} == {("none", "person"), ("none", "model")}
    assert {row["topic_automate"] for row in batch(cli, texts_of({"none": "card"}, 30, seed=1))[0]} == {"false"}

    person.ask({"topic": QUESTIONS["topic"] | {"criteria": ["cards", *TOPICS]}})
    person.truth = {text: label.replace("none", "cards") for text, label in person.truth.items()}
    assert person.run()["finished"] is None
    assert not Path("work/finished.csv").exists()
    rows = person.finish()
    assert person.errors(rows, "person")[0] == person.errors(rows, "model")[0] == 0


def test_a_sheet_too_small_for_an_audit_is_labelled_whole(cli):
    person = Person(cli, texts_of(TOPICS, 8) | {"": "none"})
    assert person.errors(person.finish(), "person") == (0, 9)
    assert "too few labels to train" in Path("work/report.md").read_text()


def test_labels_that_look_wrong_get_a_second_look(person):
    texts = list(person.truth)
    wrong = {text: "billing" if person.truth[text] != "billing" else "refund" for text in texts[:12]}
    own = {text: person.truth[text] for text in texts[:200]} | wrong
    save_table("sheet.csv", [["text", "topic"], *([text, own.get(text, "")] for text in texts)])
    doubted = load_table(path := person.run()["second_look"])
    assert len(doubted) >= 6
    assert all(
        row["topic"] == wrong[row["text"]] and row["topic_suggested"] == person.truth[row["text"]] for row in doubted
    )
    person.fill(path, lambda rows: rows[1:])
    finals = {row["text"]: row["topic_final"] for row in person.finish()}
    assert [finals[row["text"]] == row["topic_suggested"] for row in doubted] == [False] + [True] * (len(doubted) - 1)


@pytest.mark.parametrize("teacher", ["right", "wrong"])
def test_a_teachers_labels_teach_and_never_certify(cli, monkeypatch, teacher):
    """The keyword scorer answers with the option that a text names, or else the first."""
    words = {"billing": "billing", "delivery": "delivery", "refund": "refund" if teacher == "right" else "twice"}
    person, scorer = Person(cli, texts_of(words, 600)), KeywordScorer()
    monkeypatch.setattr(planning, "engine_for", lambda options: engine_of(scorer))
    assert person.run("--teacher", "keywords")["stage"] == "audit"
    assert (person.status["labelled"], person.status["model_labelled"]) == (0, len(scorer.seen))
    assert "billing" not in {row["topic"] for row in load_table(person.status["to_label"])}
    rows = person.finish("--teacher", "keywords")
    assert 50 <= len(scorer.seen) == len({each.state for each in scorer.seen}) <= 150
    assert person.errors(rows, "person") == (0, len(person.asked))
    wrong, automated = person.errors(rows, "model")
    assert wrong <= 0.1 * automated
    assert automated > (420 if teacher == "right" else 250)
    assert "model-labelled, by keywords" in Path("work/report.md").read_text()


def test_auto_takes_the_fastest_candidate_that_is_about_the_best(person, monkeypatch, tmp_path):
    blind = shutil.copytree(tiny_embedder(), tmp_path / "blind")
    tokenizer = json.loads((blind / "tokenizer.json").read_text())
    tokenizer["normalizer"] = {"type": "Replace", "pattern": {"Regex": "[a-z]+"}, "content": "the"}
    (blind / "tokenizer.json").write_text(json.dumps(tokenizer))
    twin = shutil.copytree(tiny_embedder(), tmp_path / "twin")
    candidates = [str(each) for each in (blind, tmp_path / "absent", tiny_embedder(), twin)]
    monkeypatch.setattr(models, "CANDIDATES", candidates)
    assert person.run("--model", "auto")["model"] == candidates[0]
    person.fill()
    while not any(each["accuracy"] for each in person.run("--model", "auto")["candidates"]):
        person.fill()
    assert person.status["model"] == candidates[2]
    assert [each["model"] for each in person.status["candidates"] if each["accuracy"] is None] == [candidates[1]]


def test_a_language_model_reads_the_sheet_too(person):
    rows = person.finish("--model", tiny_model(), "--precision", "float32")
    wrong, automated = person.errors(rows, "model")
    assert wrong <= 0.1 * automated
    assert Path("work/heads.safetensors").exists()


def test_rows_that_are_added_later_are_not_covered_by_the_earlier_audit(person):
    kept = next(row["text"] for row in person.finish() if row["topic_source"] == "model")
    added = texts_of({"refund": "parcel"}, 30, seed=3)
    added = {text: label for text, label in added.items() if text not in person.truth}
    person.truth |= added
    rows = [*load_table("sheet.csv"), *({"id": "", "text": text} for text in (*added, kept))]
    save_rows("sheet.csv", rows[::-1])
    rows = person.finish()
    assert {row["topic_source"] for row in rows if row["text"] in (*added, kept)} == {"person"}
    assert person.asked.total() == len(person.asked)
    assert Path("work/earlier/finished-1.csv").exists()


@pytest.mark.parametrize(
    ("question", "flags", "message"),
    [
        (
            {"type": "rank", "instructions": "Is {candidate} best?", "candidates": ["a", "b"]},
            (),
            "takes no rank question",
        ),
        (QUESTIONS["topic"] | {"none_check": True}, (), "the answer none is always possible"),
        (QUESTIONS["topic"], ("--max-error", "5"), "a fraction such as 0.05"),
        (QUESTIONS["topic"], ("--port", "80"), "Add --open"),
        (QUESTIONS["topic"], ("--cascade-to", "x"), "a second model is the --teacher"),
    ],
)
def test_refusals_come_before_a_model_loads(cli, person, monkeypatch, question, flags, message):
    monkeypatch.delattr(local, "plan_in_torch")
    person.ask({"topic": question})
    result = cli(*person.command(*flags))
    assert (result.exit_code, message in result.stderr, Path("work").exists()) == (2, True, False), result.stderr


def test_a_folder_belongs_to_one_sheet_and_one_seed(cli, person):
    def refusal(*flags):
        result = cli(*person.command(*flags))
        assert result.exit_code == 2
        return result.stderr

    Path("work").mkdir()
    Path("work/report.html").write_text("mine")
    assert "no labelling wrote it" in refusal()
    Path("work/report.html").unlink()
    handed = person.run()["to_label"]
    assert "began with --seed 0" in refusal("--seed", "1")
    assert "was made with 'text'" in refusal("--state-column", "id")
    save_table("sheet.csv", [["id", "text"], ["1", "another sheet altogether"]])
    assert "the labelling of another sheet" in refusal()
    person.sheet = handed
    assert "Name the original sheet" in refusal()
