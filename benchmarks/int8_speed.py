"""int8 against our own float32, taking turns on the same requests. Fails below 1.5 times the speed.

Run from the project's root: python -m benchmarks.int8_speed [--model MODEL] [--request FILE] [--batch N]
"""

import argparse
import json
import statistics
import sys
import time
from pathlib import Path

import torch

from decision import load
from decision.backends.pytorch.hardware import describe_device
from decision.support.paths import example_path

TARGET = 1.5


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--request", type=Path, default=example_path("request.json"))
    parser.add_argument("--batch", type=int, default=1, help="requests answered together")
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    request = json.loads(arguments.request.read_text(encoding="utf-8"))
    state = request["state"] if isinstance(request["state"], str) else json.dumps(request["state"])

    deciders = {name: load(arguments.model, device="cpu", precision=name) for name in ("float32", "int8")}
    seconds = {name: [] for name in deciders}
    for turn in range(-2, arguments.rounds):  # Two to warm up.
        # Each state starts differently, so that only the system text comes from the prefix cache.
        batch = [(f"{100 + turn}{index}. {state}", request["questions"]) for index in range(arguments.batch)]
        for name, decider in deciders.items():
            started = time.perf_counter()
            decider.decide_batch(batch)
            if turn >= 0:
                seconds[name].append(time.perf_counter() - started)

    print(f"{arguments.model} on {describe_device(torch.device('cpu'))}")
    for name, taken in seconds.items():
        low, median, high = (1000 * figure(taken) for figure in (min, statistics.median, max))
        print(f"{name:8} median {median:.0f} ms, from {low:.0f} to {high:.0f}")
    speedup = statistics.median(seconds["float32"]) / statistics.median(seconds["int8"])
    print(f"int8 is {speedup:.2f} times as fast")
    return speedup < TARGET


if __name__ == "__main__":
    sys.exit(main())
