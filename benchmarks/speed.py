"""The fast path beside plain transformers and its peers, taking turns in one process with the same threads.

Run from the project's root: python -m benchmarks.speed [CASE ...] [--request FILE]
"""

import argparse
import csv
import json
import statistics
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import torch
import transformers

from benchmarks import rivals, workloads
from decision import load
from decision.backends.pytorch.hardware import describe_device, has_native_bf16
from decision.backends.pytorch.linear import float_linear
from tests.support.models import SMOL

SMOL_360M = "HuggingFaceTB/SmolLM2-360M-Instruct"


def seconds(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def race(title, runners, states, questions, rounds, warm_up=None):
    """Each round gives every runner the same new state. Ratios are taken within a round, so drift cancels."""
    for run in runners.values():
        for _ in range(2):
            run(warm_up or next(states), questions)
    times = {name: [] for name in runners}
    for _ in range(rounds):
        state = next(states)
        for name, run in runners.items():
            times[name].append(seconds(run, state, questions))
    print(f"\n{title}")
    ours = [name for name in runners if name.startswith("decision")]
    for name, taken in times.items():
        print(f"  {name:18} {statistics.median(taken) * 1000:9.1f} ms")
    for name in ours:
        for rival in [each for each in runners if each not in ours]:
            print(
                f"  {name} is {spread([b / a for a, b in zip(times[name], times[rival], strict=True)])} times {rival}"
            )


def spread(values):
    return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def ours(model, **options):
    return load(model, **{"device": "cpu", "precision": "float32", **options})


def three(arguments):
    state, questions = workloads.three_questions(arguments.request)
    decider = ours(SMOL)
    runners = {"decision float32": decider.decide, "decision int8": ours(SMOL, precision="int8").decide}
    runners |= {"plain": rivals.plain(SMOL)}
    for peer in (rivals.brier, rivals.anyjev):
        if find_spec(peer.__name__):
            runners[peer.__name__] = peer(SMOL)
        else:
            print(f"Skipping {peer.__name__}: {peer.__doc__}")
    states = workloads.fresh_states(state)
    race("Three questions, SmolLM2-135M", runners, states, questions, arguments.rounds)
    describe_sharing(decider, next(states), questions)


def describe_sharing(decider, state, questions):
    engine = decider.scorer.backend.engine
    before, usage = engine.tokens_computed, decider.decide(state, questions).usage
    print(f"  {usage.input_tokens} prompt tokens, of which {engine.tokens_computed - before} are computed")


def one(arguments):
    state, questions = workloads.three_questions(arguments.request)
    runners = {"decision float32": ours(SMOL).decide, "plain": rivals.plain(SMOL)}
    first = dict([next(iter(questions.items()))])
    race("One question, SmolLM2-135M", runners, workloads.fresh_states(state), first, arguments.rounds)


def long(arguments):
    decider = ours(SMOL)
    states = workloads.fresh_states(workloads.long_state(decider.scorer.backend.tokenizer.raw, 3000))
    runners = {"decision float32": decider.decide, "plain": rivals.plain(SMOL)}
    title = "Five questions on a 3,000-token state, SmolLM2-135M"
    race(title, runners, states, workloads.FIVE_QUESTIONS, -(-arguments.rounds // 4), warm_up="Hello.")


def hybrid(arguments):
    state, questions = request = workloads.three_questions(arguments.request)
    folder = workloads.random_qwen3_5("0.8B", arguments.models, request)
    decider, states = ours(folder), workloads.fresh_states(state)
    runners = {"decision float32": decider.decide, "plain": rivals.plain(folder)}
    race(
        "Three questions, Qwen3.5 at the 0.8B's sizes", runners, states, questions, -(-arguments.rounds // 2), "Hello."
    )
    describe_sharing(decider, next(states), questions)


def gemma(arguments):
    """In float32, and in bf16 too where that is native."""
    state, questions = request = workloads.three_questions(arguments.request)
    precisions = {"float32": torch.float32} | ({"bf16": torch.bfloat16} if has_native_bf16(torch.device("cpu")) else {})
    for size in workloads.GEMMA_SIZES:
        folder, states = workloads.random_gemma(size, arguments.models, request), workloads.fresh_states(state)
        for name, dtype in precisions.items():
            with ours(folder, precision=name) as decider:
                runners = {f"decision {name}": decider.decide, f"plain {name}": rivals.plain(folder, "cpu", dtype)}
                race(f"Three questions, {size}, random weights", runners, states, questions, arguments.rounds, "Hello.")
                describe_sharing(decider, next(states), questions)


def file(arguments):
    """One question over many short rows: ``decide_batch`` with question-first, against plain a row at a time."""
    texts, questions = [ticket["state"] for ticket in workloads.TICKETS], {"team": workloads.QUESTIONS["team"]}
    if arguments.rows:
        with Path(arguments.rows).open(encoding="utf-8", newline="") as rows:
            texts = [row["text"] for row in csv.DictReader(rows)]
        questions = json.loads(Path(arguments.questions).read_text(encoding="utf-8"))
    decider, plain = ours(SMOL, prompt="question-first"), rivals.plain(SMOL)
    runners = {
        "decision float32": lambda part, questions: decider.decide_batch([(text, questions) for text in part]),
        "plain": lambda part, questions: [plain(text, questions) for text in part],
    }
    parts = iter(texts[start::4] for start in range(4))
    race(f"One question over {len(texts)} rows, a quarter at a time", runners, parts, questions, 4, warm_up=["Hello."])


def products(arguments):
    """The time that a request's matrix products would take at the machine's peak rate, as a share of the request."""
    state, questions = workloads.three_questions(arguments.request)
    decider, states = ours(SMOL_360M), workloads.fresh_states(state)
    engine, config = decider.scorer.backend.engine, transformers.AutoConfig.from_pretrained(SMOL_360M)
    width, heads = config.hidden_size, config.num_attention_heads
    key_value = 2 * width * config.head_dim * config.num_key_value_heads
    layer = key_value + 2 * width * config.head_dim * heads + 3 * width * config.intermediate_size
    operations = 2 * (layer * (config.num_hidden_layers - 1) + key_value)  # A token. The last layer only makes keys.
    product, x = float_linear(torch.randn(1024, 1024), None), torch.randn(1024, 1024)
    shares, peaks = [], []
    for _ in range(arguments.rounds + 2):
        peaks.append(100 * 2 * 1024**3 / seconds(lambda: [len(product(x)) for _ in range(100)]))
        before, taken = engine.tokens_computed, seconds(decider.decide, next(states), questions)
        shares.append((engine.tokens_computed - before) * operations / peaks[-1] / taken)
    print(f"\nThree questions, SmolLM2-360M: products at the peak rate are {spread(shares[2:])} of the request")
    print(f"  peak, a prepacked 1024 x 1024 x 1024 product: {spread([peak / 1e9 for peak in peaks])} GFLOP/s")


def gpu(arguments):
    state, questions = request = workloads.three_questions(arguments.request)
    for size in ("0.8B", "4B"):
        folder = workloads.random_qwen3_5(size, arguments.models, request)
        with load(folder, device="cuda", precision="bf16") as decider:
            runners = {"decision bf16": decider.decide, "plain bf16": rivals.plain(folder, "cuda", torch.bfloat16)}
            title = f"Three questions, Qwen3.5 at the {size}'s sizes, {describe_device(torch.device('cuda'))}"
            race(title, runners, workloads.fresh_states(state), questions, 10 * arguments.rounds)
            print(f"  graphs: {list(decider.scorer.backend.engine.graphs.recorded)}")


def main():
    cases = {case.__name__: case for case in (three, one, long, hybrid, gemma, file, products, gpu)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"Any of {', '.join(cases)}. Default: all but gpu.")
    parser.add_argument("--request", help="A request file with three questions.")
    parser.add_argument("--rows", help="For the case 'file': a CSV file with the column 'text'.")
    parser.add_argument("--questions", help="The JSON questions for --rows.")
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--models", help="A folder in which to keep the random-weight models between runs.")
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    print(f"{describe_device(torch.device('cpu'))}; torch {torch.__version__}; transformers {transformers.__version__}")
    with tempfile.TemporaryDirectory() as scratch:
        arguments.models = arguments.models or scratch
        for name in arguments.cases or [name for name in cases if name != "gpu"]:
            cases[name](arguments)


if __name__ == "__main__":
    main()
