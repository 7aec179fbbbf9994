"""A trained folder holds a multi or an act whole, with a head for each part."""

import json
import random

import numpy as np
import pytest

from decision import load
from decision.train.linear import Sentences, fit_head
from decision.train.tag_scale import TagScale
from tests.support.encoders import tiny_embedder
from tests.support.training import TEAM, WORDS, tickets, write_sheet

TAGS = {"type": "multi", "criteria": [*WORDS, "unseen"], "objective": "exact"}


def train(cli, sheet, *flags):
    result = cli("train", *sheet, "--model", tiny_embedder(), "--out", "model", "--json", *flags)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def test_each_tag_gets_a_head_even_if_no_row_has_it(cli, caplog):
    draws = [random.Random(seed).sample(tickets(90), 2) for seed in range(80)]
    rows = [(" ".join(text for text, _ in pair), "; ".join(team for _, team in pair)) for pair in draws]
    found = train(cli, write_sheet(rows, header=("text", "tags"), questions={"tags": TAGS}), "--holdout", 0.25)
    assert "No training row has the tag 'tags.unseen'" in caplog.text
    micro = found["wholes"][0]["figures"]["micro_f1"]["value"]
    assert found["tags"]["tags"]["trained"]["micro_f1"] == pytest.approx(micro)
    assert micro > 0.85  # Selecting the three that occur gives 0.7.
    with load("model") as decider:
        answer = decider.decide("invoice refund charge invoice refund").answers["tags"]
    assert (answer.selected, answer.objective) == (("billing",), "exact")


def test_scaling_recovers_the_true_odds_and_leaves_a_rare_tag_alone():
    draw = np.random.default_rng(0)
    odds = draw.normal(-2, 3, 5000)
    labels, shrunk = (draw.logistic(size=5000) > odds).astype(np.intp), np.column_stack([odds / 2 - 1, 0 * odds])
    scale = TagScale.fit(shrunk, labels)
    assert (scale.slope, scale.offset) == pytest.approx((2, 2), abs=0.2)
    assert TagScale.fit(shrunk, (np.arange(5000) > 2).astype(np.intp)) == TagScale()

    states, sentences = (
        draw.normal(size=(40, 6)).astype(np.float32),
        Sentences(np.zeros((0, 6), np.float32), labels[:0]),
    )
    head = fit_head(states, labels[:40], 2, np.arange(40) / 40, 1, 30.0, sentences=sentences)
    assert scale.head(head).answer(states)[0] == pytest.approx(scale.logits(head.answer(states)[0]), abs=1e-4)


def test_an_acts_head_serves_other_costs_in_any_order(cli):
    act = {**TEAM, "type": "act", "costs": {"wrong": 10, "defer": 9}}
    train(cli, sheet := write_sheet(tickets(30), questions={"team": act}))
    assert load("model").decide("invoice refund charge").answers["team"].action == "billing"
    write_sheet(
        tickets(9, 1), questions={"team": {**act, "criteria": sorted(WORDS), "costs": {"wrong": 10, "defer": -1}}}
    )
    found = json.loads(cli("eval", *sheet, "--model", "model", "--json").stdout)
    assert (found["metrics"]["accuracy"], found["wholes"][0]["figures"]["mean_cost"]["value"]) == (1, -1)
