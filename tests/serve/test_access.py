import logging
import socket

import pytest
from starlette.datastructures import Headers

from decision.serve.access import access_at
from decision.support.errors import ModelError
from tests.support.scorers import KeywordScorer


def test_a_key_guards_all_but_health_and_the_playground(serve):
    client = serve(key="s3cret")
    for given in ["", "Bearer", "Bearer s3cre", "Bearer s3cret2", "Basic s3cret", "s3cret", "Bearer é".encode()]:
        response = client.ask(headers={"authorization": given})
        assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")
    assert client.ask(headers={"authorization": "bearer s3cret"}).status_code == 200
    assert {client.get(path).status_code for path in ["/v1/models", "/metrics", "/unknown"]} == {401}
    for path in ["/health", "/", "/playground/page.js", "/openapi.json"]:
        response = client.get(path)
        assert response.status_code == 200
        assert "s3cret" not in response.text
    assert client.get("/openapi.json").json()["security"] == [{"key": []}]


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost", 200),
        ("LocalHost:9000", 200),
        ("127.0.0.2:80", 200),
        ("[::1]:8000", 200),
        ("site.example", 403),
        ("localhost.site.example", 403),
        ("127.0.0.1.site.example:8000", 403),
        ("localhost:80@site.example", 403),
        ("[::1", 403),
        ("", 403),
    ],
)
def test_on_loopback_the_host_header_must_name_this_machine(client, host, status):
    assert client.get("/health", headers={"host": host}).status_code == status


def test_other_sites_pages_are_refused(client):
    for origin in ["https://site.example", "null", "http://127.0.0.1:1", f"{client.url}.site.example"]:
        preflight = client.options("/v1/systemone", headers={"origin": origin, "access-control-request-method": "POST"})
        for response in preflight, client.ask(headers={"origin": origin, "sec-fetch-site": "cross-site"}):
            assert response.status_code == 403
            assert "access-control-allow-origin" not in response.headers
    assert client.ask(headers={"origin": client.url}).status_code == 200
    behind_a_proxy = {"origin": "https://site.example", "sec-fetch-site": "same-origin"}
    assert client.ask(headers=behind_a_proxy).status_code == 200


def test_a_wider_address_takes_any_host_and_warns_without_a_key(caplog):
    access_at("127.0.0.1", None)
    access_at("::1", None)
    access_at("0.0.0.0", "s3cret").check_site(Headers({"host": "decision.internal"}))
    assert not caplog.records
    access_at("0.0.0.0", None)
    assert "DECISION_API_KEY" in caplog.text


def test_a_request_cannot_make_the_server_read_a_path_or_fetch_a_url(serve, tmp_path):
    file = tmp_path / "private.txt"
    file.write_text("sales " * 9)
    scorer = KeywordScorer()
    client = serve(scorer)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        targets = [str(file), f"@{file}", file.as_uri(), f"http://127.0.0.1:{listener.getsockname()[1]}/a.png"]
        for target in targets:
            assert client.ask(target).status_code == 200
            assert client.ask(model=target).status_code == 404
            assert client.ask(questions=target).status_code == 422
            assert client.ask(images=[target]).status_code == 422
            assert client.ask(assets={"a": {"type": "image", "url": target}}).status_code == 422
        assert [request.state for request in scorer.seen] == targets
        assert client.get(f"/playground/{'..%2f' * 12}{file}").status_code == 404
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize("failure", [ModelError, KeyError])
def test_a_failure_is_logged_by_request_id_and_without_the_state(serve, caplog, failure):
    class Quoting(KeywordScorer):
        def score(self, requests):
            raise failure(f"cannot read {requests[0].state}")

    caplog.set_level(logging.DEBUG)
    client = serve(Quoting())
    response = client.ask("card 4111")
    assert response.status_code == 500
    assert response.headers["x-typesafe-request-id"] in caplog.text
    assert "card 4111" not in caplog.text + client.get("/metrics").text
