"""``batch`` and ``ask`` on an exported MiniLM, as whole processes, against the two scripts in ``encoder_peers``.

    python -m benchmarks.encoders prepare BANKING77 WORK      # train and export, and fit the scripts' head
    python -m benchmarks.encoders batch BANKING77 WORK --rows 2000 --runners onnx:16 onnx:64 st:64:bfloat16
    python -m benchmarks.encoders batch BANKING77 WORK        # the race, with the settings that won above
    python -m benchmarks.encoders ask BANKING77 WORK

BANKING77 holds train.csv, test.csv and questions.json. The peers need sentence-transformers. Linux only.
"""

import argparse
import csv
import os
import select
import signal
import statistics
import subprocess
import sys
import time
from collections import deque
from pathlib import Path

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
PEERS = Path(__file__).with_name("encoder_peers")
DECISION = [sys.executable, "-m", "decision"]
RACE = ["int8", "onnx:64", "onnx:64", "onnx:64", "st:32:float32"]  # The first meets each of the others.
TURN_SECONDS = 0.5


def read(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def write(path, header, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def in_turns(*commands):
    """Seconds and peak megabytes of each whole process. One runs at a time, for a moment, so that drift meets all."""
    waiting, started, found = deque(range(len(commands))), {}, [[0.0, 0.0] for _ in commands]
    while waiting:
        index, start = waiting.popleft(), time.perf_counter()
        if index not in started:
            process = subprocess.Popen(map(str, commands[index]), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            started[index] = process, os.pidfd_open(process.pid)
        process, ending = started[index]
        os.kill(process.pid, signal.SIGCONT)
        if select.select([ending], [], [], TURN_SECONDS if waiting else None)[0]:
            _, status, usage = os.wait4(process.pid, 0)
            found[index][1] = usage.ru_maxrss / 1024
            if status:
                for other in started.keys() & waiting:
                    started[other][0].kill()
                sys.exit(f"failed: {' '.join(map(str, commands[index]))}")
        else:
            os.kill(process.pid, signal.SIGSTOP)
            waiting.append(index)
        found[index][0] += time.perf_counter() - start
    return found


def prepare(data, work):
    """Every third training row teaches all three. What WORK has already is kept."""
    import joblib
    import numpy as np
    from huggingface_hub import snapshot_download
    from sklearn.linear_model import LogisticRegression

    from decision import api, load

    rows = read(data / "train.csv")[::3]
    if not (work / "trained").exists():
        sheet = write(work / "train.csv", ["text", "category"], (row.values() for row in rows))
        api.train(sheet, questions=data / "questions.json", model=MODEL, out=work / "trained")
        api.calibrate(work / "trained/holdout")
    for name in ("float32", "int8"):
        if not (work / name).exists():
            api.export(work / "trained", out=work / name, int8=name == "int8")
    vectors = np.concatenate([each.states for each in load(MODEL).scorer.embed([row["text"] for row in rows])])
    head = LogisticRegression(C=30, max_iter=300).fit(vectors, [row["category"] for row in rows])
    joblib.dump(head, work / "head.joblib")
    np.savez(work / "head.npz", weight=head.coef_, bias=head.intercept_, options=head.classes_)
    for name, model, files in (
        ("st", MODEL, "model.safetensors"),
        ("onnx", "Xenova/all-MiniLM-L6-v2", "*_quantized.onnx"),
    ):
        snapshot_download(model, allow_patterns=["*.json", files], local_dir=work / name)


def command_of(name, work, source, out):
    kind, *settings = name.split(":")
    if kind == "onnx":
        return [sys.executable, PEERS / "bare_onnx.py", work / kind, work / "head.npz", source, out, *settings]
    if kind == "st":
        return [
            sys.executable,
            PEERS / "sentence_sklearn.py",
            work / kind,
            work / "head.joblib",
            source,
            out,
            *settings,
        ]
    return [*DECISION, "batch", source, "--model", work / name, "--max-error", 0.05, "--out", out, "--overwrite"]


def batch(data, work, count, runners):
    """The test rows come first. The rest are all rows again, made distinct by a greeting."""
    test, train = read(data / "test.csv"), read(data / "train.csv")
    texts = dict.fromkeys(lead + row["text"].strip() for lead in ("", "Hi ", "Hello ") for row in test + train)
    source = write(work / "in.csv", ["text"], ([text] for text in list(texts)[:count]))
    labels, outs = {row["text"].strip(): row["category"] for row in test}, [work / "first.csv", work / "other.csv"]
    for rival in runners[1:]:
        pair = runners[0], rival
        times = in_turns(*(command_of(name, work, source, out) for name, out in zip(pair, outs, strict=True)))
        for name, out, (seconds, megabytes) in zip(pair, outs, times, strict=True):
            answers = read(out)
            tested = [row for row in answers if row["text"] in labels]
            right = statistics.mean(row["category_answer"] == labels[row["text"]] for row in tested)
            speed = f"{seconds:6.1f} s {len(answers) / seconds:6.0f} rows/s"
            print(f"{name:18} {len(answers):,} rows {speed} {megabytes:5.0f} MB, {right:.2%} of the test rows")
        print(f"{pair[0]} is {times[1][0] / times[0][0]:.3f} times as fast as {rival}\n", flush=True)


def ask(work):
    text = "I am still waiting for my card."
    one = write(work / "one.csv", ["text"], [[text]])
    commands = {
        "script": (command_of("onnx:1", work, one, work / "peer.csv"), 7),
        "int8": ([*DECISION, "ask", text, "--model", work / "int8", "--max-error", 0.05], 7),
        "float32": ([*DECISION, "ask", text, "--model", work / "float32", "--max-error", 0.05], 7),
        "starter": ([*DECISION, "ask", text, "--choice", "topic=What is it about?|card arrival,refund"], 2),
    }
    found = {name: [] for name in commands}
    for turn in range(7):  # In turns, so that a slow moment meets them all.
        for name, (command, turns) in commands.items():
            found[name] += in_turns(command) if turn < turns else []
    for name, runs in found.items():
        seconds = sorted(each for each, _ in runs)
        spread = f"({seconds[0]:.2f} to {seconds[-1]:.2f})"
        print(f"{name:8} median {statistics.median(seconds):.2f} s {spread}, {max(each for _, each in runs):.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=["prepare", "batch", "ask"])
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--rows", type=int, default=30_000)
    parser.add_argument("--runners", nargs="+", default=RACE, help="int8, float32, onnx:BATCH or st:BATCH:DTYPE")
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    if given.step == "prepare":
        prepare(given.data, given.work)
    elif given.step == "batch":
        batch(given.data, given.work, given.rows, given.runners)
    else:
        ask(given.work)


if __name__ == "__main__":
    main()
