"""No cache may flatter a timing: the fast engine's own count of computed tokens shows it."""

import json
from dataclasses import replace
from itertools import count, islice, pairwise

import pytest

from decision import Noul, load
from decision.core.requests import Request
from decision.diagnose.latency.stopwatch import Stopwatch
from decision.diagnose.latency.workloads import DEFAULT_REQUEST, Workload, marked, marks, sweep_workloads
from tests.support.models import tiny_model

TEXT = "The parcel arrived late and the box was torn. " * 6
STATES = {
    "text": TEXT,
    "object": {"ticket": {"body": TEXT}, "seats": 6},
    "array of objects": [{"role": "user", "content": TEXT}] * 2,
    "long array": list(range(1000, 1060)),
}
LEAD_TOKENS = 40  # The tiny tokenizer spends one on nearly every character of '[{"_index": 0, "value": "1234'.


def computed_by_each_request(decider, workload, requests):
    engine = decider.scorer.backend.engine
    totals = []
    stopwatch = Stopwatch(decider, count().__next__, lambda: totals.append(engine.tokens_computed), served=False)
    timing = stopwatch.measure(workload, warmup=1, timed=requests, seconds=1e9)
    return [after - before for before, after in pairwise(totals)], timing


@pytest.mark.parametrize("prompt", ["startlux", "plain"])
@pytest.mark.parametrize("kind", STATES)
def test_every_request_computes_its_whole_state_and_a_repeated_one_does_not(kind, prompt):
    request = Request(STATES[kind], {"late": Noul(instructions="Was it late?")})
    with load(tiny_model(), prompt=prompt) as decider:
        tokenizer, prompt_format = decider.scorer.backend.tokenizer, decider.scorer.readout.format
        question = request.questions["late"]
        before_state = tokenizer.text(prompt_format.render("@", question, question.options)).partition("@")[0]
        preamble = len(tokenizer.raw.encode(before_state))

        fresh, timing = computed_by_each_request(decider, Workload("", request), 25)
        repeated, _ = computed_by_each_request(decider, Workload("", request, repeated=True), 3)
    assert len(fresh) == 25
    assert min(fresh) >= timing.tokens_per_request - preamble - LEAD_TOKENS > 200
    assert max(repeated) < min(fresh) / 4


def test_requests_in_one_batch_share_no_state():
    with load(tiny_model()) as decider:
        alone, _ = computed_by_each_request(decider, Workload("", DEFAULT_REQUEST), 1)
        together, _ = computed_by_each_request(decider, Workload("", DEFAULT_REQUEST, concurrency=4), 1)
    assert together[0] == pytest.approx(4 * alone[0], rel=0.02)


@pytest.mark.parametrize("state", ["", None, 3.5, True, {}, [], [[], "a"], {"_a": 1, "Z": 2}])
def test_any_state_is_led_by_its_mark_even_with_sorted_keys(state):
    assert json.dumps(marked(state, "12345678"), sort_keys=True).lstrip('[{"').startswith("12345678")


def test_marks_never_repeat_and_another_measurement_has_its_own():
    first = list(islice(marks(), 50_000))
    assert len(set(first)) == len(first)
    assert {next(marks()) for _ in range(3)} != {first[0]}


def test_added_questions_are_distinct_so_that_none_is_shared():
    request = replace(DEFAULT_REQUEST, questions={"only": Noul()})
    swept = [each for each in sweep_workloads(request, None) if each.axis == "questions"]
    assert [len({q.fingerprint for q in each.request.questions.values()}) for each in swept] == [1, 2, 4, 8, 16]


def test_concurrency_goes_up_to_the_connections():
    assert [each.size for each in sweep_workloads(DEFAULT_REQUEST, 12) if each.axis == "concurrency"] == [
        1,
        2,
        4,
        8,
        12,
    ]
