"""``--open``: the real command, in a real browser."""

import json
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
from playwright.sync_api import expect

from tests.support.person import QUESTIONS, TOPICS, Person, texts_of
from tests.support.servers import PATIENCE, wait_until
from tests.support.tables import load_table

MARKUP = "<img src=x onerror=alert(1)>"


@contextmanager
def page_process(person, *flags):
    command = [sys.executable, "-m", "decision", *map(str, person.command("--open", "--json", *flags))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = ""
            while not (found := re.search(r"Label at (\S+)", said)):
                line = process.stderr.readline()
                assert line, said
                said += line
            yield process, found[1]
        finally:
            process.kill()


@contextmanager
def visiting(browser, url, **device):
    faults, context = [], browser.new_context(**device)
    context.set_default_timeout(PATIENCE * 1000)
    page = context.new_page()
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message))
    page.goto(url)
    yield page
    context.close()
    assert not faults


def saved():
    labels = json.loads(Path("work/labelling/ledger.json").read_text())["labels"]
    return [each["value"] for each in labels]


def answered(page, act):
    """Gives the next view that has a row, or is finished."""
    with page.expect_response(
        lambda r: r.url.endswith(("/label", "/undo", "/row")) and bool(r.json().get("row") or r.json().get("finished"))
    ) as reply:
        act()
    view = reply.value.json()
    expect(page.locator("#counts")).to_contain_text(f"{view['touched']} labelled")
    if view["row"]:
        expect(page.locator("#place")).to_contain_text(f"row {view['row']['number']}")
    return view


def test_a_whole_sheet_by_keys(browser, cli):
    person, suggested = Person(cli, texts_of(TOPICS, 300), flags=("--max-error", "0.2")), {}
    with page_process(person) as (process, url), visiting(browser, url) as page:
        view = first = answered(page, page.reload)
        answered(page, lambda: page.keyboard.press("0"))
        assert saved() == ["none"]
        view = answered(page, lambda: page.keyboard.press("ArrowLeft"))
        assert (view["row"], view["touched"], saved()) == (first["row"], 0, ["none", None])
        while row := view["row"]:
            label = person.truth[page.locator("#state").inner_text()]
            suggested.setdefault(row["stage"], set()).add(page.locator("#options em").count())
            key = "Enter" if (row["suggestions"] or [0])[0] == label else str(list(TOPICS).index(label) + 1)
            view = answered(page, lambda key=key: page.keyboard.press(key))
        expect(page.locator("#waiting")).to_contain_text("at most 20% of those are wrong")
        assert (suggested["teach"], suggested["audit"]) == ({1}, {0})
        rows = load_table("work/finished.csv")
        assert person.errors(rows, "person") == (0, view["touched"])
        assert person.errors(rows, "model") == (0, view["automated"])
        assert view["automated"] > 150
        process.send_signal(signal.SIGTERM)
        assert (json.load(process.stdout)["stage"], process.wait(PATIENCE)) == ("done", 0)


def test_type_ahead_and_tags_on_a_phone_and_a_kill(browser, cli):
    many = QUESTIONS["topic"] | {"criteria": [*TOPICS, *(f"other_thing_{n}" for n in range(30)), "Café_crème", MARKUP]}
    questions = {"topic": many, "tags": {"type": "multi", "instructions": "Which?", "criteria": ["money", "angry"]}}
    person = Person(
        cli, {f"{text} {MARKUP}": label for text, label in texts_of(TOPICS, 150).items()}, questions=questions
    )
    phone = {"viewport": {"width": 390, "height": 700}, "is_mobile": True, "has_touch": True}
    with page_process(person) as (process, url), visiting(browser, url, **phone) as page:
        expect(page.locator("#state")).to_contain_text(MARKUP)
        assert page.evaluate("[document.documentElement.scrollWidth, document.documentElement.scrollHeight]") == [
            390,
            700,
        ]
        page.get_by_label("Find an option").fill("cafe cr")
        expect(page.get_by_role("option")).to_have_text([re.compile("Café_crème")])
        page.get_by_role("option").tap()
        expect(page.locator("#question")).to_have_text("Which?")
        for option in page.get_by_role("option").all():
            if option.get_attribute("aria-selected") == "false":
                option.tap()
        answered(page, page.get_by_role("button", name="Save").tap)
        answered(page, page.get_by_role("button", name="Skip").tap)
        assert httpx.get(f"{url}row", headers={"Host": "elsewhere.example"}, trust_env=False).status_code == 403
        process.kill()
        process.wait()
        page.get_by_role("button", name="None of these").tap()
        expect(page.get_by_role("alert")).to_contain_text("this was not saved")
    assert saved() == ["Café_crème", "money; angry"]
    assert person.run()["labelled"] == 1


def test_beyond_this_machine_the_rows_need_the_key(person):
    with page_process(person, "--host", "0.0.0.0") as (_, url):
        port, key = re.fullmatch(r".*:(\d+)/#(.{16})", url).groups()
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=PATIENCE) as client:
            assert [client.get(path).status_code for path in ("/", "/row", "/questions")] == [200, 401, 401]
            client.headers["Authorization"] = f"Bearer {key}"
            row = client.get("/row").json()["row"]
            answer = {"text": row["text"], "question": "topic"}
            assert client.post("/label", json=answer | {"words": ["nonsense"]}).status_code == 422
            assert client.post("/label", json=answer | {"words": ["refund"]}).status_code == 200
            assert "answered meanwhile" in client.post("/label", json=answer | {"words": ["billing"]}).json()["error"]

            # The next round is planned while rows of this one are left.
            def rounds():
                return json.loads(Path("work/labelling/ledger.json").read_text())["rounds"]

            for _ in range(len(rounds()[0]["asks"]) - 4):
                row = client.get("/row").json()["row"]
                client.post(
                    "/label",
                    json={
                        "text": row["text"],
                        "question": "topic",
                        "words": ["refund" if row["number"] % 2 else "billing"],
                    },
                )
            wait_until(lambda: len(rounds()) == 2)
    assert saved()[0] == "refund"
