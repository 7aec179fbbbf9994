"""``export-1`` is a tiny trained model as format 1 of ``decision export --int8`` wrote it. It is never edited."""

import json
from pathlib import Path

import pytest

from decision import load
from decision.core.requests import make_request

FOLDER = Path(__file__).with_name("export-1")


def test_it_gives_the_answers_that_it_gave_when_it_was_written():
    expected = json.loads((FOLDER / "expected.json").read_text(encoding="utf-8"))
    decider = load(FOLDER, max_error=0.05)
    for text, then in expected.items():
        (scored,) = decider.score([make_request(text, decider.questions)])
        now = decider.decide(text).answers["team"]
        assert (now.choice, now.reason) == (then["choice"], then["reason"])
        # On another CPU, a float's last bit can move an int8 number by a step.
        assert scored.scores["team"].logits == pytest.approx(then["logits"], abs=0.1)
    assert {each["reason"] for each in expected.values()} >= {None, "unfamiliar"}
