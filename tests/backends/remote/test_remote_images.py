"""Images go to a server only in a form that it is seen to read."""

import base64

import pytest

from decision import Decider, InputError, load
from decision.core.images import Image
from decision.core.requests import parse_request
from tests.support.mock_hosts import Reply, completion, mock_host
from tests.support.pictures import filled
from tests.support.scorers import ColourScorer, KeywordScorer
from tests.support.servers import server_thread

RED, BLUE = filled("red"), filled("blue", "JPEG")
COLOUR = {"colour": {"criteria": ["red", "green", "blue"]}}


def test_typesafe_forwards_images_to_our_server_or_passes_on_its_refusal():
    with server_thread(Decider(scorer := ColourScorer())) as server, load("typesafe:", url=server.url) as decider:
        assert decider.decide({"a": 1}, COLOUR, images=BLUE).answers["colour"].choice == "blue"
    assert (scorer.seen[-1].state, scorer.seen[-1].images[0].data()) == ({"a": 1}, BLUE)
    with server_thread(Decider(KeywordScorer())) as server, load("typesafe:", url=server.url) as decider:
        (error,) = decider.decide_batch([("", COLOUR, BLUE)], return_errors=True)
    assert "refused a trial image" in str(error)
    assert "keywords reads text only" in str(error)


def knowing_only_assets(scorer):
    def answer(seen):
        try:
            request = parse_request(
                {name: seen.body[name] for name in ("state", "questions", "assets") if name in seen.body}
            )
        except InputError as error:
            return Reply(422, {"error": str(error)})
        return Decider(scorer).answer([request])[0].to_wire()

    return answer


@pytest.mark.parametrize(
    ("state", "sent"),
    [
        ("a <image> b <image>", "a <image> b <image>"),
        ("Late.", "Image 1: <image>\nImage 2: <image>\n\nLate."),
        ({"a": 1}, ["Image 1: <image>\nImage 2: <image>", {"a": 1}]),
    ],
)
def test_a_server_that_knows_only_assets_gets_those(state, sent):
    with (
        mock_host(knowing_only_assets(scorer := ColourScorer())) as host,
        load("typesafe:", url=host.url) as decider,
    ):
        decider.decide(state, COLOUR, images=[RED, BLUE])
    assert (scorer.seen[-1].state, [image.data() for image in scorer.seen[-1].images]) == (sent, [RED, BLUE])


@pytest.mark.parametrize(
    ("model", "answer"), [("typesafe:", lambda _: {"answers": {}}), ("openai:m", lambda _: completion())]
)
def test_a_server_that_ignores_images_is_found_out(model, answer):
    with mock_host(answer) as host, load(model, url=host.url) as decider:
        with pytest.raises(InputError, match="ignores images"):
            decider.decide("", COLOUR, images=RED)
        assert not any(base64.b64encode(RED).decode() in seen.text for seen in host.seen)


def test_a_chat_host_gets_each_image_as_a_part_at_its_mark():
    def answer(seen):
        content = seen.body["messages"][-1]["content"]
        try:
            [
                Image.of_base64(part["image_url"]["url"])
                for part in content
                if isinstance(part, dict) and "image_url" in part
            ]
        except InputError:
            return Reply(400, {"error": "invalid image"})
        return completion()

    with mock_host(answer) as host, load("openai:m", url=host.url) as decider:
        decider.decide("Before <image><image> after", COLOUR, images=[RED, BLUE])
    before, red, blue, after = host.seen[-1].body["messages"][-1]["content"]
    assert before == {"type": "text", "text": "Evidence:\nBefore "}
    assert red["image_url"]["url"] == f"data:image/png;base64,{base64.b64encode(RED).decode()}"
    assert blue["image_url"]["url"].startswith("data:image/jpeg;base64,")
    assert after["text"].startswith(" after\n\nQuestion:")
