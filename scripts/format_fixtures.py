"""Stores one of each kind of file that is written in the latest format, for later releases to be tested against.

Run it once for each new format, from the project's root: python -m scripts.format_fixtures
Until that format is released, its folder may be deleted and written again.
"""

import contextlib
import csv
import json
import shutil
import tempfile
from pathlib import Path

from decision.cli.main import app
from tests.compatibility.readings import COMMANDS as READINGS
from tests.compatibility.readings import DATA, LATEST, reading
from tests.support.encoders import tiny_embedder
from tests.support.models import copy_model
from tests.support.training import tickets, write_sheet

FOLDER = Path(__file__).parents[1] / f"tests/compatibility/format-{LATEST}"
TEAMS = {"billing": "Charges", "technical": None, "sales": "Quotes"}
QUESTIONS = {
    "team": {"type": "choice", "instructions": "Which team?", "criteria": TEAMS},
    "refund": {"type": "noul", "instructions": "Money back?"},
    "urgency": {"type": "score", "instructions": "How urgent?", "criteria": ["low", "medium", "high"]},
    "shop": {"type": "choice", "instructions": "Which shop?", "criteria": [f"s{number}" for number in range(28)]},
}
COMMANDS = [
    f"eval {DATA} --model model --out run",
    "calibrate run --max-error 0.9 --tolerance 1 --coverage 0.8 "
    "--min-precision refund=yes:0.1 --min-recall team=sales:0.5",
    f"train {DATA} --model model --out heads --holdout 0.25",
    "calibrate heads/holdout --max-error 0.9 --out heads",
    f"train {DATA} --model model --out lora --method lora --steps 8 --learning-rate 0.01",
]
# Checkpoints, progress and latency reports are still written in format 1, whose folder has them.
UNCHANGED = {"int8", "fp8", "batch progress", "run and latency, gated"}


def write_tickets(name, spelled=str):
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["id", "Subject", "text", "group", *QUESTIONS])
        for n, team in enumerate([*TEAMS] * 8):
            labels = [team, ["yes", "no"][n % 2], ["low", "high", ""][n % 3], "s1" * (n < 3)]
            table.writerow([f"t{n}", team, spelled(f"The café {n} asks for {team}"), f"g{min(n, 21)}", *labels])


def write_inputs():
    request = {"state": {"text": "The café 0 asks for billing", "Subject": "billing"}, "questions": QUESTIONS}
    Path("questions.json").write_text(json.dumps(QUESTIONS), encoding="utf-8")
    Path("request.json").write_text(json.dumps(request), encoding="utf-8")
    write_tickets("tickets.csv")
    write_tickets("shouted.csv", str.upper)


def write_tuned():
    """A fine-tuned encoder with its head. The folder needs neither its base nor its sheet, so they go."""
    with tempfile.TemporaryDirectory() as scratch:
        with contextlib.chdir(scratch):
            shutil.copytree(tiny_embedder(), "encoder")
            flags = "--model encoder --method finetune --steps 8 --precision float32 --out tuned"
            assert not app(["train", *write_sheet(tickets(60)), *flags.split()], standalone_mode=False)
        shutil.move(Path(scratch, "tuned"), "tuned")


def write_clustered():
    """Heads that no label shaped, and their export."""
    shutil.copytree(tiny_embedder(), "embedder")
    with tempfile.TemporaryDirectory() as scratch:
        with contextlib.chdir(scratch):
            sheet, _, questions = write_sheet([(text, "") for text, _ in tickets(60)])
        data = [str(Path(scratch, sheet)), "--questions", str(Path(scratch, questions))]
        flags = "--model embedder --method cluster --precision float32 --out clustered"
        assert not app(["train", *data, *flags.split()], standalone_mode=False)
        assert not app(["export", "clustered", "--out", "clustered-export"], standalone_mode=False)


def main():
    FOLDER.mkdir()  # Fails for a format that has its fixtures, so that none is written again by mistake.
    with contextlib.chdir(FOLDER):
        copy_model(Path("model"), hidden_size=32, intermediate_size=32, head_dim=8)
        write_inputs()
        for command in COMMANDS:
            assert not app(command.split(), standalone_mode=False), command
        write_tuned()
        write_clustered()
        for derived in [*Path().rglob("report.*"), *Path().rglob("*.html")]:
            derived.unlink(missing_ok=True)
        for path in Path().glob("*/training.json"):  # A base's absolute path would name this machine's folders.
            training = json.loads(path.read_text(encoding="utf-8"))
            del training["base"]["places"][1:]
            path.write_text(json.dumps(training, indent=2) + "\n", encoding="utf-8")
        expected = {name: reading(command) for name, command in READINGS.items() if name not in UNCHANGED}
        Path("expected.json").write_text(json.dumps(expected, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
