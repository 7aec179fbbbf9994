"""Architectures with windows, borrowed keys, experts or long rotary frequencies, against transformers."""

import random
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

from decision import load
from decision.backends.pytorch.fast.tuning import Tuning
from decision.backends.pytorch.fast.visibility import Reach
from tests.backends.test_fast_path import AS_ON_A_GPU, CRAMPED, TOLERANCE
from tests.backends.test_gpu_path import fan, record_graphs
from tests.backends.test_quantized_engines import plan_for
from tests.support.architectures import GEMMA4_26B, TEXT_SETTINGS, WINDOW
from tests.support.mixes import largest_gap, request_mix
from tests.support.models import tiny_model

VARIANTS = {
    **{family: (family, {}) for family in TEXT_SETTINGS},
    "gemma4 26B": ("gemma4_text", GEMMA4_26B),
    "gemma3 27B": (
        "gemma3_text",
        {"rope_scaling": {"rope_type": "linear", "factor": 8.0}, "rope_local_base_freq": 500.0, "attention_bias": True},
    ),
    "phi4": ("phi3", {"rope_parameters": {"rope_type": "default", "rope_theta": 2e5}, "sliding_window": WINDOW}),
    "qwen3_moe renormalised": (
        "qwen3_moe",
        {"norm_topk_prob": True, "decoder_sparse_step": 3, "use_sliding_window": True, "sliding_window": WINDOW},
    ),
    "qwen2 sliding": ("qwen2", {"use_sliding_window": True, "sliding_window": WINDOW, "max_window_layers": 1}),
}


def folder_of(variant):
    family, settings = VARIANTS[variant]
    return tiny_model(family, **settings)


def engine_of(variant, backend="fast", precision="float32"):
    return replace(plan_for(folder_of(variant), precision), fast=backend == "fast").build(range(40, 46))


def related_batches(count):
    """Sequences that repeat, extend and part from earlier ones, on both sides of the window and of Phi's limit."""
    rng, seen = random.Random(0), [list(range(20, 90))]
    for _ in range(count):
        for _ in range(3):
            earlier = rng.choice(seen)
            kept = earlier[: rng.choice([0, 5, 30, 31, len(earlier)])]
            seen.append(kept + rng.choices(range(8, 200), k=rng.choice([0, 1, 2, 30])) or [9])
        yield seen[-3:]


@pytest.mark.parametrize("variant", VARIANTS)
def test_long_states_shared_prefixes_and_a_warm_cache_give_transformers_logits(variant, monkeypatch):
    batches, oracle = list(related_batches(4)), engine_of(variant, "reference")
    expected = [oracle.label_logits(batch) for batch in batches]
    whole = sum(len(sequence) for batch in batches for sequence in batch)
    for tuning in (Tuning(), replace(CRAMPED, pass_tokens=13, far_tokens=3), AS_ON_A_GPU):
        monkeypatch.setattr(Tuning, "of", lambda *_, tuning=tuning, **__: tuning)
        engine = engine_of(variant)
        for batch, logits in zip(batches * 2, expected * 2, strict=True):
            np.testing.assert_allclose(engine.label_logits(batch), logits, atol=TOLERANCE)
        assert engine.tokens_computed < whole or tuning != Tuning()


@pytest.mark.parametrize("variant", ["mistral3", "gemma3", "gemma4"])
def test_auto_takes_the_fast_path_with_the_references_answers_and_provenance(variant):
    ours, theirs = (load(folder_of(variant), backend=each, precision="float32") for each in ("auto", "reference"))
    requests = request_mix(3, 3, longest=20)
    assert ours.scorer.info.runtime.backend == "fast"
    assert largest_gap(ours.decide_batch(requests), theirs.decide_batch(requests)) < TOLERANCE
    assert [each.field for each in ours.scorer.provenance.differences(theirs.scorer.provenance)] == ["backend"]


@pytest.mark.parametrize("variant", ["mistral", "gemma3_text", "gemma4_text"])
def test_a_window_one_token_too_wide_would_be_noticed(variant, monkeypatch):
    batch, bounds = [list(range(20, 90))], Reach.bounds
    honest = engine_of(variant).label_logits(batch)
    monkeypatch.setattr(Reach, "bounds", lambda r, *rest: bounds(replace(r, window=r.window and r.window + 1), *rest))
    assert np.abs(engine_of(variant).label_logits(batch) - honest).max() > 100 * TOLERANCE


def test_prompts_on_either_side_of_phis_limit_share_nothing():
    engine, short = engine_of("phi3"), list(range(20, 52))
    batch = [short, [*short, 9], [*short, 8]]
    expected = engine_of("phi3", "reference").label_logits(batch)
    np.testing.assert_allclose(engine.label_logits(batch), expected, atol=TOLERANCE)
    assert engine.tokens_computed == 32 + 32 + 2


@pytest.mark.parametrize("variant", ["phi3", "gemma3_text", "gemma4_text"])
def test_hidden_states_at_every_depth_and_the_whole_vocabulary(variant):
    engine, oracle, batch = engine_of(variant), engine_of(variant, "reference"), next(related_batches(1))
    depths = range(1, engine.depth + 1)
    for layers in (*([depth] for depth in depths), list(depths)):
        found, expected = (each.hidden_states(batch, layers) for each in (engine, oracle))
        np.testing.assert_allclose(found, expected, atol=TOLERANCE, rtol=TOLERANCE)
    np.testing.assert_allclose(engine.vocabulary_logits(batch), oracle.vocabulary_logits(batch), atol=TOLERANCE)


@pytest.mark.parametrize("variant", ["ministral3", "phi3", "qwen3_moe", "gemma4_text"])
def test_a_recorded_graph_serves_other_lengths(variant, monkeypatch):
    record_graphs(monkeypatch)
    engine, oracle, rng = engine_of(variant), engine_of(variant, "reference"), random.Random(1)
    for shared, lengths in [(64, [16, 1, 7]), (0, [3, 9, 16]), (14, [5, 5, 15]), (70, [2, 4, 9])]:
        sequences, before = fan(rng, shared, lengths), engine.tokens_computed
        np.testing.assert_allclose(engine.label_logits(sequences), oracle.label_logits(sequences), atol=TOLERANCE)
        assert (engine.tokens_computed == before) == (variant != "phi3" or shared < 32)


@pytest.mark.parametrize(
    ("variant", "recipe"),
    [("phi3", "fp8"), ("qwen3_moe", "int8"), ("gemma3", "fp8-weight"), ("gemma4", "int8"), ("gemma4 26B", "fp8")],
)
@pytest.mark.native_bf16(False)
def test_a_recipe_rounds_what_the_reference_rounds_and_bf16_strays_no_further(variant, recipe):
    batch = [sequence for batch in related_batches(3) for sequence in batch]

    def answers(backend, precision):
        return softmax(engine_of(variant, backend, precision).label_logits(batch), axis=1)

    # A value on the edge between two of 8 bits may fall either way, so not the largest gap.
    assert np.median(np.abs(answers("fast", recipe) - answers("reference", recipe)).max(axis=1)) < TOLERANCE
    exact = answers("fast", "float32")
    ours, theirs = (np.median(np.abs(answers(each, "bf16") - exact)) for each in ("fast", "reference"))
    assert 0 < ours < 3 * theirs
