from collections import Counter

import numpy as np
import pytest
from scipy.stats import binom

from decision import Choice
from decision.calibrate.thresholds import certify
from decision.core.requests import Request
from decision.datasets.cases import Case, Gold
from decision.train.labelled import LabelledCases, default_holdout, labelled_rows, labels_lacking, tasks_of
from decision.train.linear import folds
from tests.support.tables import read_table, save_table


def make_rows(labels, seed=0, options=3, group=lambda i: None, state=str):
    question = Choice(criteria=[f"o{n}" for n in range(options)])
    cases = [
        Case(str(i), f"x:{i}", Request(state(i), {"q": question}), {"q": Gold(label)}, group(i))
        for i, label in enumerate(labels)
    ]
    return LabelledCases(cases, seed)


def ids(rows):
    return {case.id for case in rows.cases}


def test_a_split_keeps_each_labels_share():
    held, rest = make_rows([0] * 160 + [1] * 30 + [2] * 10).split(60)
    counts = Counter(case.gold["q"].option for case in held.cases)
    assert (len(held), len(rest)) == (60, 140)
    assert all(abs(counts[label] - share) <= 1 for label, share in enumerate((48, 9, 3)))


def test_a_split_follows_the_seed_and_not_the_order_of_the_file():
    rows = make_rows([0, 1, 2] * 30)
    assert ids(rows.split(30)[0]) == ids(LabelledCases(rows.cases[::-1], 0).split(30)[0])
    assert ids(rows.split(30)[0]) != ids(LabelledCases(rows.cases, 1).split(30)[0])


@pytest.mark.parametrize("link", [{"group": lambda i: str(i // 4)}, {"state": lambda i: str(i // 4)}])
def test_a_groups_rows_and_repeated_states_stay_together(link):
    rows = make_rows([0, 1, 2] * 40, **link)
    family = np.arange(120) // 4
    held = rows.first(10)
    assert held.sum() == 40
    for one, other in [(held, ~held), *folds(rows.draw), *folds(rows.draw, 0.5)]:
        assert not set(family[one]) & set(family[other])


def test_folds_judge_each_row_once_and_thin_evenly():
    rows = make_rows([0, 1] * 50)
    assert (sum(judged for _, judged in folds(rows.draw)) == 1).all()
    assert all(fitted[::2].sum() == fitted[1::2].sum() == 10 for fitted, _ in folds(rows.draw, 0.25))


@pytest.mark.parametrize(
    ("count", "options", "held", "lacking"),
    [(200, 3, 0, 100), (300, 3, 150, 0), (500, 3, 250, 0), (2000, 3, 300, 0), (770, 77, 0, 150), (950, 77, 180, 0)],
)
def test_the_default_holdout_is_what_a_certificate_needs_if_the_labels_allow(count, options, held, lacking):
    (task,) = tasks_of(make_rows([i % options for i in range(count)], options=options))
    assert (round(default_holdout([task]) * count), labels_lacking(task)) == (held, lacking)


def test_the_question_with_the_most_labels_and_options_sets_the_holdout():
    small, main, wide = (
        tasks_of(make_rows([i % options for i in range(count)], options=options))[0]
        for count, options in ((400, 2), (3000, 2), (400, 77))
    )
    assert (default_holdout([small, main]), default_holdout([small, wide])) == (0.1, 0)


def test_the_full_holdout_usually_certifies_all_of_a_good_head():
    top = np.linspace(1, 0.5, 300)
    allowed = max(k for k in range(15) if (certify(top, np.arange(300) >= 300 - k, 0.05) or 1) < 0.5)
    assert binom.cdf(allowed, 300, 0.02) > 0.8


def test_labels_that_are_a_models_answers_teach_with_a_warning(tmp_path, caplog):
    table = [["text", "team_final", "team_source"], ["a b c", "sales", "model"], ["d e f", "billing", "person"]]
    dataset = read_table(save_table(tmp_path / "t.csv", table), labels={"team": "team_final"})
    assert len(labelled_rows(dataset, 0).cases) == 2
    assert "The labels of 1 of 2 rows are a model's answers" in caplog.text
