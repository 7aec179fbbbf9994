"""The fast path against the reference, and proof that these comparisons can fail."""

import random
from dataclasses import replace

import numpy as np
import pytest
import torch

from decision import Choice, InputError, Noul, load
from decision.backends.pytorch.fast import tree_pass, visibility
from decision.backends.pytorch.fast.architecture import ARCHITECTURES
from decision.backends.pytorch.fast.models import llama
from decision.backends.pytorch.fast.specs import Architecture, RotarySpec
from decision.backends.pytorch.fast.tuning import Tuning
from decision.backends.pytorch.hardware import Placement
from tests.support.mixes import largest_gap, request_mix
from tests.support.models import CAUSAL_FAMILIES, SMOL, tiny_model

TOLERANCE = 1e-4
CRAMPED = Tuning(pass_tokens=37, pass_nodes=3, cache_bytes=150_000, block_rows=9, group_waste=200, far_tokens=12)
AS_ON_A_GPU = replace(Tuning.of(Placement(torch.device("cuda"), "bf16")), pass_tokens=24, graphs=False)
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 5e5,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
YARN = {"rope_type": "yarn", "rope_theta": 1e4, "factor": 4.0, "original_max_position_embeddings": 2048}


@pytest.fixture
def fast(monkeypatch):
    def make(folder, tuning=None, **options):
        monkeypatch.setattr(Tuning, "of", lambda *_, **__: tuning or Tuning())
        return load(folder, **{"backend": "fast", "precision": "float32", "device": "cpu", **options})

    return make


def reference(folder, **options):
    return load(folder, backend="reference", precision="float32", device="cpu", **options)


@pytest.mark.parametrize("family", [*CAUSAL_FAMILIES, "t5"])
@pytest.mark.parametrize(("tuning", "rotations"), [(None, 1), (CRAMPED, 2)], ids=["roomy", "cramped"])
def test_mixes_of_states_questions_rotations_and_cache_hits(fast, family, tuning, rotations):
    folder, requests = tiny_model(family), request_mix(rotations, 8)
    expected = reference(folder, rotations=rotations).decide_batch(requests)
    model = fast(folder, tuning, rotations=rotations)
    assert largest_gap([model.decide(*request) for request in requests[:4]], expected[:4]) < TOLERANCE
    assert largest_gap(model.decide_batch(requests), expected) < TOLERANCE
    again = model.decide_batch(requests[::-1])[::-1]
    assert largest_gap(again, expected) < TOLERANCE
    assert [response.usage for response in again] == [response.usage for response in expected]


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("llama", {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": True, "num_key_value_heads": 1}),
        ("llama", {"rope_parameters": LLAMA3_ROPE, "head_dim": 24, "num_hidden_layers": 1}),
        ("qwen2", {"rope_parameters": {"rope_type": "linear", "rope_theta": 1e4, "factor": 2.0}}),
        ("qwen3", {"rope_parameters": YARN, "attention_bias": True, "num_key_value_heads": 4}),
        ("qwen3_5", {"tie_word_embeddings": True, "linear_num_value_heads": 2, "attention_bias": True}),
        ("qwen3_5_moe_text", {}),
        ("qwen3_5_moe", {}),
        ("qwen3_5_text", {"num_hidden_layers": 5, "linear_conv_kernel_dim": 2}),
    ],
)
def test_config_features(fast, family, settings):
    folder, requests = tiny_model(family, **settings), request_mix(3, 4)
    assert (
        largest_gap(fast(folder, CRAMPED).decide_batch(requests), reference(folder).decide_batch(requests)) < TOLERANCE
    )


@pytest.mark.parametrize("family", ["llama", "qwen3_5_text"])
@pytest.mark.parametrize(
    "tuning", [None, CRAMPED, Tuning(8, 2, 0), AS_ON_A_GPU], ids=["roomy", "cramped", "uncached", "gpu"]
)
def test_token_sequences_that_nest_repeat_and_part_anywhere(fast, family, tuning):
    rng = random.Random(0)
    engine, oracle = (
        each.scorer.backend.engine for each in (fast(tiny_model(family), tuning), reference(tiny_model(family)))
    )
    seen = [[5]]
    for _ in range(12):
        batch = []
        for _ in range(rng.randint(1, 4)):
            earlier = rng.choice(seen)
            batch.append(
                earlier[: rng.randint(0, len(earlier))] + rng.choices([5, 6, 7], k=rng.choice([0, 1, 2, 20])) or [6]
            )
            seen.append(batch[-1])
        np.testing.assert_allclose(engine.label_logits(batch), oracle.label_logits(batch), atol=TOLERANCE)
        (tree,) = engine.trees.values()
        assert tree.size <= tree.most_bytes


@pytest.mark.real_model
def test_smollm2(fast):
    requests = request_mix(5, 4, longest=24)
    expected = reference(SMOL, rotations=2).decide_batch(requests)
    model = fast(SMOL, rotations=2)
    assert (
        largest_gap([model.decide(*requests[0]), *model.decide_batch(requests)], [expected[0], *expected]) < TOLERANCE
    )


def leak_between_branches(monkeypatch):
    block = visibility.Block
    monkeypatch.setattr(visibility, "Block", lambda rows, keys, mask: block(rows, keys, torch.zeros_like(mask)))


def forget(part):
    def sabotage(monkeypatch):
        honest = tree_pass.TreePass._states_before

        def states_before(self, node, layer):
            states = honest(self, node, layer)
            return states and tuple(state * (index != part) for index, state in enumerate(states))

        monkeypatch.setattr(tree_pass.TreePass, "_states_before", states_before)

    return sabotage


