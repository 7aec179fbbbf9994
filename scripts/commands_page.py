"""Writes docs/commands.md from what ``--help`` says. Run it with: make docs"""

import inspect
import re
from pathlib import Path

import typer

from decision.cli.help import OWN
from decision.cli.main import app

PAGE = Path(__file__).parents[1] / "docs/commands.md"
TOPICS = {
    "label": "labelling.md",
    "check": "models.md#checking-a-model",
    "ask": "asking.md",
    "eval": "evaluation.md",
    "quantize": "quantization.md",
    "train": "training.md",
    "calibrate": "calibration.md",
    "export": "encoders.md#exporting",
    "latency": "performance.md#timing-your-own-model",
    "batch": "batch.md",
    "serve": "serving.md",
    "mcp": "serving.md#mcp",
    "monitor": "monitoring.md",
    "gate": "gates.md",
    "compare": "gates.md",
    "report": "evaluation.md",
}
HEAD = """# Commands

<!-- Written from --help by `make docs`. -->

`decision --version` prints the release, and `decision --install-completion` sets up bash, zsh, fish or PowerShell.
Model and server options also come from [variables and `decision.toml`](models.md#model-options).
Results go to stdout. Progress, warnings and errors go to stderr.

| Exit code | Meaning |
|---|---|
| 0 | Done |
| 1 | A check or gate failed, some rows did, or `monitor` raised an alarm |
| 2 | Bad input or usage |
| 3 | No gate rule failed, but one is inconclusive; or an audit waits for labels |
| 4 | The model or service failed |
| 130 | Interrupted; see [Faults](limits.md#faults) |
| 141 | The reader of stdout went away |"""


def table(records):
    cells = [
        (f"`{name}`", re.sub(r"<(?=\w)", r"\\<", " ".join(text.split())))
        for name, text in records
        if "--help" not in name
    ]
    rows = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in cells]
    return "\n".join(["| Option | Meaning |", "|---|---|", *(f"| {row} |" for row in rows)])


def paragraphs(text):
    """Click marks a paragraph that keeps its lines with a backspace."""
    for paragraph in inspect.cleandoc(text).split("\n\n"):
        yield paragraph.replace("\b\n", "    ") if paragraph.startswith("\b") else paragraph


def commands_page():
    parts, shared = [HEAD], {}
    for name, command in typer.main.get_command(app).commands.items():
        context = typer.Context(command)
        sections = command.help_sections(context)
        own = [*sections.pop("Arguments", ()), *sections.pop(OWN)]
        for title, records in sections.items():
            assert shared.setdefault(title, records) == records, f"{name} has other {title} than the rest"
        groups = ", ".join(f"[{title}](#{title.lower().replace(' ', '-')})" for title in sections)
        usage = " ".join(["    decision", name, *command.collect_usage_pieces(context)])
        more = f"[The manual's page]({TOPICS[name]}).{f' Also takes: {groups}.' if groups else ''}"
        parts += [f"## {name}", usage, *paragraphs(command.help), table(own), more]
    for title, records in shared.items():
        parts += [f"## {title}", table(records)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(commands_page(), encoding="utf-8", newline="\n")
