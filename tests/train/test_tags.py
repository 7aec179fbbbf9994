"""A trained folder holds a multi or an act whole, with a head for each part."""

import json
import random

import pytest

from decision import load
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


def test_an_acts_head_serves_other_costs_in_any_order(cli):
    act = {**TEAM, "type": "act", "costs": {"wrong": 10, "defer": 9}}
    train(cli, sheet := write_sheet(tickets(30), questions={"team": act}))
    assert load("model").decide("invoice refund charge").answers["team"].action == "billing"
    write_sheet(
        tickets(9, 1), questions={"team": {**act, "criteria": sorted(WORDS), "costs": {"wrong": 10, "defer": -1}}}
    )
    found = json.loads(cli("eval", *sheet, "--model", "model", "--json").stdout)
    assert (found["metrics"]["accuracy"], found["wholes"][0]["figures"]["mean_cost"]["value"]) == (1, -1)
