import numpy as np
import pytest

from decision import Noul, load
from decision.backends.local import LocalBackend
from decision.backends.pytorch.t5.layers import FeedForward
from decision.core.requests import Request
from decision.core.seams import Layers
from decision.scorers.heads import StateReader
from decision.support.errors import InputError, LimitError
from tests.support.models import tiny_model
from tests.support.scorers import KeywordScorer

STATES = ["yes", "Which team should take this ticket?", "Which team should take this ticket? no", {"a": [1, 2]}]
QUESTION = Noul(instructions="Is it urgent?")


def states_of(reader, layers):
    return np.array(
        [each.states for each in reader.read([(Request(s, {}), QUESTION, n) for s in STATES for n in layers])]
    )


@pytest.mark.parametrize(
    ("family", "layers"), [("t5", Layers(3, 2)), ("llama", Layers(2)), ("qwen3_5_text", Layers(4))]
)
@pytest.mark.native_bf16(False)
def test_fast_hidden_states_equal_the_references_also_when_stopped_early(family, layers):
    fast, reference = (StateReader.of(load(tiny_model(family), backend=b).scorer) for b in ("fast", "reference"))
    assert fast.layers == reference.layers == layers
    for wanted in ([1], [2], range(1, layers.depth + 1)):
        np.testing.assert_allclose(states_of(fast, wanted), states_of(reference, wanted), atol=2e-4)


def test_an_early_encoder_layer_runs_nothing_after_it(monkeypatch):
    reader, ran, call = StateReader.of(load(tiny_model("t5")).scorer), set(), FeedForward.__call__
    monkeypatch.setattr(FeedForward, "__call__", lambda self, x: ran.add(self) or call(self, x))
    states_of(reader, [1])
    assert len(ran) == 1
    states_of(reader, [3])
    assert len(ran) == 4


def test_a_prompt_that_is_too_long_fails_alone():
    reader = StateReader.of(load(tiny_model("t5")).scorer)
    long, short = reader.read([(Request(state, {}), QUESTION, 1) for state in ("yes " * 5000, "yes")])
    assert isinstance(long, LimitError)
    assert short.states.shape == (1, 32)


def test_a_scorer_or_engine_without_hidden_states_is_refused():
    scorer = load(tiny_model()).scorer

    class Closed:
        runtime = scorer.info.runtime

    scorer.backend = LocalBackend(scorer.backend.tokenizer, Closed(), scorer.backend.label_ids)
    for each in (scorer, KeywordScorer()):
        with pytest.raises(InputError, match="hidden states"):
            StateReader.of(each)