@pytest.mark.parametrize(
    ("family", "sabotage"),
    [
        *((family, leak_between_branches) for family in CAUSAL_FAMILIES),
        ("qwen3_5_text", forget(0)),
        ("qwen3_5_text", forget(1)),
    ],
)
def test_a_wrong_mask_or_a_dropped_state_would_be_noticed(fast, monkeypatch, family, sabotage):
    requests = request_mix(1, 8)
    honest = fast(tiny_model(family)).decide_batch(requests)
    sabotage(monkeypatch)
    assert largest_gap(fast(tiny_model(family)).decide_batch(requests), honest) > 100 * TOLERANCE


@pytest.mark.parametrize("family", ["llama", "qwen3_5", "t5"])
def test_a_ticket_gets_one_answer_alone_among_others_and_after_an_alarming_one(fast, family):
    questions = {"team": Choice(criteria=["billing", "sales"]), "urgent": Noul(instructions="Urgent?")}
    ticket = ("My invoice is wrong.", questions)
    alone = [fast(tiny_model(family)).decide(*ticket)]
    model = fast(tiny_model(family))
    others = request_mix(7, 31, longest=12)
    assert largest_gap([model.decide_batch([*others[:9], ticket, *others[9:]])[9]], alone) < TOLERANCE
    model.decide("My invoice is on FIRE, call the police!!!", questions)
    assert largest_gap([model.decide(*ticket)], alone) < TOLERANCE


def test_recurrent_state_carries_over_in_any_question_order(fast):
    folder, state = tiny_model("qwen3_5"), "the card was charged twice " * 9
    questions = {name: Noul(instructions=name * (index + 1)) for index, name in enumerate(["late", "paid", "lost"])}
    expected = reference(folder).decide(state, questions).answers
    model = fast(folder)
    for order in (["late"], ["lost"], ["paid", "lost", "late"], ["late", "paid"], ["lost"]):
        for name, answer in model.decide(state, {name: questions[name] for name in order}).answers.items():
            assert answer.noul == pytest.approx(expected[name].noul, abs=TOLERANCE)


@pytest.mark.parametrize("family", ["llama", "qwen3_5_text"])
def test_each_tree_token_is_computed_once_and_then_cached(fast, family):
    engine = fast(tiny_model(family)).scorer.backend.engine
    state = list(range(10, 110))
    engine.label_logits([[*state, 1, 2], [*state, 3, 4, 5], [*state, 1, 6], [*state, 1, 6]])
    assert engine.tokens_computed == 100 + 1 + 1 + 3 + 1
    engine.label_logits([[*state, 7, 8]])
    assert engine.tokens_computed == 106 + 2


@pytest.mark.parametrize("family", ["llama", "qwen3_5_text"])
def test_hidden_states_equal_transformers(fast, family):
    engine, model = (
        fast(tiny_model(family)).scorer.backend.engine,
        reference(tiny_model(family)).scorer.backend.engine.model,
    )
    sequences = [[9, 8, 7, 6], [9, 8, 5]]
    for layers in ([1], [1, engine.depth]):
        with torch.no_grad():
            states = [model(torch.tensor([ids]), output_hidden_states=True).hidden_states for ids in sequences]
        expected = [[each[layer][0, -1].numpy() for layer in layers] for each in states]
        np.testing.assert_allclose(engine.hidden_states(sequences, layers), expected, atol=TOLERANCE)


@pytest.mark.parametrize("family", ["qwen3", "qwen3_5", "t5"])
def test_bf16_stays_near_float32(fast, family):
    requests = request_mix(2, 3, longest=12)
    rounded = fast(tiny_model(family), precision="bf16").decide_batch(requests)
    assert 0 < largest_gap(rounded, fast(tiny_model(family)).decide_batch(requests)) < 0.1


@pytest.mark.parametrize(
    ("family", "settings", "feature"),
    [
        ("gpt2", {}, "the architecture 'gpt2'"),
        ("llama", {"hidden_act": "gelu"}, "the activation 'gelu'"),
        ("llama", {"rope_parameters": {"rope_type": "dynamic", "rope_theta": 1e4, "factor": 2.0}}, "'dynamic' rotary"),
        ("gemma3_text", {"final_logit_softcapping": 3.0}, "a cap on Gemma 3's logits"),
    ],
)
def test_a_feature_that_is_not_implemented_goes_to_the_reference(family, settings, feature):
    folder = tiny_model(family, **settings)
    model = load(folder)
    assert model.scorer.info.runtime.backend == "reference"
    assert 0 < model.decide("s", {"q": Noul()}).answers["q"].noul < 1
    with pytest.raises(InputError, match=f"does not implement {feature}"):
        load(folder, backend="fast")


def test_a_new_architecture_is_one_function_and_one_table_line(fast, monkeypatch):
    def describe(text):  # SmolLM3 is Llama with some layers left unrotated.
        layer = llama.describe(text).layers[0]
        unrotated = replace(layer, mixer=replace(layer.mixer, rotary=RotarySpec((0.0,))))
        return Architecture(tuple(layer if rotated else unrotated for rotated in text.no_rope_layers))

    folder = tiny_model("smollm3", no_rope_layers=[1, 0], pad_token_id=0, bos_token_id=0, eos_token_id=0)
    with pytest.raises(InputError, match="does not implement the architecture 'smollm3'"):
        fast(folder)
    monkeypatch.setitem(ARCHITECTURES, describe, ("smollm3",))
    requests = request_mix(3, 4)
    assert largest_gap(fast(folder).decide_batch(requests), reference(folder).decide_batch(requests)) < TOLERANCE
