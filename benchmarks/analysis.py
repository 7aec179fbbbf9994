"""Time ``calibrate``, ``compare`` and ``gate`` on two made-up runs, as whole commands with their start-up.

    python benchmarks/analysis.py [--decisions 100000] [--folder DIR]

Each case has one four-way question, which is the most cases that this many decisions can have. Runs that are already
in --folder are used again. Exits with 1 if a command takes longer than the target.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from decision import Choice
from decision.core.provenance import Provenance
from decision.core.scores import Scores
from decision.datasets.cases import Gold
from decision.runs.blocks import Decision, make_blocks
from decision.runs.folder import is_run, write_run
from decision.runs.run import Run, RunCase, RunInfo, Source
from decision.support.values import digest

TARGET_SECONDS = 10

COMMANDS = (
    "calibrate base",
    "compare base new --calibration calibration.json",
    "gate new --baseline base --calibration calibration.json --slice region --confidence-level 0.95 "
    "--min-accuracy 0.5 --max-ece 0.1 --max-nll 1 --max-accuracy-drop 0.05 --min-agreement 0.8 "
    "--max-automated-error 0.05 --max-error 0.01",
)


def write_runs(folder: Path, count: int) -> None:
    random = np.random.default_rng(0)
    question = Choice(instructions="Which team?", criteria=["billing", "technical", "shipping", "account"])
    truth = random.normal(0, 5, (count, 4))
    gold = (truth + random.gumbel(size=truth.shape)).argmax(axis=1).tolist()
    states = [f"Ticket {at}: the parcel that I ordered last week has still not arrived." for at in range(count)]
    cases = tuple(RunCase(f"T{at}", digest(s), None, {"region": f"r{at % 5}"}, s) for at, s in enumerate(states))
    info = RunInfo(provenance=Provenance(model="made-up"), data=Source(name="made-up.csv"), expected=count)
    for name, logits in (("base", 2 * truth), ("new", 2 * truth + random.normal(0, 1, truth.shape))):
        decisions = (Decision(at, "team", question, Scores(row), Gold(gold[at])) for at, row in enumerate(logits))
        write_run(Run(info, cases, make_blocks(decisions)), folder / name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--decisions", type=int, default=100_000)
    parser.add_argument("--folder", type=Path)
    arguments = parser.parse_args()
    slowest = 0.0
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.folder or Path(scratch)
        if not is_run(folder / "new"):
            write_runs(folder, arguments.decisions)
        for command in COMMANDS:
            start = time.perf_counter()
            done = subprocess.run([sys.executable, "-m", "decision", *command.split()], cwd=folder, capture_output=True)
            seconds = time.perf_counter() - start
            if done.returncode:
                sys.exit(f"decision {command} failed:\n{done.stdout.decode()}{done.stderr.decode()}")
            slowest = max(slowest, seconds)
            print(f"{command.split()[0]:10}{seconds:5.1f} s")
    sys.exit(slowest > TARGET_SECONDS)


if __name__ == "__main__":
    main()
