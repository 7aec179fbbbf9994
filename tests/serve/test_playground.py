import os
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from decision.core.scores import Temperatures
from decision.scorers.cascade import CascadeScorer, Member
from tests.support.pictures import filled
from tests.support.scorers import ColourScorer, KeywordScorer, described
from tests.support.servers import PATIENCE

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def visit(browser):
    """Opens a server's playground, and fails the test on a script error or a request to anywhere else."""
    faults = []
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    context.set_default_timeout(PATIENCE * 1000)

    def visit(server):
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message))
        page.on("request", lambda request: request.url.startswith(f"{server.url}/") or faults.append(request))
        page.goto(server.url)
        expect(page.locator("#model")).to_contain_text("keywords")
        return page

    yield visit
    context.close()
    assert not faults


def test_build_a_question_and_see_its_probabilities(visit, client):
    page = visit(client)
    page.get_by_label("State").fill(f"today {MARKUP}")
    page.get_by_label("Remove the question").first.click()
    page.get_by_role("button", name="+ Choice").click()
    page.locator(".name").last.fill("__proto__")
    page.locator(".criteria").last.fill(f"plain: Nothing odd\n\n{MARKUP}")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".answer .name")).to_have_text(["refund", "urgency", "__proto__"])
    answer = page.locator(".answer").last
    expect(answer.locator(".verdict")).to_have_text(MARKUP)
    expect(answer.locator(".percent")).to_have_text(["88.1%", "11.9%"])
    fill, track = (answer.locator(part).first.bounding_box()["width"] for part in (".fill", ".track"))
    assert fill / track == pytest.approx(0.881, abs=0.01)
    expect(page.locator("#timing")).to_contain_text("ms in the server")
    assert page.locator("main img").count() == 0

    page.locator(".criteria").last.fill("twice\ntwice")
    expect(page.locator("#answers")).to_have_class("stale")
    page.get_by_role("button", name="Decide").click()
    expect(page.get_by_role("alert")).to_contain_text("'twice' appears twice")


def test_a_cascades_answers_name_their_model(visit, serve):
    second = KeywordScorer()
    described(second, name="larger")
    page = visit(serve(CascadeScorer(Member(KeywordScorer(), Temperatures()), Member(second, Temperatures()), 0.9)))
    page.get_by_label("State").fill("billing billing")
    page.get_by_role("button", name="Decide").click()
    expect(page.locator(".answer .hint")).to_contain_text(["by keywords", "by larger", "by larger"])


@pytest.mark.parametrize(
    ("typed", "state"),
    [
        ('it\'s "$HOME" `id` \\n\n  null é😀', 'it\'s "$HOME" `id` \\n\n  null é😀'),
        (
            '{"b": [true, null],\n "2": 12345678901234567891, "s": "true \\/ \\ud83d\\ude00"}',
            {"b": [True, None], "2": 12345678901234567891, "s": "true / 😀"},
        ),
    ],
    ids=["text", "json"],
)
def test_the_copied_code_sends_the_same_request_as_the_page(visit, serve, typed, state):
    scorer = KeywordScorer()
    page = visit(serve(scorer, key="s3cret"))
    page.get_by_label("State").fill(typed)
    page.locator(".criteria").first.fill("10:30: It's late\n2\n1")
    page.get_by_role("button", name="Decide").click()
    expect(page.get_by_role("alert")).to_contain_text("key is missing")
    page.get_by_label("Key").fill("s3cret")
    page.get_by_role("button", name="Decide").click()
    expect(page.locator(".answer")).to_have_count(3)
    for tab, program in [("curl", "sh"), ("Python", sys.executable)]:
        page.get_by_role("button", name=tab).click()
        page.locator("#copy").click()
        code = page.evaluate("navigator.clipboard.readText()")
        assert "s3cret" not in code
        subprocess.run([program, "-c", code], env={**os.environ, "DECISION_API_KEY": "s3cret"}, check=True)
    assert len(scorer.seen) == 3
    assert len({request.content_hash() for request in scorer.seen}) == 1
    assert repr(scorer.seen[0].state) == repr(state)
    assert scorer.seen[0].questions["team"].option_ids == ("10:30", "2", "1")


def test_an_attached_image_is_sent_and_the_code_sends_it_too(visit, serve, tmp_path):
    files = {tmp_path / "it's red.png": filled("red"), tmp_path / "blue.png": filled("blue")}
    for path, data in files.items():
        path.write_bytes(data)
    page = visit(serve(scorer := ColourScorer()))
    page.get_by_label("Images").set_input_files([*files, *list(files)[:1]])
    expect(page.locator(".image canvas:visible")).to_have_count(3)
    page.get_by_label("Remove the image").last.click()
    page.get_by_role("button", name="Decide").click()
    expect(page.locator(".answer")).to_have_count(3)
    for tab, program in (("curl", ["sh", "-c"]), ("Python", [sys.executable, "-c"])):
        page.get_by_role("button", name=tab).click()
        code, environment = page.locator("#code").text_content(), {**os.environ, "no_proxy": "*"}
        subprocess.run([*program, code], cwd=tmp_path, env=environment, check=True, capture_output=True)
    assert [[image.data() for image in request.images] for request in scorer.seen] == [list(files.values())] * 3


def test_tags_show_every_selected_one(visit, client):
    page = visit(client)
    page.get_by_label("State").fill("yes")
    page.get_by_role("button", name="+ Tags").click()
    page.locator(".criteria").last.fill(f"late: It came late\n{MARKUP}")
    page.keyboard.press("Control+Enter")
    answer = page.locator(".answer").nth(3)
    expect(answer.locator(".verdict")).to_have_text(f"late; {MARKUP}")
    expect(answer.locator(".hint")).to_have_text("whole set 77.6%")
    expect(answer.locator(".bar.top")).to_have_count(2)
