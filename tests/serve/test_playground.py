import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from decision.core.scores import Temperatures
from decision.core.state_recipe import StateRecipe
from decision.core.wire_questions import parse_questions
from decision.datasets.documents import read_questions
from decision.scorers.cascade import CascadeScorer, Member
from tests.support.pictures import filled
from tests.support.scorers import ColourScorer, KeywordScorer, described
from tests.support.servers import PATIENCE, wait_until

MARKUP = "<img src=x onerror=alert(1)>"
PHONE = {"width": 390, "height": 700}
QUESTIONS = """
team:
  instructions: |
    Which team?
  criteria: {"2": "Two: the second", "1": , 1.10: Später}
tags: {type: multi, instructions: What is wrong?, criteria: [late, broken]}
stars: {type: score, instructions: How good?, criteria: [1, 2, 3, 4, 5]}
odd: {criteria: ["a: b", " c"], allow_none: true}
named: {type: score, instructions: When?, criteria: {low: can wait, high: today}}
few: {type: multi, instructions: What?, criteria: [late, broken], max: 1}
sides: {type: noul, instructions: {ask: Fraud?}, criteria: {true: It is}}
block: {type: act, instructions: Fraud?, costs: {wrong: 10, defer: 1}}
best: {type: rank, instructions: "Does {candidate} fit?", candidates: [a, b]}
"""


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


def values(page, field):
    return [each.input_value() for each in page.locator(f".question .{field}").all()]


def press(page, name):
    page.get_by_role("button", name=name).click()


def test_build_a_question_and_see_its_probabilities(visit, client):
    page = visit(client)
    page.get_by_label("State").fill(f"today {MARKUP}")
    page.get_by_label("Remove the question").first.click()
    page.get_by_role("button", name="+ Choice").click()
    page.locator(".name").last.fill("__proto__")
    page.locator(".instructions").last.fill("Which?")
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
    press(page, "Decide")
    expect(page.locator(".problem")).to_have_text("The option “twice” is listed twice. Remove or rename one.")
    expect(page.locator("#anyway, .answer").locator("visible=true")).to_have_count(0)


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
        assert "s3cret" not in code + page.evaluate("JSON.stringify(localStorage)")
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
    page.reload()
    expect(page.locator(".image canvas:visible")).to_have_count(2)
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
    page.locator(".instructions").last.fill("What is wrong?")
    page.locator(".criteria").last.fill(f"late: It came late\n{MARKUP}")
    page.keyboard.press("Control+Enter")
    answer = page.locator(".answer").nth(3)
    expect(answer.locator(".verdict")).to_have_text(f"late; {MARKUP}")
    expect(answer.locator(".hint")).to_have_text("whole set 77.6%")
    expect(answer.locator(".bar.top")).to_have_count(2)
    press(page, "Python")
    code = page.locator("#code").text_content()
    assert "timeout=None" in code
    exec(code, found := {})
    assert found["answer"]["selected"] == ["late", MARKUP]


def test_work_outlasts_a_reload_and_a_removal(visit, client):
    page = visit(client)
    page.get_by_label("State").fill("mine")
    for place in (1, 0):
        page.get_by_label("Remove the question").nth(place).click()
    page.locator(".instructions").fill("Edited since?")
    press(page, "Undo")
    press(page, "Undo")
    page.reload()
    expect(page.get_by_label("State")).to_have_value("mine")
    assert (values(page, "name"), values(page, "instructions")[2]) == (["team", "refund", "urgency"], "Edited since?")
    press(page, "Start over")
    expect(page.get_by_label("State")).not_to_have_value("mine")
    press(page, "Undo")
    expect(page.get_by_label("State")).to_have_value("mine")


def test_a_questions_file_is_loaded_and_saved_unchanged(visit, client, tmp_path):
    (original := tmp_path / "q.yaml").write_text(QUESTIONS, encoding="utf-16")
    page = visit(client)
    page.get_by_label("File to load").set_input_files(original)
    expect(page.locator(".question")).to_have_count(9)
    assert values(page, "type") == ["choice", "multi", "score", *["json"] * 6]
    for kind in ("json", "choice"):
        page.locator(".type").first.select_option(kind)
    page.reload()
    with page.expect_download() as download:
        press(page, "Save")
    saved, before = read_questions(Path(download.value.path())), read_questions(original)
    assert list(saved) == list(before)
    for name, question in before.items():
        assert json.dumps((saved[name].whole or saved[name]).to_wire()) == json.dumps(
            (question.whole or question).to_wire()
        )
    assert list(saved["named"].named) == ["low", "high"]

    original.write_text("a: [")
    page.get_by_label("File to load").set_input_files(original)
    expect(page.get_by_role("alert")).to_contain_text("Not loaded. q.yaml: not valid YAML")
    expect(page.locator(".question")).to_have_count(9)


