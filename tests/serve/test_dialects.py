"""basal's client, unmodified, and what Cohere's sends, against a live server."""

import basal_client as basal
import pytest

from decision import load
from decision.serve.health import PROBE, warm_up
from decision.support.errors import InputError
from tests.support.encoders import tiny_classifier, tiny_embedder
from tests.support.scorers import ListScorer, StatedScorer
from tests.support.servers import PATIENCE

COSTS = {"pay": {"true": 0, "false": 80}, "human": {"true": 5, "false": 5}}


def test_basals_client_reads_every_type_that_it_can_ask(serve):
    class Asked(basal.Questions):
        tags = basal.multi("What is wrong?", {"a": "late", "b": "broken", "c": "other"}, fallback="c")
        best = basal.multi("What is wrong?", {"a": "late", "b": "broken"}, objective="f1", max=1)
        claim = basal.act('Is it "late"?', COSTS)
        strict = basal.act('Is it "late"?', COSTS, max_error=0.01)
        late = basal.noul('Is it "late"?')
        team = basal.choice("Which team?", {"x": "Billing", "y": "Sales"})
        level = basal.score("How bad?", ["low", "high"])

    with basal.BasalClient(serve(StatedScorer()).url, timeout=PATIENCE) as client:
        answers = client.decide({"late": 0.99, "broken": 0.6, "other": 0.1}, Asked).answers
    assert (answers.tags.selected, answers.tags.threshold, answers.best.selected) == (("a", "b"), 0.5, ("a",))
    assert answers.tags.set_confidence == pytest.approx(0.99 * 0.6 * 0.9)
    assert (answers.claim.action, answers.claim.expected_costs) == ("pay", {"pay": 0.8, "human": 5})
    assert (answers.strict.action, answers.strict.refused, answers.strict.deferred) == ("human", "pay", True)
    assert (answers.late.confidence, answers.team.confidence, answers.level.score) == pytest.approx((0.99, 0.5, 0.5))


def test_a_multi_is_never_split_between_passes(serve):
    tags = {name: {"type": "multi", "criteria": list("abcdef")} for name in ("one", "two")}
    scorer = StatedScorer()
    body = {"state": {"a": 0.9, "long": "word " * 1000}, "questions": {"first": {"type": "noul"}, **tags}}
    answers = serve(scorer).post("/v1/systemone", json=body).json()["answers"]
    assert list(answers) == ["first", "one", "two"]
    assert answers["one"] == answers["two"]
    assert len(scorer.seen[0].questions) == 7


@pytest.mark.parametrize("path", ["/v1/rerank", "/v2/rerank"])
def test_rerank_gives_indices_by_falling_score(serve, path):
    client = serve(ListScorer())
    documents = ["0.2", {"text": "0.9", "id": "x"}, "0.5"]
    body = {"model": "default", "query": "Help.", "documents": documents, "max_chunks_per_doc": 3}
    assert client.post(path, json=body).json()["results"] == [
        {"index": index, "relevance_score": pytest.approx(score)} for index, score in [(1, 0.9), (2, 0.5), (0, 0.2)]
    ]
    results = client.post(path, json={**body, "top_n": 2, "return_documents": True}).json()["results"]
    assert [each["document"] for each in results] == [documents[1], {"text": "0.5"}]
    by_title = {
        "query": "Help.",
        "documents": [{"title": "0.1", "text": "0.9"}, {"title": "0.3"}],
        "rank_fields": ["title"],
    }
    assert [each["index"] for each in client.post(path, json=by_title).json()["results"]] == [1, 0]


@pytest.mark.parametrize(
    ("fields", "place"),
    [
        ({"query": " "}, "query"),
        ({"documents": []}, "documents"),
        ({"documents": ["a", {}]}, "documents.1"),
        ({"top_n": 0}, "top_n"),
    ],
)
def test_rerank_names_the_bad_field(client, fields, place):
    response = client.post("/v1/rerank", json={"query": "Help.", "documents": ["a"], **fields})
    assert (response.status_code, response.json()["error"].partition(":")[0]) == (422, place)


@pytest.mark.parametrize("model", [tiny_embedder, tiny_classifier, lambda: tiny_classifier(("LABEL_0",))])
def test_an_untrained_encoder_can_be_served(model):
    with load(model()) as decider:
        with pytest.raises(InputError):
            decider.decide(PROBE.state, PROBE.questions)
        warm_up(decider)


def test_the_other_routes_need_the_key_too(serve):
    client = serve(key="s3cret")
    assert {client.post(path, json={}).status_code for path in ("/v1/basal", "/v1/rerank", "/v2/rerank")} == {401}
