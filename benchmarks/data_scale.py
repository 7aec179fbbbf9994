"""Time and peak memory of reading a data set, and of a batch job with a scorer that costs nothing.

python benchmarks/data_scale.py [ROWS ...]
"""

import csv
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from decision.core.decider import Decider
from decision.core.provenance import Provenance
from decision.core.scores import Scores
from decision.core.seams import Scored, Scorer
from decision.datasets.dataset import read_dataset
from decision.datasets.options import DataOptions
from decision.evaluate.batch.job import run_batch

TEAMS = {"billing": "Charges and refunds", "technical": "Bugs and outages", "sales": "Quotes and upgrades"}
QUESTIONS = {
    "team": {"type": "choice", "instructions": "Which team should handle this ticket?", "criteria": TEAMS},
    "urgency": {"type": "score", "instructions": "How urgent is it?", "criteria": ["can wait", "this week", "today"]},
    "refund": {"type": "noul", "instructions": "The customer asks for money back."},
}
TASKS = [("read", "rows.jsonl"), ("read", "rows.csv"), ("batch", "rows.csv")]


class FreeScorer(Scorer):
    name = "free"
    provenance = Provenance(model=name)

    def score(self, requests):
        return [Scored({n: Scores(np.zeros(len(q.options))) for n, q in r.questions.items()}, 1) for r in requests]


def write_rows(folder, count):
    (folder / "questions.json").write_text(json.dumps(QUESTIONS))
    with (folder / "rows.jsonl").open("w") as lines, (folder / "rows.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["id", "text", "plan", *QUESTIONS])
        for index in range(count):
            text = f"Order {index}: I was charged twice on Monday, and the app has failed to open since. " * 2
            labels = {"team": list(TEAMS)[index % 3], "urgency": index % 3, "refund": index % 2 == 0}
            lines.write(json.dumps({"id": index, "state": text, "questions": QUESTIONS, "labels": labels}) + "\n")
            table.writerow([index, text, "pro", *labels.values()])


def measure(task, path):
    options = DataOptions(questions=str(path.with_name("questions.json")))
    start = time.perf_counter()
    if task == "read":
        rows = len(read_dataset(str(path), options).cases)
    else:
        rows = run_batch(str(path), str(path.with_name("out.csv")), options, lambda: Decider(FreeScorer())).rows
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"{task:6}{path.name:11}{rows:8,} rows {seconds:6.1f} s {peak:5.0f} MiB")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        measure(sys.argv[2], Path(sys.argv[3]))
    else:
        for count in map(int, sys.argv[1:] or [10_000, 100_000]):
            with tempfile.TemporaryDirectory() as folder:
                write_rows(Path(folder), count)
                for task, name in TASKS:  # A process each, so that each has its own peak.
                    subprocess.run([sys.executable, __file__, "--one", task, str(Path(folder, name))], check=True)
