"""Small encoders, against transformers called by hand."""

import numpy as np
import pytest
import torch
import transformers

from decision import Choice, InputError, Noul, Score, load
from decision.core.requests import make_request
from decision.scorers.option_texts import option_texts, state_text
from decision.support.errors import LimitError, or_raise
from tests.support.encoders import NLI_LABELS, WINDOW, tiny_classifier, tiny_embedder, tiny_plain_encoder

STATE = "The card was charged twice."
TEAM = Choice(instructions="Which team?", criteria={"billing": "a refund", "late_parcel": None})
TEAM_TEXTS = ["billing: a refund", "late parcel"]


def by_hand(folder, *texts, loader=transformers.AutoModel):
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(*texts, return_tensors="pt")
    with torch.no_grad():
        return loader.from_pretrained(folder)(**tokens)[0][0].numpy()


def logits_by_hand(folder, *texts):
    return by_hand(folder, *texts, loader=transformers.AutoModelForSequenceClassification)


def unit(vector):
    return vector / np.linalg.norm(vector)


def logits(folder, state, question, **options):
    (scored,) = load(folder, **options).score([make_request(state, {"q": question})])
    return or_raise(scored).scores["q"].logits


def embedding(folder, text, **options):
    return load(folder, **options).scorer.embed([text])[0].states[0]


def codes(response):
    return {warning.code for warning in response.warnings}


def test_options_are_scored_by_the_cosine_of_their_texts():
    folder = tiny_embedder(normalize=False)
    state, *options = (unit(by_hand(folder, text).mean(axis=0)) for text in (STATE, *TEAM_TEXTS))
    assert logits(folder, STATE, TEAM) == pytest.approx(20 * (np.array(options) @ state), abs=1e-4)


@pytest.mark.parametrize("backend", ["auto", "reference"])
def test_every_pooling_mode_joined_and_a_prompt_that_is_not_pooled(backend):
    modes = ("cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken")
    folder = tiny_embedder(pooling=modes, normalize=False, prompt="query: ", pools_prompt=False)
    states = by_hand(folder, f"query: {STATE}")[3:]
    ranks = np.arange(4, 4 + len(states))
    total = states.sum(axis=0)
    parts = [states[0], states.max(axis=0), total / len(states), total / len(states) ** 0.5]
    expected = np.concatenate([*parts, ranks @ states / ranks.sum(), states[-1]])
    found = load(folder, backend=backend).scorer.embed([STATE, f"{STATE} late late"])[0]  # So that it is padded.
    assert found.states[0] == pytest.approx(expected, abs=2e-5)


@pytest.mark.parametrize("backend", ["auto", "reference"])
def test_a_dense_layer_comes_before_the_normalisation(backend):
    from safetensors.numpy import load_file

    folder = tiny_embedder(dense=True)
    dense = load_file(folder / "2_Dense/model.safetensors")
    expected = unit(np.tanh(dense["linear.weight"] @ by_hand(folder, STATE).mean(axis=0) + dense["linear.bias"]))
    assert embedding(folder, STATE, backend=backend) == pytest.approx(expected, abs=1e-5)


def test_options_are_embedded_once(monkeypatch):
    decider = load(tiny_embedder())
    decider.decide(STATE, {"team": TEAM})
    read, pooled = [], decider.scorer.encoder.pooled
    monkeypatch.setattr(decider.scorer.encoder, "pooled", lambda texts: read.extend(texts) or pooled(texts))
    decider.decide("late", {"again": TEAM})
    assert read == ["late"]


def test_a_long_text_is_the_weighted_mean_of_its_windows_each_with_the_prompt():
    folder, room = tiny_embedder(prompt="query: "), WINDOW - 4
    first, last = " ".join(["card"] * room), "late parcel"
    expected = unit(room * embedding(folder, first) + 2 * embedding(folder, last))
    assert embedding(folder, f"{first} {last}") == pytest.approx(expected, abs=1e-5)
    assert "long_text" in codes(load(folder).decide(f"{first} {last}", {"team": TEAM}))
    assert "long_text" not in codes(load(folder).decide(first, {"team": TEAM}))


@pytest.mark.parametrize("text", ["a " * 32_769, "a" * 600_000], ids=["tokens", "characters"])
def test_a_text_past_the_limit_fails_alone(text):
    long, short = load(tiny_embedder()).decide_batch([(text, {"q": TEAM}), (STATE, {"q": TEAM})], return_errors=True)
    assert isinstance(long, LimitError)
    assert "32,768 tokens" in str(long)
    assert short.answers["q"].choice in TEAM.option_ids


def test_a_control_tokens_spelling_stays_text():
    assert embedding(tiny_embedder(), "card [SEP] late") == pytest.approx(
        embedding(tiny_embedder(), "card [ sep ] late"), abs=1e-6
    )


def test_text_outside_the_vocabulary_is_flagged():
    assert "unknown_text" in codes(load(tiny_embedder()).decide("บัตร ถูก เรียกเก็บ", {"team": TEAM}))


def test_json_states_are_lines_of_text():
    assert state_text({"subject": "Refund", "order": {"id": 7}}) == "subject: Refund\norder.id: 7"


