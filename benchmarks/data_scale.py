"""Time and peak memory of reading a data set.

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

from decision.datasets.dataset import read_dataset
from decision.datasets.options import DataOptions

TEAMS = {"billing": "Charges and refunds", "technical": "Bugs and outages", "sales": "Quotes and upgrades"}
QUESTIONS = {
    "team": {"type": "choice", "instructions": "Which team should handle this ticket?", "criteria": TEAMS},
    "urgency": {"type": "score", "instructions": "How urgent is it?", "criteria": ["can wait", "this week", "today"]},
    "refund": {"type": "noul", "instructions": "The customer asks for money back."},
}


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


def measure(path):
    options = DataOptions(questions=str(path.with_name("questions.json")))
    start = time.perf_counter()
    rows = len(read_dataset(str(path), options).cases)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"{path.name:11}{rows:8,} rows {seconds:6.1f} s {peak:5.0f} MiB")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        measure(Path(sys.argv[2]))
    else:
        for count in map(int, sys.argv[1:] or [10_000, 100_000]):
            with tempfile.TemporaryDirectory() as folder:
                write_rows(Path(folder), count)
                for name in ("rows.jsonl", "rows.csv"):  # A process each, so that each has its own peak.
                    subprocess.run([sys.executable, __file__, "--one", str(Path(folder, name))], check=True)
