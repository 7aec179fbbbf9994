import pytest

from decision import InputError, Noul, Rank, load
from decision.core.decider import Decider
from decision.core.requests import parse_request
from decision.core.scores import Temperatures
from decision.scorers.cascade import CascadeScorer, Member
from decision.support.errors import LimitError
from tests.support.encoders import tiny_classifier, tiny_embedder
from tests.support.scorers import ListScorer

ASKED = "Does {candidate} help?"


def ranked(scorer=None, **fields):
    question = Rank(instructions=ASKED, **fields)
    return Decider(scorer or ListScorer()).decide("Help.", {"q": question}).answers["q"]


def test_the_worked_example():
    scorer = ListScorer()
    found = ranked(scorer, top=2, candidates={"a": "0.7 0.6", "b": "0.9 0.4", "c": "0.05\nmore"})
    assert found.to_wire() == {
        "type": "rank",
        "top": "a",
        "candidates": 3,
        "requests": 2,
        "experimental": True,
        "ranking": [
            pytest.approx({"key": "a", "score": 0.7, "choice": 0.6}),
            pytest.approx({"key": "b", "score": 0.9, "choice": 0.4}),
            pytest.approx({"key": "c", "score": 0.05}),
        ],
    }
    screen, final = scorer.seen
    assert (
        screen.state == final.state == "Help.\n\nCandidate 1: 0.7 0.6\nCandidate 2: 0.9 0.4\nCandidate 3: 0.05\n  more"
    )
    assert [each.instructions for each in screen.questions.values()] == [f"Does Candidate {n} help?" for n in "123"]
    (choice,) = final.questions.values()
    assert (choice.instructions, choice.option_ids) == (
        "Which candidate is the best match?",
        ("Candidate 1", "Candidate 2"),
    )


def test_groups_stay_together_and_the_best_of_several_lists_get_a_list_of_their_own():
    scorer = ListScorer()
    candidates = [
        "0.1",
        {"text": "0.8 0.3", "group": "g"},
        {"text": "0.2", "group": "g"},
        {"key": "z", "text": "0.6 0.7"},
    ]
    found = ranked(scorer, candidates=candidates, chunk=2, top=2, label="P", list_title="All", order="candidates_first")
    assert [each.state.removesuffix("\n\nHelp.") for each in scorer.seen] == [
        "All:\nP 1: 0.1",
        "All:\n[g]\nP 1: 0.8 0.3\nP 2: 0.2",
        "All:\nP 1: 0.6 0.7",
        "All:\n[g]\nP 1: 0.8 0.3\nP 2: 0.6 0.7",
    ]
    assert ([each.key for each in found.ranking], found.requests) == (["z", "1", "2", "0"], 4)


def test_a_prior_weighs_the_scores_ties_keep_their_order_and_a_limit_cuts():
    found = ranked(candidates=["0.8", "0.5", "0.5", "0.1"], prior={"0": 0.5}, top=0, limit=3)
    assert [tuple(each) for each in found.ranking] == [
        ("1", 0.5, None, 0.5),
        ("2", 0.5, None, 0.5),
        pytest.approx(("0", 0.4, None, 0.8)),
    ]
    assert found.requests == 1


def test_one_list_is_tried_first_and_one_that_is_too_long_names_the_remedy():
    class Short(ListScorer):
        def score(self, requests):
            return [
                LimitError("too long") if len(each.questions) > 50 else ListScorer().score([each])[0]
                for each in requests
            ]

    assert ranked(candidates=["0.5"] * 60, chunk=0, top=0).requests == 1
    assert ranked(Short(), candidates=["0.5"] * 60, chunk=0, top=0).requests == 2
    with pytest.raises(LimitError, match=r"q\.chunk: a list of 55 is too long"):
        ranked(Short(), candidates=["0.5"] * 60, chunk=55)


def test_a_fault_stays_with_its_request_and_other_questions_are_answered_beside_a_rank():
    good, bad = (
        Rank(instructions=ASKED, candidates=["0.2", "0.9"], chunk=1, choice_context=c) for c in ("auto", "screen")
    )
    requests = [("", {"q": bad}), ("", {"q": good, "n": Noul()}), ("", {"n": Noul()})]
    failed, both, plain = Decider(ListScorer()).decide_batch(requests, return_errors=True)
    assert "q.choice_context: 'screen' needs one list" in str(failed)
    assert (both.answers["q"].top, both.answers["n"].noul, plain.answers["n"].noul) == ("1", 0.5, 0.5)


def test_a_cascade_is_refused():
    member = Member(ListScorer(), Temperatures())
    with pytest.raises(InputError, match="a cascade takes no rank question"):
        ranked(CascadeScorer(member, member, 0.5), candidates=["0.5"])


@pytest.mark.parametrize("kind", ["cross-encoder", "embedding"])
def test_an_encoder_reads_each_text_as_it_is(kind):
    texts = ["the parcel is late", "yes", "a refund please", "yes"]
    with load(tiny_embedder() if kind == "embedding" else tiny_classifier(("LABEL_0",))) as decider:
        response = decider.decide("late parcel", {"q": Rank(instructions=ASKED, candidates=texts)})
        encoder = decider.scorer.encoder
        if kind == "embedding":
            query, *others = (each.states[0] for each in encoder.pooled(["late parcel", *texts]))
            expected = [(1 + query @ each) / 2 for each in others]
        else:
            expected = [
                1 / (1 + 2.718281828 ** -e.states[0, 0]) for e in encoder.paired([("late parcel", t) for t in texts])
            ]
    found = response.answers["q"]
    assert found.probabilities == pytest.approx(dict(zip("0123", expected, strict=True)), abs=1e-5)
    assert list(found.probabilities.values()) == sorted(found.probabilities.values(), reverse=True)
    assert not response.warnings


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"instructions": "Which?"}, "q.instructions: expected text with {candidate}"),
        ({"candidates": None}, "q.candidates: missing"),
        ({"candidates": []}, "one or more texts"),
        ({"candidates": ["a", " "]}, "q.candidates.1.text: expected text that is not blank"),
        ({"candidates": ["a", {"key": "0", "text": "b"}]}, "the key '0' appears twice"),
        ({"candidates": [{"txt": "a"}]}, "no field 'txt'"),
        ({"candidates": ["a"] * 4097}, "limit of 4,096"),
        ({"top": 1}, "q.top"),
        ({"chunk": 1001}, "from 0 to 1,000"),
        ({"limit": 0}, "q.limit"),
        ({"label": " "}, "q.label"),
        ({"prior": {"7": 1}}, "q.prior: '7' is unknown"),
        ({"prior": {"0": -1}}, "q.prior.0"),
        ({"max_error": 0.1}, "no field 'max_error'"),
    ],
)
def test_a_bad_field_is_named(fields, message):
    body = {"state": "", "questions": {"q": {"type": "rank", "instructions": ASKED, "candidates": ["a"], **fields}}}
    with pytest.raises(InputError, match=message):
        raise Decider(ListScorer()).answer([parse_request(body)])[0]
