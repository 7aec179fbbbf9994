"""``compound-1`` is a run and a calibration, from ``scripts.compound_fixtures``. It is never edited."""

import json
import shutil
from pathlib import Path

import pytest

from decision import load
from tests.support.scorers import MixedScorer, use_scorer


@pytest.fixture(autouse=True)
def _stored(cli):
    shutil.copytree(Path(__file__).with_name("compound-1"), ".", dirs_exist_ok=True)


def test_the_run_keeps_its_rules_costs_and_rankings(cli):
    limits = "--min-micro-f1", 0, "--min-mrr", 0, "--max-mean-cost", 9
    found = [each["value"] for each in json.loads(cli("gate", "run", *limits, "--json").stdout)["rules"]]
    assert found == pytest.approx([0.8, 3.5 / 4, 12 / 4])


def test_the_threshold_of_the_whole_set_still_applies(monkeypatch):
    use_scorer(monkeypatch, MixedScorer())
    questions = json.loads(Path("q.json").read_text())
    answers = load("any", calibration="c.json", max_error=0.99).decide("late: 0.99 broken: 0.01", questions).answers
    assert (answers["tags"].selected, answers["tags"].automate) == (("late",), True)
