"""``typesafe:`` against servers that round, or answer wrongly. The contract suite runs it against ours."""

import pytest

from decision import Choice, ModelError, load
from tests.support.mock_hosts import mock_host

QUESTION = {"q": Choice(criteria=["a", "b", "c"])}


def reply(probabilities, model="jev-1.2", **fields):
    return {"model": model, "answers": {"q": {"probabilities": probabilities, "confidence": 0.123}}, **fields}


@pytest.fixture
def host():
    with mock_host(lambda seen: reply({"a": 1, "b": 0, "c": 0})) as host:
        yield host


@pytest.fixture
def decider(host):
    with load("typesafe:", url=host.url) as decider:
        yield decider


def test_rounded_probabilities_are_floored_renormalised_and_put_in_order(host, decider):
    host.script.append(reply({"c": 0.0, "b": 0.69, "a": 0.3}))
    answer = decider.decide("x", QUESTION).answers["q"]
    assert list(answer.probabilities.values()) == pytest.approx([p / 0.9925 for p in (0.3, 0.69, 0.0025)])
    assert answer.confidence == pytest.approx((answer.probability - 1 / 3) / (2 / 3))


@pytest.mark.parametrize(
    "probabilities",
    [
        {"a": 0.5, "b": 0.2, "c": 0.1},
        {"a": 1.5, "b": -0.5, "c": 0},
        {"a": float("nan"), "b": 0, "c": 1},
        {"a": 1},
        None,
    ],
)
def test_an_answer_that_is_no_distribution_over_the_options_fails_its_row(host, decider, probabilities):
    host.script.append(reply(probabilities))
    (failed,) = decider.decide_batch([("x", QUESTION)], return_errors=True)
    assert str(failed).startswith("questions.q: the server gave")


def test_many_options_excuse_a_short_sum_only_if_they_were_rounded(host, decider):
    options = [f"o{n}" for n in range(77)]
    host.script += [reply(dict.fromkeys(options, p)) for p in (0.01, 0.0101)]
    request = [("x", {"q": Choice(criteria=options)})]
    assert decider.decide_batch(request)[0].answers["q"].probability == pytest.approx(1 / 77)
    assert "not probabilities" in str(decider.decide_batch(request, return_errors=True)[0])


def test_provenance_names_the_model_behind_an_alias(host, decider):
    assert (host.seen[0].body["model"], decider.scorer.provenance.model) == ("jev-latest", "typesafe:jev-1.2")
    host.script.append(reply({"a": 1, "b": 0, "c": 0}, model="jev-1.3"))
    with pytest.raises(ModelError, match=r"from jev-1.2 to jev-1.3"):
        decider.decide_batch([("x", QUESTION)], return_errors=True)


@pytest.mark.parametrize(("sent", "codes"), [([{"code": "long", "message": "m"}], ["long"]), (["other"], []), (3, [])])
def test_our_servers_warnings_pass_through_and_others_are_ignored(host, decider, sent, codes):
    host.script.append(reply({"a": 1, "b": 0, "c": 0}, warnings=sent))
    assert [warning.code for warning in decider.decide("x", QUESTION).warnings] == codes
