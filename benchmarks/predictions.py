"""Time and peak memory of ``decision eval --predictions``, from start to reports, at growing sizes.

The target is 100,000 predictions of 77 options in under 10 s and 1 GB. Exits with 1 when it is missed.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

TARGET_ROWS, TARGET_SECONDS, TARGET_MEGABYTES = 100_000, 10, 1000


def write_files(folder: Path, rows: int, options: int, wordings: int) -> int:
    """Labelled rows in JevBench's shape and their predictions. Returns how many of those are right."""
    random, right = np.random.default_rng(0), 0
    names = [f"option_{at}" for at in range(options)]
    with (folder / "data.jsonl").open("w") as data, (folder / "predictions.jsonl").open("w") as predictions:
        for row in range(rows):
            p = random.dirichlet([1 / options] * options)
            gold = random.choice(options, p=p)
            right += int(gold == p.argmax())
            question = {"type": "choice", "instructions": f"Which fits ({row % wordings})?", "criteria": names}
            state = f"Ticket {row}: I was charged twice for my order last week, and nobody has answered my email."
            case = {"id": f"t{row}", "family": f"f{row % 8}", "group": f"g{row // 2}", "state": state}
            print(json.dumps({**case, "question": question, "expected": names[gold]}), file=data)
            probs = dict(zip(names, p.tolist(), strict=True))
            print(json.dumps({"task_id": f"t{row}", "probs": probs}), file=predictions)
    return right


def measure(folder: Path, checkout: Path | None = None) -> tuple[float, float, int]:
    """Seconds, peak megabytes, and the number right."""
    shutil.rmtree(folder / "run", ignore_errors=True)
    env = os.environ | ({"PYTHONPATH": str(checkout.resolve() / "src")} if checkout else {})
    command = [sys.executable, "-m", "decision", "eval", "data.jsonl", "--predictions", "predictions.jsonl"]
    started = time.perf_counter()
    process = subprocess.Popen(
        [*command, "--out", "run"], cwd=folder, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    with process.stderr:
        messages = process.stderr.read().decode()
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    if status:
        sys.exit(messages)
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return seconds, megabytes, json.loads((folder / "run" / "report.json").read_text())["metrics"]["correct"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[25_000, 50_000, TARGET_ROWS])
    parser.add_argument("--options", type=int, default=77)
    parser.add_argument("--wordings", type=int, default=1, help="how many distinct questions the rows ask")
    parser.add_argument("--against", type=Path, help="another checkout, which is timed on the same files")
    arguments = parser.parse_args()
    if arguments.against and not (arguments.against / "src" / "decision").is_dir():
        sys.exit(f"{arguments.against} has no src/decision.")
    missed = False
    for rows in arguments.rows:
        with tempfile.TemporaryDirectory() as folder:
            right = write_files(Path(folder), rows, arguments.options, arguments.wordings)
            seconds, megabytes, found = measure(Path(folder))
            theirs = measure(Path(folder), arguments.against)[0] if arguments.against else None
        if found != right:
            sys.exit(f"{found:,} were scored as right, and {right:,} are.")
        ratio = f"  {theirs / seconds:.1f} times as fast as the other's {theirs:.1f} s" if theirs else ""
        print(f"{rows:>9,} predictions  {seconds:5.1f} s  {megabytes:5.0f} MB{ratio}", flush=True)
        missed |= rows <= TARGET_ROWS and (seconds >= TARGET_SECONDS or megabytes >= TARGET_MEGABYTES)
    sys.exit(missed)


if __name__ == "__main__":
    main()
