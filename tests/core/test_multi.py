import itertools
import math
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from decision import InputError, Multi, MultiAnswer, Noul
from decision.core.compound.parts import wholes_of
from decision.core.compound.tag_sets import choose_tags, expected_scores
from decision.core.decider import Decider
from decision.core.requests import parse_request
from decision.core.wire_questions import parse_questions
from decision.datasets.documents import read_questions
from tests.support.scorers import KeywordScorer, StatedScorer

TAGS = ["late", "broken", "billing"]
SCORES = {
    "f1": lambda chosen, true: 2 * len(chosen & true) / (len(chosen) + len(true)) if chosen or true else 1,
    "iou": lambda chosen, true: len(chosen & true) / len(chosen | true) if chosen or true else 1,
    "exact": lambda chosen, true: chosen == true,
}


def answer(p, **fields):
    question = {"type": "multi", "instructions": "What is wrong?", "criteria": TAGS, **fields}
    return Decider(StatedScorer()).decide(dict(zip(TAGS, p, strict=True)), {"q": question}).answers["q"]


def every_set(count):
    return [set(each) for size in range(count + 1) for each in itertools.combinations(range(count), size)]


def by_brute_force(p, chosen, objective):
    return sum(
        math.prod(each if tag in true else 1 - each for tag, each in enumerate(p)) * SCORES[objective](chosen, true)
        for true in every_set(len(p))
    )


@settings(max_examples=60, deadline=None)
@given(st.lists(st.floats(0, 1), min_size=1, max_size=5), st.sampled_from(list(SCORES)), st.data())
def test_no_set_has_a_better_expected_score_by_brute_force(p, objective, data):
    fewest = data.draw(st.integers(0, len(p)))
    most = data.draw(st.integers(fewest, len(p)))
    rules = Multi(criteria=list("abcde"[: len(p)]), objective=objective, min=fewest, max=most).rules
    chosen = choose_tags(p, rules)
    best = max(by_brute_force(p, each, objective) for each in every_set(len(p)) if fewest <= len(each) <= most)
    assert fewest <= len(chosen.tags) <= most
    assert chosen.score == pytest.approx(by_brute_force(p, set(chosen.tags), objective), abs=1e-12)
    assert chosen.score == pytest.approx(best, abs=1e-9)
    if objective != "exact":
        prefixes = [by_brute_force(p, set(range(size)), objective) for size in range(len(p) + 1)]
        assert expected_scores(p, objective) == pytest.approx(prefixes, abs=1e-12)


@pytest.mark.parametrize(
    ("objective", "selected", "score"),
    [("f1", ["late", "broken"], 0.6973), ("iou", ["late", "broken"], 0.6042), ("exact", ["late"], 0.396)],
)
def test_the_worked_example(objective, selected, score):
    assert answer([0.8, 0.45, 0.1], objective=objective).to_wire() == {
        "type": "multi",
        "selected": selected,
        "probabilities": pytest.approx({"late": 0.8, "broken": 0.45, "billing": 0.1}),
        "objective": objective,
        "expected_score": pytest.approx(score, abs=5e-5),
        "set_confidence": pytest.approx(0.396 if objective == "exact" else 0.324),
    }


@pytest.mark.parametrize(
    ("p", "fields", "selected", "chosen"),
    [
        ([0.6, 0.9, 0.5], {}, "broken late billing", None),
        ([0.1, 0.2, 0.3], {}, "", None),
        ([0.1, 0.2, 0.3], {"threshold": 0.15}, "billing broken", None),
        ([0.6, 0.9, 0.7], {"max": 2}, "broken billing", None),
        ([0.2, 0.2, 0.1], {"min": 1}, "late", None),
        ([0.2, 0.2, 0.1], {"min": 5}, "late broken billing", None),
        ([0.6, 0.7, 0.8], {"exclusive": ["billing"]}, "billing", "exclusive"),
        ([0.6, 0.9, 0.8], {"exclusive": ["billing"]}, "broken late", "labels"),
        ([0.6, 0.7, 0.8], {"exclusive": ["billing"], "min": 2}, "broken late", "labels"),
        ([0.1, 0.3, 0.9], {"exclusive": ["billing"], "objective": "f1"}, "billing", "exclusive"),
        ([0.1, 0.1, 0.4], {"exclusive": ["billing"]}, "", "empty"),
        ([0.1, 0.1, 0.6], {"fallback": "billing"}, "billing", "fallback"),
        ([0.6, 0.1, 0.9], {"fallback": "billing"}, "late", "labels"),
        ([0.1, 0.1, 0.3], {"fallback": "billing"}, "", "empty"),
        ([0.1, 0.1, 0.3], {"fallback": "billing", "fallback_threshold": 0.2}, "billing", "fallback"),
        ([0.1, 0.1, 0.9], {"fallback": "billing", "max": 0}, "", "empty"),
        ([0.01, 0.01, 0.6], {"fallback": "billing", "objective": "iou"}, "billing", "fallback"),
    ],
)
def test_thresholds_bounds_and_constraints(p, fields, selected, chosen):
    found = answer(p, **fields)
    assert found.selected == tuple(selected.split())
    assert (found.constraints_applied or {}).get("chosen") == chosen


