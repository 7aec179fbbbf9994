import json
import re
import shlex
import shutil
import subprocess
import sys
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


@pytest.mark.parametrize("name", ["README.md", "docs/python.md"])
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
    return [shlex.split(line) for line in lines if line.startswith(("decision ", "curl ", "python "))]


def test_the_readmes_commands_run_in_order(cli, monkeypatch):
    monkeypatch.setenv("DECISION_MODEL", str(tiny_model("t5")))
    assert len(run_commands(cli, "README.md")) == 4


@pytest.mark.real_model
def test_the_tutorial_goes_the_whole_way_with_one_folder(cli, monkeypatch):
    monkeypatch.setenv("DECISION_MODEL", "sentence-transformers/all-MiniLM-L6-v2")  # What auto chooses there.
    printed = run_commands(cli, "docs/tutorial.md")
    assert len(printed) == 14
    assert "At most 5% of the model's answers in this sheet are wrong" in printed[1]
    wrong, answered = map(int, re.search(r"(\d+) of the model's (\d+) answers", printed[1]).groups())
    assert wrong < 0.05 * answered
    assert "of new rows are automated at 5% error" in printed[3]


def run_commands(cli, name):
    """Gives what each printed."""
    shutil.copytree(ROOT / "examples", "examples")
    printed = []
    with ExitStack() as running:
        for program, command, *arguments in shell_commands(name):
            output = ""
            if command == "serve":
                _, url = running.enter_context(server_process(*arguments))
            elif program == "python":
                output = subprocess.check_output([sys.executable, command, *arguments], text=True)
            elif program == "decision":
                result = cli(command, *arguments)
                assert result.exit_code == 0, result.output
                output = result.stdout
            elif shutil.which("curl"):
                words = ["curl", "--noproxy", "*", command.replace("http://127.0.0.1:8000", url), *arguments]
                assert json.loads(subprocess.check_output(words))["answers"]["team"]["automate"]
            printed.append(output)
    return printed


@pytest.mark.real_model
def test_the_manual_shows_what_the_starter_model_prints(cli, monkeypatch):
    monkeypatch.chdir(ROOT)
    (shown,) = re.findall(
        r"```console\n.*?\n(.*?)```", (ROOT / "docs/asking.md").read_text(encoding="utf-8"), re.DOTALL
    )
    printed = cli(*shell_commands("docs/asking.md")[0][1:], "--precision", "float32", "--device", "cpu").stdout
    assert printed.strip() == shown.strip()
