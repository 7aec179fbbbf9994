"""Published small encoders, against transformers. ``benchmarks/encoder_accuracy.py`` has more, and larger ones."""

import numpy as np
import pytest
import torch
import transformers

from decision import Choice, Rank, load
from decision.core.requests import make_request

pytestmark = pytest.mark.real_model

TEXTS = ["I was charged twice.", "Où est ma carte ? It has been 12 days…", "refund"]


def test_minilm_embeds_as_its_model_card_does_and_picks_the_plain_option():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokens = transformers.AutoTokenizer.from_pretrained(name)(TEXTS, padding=True, return_tensors="pt")
    with torch.no_grad():
        states = transformers.AutoModel.from_pretrained(name)(**tokens)[0] * tokens["attention_mask"][..., None]
    expected = torch.nn.functional.normalize(states.sum(dim=1)).numpy()
    for precision, tolerance in (("float32", 1e-5), ("int8", 0.03)):
        with load(name, precision=precision) as decider:
            found = np.concatenate([each.states for each in decider.scorer.embed(TEXTS)])
            assert found == pytest.approx(expected, abs=tolerance)
            topic = Choice(criteria=["card_arrival", "exchange_rate", "charged_twice"])
            assert decider.decide("My new card has not come yet.", {"q": topic}).answers["q"].choice == "card_arrival"


def test_a_reranker_scores_as_in_transformers():
    name, query = "cross-encoder/ms-marco-MiniLM-L6-v2", "How many people live in Berlin?"
    passages = ["Berlin has 3.5 million inhabitants.", "Berlin is known for its museums."]
    tokens = transformers.AutoTokenizer.from_pretrained(name)([query] * 2, passages, padding=True, return_tensors="pt")
    with torch.no_grad():
        expected = transformers.AutoModelForSequenceClassification.from_pretrained(name)(**tokens).logits[:, 0]
    (scored,) = (decider := load(name)).score([make_request(query, {"q": Choice(criteria=passages)})])
    assert scored.scores["q"].logits == pytest.approx(expected.numpy(), abs=1e-4)
    ranked = decider.decide(query, {"q": Rank(instructions="{candidate}?", candidates=passages)}).answers["q"].ranking
    assert [each.score for each in ranked] == pytest.approx(expected.sigmoid().tolist(), abs=1e-4)
