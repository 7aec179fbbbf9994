"""``decision label``: the rows that a person touches, the promise in simulation, and the cost of a round.

python -m benchmarks.labelling touched FOLDER [--seeds 10] [--plot FILE.png]
python -m benchmarks.labelling promise [--trials 500]
python -m benchmarks.labelling speed FOLDER

FOLDER has Banking77's train.csv and questions.json, whose labels stand in for the person.
"""

import argparse
import csv
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from decision import api, load
from decision.reports.charts import BLUE, ORANGE, percent_axes
from tests.support import labelling as simulated

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
LEVEL = 0.05
RANDOM_LABELS, RANDOM_SEEDS, RANDOM_HOLDOUT = (1000, 2000, 3000), 3, 0.3


def read(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def write(path, rows):
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        table = csv.DictWriter(file, list(rows[0]))
        table.writeheader()
        table.writerows(rows)
    return path


def fill(path, rows):
    write(path, [each | {"category": rows[int(each["decision_row"]) - 1]["category"]} for each in read(path)])


def share_and_error(finals, rows):
    """The share of the rows that a person touched, and the error among the others."""
    wrong = [each["category_final"] != row["category"] for each, row in zip(finals, rows, strict=True)
             if each["category_source"] == "model"]  # fmt: skip
    return 1 - len(wrong) / len(rows), sum(wrong) / max(1, len(wrong))


def by_label(work, rows, questions, seed):
    sheet, out, rounds = write(work / "sheet.csv", [{"text": row["text"]} for row in rows]), work / f"label-{seed}", 0
    if seed:  # The texts need not be read again.
        shutil.copytree(work / f"label-{seed - 1}/labelling/vectors", out / "labelling/vectors")
    while (status := api.label(sheet, questions=questions, out=out, seed=seed).json)["stage"] != "done":
        fill(status["to_label"], rows)
        rounds += 1
    return *share_and_error(read(status["finished"]), rows), rounds, status["model"]


def at_random(work, rows, questions, seed, count):
    chosen = set(np.random.default_rng(seed).permutation(len(rows))[:count].tolist())
    part = [row if at in chosen else row | {"category": ""} for at, row in enumerate(rows)]
    sheet, out = write(work / "random.csv", part), work / f"random-{count}-{seed}"
    api.train(sheet, questions=questions, model=MODEL, holdout=RANDOM_HOLDOUT, seed=seed, out=out)
    api.calibrate(out / "holdout", max_error=LEVEL)
    api.batch(sheet, model=out, max_error=LEVEL, out=out / "answers.csv")
    return share_and_error(read(out / "answers.csv"), rows)


def touched(arguments, work):
    rows, questions = read(arguments.folder / "train.csv"), str(arguments.folder / "questions.json")
    found = {"decision label": []}
    for seed in range(arguments.seeds):
        share, error, rounds, model = by_label(work, rows, questions, seed)
        found["decision label"].append(share)
        print(f"seed {seed}: touched {share:.1%}, error {error:.1%}, {rounds} rounds, {model}", flush=True)
    for count in RANDOM_LABELS:
        results = [at_random(work, rows, questions, seed, count) for seed in range(RANDOM_SEEDS)]
        found[f"{count:,} random labels"] = [share for share, _ in results]
        print(f"{count} random labels:", ", ".join(f"touched {s:.1%} at {e:.1%} error" for s, e in results), flush=True)
    for name, shares in found.items():
        print(f"{name}: median {np.median(shares):.1%}, from {min(shares):.1%} to {max(shares):.1%}")
    if arguments.plot:
        plot(found, arguments.plot)


def plot(found, path):
    from matplotlib.figure import Figure

    axes = (figure := Figure((7, 2.6), layout="constrained")).subplots()
    for at, shares in enumerate(found.values()):
        colour = ORANGE if at else BLUE
        axes.barh(at, np.median(shares), 0.6, color=colour, alpha=0.25)
        axes.scatter(shares, [at] * len(shares), 18, color=colour)
    percent_axes(axes)
    axes.set_yticks(range(len(found)), list(found))
    axes.set(xlim=(0, 1), xlabel="Rows that a person touches, at 5% error. A point is a seed, and a bar the median.")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=130)


def promise(arguments, work):
    print("World: the sheet's promise broken, rows automated; the same for new rows")
    for name, world in simulated.WORLDS.items():
        found = np.array([simulated.trial(world, seed, work) for seed in range(arguments.trials)])
        broken, automated = (found[:, 1::2] > simulated.LEVEL).mean(axis=0), found[:, ::2].mean(axis=0)
        print(f"{name}:", "; ".join(f"{b:.1%}, {a:.0%}" for b, a in zip(broken, automated, strict=True)), flush=True)


def measured(command):
    """The whole process's result, seconds and peak MB."""
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    result = json.load(process.stdout)
    peak = os.wait4(process.pid, 0)[2].ru_maxrss / 1024
    return result, time.perf_counter() - began, peak


def speed(arguments, work):
    """Each sheet starts with a tenth of its rows labelled, so that the rounds are those of the middle of the work."""
    base, flags = read(arguments.folder / "train.csv"), ["--questions", arguments.folder / "questions.json"]
    with load(MODEL) as decider:
        began = time.perf_counter()
        decider.scorer.embed([row["text"] for row in base])
        embedding = time.perf_counter() - began
    print(f"embedding {len(base):,} rows, without start-up: {embedding:.1f} s")
    for copies in arguments.copies:
        rows = [row | {"text": row["text"] + f" ({copy})" * bool(copy)} for copy in range(copies) for row in base]
        known = np.random.default_rng(0).random(len(rows)) < 0.1
        part = [row if has else row | {"category": ""} for row, has in zip(rows, known, strict=True)]
        command = [sys.executable, "-m", "decision", "label", write(work / "sheet.csv", part), *flags]
        command += ["--model", MODEL, "--out", work / f"speed-{copies}", "--json"]
        for number in range(4):
            status, seconds, peak = measured(command)
            print(
                f"{len(rows):,} rows, run {number + 1} ({status['stage']}): {seconds:.1f} s, {peak:,.0f} MB", flush=True
            )
            fill(status["to_label"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["touched", "promise", "speed"])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--copies", type=int, nargs="+", default=[1, 10], help="sizes of sheet, in Banking77s")
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        {"touched": touched, "promise": promise, "speed": speed}[arguments.part](arguments, Path(work))


if __name__ == "__main__":
    main()
