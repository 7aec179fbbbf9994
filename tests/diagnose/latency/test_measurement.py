"""Statistics and the time budget, on a clock that only the scorer moves."""

import threading
from itertools import chain, count, repeat

import pytest

from decision.diagnose.latency.measurement import Sampling, measure_latency, timed_model
from decision.loading.options import ModelOptions
from decision.reports.latency import cautions, latency_document, latency_json
from decision.reports.render.html import to_html
from decision.reports.render.markdown import to_markdown
from decision.support.errors import InputError, LimitError, ModelError
from tests.support.scorers import KeywordScorer, use_scorer

LOAD_SECONDS = 7


class ClockedScorer(KeywordScorer):
    """``cost(requests)`` gives a call's seconds, or the error that its requests get at once."""

    def __init__(self, cost):
        super().__init__()
        self.cost = cost
        self.now = 0.0

    def score(self, requests):
        cost = self.cost(requests)
        if isinstance(cost, Exception):
            return [cost] * len(requests)
        self.now += cost
        return super().score(requests)


def in_turn(*costs, then):
    costs = chain(costs, repeat(then))
    return lambda _: next(costs)


@pytest.fixture
def measure(monkeypatch):
    """Gives the result, and the seconds that passed after loading."""

    def run(cost, report=lambda *_: None, options=None, **settings):
        scorer = ClockedScorer(cost)

        def load(options):
            scorer.now += LOAD_SECONDS
            return scorer

        use_scorer(monkeypatch, load)
        settings = Sampling(**{"warmup": 20, "timed": 200, "budget": 1e6, **settings})
        result = measure_latency(options or ModelOptions(), None, settings, report, clock=lambda: scorer.now)
        return result, scorer.now - LOAD_SECONDS

    return run


def test_figures_cover_the_timed_requests_and_neither_the_first_nor_the_warm_up(measure):
    result, _ = measure(in_turn(3, *[1] * 20, *(ms / 1000 for ms in range(200, 0, -1)), then=0.004))
    report = latency_json(result)
    expected = {"mean_ms": 100.5, "p50_ms": 100.5, "p95_ms": 190.05, "p99_ms": 198.01, "samples": 200, "warmup": 20}
    expected |= {"load_ms": 7000, "first_request_ms": 3000, "cold_start_ms": 10_000, "requests_per_second": 200 / 20.1}
    assert {key: report[key] for key in expected} == pytest.approx(expected)
    assert report["tokens_per_second"] == pytest.approx(report["tokens_per_request"] * 200 / 20.1)
    assert [each["mean_ms"] for each in report["workloads"]] == pytest.approx([100.5, 4, 4])
    assert (report["too_few_samples"], cautions(result)) == ([], [])


@pytest.mark.parametrize(("timed", "short"), [(1, "p50 p95 p99"), (19, "p95 p99"), (20, "p99"), (99, "p99"), (100, "")])
def test_a_percentile_with_too_few_samples_is_marked(measure, timed, short):
    result, _ = measure(lambda _: 0.01, timed=timed)
    assert latency_json(result)["too_few_samples"] == short.split()
    text = to_markdown(latency_document(result))
    assert text.count("too few samples") == len(short.split())
    assert ("Raise --timed" in text) == bool(short)


@pytest.mark.parametrize("sweep", [False, True])
@pytest.mark.parametrize("seconds", [0.5, 3, 11, 45, 500])
def test_the_budget_bounds_everything_on_a_slow_model(measure, seconds, sweep):
    result, spent = measure(lambda _: seconds, budget=60, sweep=sweep)
    assert spent <= 60 + 2 * seconds
    assert result.headline.mean_ms == pytest.approx(1000 * seconds)
    assert "Raise --budget" in cautions(result)[-1].text


def test_the_warm_up_leaves_most_of_the_time_to_timed_requests(measure):
    result, _ = measure(lambda _: 2, budget=62)
    assert (result.headline.warmed, len(result.headline.samples_ms)) == (4, 16)


def test_what_the_budget_left_out_is_said_and_still_renders(measure):
    result, _ = measure(lambda _: 100, budget=1, sweep=True)
    assert [each["mean_ms"] for each in latency_json(result)["workloads"]] == [100_000, None, None]
    assert "One question: not measured" in to_html(latency_document(result))


