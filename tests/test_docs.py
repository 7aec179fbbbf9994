import json
import re
import shlex
import shutil
import subprocess
from contextlib import ExitStack

import pytest
import typer

from decision.cli.main import app
from scripts.commands_page import PAGE, commands_page
from tests.support.data import ROOT
from tests.support.models import tiny_model
from tests.support.servers import server_process

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("examples/**/*.md")]


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    broken = []
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{file}#{anchor}")
    assert broken == []


@pytest.mark.parametrize("name", ["README.md", "docs/asking.md"])
def test_python_examples_run(name, capsys):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / name).read_text(encoding="utf-8"), re.DOTALL)
    exec(example.replace("load()", f"load({str(tiny_model())!r})"), {})
    assert "'billing': 0." in capsys.readouterr().out


def test_the_commands_page_says_what_help_says(cli):
    page = PAGE.read_text(encoding="utf-8")
    assert page == commands_page(), "Run: make docs"
    flags = set(re.findall(r"^  (--[\w-]+)", cli("eval", "--help").stdout, re.MULTILINE))
    assert {"--out", "--questions", "--ray", "--model", "--url"} <= flags <= set(re.findall(r"`(--[\w-]+)", page))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_commands_that_a_page_shows_have_their_flags(page):
    commands = typer.main.get_command(app).commands
    text = page.read_text(encoding="utf-8").replace("\\\n", " ")
    shown = re.findall(rf"\bdecision ({'|'.join(commands)})\b([^`#\n]*)", text)
    unknown = [
        f"{name} {flag}"
        for name, rest in shown
        for flag in re.findall(r" (--[\w-]+)", rest)
        if flag != "--help" and not any(flag in parameter.opts for parameter in commands[name].params)
    ]
    assert unknown == []


def shell_commands(name):
    blocks = re.findall(r"```(?:sh\n|console\n\$ )(.*?)```", (ROOT / name).read_text(encoding="utf-8"), re.DOTALL)
    lines = "".join(blocks).replace("\\\n", " ").splitlines()
    return [shlex.split(line) for line in lines if line.startswith(("decision ", "curl "))]


@pytest.mark.parametrize(("name", "count"), [("README.md", 4), ("docs/tutorial.md", 13)])
def test_the_commands_run_in_order(cli, monkeypatch, name, count):
    shutil.copytree(ROOT / "examples", "examples")
    monkeypatch.setenv("DECISION_MODEL", str(tiny_model("t5")))
    commands = shell_commands(name)
    assert len(commands) == count
    with ExitStack() as running:
        for program, command, *arguments in commands:
            if command == "serve":
                _, url = running.enter_context(server_process(*arguments))
            elif program == "curl":
                if shutil.which("curl"):
                    words = ["curl", "--noproxy", "*", command.replace("http://127.0.0.1:8000", url), *arguments]
                    answers = json.loads(subprocess.run(words, capture_output=True, check=True).stdout)["answers"]
                    assert "automate" in answers["team"]
            else:
                result = cli(command, *arguments)
                assert result.exit_code == 0, result.output


@pytest.mark.real_model
def test_the_readme_shows_what_the_starter_model_prints(cli, monkeypatch):
    monkeypatch.chdir(ROOT)
    (shown,) = re.findall(r"```console\n.*?\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)
    printed = cli(*shell_commands("README.md")[0][1:], "--precision", "float32", "--device", "cpu").stdout
    assert printed.strip() == shown.strip()
