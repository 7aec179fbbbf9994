from decision.analysis.metrics import metrics_of
from decision.analysis.outcomes import outcomes_of
from decision.core.decider import Decider
from decision.core.requests import make_request
from decision.datasets.cases import Case, Gold
from decision.evaluate.job import evaluate_cases
from decision.jobs.journal import open_journal
from decision.runs.run import Source
from tests.support.scorers import KeywordScorer

QUESTIONS = {"team": {"criteria": ["billing", "sales"]}, "angry": {"type": "noul"}}
SOURCE = Source(name="tickets")


def cases_of(states):
    return [Case(str(at), "x", make_request(state, QUESTIONS), {"team": Gold(1)}) for at, state in enumerate(states)]


def test_every_case_is_scored_once_and_stays_in_its_place():
    states = [f"{'sales' if at % 3 else 'billing'} {at}" for at in range(99)] + ["FAIL"]
    scorer = KeywordScorer()
    run = evaluate_cases(Decider(scorer), cases_of(states), SOURCE, timed=5)
    assert sorted(request.state for request in scorer.seen) == sorted(states)
    assert run.blocks[0].scores.logits[:99].argmax(axis=1).tolist() == [int(at % 3 > 0) for at in range(99)]
    found = metrics_of(outcomes_of(run))
    assert (run.complete, run.size, found.n, found.correct, found.failed) == (True, 200, 100, 66, 1)
    assert (run.info.timings.requests, len(run.info.timings.latencies_ms)) == (99, 5)


def test_a_resumed_evaluation_keeps_its_latencies_until_its_scores_are_forgotten(tmp_path):
    cases = cases_of([f"sales {at}" for at in range(40)])

    def latencies():
        return evaluate_cases(
            Decider(KeywordScorer()), cases, SOURCE, journal=journal, timed=5
        ).info.timings.latencies_ms

    with open_journal(tmp_path / "progress") as journal:
        journal.bind(KeywordScorer().provenance, "", "")
        first = latencies()
        assert len(first) == 5
        assert latencies() == first
        journal.forget_scores()
        assert latencies() != first


def test_copies_and_rows_scored_before_give_way_to_requests_that_can_be_timed(tmp_path):
    cases = cases_of(["sales"] * 90 + [f"sales {at}" for at in range(10)])
    with open_journal(tmp_path / "progress") as journal:
        journal.bind(KeywordScorer().provenance, "", "")
        evaluate_cases(Decider(KeywordScorer()), cases[:92], SOURCE, journal=journal)
        run = evaluate_cases(Decider(KeywordScorer()), cases, SOURCE, journal=journal, timed=5)
    assert len(run.info.timings.latencies_ms) == 5
