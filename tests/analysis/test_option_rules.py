"""Precision, recall, macro F1 and the ordinal metrics, against scikit-learn."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics

from decision import Choice, Score
from decision.analysis.confusion import macro_f1_interval
from decision.analysis.metrics import metrics_of
from decision.analysis.outcomes import outcomes_of
from decision.runs.folder import write_run
from tests.support.runs import calibrated_logits, run_from_logits

LOGITS, GOLD = calibrated_logits(300, 4)
ANSWERS = LOGITS.argmax(axis=1)
TEAM = Choice(criteria=["a", "b=c", "d:e", "f"])


def gate(cli, *flags, logits=LOGITS, **settings):
    write_run(run_from_logits(logits, GOLD, question=TEAM, **settings), Path("run"))
    result = cli("gate", "run", "--json", *flags)
    return result.exit_code, json.loads(result.stdout)["rules"] if result.stdout else result.stderr


def test_the_rules_measure_what_scikit_learn_does_from_flags_and_from_a_file(cli):
    Path("rules.toml").write_text('min_precision = ["team=a:0.1", "team=b=c:0.99"]\nmin_recall = "team=d:e:0.1"')
    code, rules = gate(cli, "--rules", "rules.toml", "--min-precision", "team=b=c:0.2", "--min-macro-f1", 0.1)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(GOLD, ANSWERS)
    expected = {"team=a": precision[0], "team=d:e": recall[2], "team=b=c": precision[1], None: f1.mean()}
    assert code == 0
    assert {each["option"]: each["value"] for each in rules} == pytest.approx(expected)
    assert all(each["interval"][0] < each["value"] < each["interval"][1] for each in rules)


@pytest.mark.parametrize(
    ("flags", "settings", "code"),
    [
        (["--min-recall", "team=a:0.95"], {}, 1),
        (["--min-macro-f1", 0.65, "--confidence-level", 0.95], {}, 3),
        (["--min-precision", "team=a:0"], {"logits": LOGITS - [99, 0, 0, 0]}, 3),
        (["--min-precision", "team=a:0.1"], {"failed": range(100)}, 3),
        (["--min-recall", "team=a:0.5"], {"failed": range(200)}, 1),
        (["--min-recall", "team=x:0.5"], {}, 2),
    ],
)
def test_no_rule_passes_without_evidence(cli, flags, settings, code):
    assert gate(cli, *flags, **settings)[0] == code


def test_a_rule_about_an_option_skips_the_slices_that_lack_its_question(cli):
    run = run_from_logits(LOGITS, GOLD, question=TEAM)
    blocks = (*run.blocks, replace(run.blocks[0], name="other", question=Choice(criteria=list("wxyz"))))
    write_run(replace(run, info=run.info.model_copy(update={"expected": 600}), blocks=blocks), Path("run"))
    words = ["gate", "run", "--json", "--min-recall", "team=a:0.1", "--slice"]
    assert [each["slice"] for each in json.loads(cli(*words, "question").stdout)["rules"]] == ["question=team"]
    assert cli(*words, "question=other").exit_code == 2


def test_macro_f1s_interval_covers_with_a_rare_option_and_copies():
    logits, gold = calibrated_logits(5000, 3, spread=4)
    logits[:, 0], gold[gold == 0] = (
        np.where(np.arange(5000) % 10, -99, logits[:, 0]),
        logits[gold == 0, 1:].argmax(1) + 1,
    )
    gold[(logits.argmax(axis=1) == 0) & (np.arange(5000) % 70 > 0)] = 0
    whole, truth = outcomes_of(run_from_logits(logits, gold)), metrics.f1_score(gold, logits.argmax(1), average="macro")
    samples = (whole.take(np.random.default_rng(seed).choice(5000, 150).repeat(3)) for seed in range(200))
    assert np.mean([low <= truth <= high for low, high in (macro_f1_interval([s], 0.95) for s in samples)]) >= 0.95


def test_the_ordinal_metrics():
    found = metrics_of(outcomes_of(run_from_logits(LOGITS, GOLD, question=Score(criteria=list("abcd")))))
    assert found.score_within_one == np.mean(abs(ANSWERS - GOLD) <= 1)
    assert found.score_kappa == pytest.approx(metrics.cohen_kappa_score(GOLD, ANSWERS, weights="quadratic"))
    unordered = metrics_of(outcomes_of(run_from_logits(LOGITS, GOLD)))
    assert (unordered.score_within_one, unordered.score_kappa) == (None, None)
