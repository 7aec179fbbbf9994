"""Both wire forms of images."""

import base64
import json

import pytest
import typesafe_sdk as sdk

from decision import load
from tests.support.models import tiny_model
from tests.support.pictures import cut_short, encoded, filled, noise
from tests.support.scorers import ColourScorer
from tests.support.servers import PATIENCE
from tests.support.sounds import recorded, tune, wire

RED, BLUE = filled("red"), filled("blue", "JPEG")
COLOUR = {"colour": {"type": "choice", "criteria": {"red": None, "green": None, "blue": None}}}


def b64(data):
    return base64.b64encode(data).decode()


def test_startluxs_form_takes_base64_and_data_uris(serve):
    server = serve(scorer := ColourScorer())
    response = server.ask("", COLOUR, images=[b64(BLUE), f"data:image/png;base64,{b64(RED)}", b64(BLUE)])
    assert response.json()["answers"]["colour"]["choice"] == "blue"
    assert [image.data() for image in scorer.seen[0].images] == [BLUE, RED, BLUE]


def test_the_official_client_sends_images_in_the_state(serve):
    server = serve(scorer := ColourScorer())
    large = BLUE + b"\r\n--" * 2000
    first, second = sdk.Image(RED), sdk.Image(large)
    with sdk.TypeSafeClient(base_url=server.url, api_key="k", timeout=PATIENCE) as client:
        state = {"after": second, "both": f"{first} then {second}"}
        response = client.system_one(state=state, questions=COLOUR, assets={str(first): first})
        with pytest.raises(sdk.TypeSafeUnprocessableEntityError, match="which was not sent"):
            client.system_one(state=state, questions=COLOUR)
    assert response.raw_http_response.request.headers["content-type"].startswith("multipart/")
    assert response.choices["colour"].choice == "blue"
    assert scorer.seen[0].state == {"after": "<image>", "both": "<image> then <image>"}
    assert [image.data() for image in scorer.seen[0].images] == [large, RED, large]


@pytest.mark.parametrize("file_name", [None, "name"])
def test_a_part_arrives_byte_for_byte_with_or_without_a_file_name(serve, file_name):
    server, state = serve(scorer := ColourScorer(), body_bytes=4 << 20), "Café P"
    large = BLUE + b"\xff" * (2 << 20)
    body = {"state": state, "questions": COLOUR, "assets": {"P": {"part": "photo"}}}
    files = {"request": (file_name, json.dumps(body, ensure_ascii=False).encode()), "photo": (file_name, large)}
    assert server.post("/v1/systemone", files=files).status_code == 200
    assert (scorer.seen[0].state, scorer.seen[0].images[0].data()) == ("Café <image>", large)


def test_no_path_or_url_is_ever_read(serve, tmp_path):
    server = serve(scorer := ColourScorer())
    (path := tmp_path / "red.png").write_bytes(RED)
    for text in (str(path), path.as_uri(), f"{server.url}/playground/icon.svg"):
        for fields in ({"images": [text]}, {"assets": {"P": {"data_base64": text}}}, {"assets": {"P": {"part": text}}}):
            assert server.ask("P", COLOUR, **fields).status_code == 422
    assert not scorer.seen


REQUEST = ("request", (None, json.dumps({"state": "", "questions": COLOUR})))


@pytest.mark.parametrize(
    ("sent", "status", "message"),
    [
        ({"files": [("asset-0", RED)]}, 400, "no whole part 'request'"),
        ({"files": [REQUEST, REQUEST]}, 400, "two parts are named"),
        ({"files": [REQUEST, ("photo", RED)]}, 422, "no asset names the part 'photo'"),
        ({"files": [REQUEST, *((f"p{n}", RED) for n in range(17))]}, 413, "more parts"),
        ({"content": b"x", "headers": {"content-type": "multipart/form-data"}}, 400, "Missing boundary"),
        ({"files": [("request", (None, b'{"state": "caf\xe9"}'))]}, 400, "not valid UTF-8"),
        ({"files": [(f"p{n}", b"") for n in range(3000)]}, 413, "more parts"),
        (
            {"content": b"--b\r\nno header\r\n", "headers": {"content-type": "multipart/form-data; boundary=b"}},
            400,
            "not valid",
        ),
        ({"json": {"state": "", "questions": COLOUR, "images": [b64(RED)] * 17}}, 413, "17 are more"),
        ({"json": {"state": "", "questions": COLOUR, "images": [b64(RED)]}}, 422, "reads text only"),
    ],
)
def test_a_bad_body_is_refused_with_its_cause(client, sent, status, message):
    response = client.post("/v1/systemone", **sent)
    assert response.status_code == status
    assert message in response.json()["error"]


def test_a_model_answers_as_in_python_and_its_limits_count_the_image(serve):
    decider = load(tiny_model("qwen3_5"))
    server, photo = serve(decider, prompt_tokens=500), encoded(noise())
    expected = decider.decide("Late.", COLOUR, images=photo).answers["colour"].probabilities
    answer = server.ask("Late.", COLOUR, images=[b64(photo)]).json()["answers"]["colour"]
    assert answer["probabilities"] == pytest.approx(expected, abs=1e-5)
    assert server.ask("", COLOUR, images=[b64(encoded(noise(0, (1024, 1024)), "JPEG"))]).status_code == 413
    assert server.ask("", COLOUR, images=[b64(cut_short())]).status_code == 422


def test_basals_form_takes_clips_and_images_for_a_model_that_hears(serve):
    clip, decider = recorded(tune()), load(tiny_model("gemma4"))
    server = serve(decider.scorer)
    answer = server.ask("Late.", COLOUR, media=[wire("audio", clip), wire("image", RED)]).json()["answers"]["colour"]
    expected = decider.decide("Late.", COLOUR, images=RED, audio=clip).answers["colour"].probabilities
    assert answer["probabilities"] == pytest.approx(expected, abs=1e-3)
    assert server.ask("", COLOUR, media=[wire("audio", recorded(tune(0, 31), kind="FLAC"))]).status_code == 422
    refused = serve(ColourScorer()).ask("", COLOUR, media=[wire("audio", clip)])
    assert (refused.status_code, "does not hear audio" in refused.text) == (422, True)
