"""Stores a run and a calibration of a multi, an act and a rank, for later releases to be tested against.

Run it from the project's root: python -m scripts.compound_fixtures
"""

import contextlib
import json
from pathlib import Path

import pytest

from decision import api
from tests.support.scorers import MixedScorer, use_scorer

FOLDER = Path(__file__).parents[1] / "tests/compatibility/compound-1"
QUESTIONS = {
    "tags": {"type": "multi", "criteria": ["late", "broken"], "threshold": 0.7, "exclusive": ["broken"]},
    "claim": {"type": "act", "instructions": 'Is it "valid"?', "costs": {"wrong": 10, "defer": 2}},
    "best": {"type": "rank", "instructions": "Does {candidate} help?", "candidates": ["0.2", "0.9"], "top": 0},
}
ROWS = [
    {"text": "one late: 0.9 broken: 0.1 valid: 0.9", "tags": "late", "claim": "yes", "best": "1"},
    {"text": "two late: 0.6 broken: 0.1 valid: 0.6", "tags": "none", "claim": "yes", "best": "0"},
    {"text": "three late: 0.8 broken: 0.9 valid: 0.1", "tags": "broken", "claim": "no", "best": "1"},
    {"text": "four late: 0.1 broken: 0.2 valid: 0.9", "tags": "late", "claim": "no", "best": "1"},
]

if __name__ == "__main__":
    FOLDER.mkdir()  # Fails once it has its fixtures, so that none is written again by mistake.
    with contextlib.chdir(FOLDER), pytest.MonkeyPatch.context() as patch:
        use_scorer(patch, MixedScorer())
        Path("q.json").write_text(json.dumps(QUESTIONS) + "\n", encoding="utf-8")
        Path("in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in ROWS), encoding="utf-8")
        api.evaluate("in.jsonl", questions="q.json", out="run")
        api.calibrate("run", max_error=0.99, out="c.json")
        for derived in [*Path().rglob("report.*"), *Path().rglob("*.html")]:
            derived.unlink(missing_ok=True)