def test_each_tag_is_a_noul_in_basals_words_and_all_share_one_request():
    scorer = KeywordScorer()
    tags = Multi(instructions="What is wrong?", criteria={"late": "It came late", "broken": None})
    response = Decider(scorer).decide("yes", {"first": Noul(), "q": tags, "last": Noul()})
    (request,) = scorer.seen
    assert list(response.answers) == ["first", "q", "last"]
    assert isinstance(response.answers["q"], MultiAnswer)
    assert request.questions["q.late"].to_wire() == {
        "type": "noul",
        "instructions": 'What is wrong?\nDoes this apply: "It came late"?',
    }
    assert request.questions["q.broken"].instructions.endswith('"broken"?')
    assert wholes_of(pickle.loads(pickle.dumps(request)).questions)["q"] == tags


def test_yaml_gives_the_question_that_python_does(tmp_path):
    (tmp_path / "q.yaml").write_text("q: {type: multi, criteria: [yes, 2, late], threshold: 0.30, max: 2, fallback: 2}")
    own = Multi(criteria=["yes", "2", "late"], threshold=0.3, max=2, fallback="2")
    assert wholes_of(read_questions(tmp_path / "q.yaml")) == {"q": own}
    assert wholes_of(parse_questions({"q": own.to_wire()}))["q"].fingerprint == own.fingerprint


def test_the_fingerprint_follows_whatever_decides_the_set():
    changes = [{}, {"threshold": 0.4}, {"objective": "f1"}, {"min": 1}, {"max": 1}, {"exclusive": ["late"]}]
    changes += [{"fallback": "late"}, {"instructions": "Which?"}, {"criteria": TAGS[:2]}]
    assert len({Multi(**{"criteria": TAGS, **each}).fingerprint for each in changes}) == len(changes)
    assert Multi(criteria=TAGS[::-1], threshold=0.5).fingerprint == Multi(criteria=TAGS).fingerprint


def test_stored_questions_are_named_whole():
    stored = parse_questions({"q": Multi(criteria=TAGS), "other": Noul()})
    assert list(parse_questions(["q"], stored)) == ["q.late", "q.broken", "q.billing"]
    with pytest.raises(InputError, match="not one of the model's questions"):
        parse_questions(["q.late"], stored)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"criteria": None}, "q.criteria: a multi needs one or more tags"),
        ({"criteria": ["a", "a"]}, "appears twice"),
        ({"criteria": {"a": "Same", "b": "Same"}}, "same description"),
        ({"criteria": list(map(str, range(257))), "objective": "f1"}, "limit of 256"),
        ({"objective": "F1"}, "q.objective: .* Did you mean 'f1'"),
        ({"objective": "f1", "threshold": 0.5}, "q.threshold: the objective 'f1' takes none"),
        ({"threshold": "high"}, "q.threshold: expected a finite number"),
        ({"min": 2, "max": 1}, "q.max: expected a whole number of 2 or more"),
        ({"min": 4, "objective": "iou"}, "q.min: expected a whole number from 0 to 3"),
        ({"max": True}, "q.max"),
        ({"exclusive": "late"}, "expected a list of tags"),
        ({"exclusive": ["lat"]}, "Did you mean 'late'"),
        ({"fallback_threshold": 0.2}, "it needs a fallback"),
        ({"treshold": 0.2}, "no field 'treshold'. Did you mean 'threshold'"),
    ],
)
def test_a_bad_field_is_named(fields, message):
    with pytest.raises(InputError, match=message):
        parse_request({"state": "", "questions": {"q": {"type": "multi", "criteria": TAGS, **fields}}})


def test_names_and_the_number_of_tags_are_checked_across_questions():
    with pytest.raises(InputError, match=r"'q\.late' names both a question and a tag"):
        parse_questions({"q": Multi(criteria=TAGS), "q.late": Noul()})
    with pytest.raises(InputError, match="with each tag as one"):
        parse_questions({name: Multi(criteria=list(map(str, range(600)))) for name in "ab"})
