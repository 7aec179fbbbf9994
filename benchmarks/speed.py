"""The fast path beside plain transformers and its peers, taking turns in one process with the same threads.

Run from the project's root: python -m benchmarks.speed [CASE ...] [--request FILE]
"""

import argparse
import csv
import json
import statistics
import tempfile
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
import transformers
from transformers import AutoConfig

from benchmarks import rivals, runtimes, workloads
from decision import load
from decision.backends.pytorch.hardware import describe_device, has_native_bf16
from decision.backends.pytorch.linear import PackedLinear, float_linear
from decision.backends.pytorch.quantized import int8
from tests.support.models import SMOL

DTYPES = {"float32": torch.float32, "bf16": torch.bfloat16}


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
    """Three questions and then one, against plain, the peers and the 8-bit runtimes."""
    (state, questions), model = workloads.three_questions(arguments.request), arguments.model
    states, deciders = workloads.fresh_states(state), {name: ours(model, precision=name) for name in precisions("int8")}
    runners = {f"decision {name}": as_rows(each) for name, each in deciders.items()}
    runners["plain"] = rivals.plain(model, dtype=DTYPES[precisions()[-1]])
    for peer in filter(is_installed, (rivals.brier, rivals.anyjev)):
        runners[peer.__name__] = peer(model)
    prompts, sample = runtimes.Prompts(model, states, questions), next(states)
    exact = np.concatenate(runners["decision float32"](sample, questions))

    def tried(name, run):
        gap = np.abs(np.concatenate(run(sample, questions)) - exact).max()
        taken = min(seconds(run, next(states), questions) for _ in range(2))
        print(f"  {name}: {taken * 1000:.0f} ms, and {gap:.3f} from float32's probabilities", flush=True)
        return taken

    tried("decision int8", runners["decision int8"])
    for runtime in filter(is_installed, (runtimes.llama_cpp, runtimes.onnxruntime, runtimes.openvino)):
        (work := Path(arguments.models) / Path(model).name).mkdir(exist_ok=True)
        settings = runtime(prompts, work)
        runners[runtime.__name__] = settings[
            min(settings, key=lambda e: tried(f"{runtime.__name__}, {e}", settings[e]))
        ]
    race(f"Three questions, {model}", runners, states, questions, arguments.rounds)
    describe_sharing(deciders["float32"], next(states), questions)
    race(f"One question, {model}", runners, states, dict([next(iter(questions.items()))]), arguments.rounds)


def precisions(*more):
    return ["float32", *["bf16"] * has_native_bf16(torch.device("cpu")), *more]


def is_installed(peer):
    if not (found := find_spec(peer.__name__)):
        print(f"Skipping {peer.__name__}: {peer.__doc__}")
    return found


def as_rows(decider):
    return lambda *request: [list(each.probabilities.values()) for each in decider.decide(*request).answers.values()]


def describe_sharing(decider, state, questions):
    engine = decider.scorer.backend.engine
    before, usage = engine.tokens_computed, decider.decide(state, questions).usage
    print(f"  {usage.input_tokens} prompt tokens, of which {engine.tokens_computed - before} are computed")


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
    for size in workloads.GEMMA_SIZES:
        folder, states = workloads.random_gemma(size, arguments.models, request), workloads.fresh_states(state)
        for name in precisions():
            with ours(folder, precision=name) as decider:
                runners = {
                    f"decision {name}": decider.decide,
                    f"plain {name}": rivals.plain(folder, "cpu", DTYPES[name]),
                }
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
    (state, questions), config = (
        workloads.three_questions(arguments.request),
        AutoConfig.from_pretrained(arguments.model),
    )
    width, heads, states = config.hidden_size, config.num_attention_heads, workloads.fresh_states(state)
    key_value = 2 * width * config.head_dim * config.num_key_value_heads
    layer = key_value + 2 * width * config.head_dim * heads + 3 * width * config.intermediate_size
    operations = 2 * (layer * (config.num_hidden_layers - 1) + key_value)  # A token. The last layer only makes keys.
    print(f"\nThree questions, {arguments.model}: the share of a request that its products take at the peak rate")
    for name in precisions("int8"):
        with ours(arguments.model, precision=name) as decider:
            engine, shares, peaks = decider.scorer.backend.engine, [], []
            for _ in range(arguments.rounds + 2):
                peaks.append(peak_rate(name))
                before, taken = engine.tokens_computed, seconds(decider.decide, next(states), questions)
                shares.append((engine.tokens_computed - before) * operations / peaks[-1] / taken)
        print(f"  {name}: {spread(shares[2:])}, at {spread([peak / 1e9 for peak in peaks])} G operations a second")


def peak_rate(precision):
    """Of a prepacked product of two 1,024-square matrices, with no rounding: oneDNN's or ours, whichever is faster."""
    weight, x = torch.randn(2, 1024, 1024, dtype=DTYPES.get(precision))
    if precision == "int8":
        kinds = {int8.Int8Linear, int8.int8_layer(1024, 1024, emulated=False)}
        x[:, ::256] *= 30  # Tokens have outliers, and our product is the faster for the small values beside them.
        layers = [kind(int8.round_to_int8(weight), None, x) for kind in kinds]
        products = [
            partial(each._multiply, each.rounded(x).values)
            if hasattr(each, "_multiply")
            else partial(each._product, each.rounded(x), None)
            for each in layers
        ]
    else:
        products = [partial(kind(weight, None), x) for kind in (float_linear, PackedLinear)]
    return 2 * 1024**3 / min(statistics.median(seconds(each) for _ in range(30)) for each in products)


def main():
    cases = {case.__name__: case for case in (three, long, hybrid, gemma, file, products)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"Any of {', '.join(cases)}. Default: all.")
    parser.add_argument("--model", default=SMOL, help="For the cases three and products: a Llama.")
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
        for name in arguments.cases or cases:
            cases[name](arguments)


if __name__ == "__main__":
    main()
