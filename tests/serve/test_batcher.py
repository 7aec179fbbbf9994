"""The batcher runs in the test's own thread here, so that the order of events is fixed."""

from dataclasses import replace

import pytest

from decision import Noul, load
from decision.core.answers import Notice
from decision.core.decider import Decider
from decision.core.requests import make_request
from decision.serve import batcher as batching
from decision.serve.batcher import MIN_PASS_TOKENS, Batcher
from decision.serve.metrics import Metrics
from decision.support.errors import ModelError
from decision.support.turns import give_way
from tests.support.mixes import largest_gap
from tests.support.models import tiny_model
from tests.support.scorers import KeywordScorer


class Bench(KeywordScorer):
    """A scorer with its batcher, on a clock of its own. ``during_pass`` plays the clients."""

    def __init__(self):
        super().__init__()
        self.batcher = Batcher(Decider(self), Metrics())
        self.passes = []  # Of (state, number of questions).
        self.now = 0.0
        self.seconds_a_pass = 100.0
        self.during_pass = lambda: None

    def submit(self, state, questions=1, cost=10):
        request = make_request(state, {f"q{i}": {"criteria": [f"o{i}", "other"]} for i in range(questions)})
        return self.batcher.submit(request, [cost] * questions)

    def score(self, requests):
        self.passes.append([(request.state, len(request.questions)) for request in requests])
        self.now += self.seconds_a_pass
        self.during_pass()
        if any(request.state == "crash" for request in requests):
            raise MemoryError
        results = super().score(requests)
        return [r if isinstance(r, Exception) else replace(r, warnings=(Notice("odd", "Odd."),)) for r in results]

    def run(self):
        self.batcher.close()
        self.batcher.run()


@pytest.fixture
def bench(monkeypatch):
    bench = Bench()
    monkeypatch.setattr(batching, "perf_counter", lambda: bench.now)
    return bench


