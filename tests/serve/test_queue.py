import json
from concurrent.futures import ThreadPoolExecutor

from tests.support.servers import connect, wait_until


def test_a_busy_server_stays_healthy_refuses_past_its_queue_and_batches_the_rest(serve, held):
    client = serve(held, queue=4)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(client.ask, "sales")
        wait_until(lambda: held.passes)
        rest = [pool.submit(client.ask, state) for state in ("billing", "sales", "billing")]
        wait_until(lambda: client.metric("decision_queue_requests") == 4)
        refused, health = client.ask(), client.get("/health")
        held.go.set()
    assert health.json() == {"status": "ok", "model": "keywords", "fast_kernels": None}
    assert (refused.status_code, refused.headers["retry-after"], refused.headers["retry-after-ms"]) == (429, "1", "100")
    choices = [each.result().json()["answers"]["team"]["choice"] for each in (first, *rest)]
    assert choices == ["sales", "billing", "sales", "billing"]
    assert [len(each) for each in held.passes] == [1, 3]
    assert client.ask().status_code == 200


def test_the_queue_is_also_full_by_the_bytes_that_it_holds(serve, held, monkeypatch):
    monkeypatch.setattr("decision.serve.answering._QUEUE_BYTES", 15_000)
    client, large = serve(held), "sales " * 1500
    with ThreadPoolExecutor() as pool:
        first = pool.submit(client.ask, large)
        wait_until(lambda: held.passes)
        refused = client.ask(large)
        held.go.set()
    assert (refused.status_code, first.result().status_code, client.ask(large).status_code) == (429, 200, 200)


def test_a_client_that_has_left_frees_its_place_and_is_never_scored(serve, held):
    client = serve(held)
    with ThreadPoolExecutor() as pool:
        pool.submit(client.ask, "first")
        wait_until(lambda: held.passes)
        leaving = connect(client.url)
        leaving.request("POST", "/v1/systemone", json.dumps({"state": "gone", "questions": {"q": {"type": "noul"}}}))
        wait_until(lambda: client.metric("decision_queue_requests") == 2)
        leaving.close()
        wait_until(lambda: client.metric('decision_requests_total{status="499"}') == 1)
        assert client.metric("decision_queue_requests") == 1
        held.go.set()
    client.ask("last")
    assert [request.state for request in held.seen] == ["first", "last"]