def test_a_sweep_stops_before_a_point_that_cannot_fit(measure):
    result, spent = measure(lambda requests: len(str(requests[0].state).split()) / 20, budget=800, sweep=True)
    assert [bool(point.samples_ms) for point in result.sweeps["state_words"]] == [True, True, True, False]
    assert spent <= 800 + 5  # The last request may pass the budget. One of 2,048 words would have taken 102 s.


def test_a_short_budget_leaves_every_sweep_its_small_points(measure):
    result, _ = measure(lambda requests: 2 * len(requests), budget=100, sweep=True)
    assert [bool(points[1].samples_ms) for points in result.sweeps.values()] == [True] * 3
    assert not result.sweeps["concurrency"][-1].samples_ms


def test_each_sweep_changes_its_own_thing(measure):
    def cost(requests):
        return sum(len(each.questions) for each in requests) / 1000

    sweeps = latency_json(measure(cost, sweep=True)[0])["sweeps"]
    assert [each["p50_ms"] for each in sweeps["questions"]] == pytest.approx([1, 2, 4, 8, 16])
    assert [each["p50_ms"] for each in sweeps["concurrency"]] == pytest.approx([3, 6, 12, 24])
    assert [each["requests_per_second"] for each in sweeps["concurrency"]] == pytest.approx([1000 / 3] * 4)
    assert [each["tokens_per_request"] - each["state_words"] for each in sweeps["state_words"]] == [1] * 4  # The mark.


def test_a_state_past_the_context_ends_its_sweep_and_fails_nothing(measure):
    result, _ = measure(lambda r: LimitError("too long.") if len(str(r[0].state)) > 2000 else 0.01, sweep=True)
    errors = [point.error for point in result.sweeps["state_words"]]
    assert (errors, result.failed) == ([None, None, "too long.", "a smaller one was not measured."], 0)


@pytest.mark.parametrize(("second", "served"), [("folder", False), ("openai:m", True)])
def test_a_cascade_gets_several_clients_only_if_neither_model_is_in_this_process(measure, second, served):
    threads = set()

    def cost(_):
        threads.add(threading.current_thread())
        return 0.01

    result, _ = measure(cost, options=ModelOptions(model="llama:", cascade_to=second), timed=2, sweep=True)
    clients = threads - {threading.current_thread()}
    assert (bool(clients), result.load_ms is None) == (served, served)
    assert all(each.daemon for each in clients)  # Or Ctrl-C would wait for their requests.


def test_a_fault_on_a_clients_thread_is_raised(measure):
    def cost(_):
        return 0.01 if threading.current_thread() is threading.main_thread() else 1 / 0

    with pytest.raises(ZeroDivisionError):
        measure(cost, options=ModelOptions(model="llama:"), timed=2, sweep=True)


def test_the_address_of_a_cascades_second_model_leaves_the_first_local():
    options = ModelOptions(model="folder", cascade_to="openai:m", url="http://127.0.0.1:1", calibration="c.json")
    assert timed_model(options) == options


def test_a_failure_is_counted_and_never_timed(measure):
    result, _ = measure(in_turn(1, 1, ModelError("busy."), then=1), warmup=0, timed=10)
    assert (result.headline.samples_ms, result.failed) == ((1000,) * 9, 1)
    assert "1 request failed" in cautions(result)[0].text


def test_a_model_that_keeps_failing_is_left_alone(measure):
    calls = count()
    with pytest.raises(ModelError, match="no request could be timed: down"):
        measure(lambda _: ModelError("down.") if next(calls) else 1)
    assert next(calls) == 4


def test_progress_ends_at_its_total(measure):
    seen = []
    measure(lambda _: 0.01, report=lambda *pair: seen.append(pair), warmup=2, timed=5)
    assert seen == [(done, 21) for done in range(1, 22)]


@pytest.mark.parametrize("bad", [{"warmup": -1}, {"timed": 0}, {"budget": 0}, {"budget": float("nan")}])
def test_a_bad_setting_is_named(bad):
    with pytest.raises(InputError, match=f"--{next(iter(bad))}: expected"):
        Sampling(**{"warmup": 1, "timed": 1, "budget": 1, **bad})
