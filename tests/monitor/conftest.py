import json

import pytest

from tests.support.monitoring import MODEL, WaryScorer, calibration_for
from tests.support.scorers import use_scorer


@pytest.fixture
def scorer(cli, monkeypatch):
    scorer = use_scorer(monkeypatch, WaryScorer())
    calibration_for(scorer)
    return scorer


@pytest.fixture
def monitor(cli, scorer):
    """Runs ``decision monitor ... --json``. The result also has ``found``, which is what it printed."""

    def run(*arguments):
        result = cli("monitor", *arguments, *MODEL, "--questions", "q.json", "--json")
        result.found = json.loads(result.stdout or "null")
        return result

    return run