def test_the_servers_own_questions_are_there_at_the_start_but_only_for_its_key(visit, serve):
    own, recipe = parse_questions({"desk": {"criteria": ["a", "b"]}}), StateRecipe(columns={"title": "T", "body": "B"})
    server = serve(described(KeywordScorer(), stored_questions=own, state_recipe=recipe), key="s3cret")
    assert {server.request(method, "/playground/questions").status_code for method in ("GET", "POST")} == {401}
    page = visit(server)
    page.get_by_label("Key").fill("s3cret")
    page.keyboard.press("Enter")
    expect(page.locator(".problem")).to_contain_text(["The state is empty"])
    assert values(page, "name") == ["desk"]
    assert json.loads(page.get_by_label("State").input_value()) == {"title": "", "body": ""}


def test_it_speaks_up_at_the_field_before_anything_is_sent(visit, serve):
    page = visit(serve(scorer := KeywordScorer()))
    for selector, place, typed, words in [
        ("#state", 0, " ", "The state is empty"),
        ("#state", 0, '{"a": 1,\n "b": 2,}', "Line 2, column 8: no comma"),
        ("#state", 0, '{"a": 1, "a": 2}', "column 10: the name “a” is used twice"),
        (".name", 1, "team", "Another question is named “team”"),
        (".instructions", 1, "", "The question is blank"),
        (".criteria", 0, "", "List the options"),
        (".criteria", 0, "billing", "A single option"),
        (".criteria", 0, "Billing\nbilling: Again", "Two options are named “billing”"),
        (".criteria", 0, "a: Charges, b: Quotes", "would be one option"),
        (".criteria", 2, "low\nlow\nhigh", "The level “low” is listed twice"),
    ]:
        field = page.locator(selector).nth(place)
        before = field.input_value()
        field.fill(typed)
        page.keyboard.press("Control+Enter")
        expect(page.locator(".problem")).to_contain_text(words)
        expect(page.locator("#held")).to_be_visible()
        expect(field).to_have_attribute("aria-invalid", "true")
        field.fill(before)
    assert not scorer.seen

    page.get_by_label("State").fill("[URGENT] {help}")
    page.locator(".criteria").first.fill("billing, sales")
    page.locator(".instructions").first.fill("")
    press(page, "Decide")
    press(page, "Split it")
    press(page, "Send anyway")
    expect(page.locator(".answer")).to_have_count(3)
    assert scorer.seen[0].questions["team"].option_ids == ("billing", "sales")

    press(page, "Response")
    page.locator(".criteria").last.fill("\n".join(f"level {number}" for number in range(300)))
    press(page, "Decide")
    expect(page.locator(".question").last.locator(".problem")).to_contain_text("A score has at most")
    expect(page.locator("#code")).not_to_contain_text("answers")
    page.route("**/v1/systemone", lambda route: route.abort())
    press(page, "Decide")
    expect(page.get_by_role("alert")).to_contain_text("did not answer")
    expect(page.locator("#code")).to_have_text("No response.")


def test_on_a_phone_the_wait_can_be_seen_and_cancelled_and_every_option_read(visit, serve, held):
    page = visit(server := serve(held))
    page.set_viewport_size(PHONE)
    names = [f"balance_not_updated_after_a_cheque_or_cash_deposit_{number:02}" for number in range(77)]
    page.locator(".criteria").first.fill("\n".join(names))
    page.locator(".criteria").last.fill("1\n2\n3\n4\n5")
    page.get_by_label("State").fill("4 4 4")  # The scorer counts the levels from 0.
    page.keyboard.press("Control+Enter")
    expect(page.locator("#waiting")).to_be_in_viewport(ratio=1)
    wait_until(lambda: held.passes)
    press(page, "Cancel")
    expect(page.locator("#answers")).to_have_text("Cancelled.")
    wait_until(lambda: server.metric('decision_requests_total{status="499"}'))
    held.go.set()
    press(page, "Decide")
    score = page.locator(".answer").last
    expect(score.locator(".verdict")).to_have_text("5")
    expect(score.locator(".hint")).to_contain_text("average 4.98")
    expect(page.locator(".answer").first.locator(".bar:visible")).to_have_count(8)
    page.get_by_text("69 more").click()
    expect(page.locator(".answer").first.locator(".bar:visible")).to_have_count(77)
    assert page.evaluate("[...document.querySelectorAll('html, .option')].every(e => e.scrollWidth <= e.clientWidth)")
