"""What every local engine shares: faults, attention kernels and batching."""

import numpy as np
import pytest
import torch

from decision import Choice, ModelError, Noul, Response, load
from decision.backends.pytorch.fast.decoder import Decoder
from decision.backends.pytorch.seq2seq import batches_by_length
from decision.core.requests import make_request
from decision.support.errors import LimitError
from tests.support.mixes import largest_gap, request_mix
from tests.support.models import tiny_model

QUESTIONS = {"q": Noul()}


def test_a_pasted_log_is_refused_by_itself():
    results = load(tiny_model()).decide_batch([(s, QUESTIONS) for s in ("a", "7" * 9000, "b")], return_errors=True)
    assert [type(result) for result in results] == [Response, LimitError, Response]
    assert "at most 8,192 tokens" in str(results[1])


def test_a_long_state_is_read_in_bounded_passes(monkeypatch):
    rows, forward = [], Decoder.forward
    monkeypatch.setattr(
        Decoder, "forward", lambda self, run, *rest: rows.append(len(run.tokens)) or forward(self, run, *rest)
    )
    request = ("0123456789" * 250, QUESTIONS)
    ours, theirs = (
        load(tiny_model(), backend=name, device="cpu", precision="float32").decide(*request)
        for name in ("fast", "reference")
    )
    assert largest_gap([ours], [theirs]) < 1e-4
    assert sum(rows) == ours.usage.input_tokens > 2500
    assert max(rows) <= 1024


def test_out_of_memory_halves_the_batch_and_fails_only_what_cannot_fit(monkeypatch):
    requests = [(str(digit) * 100, QUESTIONS) for digit in range(5)]
    expected = load(tiny_model(), precision="float32").decide_batch(requests)
    forward = Decoder.forward

    def cramped(self, run, *rest):
        if len(run.tokens) > 300:
            torch.empty(2**60, dtype=torch.uint8)  # The allocator's own error.
        return forward(self, run, *rest)

    monkeypatch.setattr(Decoder, "forward", cramped)
    model = load(tiny_model(), precision="float32")
    failed, *answered = model.decide_batch([("9" * 500, QUESTIONS), *requests], return_errors=True)
    assert isinstance(failed, ModelError)
    assert "out of memory" in str(failed)
    assert largest_gap(answered, expected) < 1e-4


@pytest.mark.parametrize("family", ["llama", "qwen3_5", "t5"])
def test_letter_mass_is_the_labels_share_of_the_whole_vocabulary(family):
    request = make_request("s", QUESTIONS)
    fast, reference = (
        load(tiny_model(family), backend=name, precision="float32").scorer for name in ("fast", "reference")
    )
    (share,) = fast.letter_mass([request])
    assert 0 < share < 0.5
    np.testing.assert_allclose(share, reference.letter_mass([request]), rtol=1e-3)


def test_batches_hold_like_lengths_within_the_budget():
    lengths = [100, 20, 95, 500, 21, 99, 98]
    assert list(batches_by_length(lengths, 300)) == [[3], [0, 5, 6], [2], [4, 1]]


@pytest.mark.parametrize("family", ["llama", "qwen3_5_moe_text", "t5"])
def test_deterministic_answers_are_the_same_bits_in_any_company(family):
    requests = request_mix(4, 5, longest=20)
    first, second = (load(tiny_model(family), deterministic=True) for _ in range(2))
    assert first.decide_batch(requests) == [second.decide(*request) for request in requests[::-1]][::-1]


def test_question_first_computes_the_question_once_over_many_states():
    questions = {"q": Choice(instructions="Which of these many things is it?", criteria=list("abcdefgh"))}
    requests = [(str(number), questions) for number in range(30)]
    computed = {}
    for name in ("startlux", "question-first"):
        model = load(tiny_model(), prompt=name, device="cpu", precision="float32")
        responses = model.decide_batch(requests)
        computed[name] = model.scorer.backend.engine.tokens_computed
    assert computed["question-first"] < computed["startlux"] / 3
    oracle = load(tiny_model(), prompt="question-first", backend="reference", precision="float32")
    assert largest_gap(responses, oracle.decide_batch(requests)) < 1e-4
