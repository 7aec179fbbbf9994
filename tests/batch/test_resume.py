"""However often a job is stopped, and however its input changes meanwhile, it ends as an unbroken one would."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from decision.batch.job import run_batch
from decision.datasets.dataset import read_dataset
from decision.datasets.options import DataOptions
from decision.evaluate.evaluation import Destination, evaluate_model
from decision.evaluate.selection import select_cases
from tests.support.scorers import KeywordScorer, planned
from tests.support.tables import QUESTIONS, load_table, save, save_table

TEAMS = QUESTIONS["team"]["criteria"]
# Each sitting's rows, by number, and the calls to the model that it gets through before it is stopped.
ROWS = st.lists(st.integers(0, 19), min_size=1, max_size=30)
SITTINGS = st.lists(st.tuples(ROWS, st.integers(0, 3)), min_size=1, max_size=3)


class Stoppable(KeywordScorer):
    calls = None

    def score(self, requests):
        if self.calls == 0:
            raise KeyboardInterrupt
        self.calls = self.calls and self.calls - 1
        return super().score(requests)


def batch(source, out, options, scorer):
    run_batch(str(source), str(out), options, planned(scorer))
    return load_table(out)


def evaluate(source, out, options, scorer):
    selection = select_cases(read_dataset(str(source), options))
    evaluate_model(planned(scorer), selection, Destination(out))
    return (out / "decisions.jsonl").read_text()


@pytest.mark.parametrize(("job", "out"), [(batch, "o.csv"), (batch, "o.jsonl"), (batch, "o.parquet"), (evaluate, "o")])
@settings(max_examples=25)
@given(sittings=SITTINGS, last=ROWS)
def test_a_resumed_job_equals_an_unbroken_one_and_repeats_no_saved_answer(tmp_path_factory, job, out, sittings, last):
    folder, scorer = tmp_path_factory.mktemp("resume"), Stoppable()
    options = DataOptions(questions=str(save(folder / "q.json", json.dumps(QUESTIONS))))

    def table(numbers):
        rows = [[f"t{at}", f"{n} {TEAMS[n % 3]}{' FAIL' * (n == 0)}", TEAMS[n % 2]] for at, n in enumerate(numbers)]
        return save_table(folder / "t.csv", [["id", "text", "team"], *rows])

    for sitting, (numbers, scorer.calls) in enumerate(sittings):
        # A finished run is not replaced by one of other data, so each sitting of eval has more rows than it can do.
        extra = range(100 * sitting + 100, 100 * sitting + 105) if job is evaluate else ()
        with suppress(KeyboardInterrupt):
            job(table([*numbers, *extra]), folder / out, options, scorer)
    scorer.calls = None
    resumed = job(table(last), folder / out, options, scorer)
    assert resumed == job(table(last), folder / f"unbroken-{out}", options, KeywordScorer())
    answered = [request.state for request in scorer.seen if "FAIL" not in request.state]
    assert len(answered) == len(set(answered))
