import json
import re

import numpy as np
import pytest
from scipy.special import softmax

from decision import Choice, Decider, InputError, ModelError, Noul, Score
from decision.core.formats import FORMATS
from decision.core.provenance import Provenance, WideChoice
from decision.core.requests import make_request
from decision.core.scores import Scores, Temperatures, probabilities
from decision.core.seams import Backend, Reading, Runtime
from decision.scorers.letters import LetterScorer
from decision.scorers.readout import Readout, group_sizes
from decision.support.errors import LimitError


class MeritBackend(Backend):
    """An option's logit is its merit, plus ``favour`` when it stands at A."""

    runtime = Runtime("merit")

    def __init__(self, merits, favour=0.0, max_labels=26):
        self.merits, self.favour, self.max_labels = merits, favour, max_labels
        self.calls = []

    def read(self, prompts):
        texts = [prompt.messages[-1].content for prompt in prompts]
        self.calls.append([re.findall(r"^[A-Z]\) (\w+)", text, re.MULTILINE) for text in texts])
        return [self._read(text, names) for text, names in zip(texts, self.calls[-1], strict=True)]

    def _read(self, text, names):
        if "TOO LONG" in text:
            return LimitError("too long.")
        logits = np.array([self.merits[name] for name in names], np.float32)
        logits[0] += np.nan if "BROKEN" in text else self.favour
        return Reading(logits, tokens=10)


def decider(backend, temperatures=None, **readout):
    settings = Readout(**{"format": FORMATS["startlux"], "max_labels": backend.max_labels, **readout})
    return Decider(
        LetterScorer("m", backend, settings, Temperatures(temperatures or {}), lambda: Provenance(model="m"))
    )


def chances(decider, question):
    return list(decider.decide("s", {"q": question}).answers["q"].probabilities.values())


def merits(count):
    values = np.random.default_rng(count).normal(size=count).astype(np.float32)
    return {f"o{index}": float(value) for index, value in enumerate(values)}


def test_bias_is_added_before_the_types_temperature():
    model = decider(MeritBackend({"yes": 1.0, "no": 0.0}), {"noul": 2.0, "choice": 9.0}, letter_bias=(0.5, -1.0, 7.0))
    assert chances(model, Noul()) == pytest.approx(softmax([0.75, -0.5]))


def test_one_option_has_probability_one_without_a_prompt():
    backend = MeritBackend({})
    response = decider(backend).decide("s", {"q": Choice(criteria=["only"])})
    assert response.answers["q"].to_wire() == {
        "type": "choice",
        "choice": "only",
        "confidence": 1.0,
        "probabilities": {"only": 1.0},
    }
    assert (backend.calls, response.usage.input_tokens) == ([], 0)


def test_all_rotations_cancel_a_preference_for_the_first_letter():
    known = merits(4)
    question, fair = Choice(criteria=list(known)), softmax(list(known.values()))
    assert chances(decider(MeritBackend(known, favour=3)), question) != pytest.approx(fair, abs=0.05)
    backend = MeritBackend(known, favour=3)
    assert chances(decider(backend, rotations=9), question) == pytest.approx(fair, abs=1e-6)
    assert [order[0] for order in backend.calls[0]] == list(known)


def test_a_score_is_shown_in_its_two_directions_only():
    backend = MeritBackend({"0": 0.0, "1": 1.0, "2": 3.0})
    assert chances(decider(backend, rotations=3), Score(criteria=list("abc"))) == pytest.approx(softmax([0, 1, 3]))
    assert backend.calls == [[["0", "1", "2"], ["2", "1", "0"]]]


def test_groups_differ_by_at_most_one_with_the_larger_first():
    assert group_sizes(27, 25) == (14, 13)
    assert group_sizes(77, 25) == (20, 19, 19, 19)


