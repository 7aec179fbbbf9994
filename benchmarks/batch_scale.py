"""Time and peak memory of ``decision batch`` on a tiny model, for ten times the rows.

Run from the project's root: python -m benchmarks.batch_scale [ROWS]
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.models import tiny_model

QUESTIONS = {"team": {"type": "choice", "instructions": "Which team?", "criteria": ["billing", "technical"]}}


def write_rows(path, count):
    with path.open("w", encoding="utf-8") as file:
        if path.suffix == ".csv":
            file.write("id,text\n")
        for index in range(count):
            text = f"Order {index} was charged twice."
            file.write(f"{index},{text}\n" if path.suffix == ".csv" else json.dumps({"id": index, "text": text}) + "\n")


def measure(kind, count):
    """The job's seconds, which leave out loading, and the whole process's peak in MiB."""
    with tempfile.TemporaryDirectory() as folder:
        write_rows(Path(folder, f"in.{kind}"), count)
        Path(folder, "q.json").write_text(json.dumps(QUESTIONS), encoding="utf-8")
        model = tiny_model(num_hidden_layers=1)
        command = ["batch", f"in.{kind}", "--questions", "q.json", "--out", f"out.{kind}", "--model", model]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([sys.executable, "-m", "decision", *command, "--json"], cwd=folder, **streams) as job:
            summary = json.load(job.stdout)
            peak = os.wait4(job.pid, 0)[2].ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    assert (summary["rows"], summary["failed"]) == (count, 0)
    return summary["seconds"], peak


if __name__ == "__main__":
    few = int(sys.argv[1]) if sys.argv[1:] else 50_000
    for kind in ("csv", "jsonl"):
        # The short job goes before and after the long one, so that the machine's drift cancels.
        before, many, after = (measure(kind, count) for count in (few, 10 * few, few))
        for count, (seconds, peak) in zip((few, 10 * few, few), (before, many, after), strict=True):
            print(f"{kind:6}{count:8,} rows {seconds:6.1f} s {peak:6.0f} MiB")
        time, memory = (2 * long / (first + last) for first, long, last in zip(before, many, after, strict=True))
        print(f"{kind:6}{time:.1f} times the time, {memory:.2f} times the memory", flush=True)