def test_whatever_waits_joins_the_next_pass_in_order_up_to_the_budget(bench):
    for state in "abcdef":
        bench.submit(state, cost=MIN_PASS_TOKENS // 4)
    bench.run()
    assert ["".join(state for state, _ in each) for each in bench.passes] == ["abcd", "ef"]


def test_a_fast_model_gets_larger_passes(bench):
    bench.seconds_a_pass = batching.PASS_SECONDS / 4
    for _ in range(5):
        bench.submit("a", cost=MIN_PASS_TOKENS)
    bench.run()
    assert [len(each) for each in bench.passes] == [1, 4]


@pytest.mark.parametrize(("state", "error"), [("FAIL", ModelError), ("crash", MemoryError)])
def test_one_bad_request_never_fails_its_neighbours(bench, state, error):
    before, bad, after = bench.submit("o0"), bench.submit(state), bench.submit("other")
    bench.run()
    assert len(bench.passes[0]) == 3
    assert isinstance(bad.exception(), error)
    assert [each.result().answers["q0"].choice for each in (before, after)] == ["o0", "other"]


def test_a_long_request_is_answered_in_parts_and_joined(bench):
    future = bench.submit("o3 o19", questions=20, cost=MIN_PASS_TOKENS // 8)
    bench.run()
    assert [count for ((_, count),) in bench.passes] == [8, 8, 4]
    answers = future.result().answers
    assert list(answers) == [f"q{i}" for i in range(20)]
    assert [name for name, answer in answers.items() if answer.probability > 0.5] == ["q1", "q3", "q19"]
    assert future.result().usage.input_tokens == 3 * 2
    assert future.result().warnings == (Notice("odd", "Odd."),)


def test_a_few_questions_about_a_long_state_stay_together(bench):
    bench.submit("long", questions=3, cost=10 * MIN_PASS_TOKENS)
    bench.run()
    assert bench.passes == [[("long", 3)]]


def test_a_short_request_waits_for_one_part_of_a_long_one(bench):
    bench.submit("long", questions=24, cost=MIN_PASS_TOKENS // 8)
    bench.during_pass = lambda: len(bench.passes) == 1 and bench.submit("short")
    bench.run()
    assert bench.passes == [[("long", 8)], [("short", 1)], [("long", 8)], [("long", 8)]]


def test_a_stream_of_short_requests_does_not_starve_a_long_one(bench):
    long = bench.submit("long", cost=3 * MIN_PASS_TOKENS)
    bench.during_pass = lambda: len(bench.passes) < 50 and bench.submit("short", cost=MIN_PASS_TOKENS // 2)
    bench.during_pass()
    bench.run()
    assert bench.passes.index([("long", 1)]) == 5
    assert long.done()


def in_layers(bench, at_each_layer, layers=8):
    """Make the request "long" take so many layers of 100 seconds each. Any other pass takes as long as one."""

    def during_pass():
        for layer in range(layers) if bench.passes[-1] == [("long", 1)] else ():
            at_each_layer(layer)
            give_way()
            bench.now += 100

    bench.during_pass = during_pass


def test_only_much_shorter_requests_interrupt_a_long_one_and_their_faults_stay_their_own(bench):
    long, others, answered = bench.submit("long", cost=8000), {}, []

    def clients(layer):
        answered.append([name for name, future in others.items() if future.done()])
        if layer == 0:
            others.update({name: bench.submit(name, cost=cost) for name, cost in [("large", 2001), ("o0", 10)]})
            others["crash"] = bench.submit("crash")

    in_layers(bench, clients)
    bench.run()
    assert answered[1] == answered[-1] == ["o0", "crash"]
    assert isinstance(others["crash"].exception(), MemoryError)
    assert [each.result().answers["q0"].choice for each in (long, others["large"], others["o0"])] == ["o0"] * 3


def test_interruptions_take_no_more_time_than_the_long_request_has_had(bench):
    long, finished = bench.submit("long", cost=8000), []
    long.add_done_callback(lambda _: finished.append(bench.now))
    bench.seconds_a_pass = 0.0

    def clients(layer):
        bench.seconds_a_pass = 300.0
        bench.submit("short", cost=MIN_PASS_TOKENS)

    in_layers(bench, clients, layers=30)
    bench.run()
    assert finished == [2 * 30 * 100]


@pytest.mark.native_bf16(False)
@pytest.mark.parametrize("family", ["llama", "qwen3_5_text", "t5"])
def test_an_interrupted_model_gives_the_same_answers(family, monkeypatch):
    """The short states start as the long one does, so in one prefix tree they would split its nodes in mid-pass."""
    questions = {"a": Noul(instructions="Is it late?"), "b": Noul(instructions="Is it lost?")}
    state = " ".join(str(number) for number in range(400))
    shorts = [state[:length] for length in (5, 90, 40, 90)]
    alone = load(tiny_model(family))
    expected = [alone.decide(each, questions) for each in (state, *shorts)]
    batcher, answered = Batcher(load(tiny_model(family)), Metrics()), []
    monkeypatch.setattr(batching, "perf_counter", lambda: 0.0)

    def submit(index):
        future = batcher.submit(make_request([state, *shorts][index], questions), [4000 if index == 0 else 10] * 2)
        future.add_done_callback(lambda _: answered.append((index, future.result())))

    def one_arrives(long, interrupt=batcher._interrupt):
        if len(answered) < len(shorts):
            submit(len(answered) + 1)
        interrupt(long)

    monkeypatch.setattr(batcher, "_interrupt", one_arrives)
    submit(0)
    batcher.close()
    batcher.run()
    assert [index for index, _ in answered] == [1, 2, 3, 4, 0]
    assert answered[-1][1] == expected[0]
    assert largest_gap([response for _, response in answered[:-1]], expected[1:]) < 1e-4


def test_a_cancelled_request_costs_nothing_more(bench):
    long = bench.submit("long", questions=24, cost=MIN_PASS_TOKENS // 8)
    bench.submit("gone").cancel()
    bench.during_pass = long.cancel
    bench.run()
    assert bench.passes == [[("long", 8)]]


def test_a_request_cancelled_during_its_pass_leaves_the_rest_answered(bench):
    gone, staying = bench.submit("gone"), bench.submit("other")
    bench.during_pass = gone.cancel
    bench.run()
    assert staying.result().answers["q0"].choice == "other"


def test_after_a_failed_pass_a_cancelled_request_is_not_tried_alone(bench):
    bench.submit("crash")
    gone = bench.submit("gone")
    bench.submit("other")
    bench.during_pass = gone.cancel
    bench.run()
    assert bench.passes[1:] == [[("crash", 1)], [("other", 1)]]


def test_the_backlog_follows_the_measured_speed(bench):
    bench.submit("a", cost=50)
    bench.run()
    bench.submit("b", questions=2, cost=50)
    assert bench.batcher.backlog_seconds() == 2 * bench.seconds_a_pass