def wide_by_hand(known, temperature):
    """The format's definition, option by option."""
    if len(known) <= 26:
        return dict(zip(known, softmax(np.array(list(known.values())) / temperature), strict=True))
    within, finalists = {}, []
    for group in np.array_split(list(known), -(-len(known) // 25)):
        within |= wide_by_hand({name: known[name] for name in group}, temperature)
        finalists += sorted(group, key=known.get, reverse=True)[:3]
    final = wide_by_hand({name: known[name] for name in finalists}, temperature)
    rest = sum(p for name, p in within.items() if name not in final)
    return {name: 0.999 * final[name] if name in final else 0.001 * within[name] / rest for name in known}


@pytest.mark.parametrize(
    ("count", "prompts_by_round"), [(26, [1]), (27, [2, 1]), (77, [4, 1]), (4096, [164, 20, 3, 1])]
)
def test_a_wide_choice_follows_its_definition_with_one_call_a_round(count, prompts_by_round):
    known = merits(count)
    backend = MeritBackend(known)
    request = ("s", {"q": Choice(criteria=list(known))})
    first, _ = decider(backend, {"choice": 1.7}).decide_batch([request, request])
    assert first.answers["q"].probabilities == pytest.approx(wide_by_hand(known, 1.7), rel=1e-6)
    assert [len(call) for call in backend.calls] == [2 * prompts for prompts in prompts_by_round]
    assert first.usage.input_tokens == 10 * sum(prompts_by_round)


def test_finalists_are_ordered_by_group_and_then_by_probability():
    backend = MeritBackend({f"o{index}": index for index in range(27)})
    chances(decider(backend), Choice(criteria=list(backend.merits)))
    assert backend.calls[1] == [["o13", "o12", "o11", "o26", "o25", "o24"]]


def test_without_recursion_the_most_probable_survivors_go_straight_to_the_final():
    known = merits(300)
    backend = MeritBackend(known)
    result = chances(decider(backend, wide_choice=WideChoice(recurse=False)), Choice(criteria=list(known)))
    groups, (final,) = backend.calls
    within = {name: p for group in groups for name, p in wide_by_hand({n: known[n] for n in group}, 1).items()}
    survivors = [name for group in groups for name in sorted(group, key=known.get)[-3:]]
    assert final == sorted(survivors, key=within.get, reverse=True)[:26]
    assert sum(p for name, p in zip(known, result, strict=True) if name in final) == pytest.approx(0.999)


@pytest.mark.parametrize("max_labels", [2, 3, 11])
def test_a_backend_with_few_labels_still_finds_the_winner(max_labels):
    known = merits(25)
    backend = MeritBackend(known, max_labels=max_labels)
    result = chances(decider(backend, wide_choice=WideChoice(keep=5)), Choice(criteria=list(known)))
    assert (np.argmax(result), sum(result)) == (np.argmax(list(known.values())), pytest.approx(1))
    assert max(len(names) for call in backend.calls for names in call) <= max_labels


def test_stored_and_stacked_scores_give_the_same_probabilities():
    request = make_request("s", {"q": Choice(criteria=list(merits(300)))})
    many = [decider(MeritBackend(merits(300), favour)).score([request])[0].scores["q"] for favour in (0, 5)]
    stacked = Scores.stack([Scores.from_json(json.loads(json.dumps(scores.to_json()))) for scores in many])
    np.testing.assert_allclose(probabilities(stacked, 0.5), [probabilities(scores, 0.5) for scores in many])


def test_one_requests_fault_leaves_its_neighbours_answered():
    questions = {"first": Noul(), "second": {"type": "noul"}}
    batch = [("fine", questions), ("TOO LONG", questions), ("BROKEN", questions), ("s", {}), "x", ("fine", questions)]
    model = decider(MeritBackend({"yes": 1.0, "no": 0.0}))
    results = model.decide_batch(batch, return_errors=True)
    assert [type(result) for result in results[1:5]] == [LimitError, ModelError, InputError, InputError]
    assert "not finite" in str(results[2])
    assert results[0] == results[5] == model.decide("fine", questions)
    with pytest.raises(LimitError, match=r"requests\.1\.questions\.first: too long"):
        model.decide_batch(batch[:2])


def test_a_closed_decider_says_so():
    with decider(MeritBackend({})) as model:
        pass
    with pytest.raises(ModelError, match="closed"):
        model.decide("s", {"q": Noul()})


@pytest.mark.parametrize(
    ("name", "state", "questions"),
    [
        ("plain", {"k" * 100_000: dict.fromkeys(map(str, range(20_000)), 0)}, {"q": Noul()}),
        ("startlux", "x" * 2**20, dict.fromkeys(map(str, range(300)), Noul())),
    ],
    ids=["repeated keys", "repeated state"],
)
def test_a_small_request_that_would_render_to_gigabytes_is_refused_alone(name, state, questions):
    model = decider(MeritBackend({"yes": 1.0, "no": 0.0}), format=FORMATS[name])
    refused, answered = model.decide_batch([(state, questions), ("s", {"q": Noul()})], return_errors=True)
    assert (type(refused), refused.path, answered.answers["q"].option) == (LimitError, ("state",), "yes")
