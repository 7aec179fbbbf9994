import pytest

from tests.support.scorers import KeywordScorer, use_scorer


@pytest.fixture
def scorer(monkeypatch, tmp_path):
    """Every model is this one, and the current folder is empty."""
    monkeypatch.chdir(tmp_path)
    return use_scorer(monkeypatch, KeywordScorer())
