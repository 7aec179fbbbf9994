"""Stores one of everything that users keep, for later releases to be tested against.

Run it once for each new format, from the project's root: python -m scripts.format_fixtures
"""

import contextlib
import csv
import json
import shutil
from pathlib import Path

from decision.cli.main import app
from decision.support.storage import FORMAT
from tests.compatibility.readings import DATA, readings
from tests.support.models import copy_model

FOLDER = Path(__file__).parents[1] / f"tests/compatibility/format-{FORMAT}"
TEAMS = {"billing": "Charges", "technical": None, "sales": "Quotes"}
QUESTIONS = {
    "team": {"type": "choice", "instructions": "Which team?", "criteria": TEAMS},
    "refund": {"type": "noul", "instructions": "Money back?"},
    "urgency": {"type": "score", "instructions": "How urgent?", "criteria": ["low", "high"]},
    "shop": {"type": "choice", "instructions": "Which shop?", "criteria": [f"s{number}" for number in range(28)]},
}
COMMANDS = [
    f"eval {DATA} --model model --out run",
    "calibrate run --max-error 0.9",
    f"batch {DATA} --model model --out answers.jsonl",
    f"train {DATA} --model model --out heads --holdout 0.25",
    "calibrate heads/holdout --max-error 0.9 --out heads",
    f"train {DATA} --model model --out lora --method lora --steps 8 --learning-rate 0.01",
    *(f"quantize model --{recipe} --limit 1 --runs runs/{recipe} --out {recipe}" for recipe in ("int8", "fp8")),
    "latency --model model --warmup 1 --timed 20 --out latency.json",
]


def write_tickets():
    Path("questions.json").write_text(json.dumps(QUESTIONS), encoding="utf-8")
    with Path("tickets.csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["id", "text", "group", *QUESTIONS])
        for n, team in enumerate([*TEAMS] * 8):
            labels = [team, ["yes", "no"][n % 2], ["low", "high", ""][n % 3], "s1" * (n < 3)]
            table.writerow([f"t{n}", f"café {n} asks for {team}", f"g{min(n, 21)}", *labels])


def main():
    FOLDER.mkdir()  # Fails for a format that has its fixtures, which are never written again.
    with contextlib.chdir(FOLDER):
        copy_model(Path("model"), hidden_size=32, intermediate_size=32, head_dim=8)
        write_tickets()
        for command in COMMANDS:
            assert not app(command.split(), standalone_mode=False), command
        shutil.rmtree("runs")
        for derived in [*Path().rglob("report.*"), *Path().rglob("*.html"), Path("answers.jsonl")]:
            derived.unlink(missing_ok=True)
        Path("expected.json").write_text(json.dumps(readings(), indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
