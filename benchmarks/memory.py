"""Peak memory on a long state, and time and memory at load. Each figure comes from a process of its own.

Run from the project's root: python -m benchmarks.memory [long] [load]
"""

import multiprocessing
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time

LONG_TOKENS = 32_768
_PLAIN = """
import torch, transformers as hf
model = hf.AutoModelFor%s.from_pretrained({0!r}, dtype=torch.float32)
text = "I was charged twice. Question: Is it about money? Options: A) yes B) no Answer:"
inputs = hf.AutoTokenizer.from_pretrained({0!r})(text, return_tensors="pt")
with torch.inference_mode():
    print(model(**inputs, %s).logits[0, -1].argmax())
"""
PLAIN = {
    "causal": _PLAIN % ("CausalLM", "logits_to_keep=1"),
    "seq2seq": _PLAIN % ("Seq2SeqLM", "decoder_input_ids=torch.tensor([[0]])"),
}
MB = 1e6


def in_new_process(function, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def read_long_state(folder):
    from benchmarks import workloads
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


def first_answer(program):
    """The seconds and peak bytes of a whole process."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, *program], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, program
    return time.perf_counter() - started, usage.ru_maxrss * 1024


def start(model, kind, weights):
    """``weights`` is their size in float32. The first round fills the caches, ours and the system's."""
    ask = ["-m", "decision", "ask", "I was charged twice.", "--noul", "q=Is it about money?", "--model", model]
    programs = {"plain": ["-c", PLAIN[kind].format(model)]}
    programs |= {precision: [*ask, "--precision", precision] for precision in ("float32", "int8")}
    first, *rounds = [{name: first_answer(each) for name, each in programs.items()} for _ in range(4)]
    imports = first_answer(["-c", "import torch, tokenizers"])[1]
    print(f"{model}: weights {weights / MB:.0f} MB in float32, imports {imports / MB:.0f} MB")
    for name in programs:
        taken, peak = (statistics.median(each[name][part] for each in rounds) for part in range(2))
        share = statistics.median(each[name][0] / each["plain"][0] for each in rounds)
        print(
            f"  {name}: {taken:.1f} s, {share:.2f} of plain's, {first[name][0]:.1f} s at first; peak {peak / MB:.0f} MB"
        )


def main():
    cases = sys.argv[1:] or ["long", "load"]
    if "long" in cases:
        from benchmarks import workloads

        with tempfile.TemporaryDirectory() as scratch:
            print(in_new_process(read_long_state, in_new_process(workloads.random_qwen3_5, "small", scratch, {})))
    if "load" in cases:
        start("HuggingFaceTB/SmolLM2-135M-Instruct", "causal", 4 * 135e6)
        start("HuggingFaceTB/SmolLM2-360M-Instruct", "causal", 4 * 362e6)
        start("google/flan-t5-base", "seq2seq", 4 * 248e6)


if __name__ == "__main__":
    main()
