"""OpenAI's SDK, unmodified and validating strictly, against a live server."""

import asyncio
import base64
import json
import typing

import openai
import pytest
from openai.types import decision_create_params as params

from decision import Choice, Noul, Score
from decision.core.calibration import Calibration, Threshold
from decision.core.decider import Decider
from decision.serve.log import LogSettings
from tests.support.pictures import filled
from tests.support.scorers import ColourScorer, KeywordScorer
from tests.support.servers import PATIENCE

LATE = {"type": "predicate", "name": "late", "instructions": "Late?"}
TEAM = {
    "type": "choice",
    "name": "team",
    "instructions": "Which?",
    "choices": [{"value": "billing", "description": "Money"}, {"value": "sales"}, {"value": True}],
}
LEVEL = {
    "type": "score",
    "instructions": "Bad?",
    "levels": [{"label": "low"}, {"label": "high", "description": "Very"}],
}
OURS = {
    "late": Noul(instructions="Late?"),
    "team": Choice(instructions="Which?", criteria={"billing": "Money", "sales": None, "true": None}),
    "level": Score(instructions="Bad?", criteria=["low", "high: Very"]),
}
CALL = {"type": "function_call", "call_id": "c1", "name": "find", "arguments": "{}"}


def connect(server, kind=openai.OpenAI, key="s3cret"):
    return kind(
        base_url=f"{server.url}/v1", api_key=key, timeout=PATIENCE, max_retries=0, _strict_response_validation=True
    )


@pytest.fixture(scope="module")
def sdk(client):
    with connect(client) as connected:
        yield connected


def ask(sdk, **fields):
    return sdk.decisions.create(**{"model": "gpt-6-luna", "input": "sales", "questions": [LATE], **fields})


def user(*parts):
    return {"role": "user", "content": [{"type": "input_text", "text": e} if isinstance(e, str) else e for e in parts]}


def image(colour):
    return {"type": "input_image", "image_url": f"data:image/png;base64,{base64.b64encode(filled(colour)).decode()}"}


def test_every_type_has_the_deciders_answer_in_the_questions_order(serve):
    state, scorer = "true true sales, yes, 1", KeywordScorer()
    expected = Decider(KeywordScorer()).decide(state, OURS).answers
    with connect(serve(scorer)) as sdk:
        found = ask(sdk, input=state, questions=[LATE, TEAM, LEVEL], safety_identifier="u", prompt_cache_key=None)
    late, team, level = found.answers
    assert list(scorer.seen[0].questions.values()) == list(OURS.values())
    assert (late.name, late.probability) == ("late", expected["late"].noul)
    assert team.choice is True
    assert [(each.value, each.probability) for each in team.probabilities] == list(
        zip(["billing", "sales", True], expected["team"].probabilities.values(), strict=True)
    )
    assert (team.confidence, level.confidence) == (expected["team"].confidence, expected["level"].confidence)
    assert (level.name, level.score) == (None, expected["level"].score)
    assert [(each.value, each.label) for each in level.probabilities] == [(0, "low"), (1, "high")]
    assert level.probabilities[1].probability == level.score
    assert (found.model, found.usage.input_tokens, found.usage.total_tokens) == ("keywords", 5, 5)
    assert found._request_id.startswith("req_")


def test_a_name_that_is_anothers_position_gets_its_own_answer(client):
    async def run():
        async with connect(client, openai.AsyncOpenAI) as sdk:
            return await ask(sdk, model="default", questions=[{**TEAM, "name": "1"}, LEVEL])

    assert [(each.name, each.type) for each in asyncio.run(run()).answers] == [("1", "choice"), (None, "score")]


def test_models_are_listed_and_each_answers(sdk):
    names = [each.id for each in sdk.models.list()]
    assert names == ["keywords", "jev-latest", "default", "gpt-6-luna"]
    assert {ask(sdk, model=name).model for name in names} == {"keywords"}


def test_what_the_model_reads_of_an_input(serve):
    data = {"type": "input_json", "data": {"plan": "é"}}
    reply = {
        "role": "assistant",
        "content": [{"type": "output_text", "text": "b"}, {"type": "refusal", "refusal": "c"}],
    }
    output = {"type": "function_call_output", "call_id": "c1", "output": [image("blue")]}
    cases = [
        ('{"a": 1}', '{"a": 1}', 0),
        ([{"role": "user", "content": "a", "type": "message"}, user("b", data)], 'a\n\nb\n\n{"plan": "é"}', 0),
        ([user(data)], {"plan": "é"}, 0),
        ([user("a", image("red"), "b", image("green"))], "a\n\n<image>\n\nb\n\n<image>", 2),
        (
            [{"role": "system", "content": "a"}, reply, {**CALL, "status": "completed"}, output],
            [
                {"role": "system", "content": "a"},
                {"role": "assistant", "content": "b\n\nc"},
                CALL,
                {**output, "output": "<image>"},
            ],
            1,
        ),
    ]
    scorer = ColourScorer()
    with connect(serve(scorer)) as sdk:
        for given, state, images in cases:
            ask(sdk, input=given)
            assert (scorer.seen[-1].state, len(scorer.seen[-1].images)) == (state, images)


def fullest(kind):
    """Each form of a value of one of the SDK's types, with every optional field given."""
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if typing.is_typeddict(kind) or hasattr(kind, "__required_keys__"):
        forms = {key: fullest(each) for key, each in typing.get_type_hints(kind).items()}
        first = {key: each[0] for key, each in forms.items()}
        return [first, *({**first, key: other} for key, each in forms.items() for other in each[1:])]
    if origin is typing.Literal:
        return list(inner)
    if origin is dict:
        return [{"a": 1}]
    if origin is typing.Union or (len(inner) == 1 and origin.__name__ == "Required"):
        return [form for each in inner for form in fullest(each)]
    return [[form] for form in fullest(inner[0])] if inner else [{str: "a", bool: True}.get(kind)]


