"""One report on a GPU: latency and FP8 agreement at the sizes of Qwen3.5 4B, and parity on tiny models.

Run by ``make gpu-check``. It downloads nothing. To try it out on a CPU:
python -m benchmarks.gpu --device cpu --size small --rounds 1
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import torch
import transformers

from benchmarks import rivals, workloads
from benchmarks.speed import as_rows, seconds
from decision import load
from decision.backends.pytorch.hardware import describe_device, release_memory

SECONDS = 570  # For everything. The tests get what the timings leave.


def latency(run, rounds):
    """Several states warm it up, since a bucket's graph is recorded when it recurs."""
    state, questions = workloads.three_questions()
    states = workloads.fresh_states(state)
    taken = [seconds(run, next(states), questions) for _ in range(rounds + rounds // 5)][-rounds:]
    return " | ".join(f"{1000 * each:.1f}" for each in np.percentile(taken, [50, 95]))


def at_full_size(arguments, work):
    """Yields the report's lines."""
    folder = arguments.model or workloads.random_qwen3_5(arguments.size, work, workloads.three_questions())
    yield f"\n## Three questions, {arguments.model or f'random weights at the {arguments.size} sizes'}\n"
    yield "| | Median ms | 95th percentile | Graphs kept |\n|---|---:|---:|---:|"
    answers = {}
    for precision in ("bf16", "fp8"):
        with load(folder, device=arguments.device, precision=precision) as decider:
            graphs, timed = decider.scorer.backend.engine.graphs, latency(decider.decide, arguments.rounds)
            yield f"| {precision} | {timed} | {len(graphs.recorded) if graphs else 0} |"
            tickets = (as_rows(decider)(each["state"], each["questions"]) for each in workloads.TICKETS)
            answers[precision] = [np.array(row) for ticket in tickets for row in ticket]
        release_memory()
    plain = rivals.plain(folder, arguments.device, torch.bfloat16)
    yield f"| transformers, bf16 | {latency(plain, arguments.rounds)} | |"
    pairs = list(zip(*answers.values(), strict=True))
    same, divergence = sum(a.argmax() == b.argmax() for a, b in pairs), np.mean([a @ np.log(a / b) for a, b in pairs])
    yield f"\nFP8 gives bf16's answer in {same} of {len(pairs)} decisions, with a mean KL of {divergence:.4f}."


def parity(device, results, limit):
    """The report's lines, and whether every test passed."""
    tests = ["tests/backends/test_on_a_gpu.py", "tests/backends/test_quantized_layers.py", "-k", "on_a_gpu or cuda"]
    flags = ["-q", "-n", "auto", "--maxprocesses", "8", "--junitxml", results, "-o", "junit_family=xunit1"]
    command = ["timeout", "--signal=INT", f"{limit:.0f}", sys.executable, "-m", "pytest", *tests, *flags]
    passed = subprocess.run(command, env=os.environ | {"TEST_DEVICE": device}).returncode == 0
    lines = ["\n## Parity with a CPU\n", "| Test | Result | Largest difference in probability |", "|---|---|---:|"]
    for case in sorted(ElementTree.parse(results).iter("testcase"), key=lambda each: each.get("name", "")):
        result = next((each.tag for each in case if each.tag in ("failure", "error", "skipped")), "passed")
        gap = next((f"{float(each.get('value')):.1e}" for each in case.iter("property")), "")
        lines.append(f"| {case.get('name')} | {result} | {gap} |")
    return [*lines, "\nNo test failed." if passed else "\n**Some tests failed, or ran out of time.**"], passed


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--size", default="4B", choices=workloads.QWEN3_5_SIZES)
    parser.add_argument("--model", help="A published model's folder, in place of random weights.")
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--out", type=Path, default="gpu-report.md")
    arguments, began = parser.parse_args(), time.monotonic()
    if arguments.device == "cuda" and not torch.cuda.is_available():
        sys.exit("torch sees no CUDA device.")
    versions = f"torch {torch.__version__}, transformers {transformers.__version__}"
    # A line at a time, so that a crash leaves what was measured.
    with tempfile.TemporaryDirectory() as work, arguments.out.open("w", 1, "utf-8") as report:
        print(f"# {describe_device(torch.device(arguments.device))}; {versions}", file=report)
        try:
            for line in at_full_size(arguments, work):
                print(line, file=report)
        finally:
            release_memory()
            lines, passed = parity(arguments.device, f"{work}/tests.xml", max(60, SECONDS + began - time.monotonic()))
            print(*lines, sep="\n", file=report)
    print(arguments.out.read_text(encoding="utf-8"))
    sys.exit(not passed)


if __name__ == "__main__":
    main()
