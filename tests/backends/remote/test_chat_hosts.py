"""OpenAI-compatible hosts that list too little, or charge money."""

import json

import pytest

from decision import Choice, InputError, ModelError, Noul, load
from tests.support.mock_hosts import Reply, completion, mock_host

NOUL = {"q": Noul()}


def choice(count):
    return {"q": Choice(criteria=[f"o{n}" for n in range(count)])}


@pytest.fixture
def host():
    with mock_host(lambda seen: completion()) as host:
        yield host


def answer_with(host, reply, questions):
    with load("openai:m", url=host.url) as decider:
        host.script.append(reply)
        return decider.decide("x", questions)


def test_options_that_the_host_left_out_are_bounded_and_flagged(host):
    response = answer_with(host, completion({"A": 0.4, "B": 0.2, "C": 0.1, "D": 0.1, "E": 0.06}), choice(12))
    assert list(response.answers["q"].probabilities.values()) == pytest.approx([0.4, 0.2, 0.1, 0.1, 0.06] + [0.02] * 7)
    (warning,) = response.warnings
    assert "7 of 12 options. Together they have at most 14.0%" in warning.message


def test_a_missing_option_is_no_likelier_than_the_last_listed_and_unflagged_if_negligible(host):
    response = answer_with(host, completion({"A": 0.5, "The": 1e-5}), NOUL)
    assert response.answers["q"].probabilities["no"] == pytest.approx(2e-5, rel=1e-3)
    assert not response.warnings


@pytest.mark.parametrize(("refuses", "ceiling"), [(True, 11), (True, 5), (False, 5)])
def test_the_hosts_ceiling_is_found_and_becomes_the_group_size(host, refuses, ceiling):
    def answer(seen):
        if refuses and seen.body["top_logprobs"] > ceiling:
            return Reply(400, {"error": "top_logprobs is too large"})
        return completion(dict.fromkeys("ABCDEFGHIJK"[:ceiling], 1 / ceiling))

    host.answer = answer
    with load("openai:m", url=host.url) as decider:
        assert decider.scorer.provenance.wide_choice.group == ceiling
        response = decider.decide("x", choice(12))
    assert len(response.answers["q"].probabilities) == 12
    assert not response.warnings


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (completion(choices=[{"message": {"content": "A"}, "finish_reason": "stop", "logprobs": None}]), "no log-prob"),
        (completion({"A": -9999, "B": -9999}), "only placeholders"),
    ],
)
def test_a_host_without_log_probabilities_stops_the_job_at_the_first(host, reply, cause):
    with load("openai:m", url=host.url, connections=1) as decider:
        host.answer = lambda seen: reply
        with pytest.raises(ModelError, match=cause):
            decider.decide_batch([("x", NOUL)] * 50, return_errors=True)
    assert len(host.seen) == 2
    with pytest.raises(ModelError, match=cause):
        load("openai:m", url=host.url)


def test_a_placeholder_is_missing_and_not_impossible(host):
    response = answer_with(host, completion({"A": 0.8, "B": -9999}), NOUL)
    assert response.answers["q"].noul == pytest.approx(0.8)
    assert [warning.code for warning in response.warnings] == ["missing_labels"]


def test_spellings_of_a_letter_are_one_letter(host):
    reply = completion({"A": 0.2, " A": 0.2, "ĠA": 0.1, "▁A": 0.1, "B": 0.2, "An": 0.1, "a": 0.1})
    assert answer_with(host, reply, NOUL).answers["q"].noul == pytest.approx(0.75)


def test_a_model_that_thinks_is_refused_before_a_job(host):
    host.answer = lambda seen: completion({"<think>": 0.99, "Okay": 0.01})
    with pytest.raises(ModelError, match=r"'<think>'.*--extra-body"):
        load("openai:m", url=host.url)


def test_a_filtered_or_letterless_row_fails_alone(host):
    with load("openai:m", url=host.url, connections=1) as decider:
        filtered = completion(choices=[{"finish_reason": "content_filter"}])
        host.script += [filtered, completion({"Sorry": 1.0}), Reply(403, {"error": {"message": "flagged"}})]
        *failed, answered = decider.decide_batch([("x", NOUL)] * 4, return_errors=True)
    assert all(word in str(error) for word, error in zip(("content_filter", "Sorry", "flagged"), failed, strict=True))
    assert answered.answers["q"].noul == pytest.approx(0.75)


def test_the_extra_body_adds_and_removes_fields_and_is_in_the_provenance(host):
    extra = json.dumps({"reasoning": {"enabled": False}, "max_tokens": None, "provider": {"zdr": True}})
    with load("openrouter:m", url=host.url, extra_body=extra) as changed, load("openrouter:m", url=host.url) as plain:
        assert [d.binding for d in plain.scorer.provenance.differences(changed.scorer.provenance)] == [True]
    body = host.seen[0].body
    assert (body["reasoning"], body["provider"]) == ({"enabled": False}, {"require_parameters": True, "zdr": True})
    assert "max_tokens" not in body


@pytest.mark.parametrize("extra", ["{", "[1]", '{"model": "other"}', '{"top_logprobs": 1}', '{"x": 1e999}'])
def test_a_bad_extra_body_is_refused_before_anything_is_sent(host, extra):
    with pytest.raises(InputError, match="extra_body"):
        load("openai:m", url=host.url, extra_body=extra)
    assert not host.seen


def test_a_pinned_provider_has_no_fallback(host):
    with load("openrouter:m@deepinfra/fp8", url=host.url) as decider:
        assert decider.scorer.provenance.model == "openrouter:m@deepinfra/fp8"
    assert host.seen[0].body["model"] == "m"
    assert host.seen[0].body["provider"] == {
        "only": ["deepinfra/fp8"],
        "allow_fallbacks": False,
        "require_parameters": True,
    }


def test_another_provider_is_flagged_and_another_model_stops_the_job(host):
    assert answer_with(host, completion(provider="Other"), NOUL).warnings[0].code == "provider_changed"
    with pytest.raises(ModelError, match="changed its model from m to m2"):
        answer_with(host, completion(model="m2"), NOUL)


def test_nothing_is_sent_past_the_spend_limit(host):
    with pytest.raises(ModelError, match="does not say what a request costs"):
        load("openrouter:m", url=host.url, max_spend=1)
    host.answer, host.seen = lambda seen: completion(usage={"cost": 0.25}), []
    decider = load("openrouter:m", url=host.url, max_spend=1, connections=1)
    with decider, pytest.raises(ModelError, match=r"spent \$1, which reaches --max-spend"):
        decider.decide_batch([("x", NOUL)] * 50, return_errors=True)
    assert len(host.seen) == 4