def test_every_field_of_the_sdks_types_is_accepted(serve):
    server, url = serve(ColourScorer()), image("red")["image_url"]
    bodies = fullest(params.DecisionCreateParams)
    assert len(bodies) > 60
    for body in bodies:
        body = json.loads(json.dumps(body).replace('"image_url": "a"', f'"image_url": "{url}"')) | {"model": "default"}
        (question,) = body["questions"]
        for key, second in {"choices": {"value": "b"}, "levels": {"label": "b"}}.items():
            question.get(key, []).append(second)
        if "output" in (item := body["input"][0]):
            call = {"arguments": "a"} if "function" in item["type"] else {"input": "a"}
            body["input"].insert(0, {"type": item["type"].removesuffix("_output"), "call_id": "a", "name": "a", **call})
        status = 400 if "input_image" in str(question) else 200
        assert server.post("/v1/decisions", json=body).status_code == status, body


def choices(*values):
    return {"questions": [LATE, {**TEAM, "choices": [{"value": each} for each in values]}]}


REFUSALS = [
    ({"input": openai.omit}, "input", "missing_required_parameter"),
    ({"input": 1}, "input", "invalid_type"),
    ({"input": []}, "input", "empty_array"),
    ({"input": ["a"]}, "input[0]", "invalid_type"),
    ({"input": [{"role": "tool", "content": "a"}]}, "input[0].role", "invalid_value"),
    ({"input": [{**user(image("red")), "role": "system"}]}, "input[0].content[0].type", "invalid_value"),
    ({"input": [{"type": "function_call_output", "call_id": "c", "output": ""}]}, "input[0].call_id", "invalid_value"),
    ({"input": [user({"type": "input_image", "image_url": "a.png"})]}, "input[0].content[0].image_url", None),
    ({"input": [user("a", {"type": "input_image", "image_url": "data:,a"})]}, "input[0].content[1].image_url", None),
    ({"input": [user(image("red"))]}, "input", None),  # This model reads none.
    ({"extra_body": {"temperature": 0}}, "temperature", "unknown_parameter"),
    ({"questions": []}, "questions", "empty_array"),
    ({"questions": [LEVEL] * 401}, "questions", "array_above_max_length"),
    ({"questions": [LATE, LATE]}, "questions[1].name", None),
    ({"questions": [{**LATE, "type": "noul"}]}, "questions[0].type", "invalid_value"),
    ({"questions": [{**LATE, "choices": []}]}, "questions[0].choices", "unknown_parameter"),
    ({"questions": [{"type": "predicate"}]}, "questions[0].instructions", "missing_required_parameter"),
    ({"questions": [{**LATE, "instructions": [image("red")]}]}, "questions[0].instructions[0].type", "invalid_value"),
    ({"questions": [{**LEVEL, "levels": [{"label": "a"}] * 11}]}, "questions[0].levels", "array_above_max_length"),
    (choices("a"), "questions[1].choices", "array_below_min_length"),
    (choices("a", 1), "questions[1].choices[1].value", "invalid_type"),
    (choices("true", True), "questions[1].choices[1].value", None),
    (choices("a", " "), "questions[1].choices", None),
]


@pytest.mark.parametrize(("change", "param", "code"), REFUSALS, ids=[each[1] for each in REFUSALS])
def test_a_bad_request_is_400_with_its_place_and_code(sdk, change, param, code):
    with pytest.raises(openai.BadRequestError) as raised:
        ask(sdk, **change)
    assert (raised.value.param, raised.value.code, raised.value.type) == (param, code, "invalid_request_error")


def test_the_other_refusals_have_the_sdks_classes(serve):
    server = serve(key="s3cret", options=2)
    for key, change, error, status, code, param in [
        ("wrong", {}, openai.AuthenticationError, 401, None, None),
        ("s3cret", {"model": "gpt-5"}, openai.NotFoundError, 404, "model_not_found", "model"),
        ("s3cret", {"questions": [TEAM]}, openai.APIStatusError, 413, None, "questions[0].choices"),
        ("s3cret", {"input": "FAIL"}, openai.InternalServerError, 500, None, None),
    ]:
        with connect(server, key=key) as sdk, pytest.raises(error) as raised:
            ask(sdk, **change)
        found = raised.value
        assert (found.status_code, found.code, found.param, found.request_id[:4]) == (status, code, param, "req_")
        assert found.type == ("server_error" if status == 500 else "invalid_request_error")
    for method, body, status in [("GET", b"", 405), ("POST", b"{", 400), ("POST", b'{"\\ud800": 1}', 400)]:
        response = server.request(method, "/v1/decisions", content=body, headers={"authorization": "Bearer s3cret"})
        assert (response.status_code, list(response.json()["error"])) == (status, ["message", "type", "param", "code"])


def test_a_threshold_applies_and_an_outcome_goes_by_the_questions_name(serve, tmp_path):
    scorer = KeywordScorer()
    threshold = Threshold(questions=[OURS["late"].fingerprint], max_error=0.05, min_probability=0.8)
    calibration = Calibration(provenance=scorer.provenance, temperatures={}, thresholds=[threshold])
    server = serve(Decider(scorer, calibration, 0.05), log=LogSettings(tmp_path / "log", 1))
    with connect(server) as sdk:
        found = ask(sdk, input="yes", questions=[LATE, TEAM])
    assert [each.automate for each in found.answers] == [True, False]
    kept = server.post(f"/v1/decisions/{found.id}/outcome", json={"labels": {"team": "sales"}})
    assert kept.json()["labels"] == {"team": "sales"}