@pytest.mark.parametrize(
    ("question", "texts"),
    [
        (Choice(criteria=["cardArrival", "top_up", "iPhone"]), ["card Arrival", "top up", "iPhone"]),
        (Choice(criteria={"A": "late", "B": "broken"}), ["late", "broken"]),
        (Choice(criteria=["Java", "Rust", "C"]), ["Java", "Rust", "C"]),
        (Noul(criteria={"true": "spam", "false": "a real message"}), ["spam", "a real message"]),
        (Score(criteria=["calm", "angry"]), ["calm", "angry"]),
        (Noul(instructions="Is it spam?"), None),
        (Noul(criteria={"true": "spam"}), None),
        (Choice(criteria=["Yes", "No"]), None),
        (Choice(criteria=["yes", "no", "partly"]), None),
        (Choice(criteria=["LABEL_0", "LABEL_1"]), None),
        (Score(criteria=[1, 2, 3]), None),
        (Score(criteria=["low", "2", "high"]), None),
    ],
)
def test_which_options_have_texts(question, texts):
    assert option_texts(question) == texts


@pytest.mark.parametrize("folder", [tiny_embedder, lambda: tiny_classifier(("LABEL_0",))])
def test_a_bare_yes_or_no_names_the_ways_out(folder):
    with pytest.raises(InputError, match=r"questions.spam: (?=.*decision train)(?=.*NLI model)"):
        load(folder()).decide(STATE, {"spam": Noul(instructions="Is it spam?")})


def test_a_plain_encoder_embeds_but_says_to_train():
    folder = tiny_plain_encoder()
    assert embedding(folder, STATE) == pytest.approx(by_hand(folder, STATE).mean(axis=0), abs=1e-5)
    with pytest.raises(InputError, match=r"plain encoder.* decision train"):
        load(folder).decide(STATE, {"team": TEAM})


@pytest.mark.parametrize(
    "folder", [tiny_embedder, lambda: tiny_classifier(("x",)), lambda: tiny_classifier(NLI_LABELS)]
)
def test_scores_that_only_rank_say_so(folder):
    assert codes(load(folder()).decide(STATE, {"team": TEAM})) == {"uncalibrated"}


@pytest.mark.parametrize("architecture", ["bert", "roberta", "electra"])
def test_a_cross_encoder_reads_the_state_beside_each_option(architecture):
    folder = tiny_classifier(("LABEL_0",), architecture)
    expected = [logits_by_hand(folder, STATE, text)[0] for text in TEAM_TEXTS]
    assert logits(folder, STATE, TEAM) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    "labels", [NLI_LABELS, ("CONTRADICTION", "NEUTRAL", "ENTAILMENT"), ("not_entailment", "entail")]
)
def test_nli_equals_the_zero_shot_pipeline_wherever_the_entailment_label_is(labels):
    folder = tiny_classifier(labels)
    expected = transformers.pipeline("zero-shot-classification", str(folder))(STATE, TEAM_TEXTS)
    found = load(folder).decide(STATE, {"team": TEAM}).answers["team"].probabilities
    assert list(found.values()) == pytest.approx(
        [expected["scores"][expected["labels"].index(text)] for text in TEAM_TEXTS], abs=1e-5
    )


def test_nli_weighs_a_claims_entailment_against_its_contradiction():
    folder, claim = tiny_classifier(NLI_LABELS), "This is billing."
    expected = logits_by_hand(folder, STATE, claim)
    assert logits(folder, STATE, Noul(instructions=claim)) == pytest.approx(expected[[0, 2]], abs=1e-5)
    own = Choice(criteria=NLI_LABELS[::-1])
    assert logits(folder, {"premise": STATE, "hypothesis": claim}, own) == pytest.approx(expected[::-1], abs=1e-5)
    with pytest.raises(InputError, match="a premise and a hypothesis"):
        load(folder).decide(STATE, {"q": own})
    with pytest.raises(InputError, match="tests statements"):
        load(folder).decide(STATE, {"q": Choice(instructions=claim, criteria=["yes", "no"])})


def test_a_long_state_beside_an_option_gets_its_best_window():
    folder, question = tiny_classifier(("LABEL_0",)), Choice(criteria=["refund", "delivery"])
    first, last = " ".join(["card"] * 60), "late parcel"
    expected = np.maximum(logits(folder, first, question), logits(folder, last, question))
    assert logits(folder, f"{first} {last}", question) == pytest.approx(expected, abs=1e-5)


def test_a_classifiers_labels_are_matched_by_name_and_never_by_place():
    folder = tiny_classifier()
    negative, positive = logits_by_hand(folder, STATE)
    for question in (
        Choice(criteria=["positive", "negative"]),
        Choice(criteria={"up": "Positive", "down": "Negative"}),
        Score(criteria=["positive", "negative"]),
        Noul(instructions="positive"),
    ):
        assert logits(folder, STATE, question) == pytest.approx([positive, negative], abs=1e-5)
    for question in (TEAM, Noul(instructions="Is it urgent?"), Choice(criteria=["positive", "neutral"])):
        with pytest.raises(InputError, match="its own labels: 'NEGATIVE', 'POSITIVE'"):
            load(folder).decide(STATE, {"q": question})


def test_a_multi_label_classifiers_yes_is_that_labels_sigmoid():
    folder = tiny_classifier(("toxic", "threat", "insult"), problem_type="multi_label_classification")
    found = load(folder).decide(STATE, {"q": Noul(instructions="threat")}).answers["q"].noul
    assert found == pytest.approx(1 / (1 + np.exp(-logits_by_hand(folder, STATE)[1])), abs=1e-5)
