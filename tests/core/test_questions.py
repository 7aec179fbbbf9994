import pytest

from decision import Choice, InputError, Noul, Score
from decision.core.requests import make_request, parse_request
from decision.core.wire_questions import parse_question, parse_questions
from decision.support.errors import LimitError
from decision.support.values import parse_json


@pytest.mark.parametrize(
    ("wire", "expected"),
    [
        ({"question": "Q", "options": ["a", "b"]}, Choice(instructions="Q", criteria={"a": None, "b": None})),
        ({"type": "bool", "instructions": "Q"}, Noul(instructions="Q")),
        ({"type": "noul", "criteria": {True: "so"}}, Noul(criteria={"true": "so"})),
        ({"type": "score", "criteria": {"10": "c", "2": "b", "-1": "a"}}, Score(criteria=["a", "b", "c"])),
        ({"type": "score", "criteria": {"low": None, "high": "now"}}, Score(criteria=["low", "now"])),
        ({"type": "score", "criteria": {"z": "a", "1": "b"}}, Score(criteria=["a", "b"])),
    ],
)
def test_aliases_and_the_wire_form_round_trip(wire, expected):
    assert parse_question(wire) == expected
    assert parse_question(expected.to_wire()) == expected


@pytest.mark.parametrize(
    ("wire", "message"),
    [
        ({"criteria": {}}, "questions.q.criteria: a choice needs one or more options"),
        ({"instructions": "Q"}, "a choice needs one or more options"),
        ({"criteria": "a,b"}, "a choice needs one or more options"),
        ({"criteria": ["a", "b", "a"]}, "the option 'a' appears twice"),
        ({"criteria": ["a", " "]}, "cannot name an option"),
        ({"criteria": ["a\nB) b"]}, "line break"),
        ({"criteria": [str(i) for i in range(4097)]}, "4,097 options are more than the limit of 4,096"),
        ({"type": "score", "criteria": list("abcdefghijk")}, "at most 10 levels, not 11"),
        ({"type": "score", "criteria": []}, "one or more levels"),
        ({"type": "noul", "criteria": {"maybe": "x"}}, "no side 'maybe'"),
        ({"type": "box"}, "questions.q.type: 'box' is not a type of question"),
        ({"type": "noul", "instruction": "Q"}, "no field 'instruction'. Did you mean 'instructions'"),
        ({"criteria": ["a"], "options": ["b"]}, "repeats"),
        ("Is it?", "a question is an object"),
    ],
)
def test_a_bad_question_names_its_place_and_cause(wire, message):
    with pytest.raises(InputError, match=message):
        parse_questions({"q": wire})


def test_the_fingerprint_follows_what_the_model_reads():
    base = Choice(instructions="Q", criteria={"a": "x", "b": None})
    assert Choice(instructions=" Q ", criteria={"a": "x ", "b": ""}).fingerprint == base.fingerprint
    others = [
        Choice(instructions="Q?", criteria={"a": "x", "b": None}),
        Choice(instructions="Q", criteria={"b": None, "a": "x"}),
        Choice(instructions="Q", criteria={"a": "y", "b": None}),
        Choice(instructions="Q", criteria=["yes", "no"]),
        Noul(instructions="Q"),
    ]
    assert len({question.fingerprint for question in [base, *others]}) == 6


def test_fingerprints_never_change_because_stored_files_hold_them():
    assert (
        Choice(instructions="Which?", criteria={"a": "x", "b": None}).fingerprint == "4fad2db713555582ab82ca2b1ac817ac"
    )


def test_a_question_keeps_its_own_copy_of_its_criteria():
    criteria = {"a": None}
    question = Choice(criteria=criteria)
    criteria["b"] = None
    assert question.option_ids == ("a",)


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"a": [1, float("nan")]}, r"state\.a\.1: nan is not a JSON value"),
        ({"a": {1, 2}}, "state.a: a set is not a JSON value"),
        ("half \ud83d", "no Unicode character"),
    ],
)
def test_a_state_must_be_json(state, message):
    with pytest.raises(InputError, match=message):
        make_request(state, {"q": Noul()})


@pytest.mark.parametrize("depth", [65, 100_000])
def test_deep_nesting_is_refused(depth):
    with pytest.raises(LimitError, match="more than 64 levels"):
        make_request(parse_json("[" * depth + "]" * depth), {"q": Noul()})


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"a": 1, "a": 2}', "'a' appears twice"), ("[NaN]", "NaN is not"), ('{\n"a": }', "line 2, column 6")],
)
def test_json_is_read_strictly(text, message):
    with pytest.raises(InputError, match=message):
        parse_json(text)


def test_a_request_needs_a_state():
    with pytest.raises(InputError, match="state: missing"):
        parse_request({"questions": {"q": {"type": "noul"}}})
