"""``--method cluster``: heads from rows without labels."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from decision import api, load
from decision.core.encoding import unit
from decision.reports.clusters import cluster_findings
from decision.reports.training import training_document
from decision.runs.folder import read_run
from decision.support.errors import InputError
from decision.train.mixture import clustered_head
from decision.train.results import Clusters
from tests.support.encoders import tiny_classifier, tiny_embedder, tiny_plain_encoder
from tests.support.models import tiny_model
from tests.support.training import TEAM, WORDS, tickets, write_sheet

DESCRIBED = {**TEAM, "criteria": {team: " ".join(words) for team, words in WORDS.items()}}
STATE = "refund invoice charge refund"

pytestmark = pytest.mark.usefixtures("cli")


def world(seed, shares, offset=0.0):
    """Rows around true centres, and texts that point at those only roughly. ``offset`` is what all have in common."""
    random = np.random.default_rng(seed)
    centres, common = unit(random.normal(size=(len(shares), 64))), offset * unit(random.normal(size=64))
    texts = unit(centres + 1.2 * unit(random.normal(size=centres.shape))) + common
    labels = random.choice(len(shares), 3000, p=np.array(shares) / sum(shares))
    rows = centres[labels] + 2 * unit(random.normal(size=(3000, 64))) + common
    return unit(rows).astype(np.float32), unit(texts).astype(np.float32), labels


@pytest.mark.parametrize(
    ("shares", "offset"),
    [([1] * 12, 0), ([1] * 12, 6), ([1 / rank for rank in range(1, 13)], 0), ([1] * 4 + [0] * 8, 0)],
    ids=["even", "all-alike", "skewed", "absent-options"],
)
@pytest.mark.parametrize("seed", range(3))
def test_new_rows_are_answered_better_than_by_the_texts_alone(shares, offset, seed):
    rows, texts, labels = world(seed, shares, offset)
    logits, unfamiliar = clustered_head(rows[:1500], texts, np.linspace(0, 1, 1500, endpoint=False)).answer(rows[1500:])
    assert np.mean(logits.argmax(axis=1) == labels[1500:]) > np.mean((rows @ texts.T).argmax(axis=1) == labels) + 0.05
    assert 0.03 < unfamiliar.mean() < 0.13


def test_options_and_rows_that_are_all_alike_give_finite_logits():
    same = np.ones((40, 8), np.float32)
    assert np.isfinite(clustered_head(same, same[:3], np.linspace(0, 1, 40, endpoint=False)).answer(same)[0]).all()


def train(rows, questions=None, **options):
    sheet = write_sheet(rows, questions=questions or {"team": DESCRIBED})[0]
    options = {"out": "router", "model": tiny_embedder(), "method": "cluster", **options}
    return api.train(sheet, questions="questions.json", **options)


def unlabelled(rows):
    return [(text, "") for text, _ in rows]


def test_labels_copies_and_the_order_of_rows_shape_nothing():
    rows = tickets(100)
    train(unlabelled(rows[:60]), out="plain")
    wrong = [(text, "sales") for text, _ in rows[60:]]
    result = train([*wrong, *unlabelled(rows[:70])[::-1], *unlabelled(rows[:5])]).findings
    assert (result.training_rows, len(read_run(Path("router/holdout")).cases)) == (60, 40)
    one, other = (load(name).decide(STATE).answers["team"].probabilities for name in ("plain", "router"))
    assert one == pytest.approx(other, abs=1e-4)


def test_both_accuracies_are_those_that_eval_gives_on_the_labelled_rows():
    rows = tickets(100)
    (question,) = train([*unlabelled(rows[:60]), *rows[60:]]).findings.questions
    write_sheet(rows[60:], "held.csv", questions={"team": DESCRIBED})
    for model, accuracy in (("router", question.trained), (tiny_embedder(), question.zero_shot)):
        metrics = api.evaluate("held.csv", model=model, questions="questions.json").metrics
        assert (accuracy.n, accuracy.correct) == (40, metrics["correct"])
    assert sum(question.clusters.trained.values()) == sum(question.clusters.zero_shot.values()) == 60


def test_answers_are_uncalibrated_until_labels_calibrate_them_in_an_export_too():
    def warned(model):
        reordered = {**DESCRIBED, "criteria": dict(reversed(DESCRIBED["criteria"].items()))}
        responses = (load(model).decide(STATE, questions) for questions in (None, {"team": reordered}))
        return ["uncalibrated" in {warning.code for warning in each.warnings} for each in responses]

    rows = tickets(160)
    train([*unlabelled(rows[:60]), *rows[60:]])
    api.export("router", out="raw")
    assert warned("router") == warned("raw") == [True, True]
    ours, exported = (load(name).decide(STATE).answers["team"].probabilities for name in ("router", "raw"))
    assert exported == pytest.approx(ours, abs=1e-4)
    api.calibrate("router/holdout")
    api.export("router", out="calibrated")
    assert warned("router") == warned("calibrated") == [False, False]


def test_rows_that_it_learned_from_certify_nothing_once_labelled(cli):
    train(unlabelled(tickets(60)))
    result = cli("calibrate", write_sheet(tickets(60))[0], "--model", "router")
    assert result.exit_code == 2
    assert "not trained on" in result.stderr


def test_the_command_says_that_nothing_is_measured_and_names_each_question_left_out(cli):
    tags = {"type": "multi", "instructions": "What is wrong?", "criteria": ["late", "broken"]}
    questions = {"team": DESCRIBED, "urgent": {"type": "noul", "instructions": "Is it urgent?"}, "tags": tags}
    sheet = write_sheet([(text,) for text, _ in tickets(40)], header=("text",), questions=questions)
    result = cli("train", *sheet, "--model", tiny_embedder(), "--method", "cluster", "--out", "router")
    assert result.exit_code == 0, result.stderr
    assert "No label shows if that helps" in " ".join(result.stdout.split())
    assert "leaves out 'urgent', 'tags'." in result.stderr
    assert list(load("router").questions) == ["team"]
    assert json.loads(Path("router/report.json").read_text())["questions"][0]["trained"] is None


def test_accuracy_on_a_models_answers_is_called_agreement(cli):
    rows = tickets(100)
    rows = [*((text, "", "") for text, _ in rows[:60]), *((*row, "0.9") for row in rows[60:])]
    sheet = write_sheet(rows, header=("text", "team_answer", "team_probability"), questions={"team": DESCRIBED})
    flags = ["--state-column", "text", "--label", "team=team_answer", "--model", tiny_embedder(), "--method", "cluster"]
    result = cli("train", *sheet, *flags, "--out", "router")
    assert result.exit_code == 0, result.stderr
    assert "The labels of 40 of 40 rows are a model's answers" in result.stderr
    assert "40 of the 40 held-out rows are a model's answers, so accuracy is only" in " ".join(result.stdout.split())


def test_rows_that_neither_teach_nor_judge_are_counted(cli):
    rows = tickets(60)
    sheet = write_sheet([*unlabelled(rows), *unlabelled(rows[:3]), *rows[50:]], questions={"team": DESCRIBED})
    result = cli("train", *sheet, "--model", tiny_embedder(), "--method", "cluster", "--out", "router")
    assert "Skipped 13 of the rows" in result.stderr


def test_the_report_advises_only_what_this_method_can_do():
    rows = tickets(100)
    result = train([*unlabelled(rows[:60]), *rows[60:]]).findings
    no_gain = replace(result.questions[0], zero_shot=result.questions[0].trained)
    report = repr(training_document(replace(result, questions=(no_gain,))))
    assert "no gain: use the untrained model, or learn from the labels with --method head." in report
    assert "Label 150 or more." in report
    unmeasured = replace(no_gain, trained=None, zero_shot=None)
    assert "labelled rows" not in repr(training_document(replace(result, holdout=None, questions=(unmeasured,) * 2)))


def test_a_split_of_the_option_that_had_most_rows_is_a_warning():
    def texts(after):
        clusters = Clusters(20, {"spam": 90, "other": 10}, {"spam": after, "other": 100 - after})
        return [each.text for each in cluster_findings(clusters, is_measured=True) if each.tone == "warn"]

    assert texts(88) == texts(99) == []
    assert texts(70)[0].startswith("'spam' went from 90.0% of the rows to 70.0%.")


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        (tickets(40), [], "there are none"),
        ([(" ", "sales")] * 40, [], "every row's state is blank"),
        (unlabelled(tickets(29)) * 2, [], "29 distinct rows"),
        (unlabelled(tickets(40)), ["--holdout", 0.2], "Leave out --holdout"),
        (unlabelled(tickets(40)), ["--steps", 5], "--steps and --learning-rate"),
        (unlabelled(tickets(40)), ["--model", "auto"], "chooses by labels"),
        (unlabelled(tickets(40)), ["--model", tiny_plain_encoder], "no embedding model"),
        (unlabelled(tickets(40)), ["--model", tiny_classifier], "no embedding model"),
        (unlabelled(tickets(40)), ["--model", lambda: tiny_model("t5")], "no embedding model"),
        (unlabelled(tickets(40)), ["--method", "head"], "--method cluster needs no labels"),
    ],
)
def test_refusals(cli, rows, flags, message):
    flags = ["--model", tiny_embedder(), "--method", "cluster", *(each() if callable(each) else each for each in flags)]
    result = cli("train", *write_sheet(rows), "--out", "router", *flags)
    assert result.exit_code == 2
    assert message in " ".join(result.stderr.split())
    assert not Path("router/training.json").exists()


def test_added_labels_do_not_replace_clusters_unasked():
    rows = tickets(160)
    train(unlabelled(rows[:60]))
    before = Path("router/training.json").read_bytes()
    write_sheet(rows[140:], "more.csv")
    with pytest.raises(InputError, match=r"trained without labels.*--overwrite"):
        train(rows[:140], method="head", add="more.csv")
    assert Path("router/training.json").read_bytes() == before
