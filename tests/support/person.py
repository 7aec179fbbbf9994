"""A sheet that the tiny embedder can learn, and a person who fills in its rounds from the true labels."""

import json
import random
from collections import Counter
from pathlib import Path

from tests.support.encoders import tiny_embedder
from tests.support.tables import load_table, save_table

TOPICS = {"billing": "charged", "delivery": "parcel", "refund": "twice"}  # Each with a word of its own.
QUESTIONS = {"topic": {"type": "choice", "instructions": "What is it about?", "criteria": list(TOPICS)}}


def texts_of(words, count, seed=0):
    """By text, its label. ``words`` are by label."""
    draw, found = random.Random(seed), {}
    while len(found) < count:
        label = draw.choice(list(words))
        found[f"{f'{words[label]} ' * 6}{draw.randrange(10, 999)}"] = label
    return found


class Person:
    """``truth`` gives each text's label, or its labels by question."""

    def __init__(self, cli, truth, sheet="sheet.csv", questions=QUESTIONS, flags=("--max-error", "0.1")):
        self.cli, self.truth, self.sheet, self.flags, self.asked = cli, truth, sheet, flags, Counter()
        self.ask(questions)
        save_table(sheet, [["id", "text"], *([f"t{at}", text] for at, text in enumerate(truth))])

    def ask(self, questions):
        self.questions = list(questions)
        Path("questions.json").write_text(json.dumps(questions))

    def command(self, *flags):
        model = () if "--model" in flags else ("--model", tiny_embedder(), "--precision", "float32")
        return ["label", self.sheet, "--questions", "questions.json", "--out", "work", *model, *self.flags, *flags]

    def run(self, *flags):
        self.result = self.cli(*self.command("--json", *flags))
        assert self.result.exit_code == 0, self.result.output
        self.status = json.loads(self.result.stdout)
        return self.status

    def labels(self, text):
        found = self.truth[text]
        return found if isinstance(found, dict) else {self.questions[0]: found}

    def fill(self, path=None, edit=lambda rows: rows, to=None):
        path = path or self.status["to_label"]
        rows = [row | self.labels(row["text"]) for row in load_table(path)]
        self.asked.update(row["text"] for row in rows)
        save_rows(to or path, edit(rows))
        return rows

    def finish(self, *flags, edit=lambda rows: rows):
        """Gives the finished sheet's rows."""
        for _ in range(40):
            if self.run(*flags)["stage"] == "done":
                return load_table(self.status["finished"])
            self.fill(edit=edit)
        raise AssertionError("the loop does not end")

    def errors(self, rows, source):
        """Among the answers from that source: how many are wrong, and how many there are."""
        wrong = [
            row[f"{name}_final"] != label
            for row in rows
            for name, label in self.labels(row["text"]).items()
            if row[f"{name}_source"] == source
        ]
        return sum(wrong), len(wrong)


def save_rows(path, rows):
    save_table(path, [list(rows[0]), *(list(row.values()) for row in rows)])
