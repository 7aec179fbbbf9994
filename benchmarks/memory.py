"""Peak memory on a long state, and time and memory at load. Each figure comes from a process of its own.

Run from the project's root: python -m benchmarks.memory [long] [load]
"""

import multiprocessing
import resource
import sys
import tempfile
import time

from benchmarks import workloads

LONG_TOKENS = 32_768
MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
MB = 1e6


def in_new_process(function, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def read_long_state(folder):
    from decision import load

    decider = load(folder, device="cpu", precision="float32")
    state = workloads.long_state(decider.scorer.backend.tokenizer.raw, LONG_TOKENS)
    loaded, started = peak_bytes(), time.perf_counter()
    decider.decide(state, workloads.QUESTIONS)
    taken, tokens = time.perf_counter() - started, decider.scorer.backend.engine.tokens_computed
    weights = 2 * (folder / "model.safetensors").stat().st_size  # Stored in bf16.
    keys_values = tokens * 2 * 2 * 2 * 256 * 4  # Attention layers, keys and values, heads, head width, bytes.
    rest = peak_bytes() - weights - keys_values
    return (
        f"{tokens:,} tokens on a small hybrid model, in {taken:.0f} s: peak {peak_bytes() / MB:.0f} MB = weights "
        f"{weights / MB:.0f} + keys and values {keys_values / MB:.0f} + {rest / MB:.0f} more, of which Python and its "
        f"libraries held {(loaded - weights) / MB:.0f} before the request"
    )


def first_answer(name):
    started = time.perf_counter()
    from benchmarks import rivals
    from decision import load

    decide = rivals.plain(MODEL) if name == "plain" else load(MODEL, device="cpu", precision="float32").decide
    decide("Hello.", workloads.QUESTIONS)
    return f"{name}: first answer after {time.perf_counter() - started:.1f} s, peak {peak_bytes() / MB:.0f} MB"


def main():
    cases = sys.argv[1:] or ["long", "load"]
    if "long" in cases:
        with tempfile.TemporaryDirectory() as scratch:
            print(in_new_process(read_long_state, in_new_process(workloads.random_qwen3_5, "small", scratch, {})))
    if "load" in cases:
        print(f"{MODEL} in float32, imports included:")
        for name in ("decision", "plain", "decision", "plain"):
            print(" ", in_new_process(first_answer, name))


if __name__ == "__main__":
    main()
