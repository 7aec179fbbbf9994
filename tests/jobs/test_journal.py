import sqlite3
import threading
from dataclasses import fields

import numpy as np
import pytest

from decision.core.answers import Notice
from decision.core.decider import Decider
from decision.core.requests import make_request
from decision.core.scores import Round, Scores
from decision.core.seams import Scored
from decision.jobs import scoring
from decision.jobs.journal import open_journal
from decision.jobs.scoring import Scoring
from decision.support.errors import InputError
from tests.support.scorers import KeywordScorer, described
from tests.support.tables import QUESTIONS


def test_a_result_comes_back_whole(tmp_path):
    wide = Scores(np.array([0.1, -2.0]), (Round(np.array([1.0, 2.0, 3.0]), (2, 1), np.array([1, 2])),), 0.001)
    scored = Scored({"q": wide}, 7, (Notice("code", "message"),), frozenset({"q"}), frozenset({"r"}))
    with open_journal(tmp_path / "j") as first:
        first.bind(KeywordScorer().provenance, "j", "")
        first.keep([("key", scored)])
    with open_journal(tmp_path / "j") as second:
        found = second.find("key")
        assert second.find("other") is None
    assert found.scores["q"].to_json() == wide.to_json()
    for field in fields(Scored)[1:]:
        assert getattr(scored, field.name) != field.default, "give a new field a value above, and store it"
        assert getattr(found, field.name) == getattr(scored, field.name)


@pytest.mark.parametrize(
    "scored",
    [
        Scored({"é": Scores(np.array([0.1, 1e-320, -1e300]), none=np.float64(0.3))}, 7),
        Scored({"null": Scores(np.array([0.0, -np.inf]))}, 7),
        Scored({"q": Scores(np.array([0.0, 1.0]))}, 7, (Notice("code", "half of a character: \ud83d"),)),
        Scored({"q": Scores(np.array([0.0, 1.0]))}, 7, (Notice("code", "whole ones: é😀"),)),
    ],
)
def test_every_number_and_message_is_kept_exactly(tmp_path, scored):
    with open_journal(tmp_path / "j") as journal:
        journal.keep([("key", scored)])
        found = journal.find("key")
    assert [(name, each.to_json()) for name, each in found.scores.items()] == [
        (name, each.to_json()) for name, each in scored.scores.items()
    ]
    assert found.warnings == scored.warnings


def test_a_file_that_is_not_our_journal_is_refused_and_left_alone(tmp_path):
    (tmp_path / "notes").write_text("my notes " * 100)
    other = sqlite3.connect(tmp_path / "database")
    other.execute("CREATE TABLE mine (a)")
    other.close()
    for path in (tmp_path / "notes", tmp_path / "database"):
        before = path.read_bytes()
        with pytest.raises(InputError, match="not a progress file"), open_journal(path):
            pass
        assert path.read_bytes() == before


def test_a_later_format_is_refused(tmp_path):
    with open_journal(tmp_path / "j") as ours:
        ours.bind(KeywordScorer().provenance, "j", "")
    later = sqlite3.connect(tmp_path / "j")
    later.execute("PRAGMA user_version = 2")
    later.close()
    with pytest.raises(InputError, match="format 2"), open_journal(tmp_path / "j"):
        pass


@pytest.mark.parametrize(("seconds_each", "largest"), [(10.0, 2), (0.5, 8), (0.001, 1024)])
def test_a_window_is_as_large_as_a_few_seconds_allow(monkeypatch, seconds_each, largest):
    scorer = KeywordScorer()
    monkeypatch.setattr(scoring, "monotonic", lambda: len(scorer.seen) * seconds_each)
    requests = [make_request(index, {"refund": QUESTIONS["refund"]}) for index in range(2000)]
    windows = list(Scoring(Decider(scorer), None).windows(requests, lambda request: request))
    assert max(map(len, windows)) == largest
    assert [request for window in windows for request, _ in window] == requests


def test_a_scorer_that_overlaps_has_two_windows_at_once_and_they_end_in_order(tmp_path):
    second_is_scored = threading.Event()

    class Waiting(KeywordScorer):
        def score(self, requests):
            if requests[0].state == "0":
                assert second_is_scored.wait(30)
            second_is_scored.set()
            return super().score(requests)

    requests = [make_request(str(n) + " yes" * (n % 5), {"refund": QUESTIONS["refund"]}) for n in range(300)]
    with open_journal(tmp_path / "j") as journal:
        job = Scoring(Decider(described(Waiting(), overlaps=True)), journal, at_hand=True)
        found = [each for window in job.windows(requests, lambda request: request) for each in window]
        assert all(journal.find(request.content_hash()) for request in requests)
    assert [(request, scored.input_tokens) for request, scored in found] == [
        (request, 1 + n % 5) for n, request in enumerate(requests)
    ]


def test_slow_requests_still_keep_every_worker_busy(monkeypatch):
    scorer = KeywordScorer()
    described(scorer, concurrency=8)
    monkeypatch.setattr(scoring, "monotonic", lambda: len(scorer.seen) * 10.0)
    requests = [make_request(index, {"refund": QUESTIONS["refund"]}) for index in range(24)]
    assert list(map(len, Scoring(Decider(scorer), None).windows(requests, lambda request: request))) == [8, 8, 8]
