"""Labelled sheets that even a random model's hidden states can separate."""

import csv
import json
import random
from pathlib import Path

WORDS = {
    "billing": ["invoice", "charge", "refund"],
    "technical": ["CRASH", "BUG", "ERROR"],
    "sales": ["100", "2500", "999"],
}
TEAM = {"type": "choice", "instructions": "Which team?", "criteria": list(WORDS)}


def tickets(count, seed=0):
    """(text, team) pairs with distinct texts, the teams in turn."""
    draw, found = random.Random(seed), {}
    while len(found) < count:
        team = list(WORDS)[len(found) % len(WORDS)]
        found.setdefault(" ".join(draw.choices(WORDS[team], k=draw.randint(4, 6))), team)
    return list(found.items())


def write_sheet(rows, name="sheet.csv", header=("text", "team"), questions=None):
    """Write the sheet and its questions into the current folder, and give the arguments that read them."""
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    Path("questions.json").write_text(json.dumps(questions or {"team": TEAM}))
    return [name, "--questions", "questions.json"]
