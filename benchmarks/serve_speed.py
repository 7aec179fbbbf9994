"""What the server costs, against calling the same model from Python.

Run from the project's root, with the dev extra: python -m benchmarks.serve_speed MEASURE [--model MODEL]
"""

import argparse
import json
import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks import workloads
from decision import load
from tests.support.models import SMOL, tiny_model
from tests.support.servers import connect, post, post_all, server_process

IN_FLIGHT = 16
SENTENCES = [
    "I was charged twice for the same invoice.",
    "The export stops at 99 percent.",
    "Nobody on our team can sign in since Monday.",
    "Could you send a quote for twelve more seats?",
    "A client is waiting for the result.",
    "We have tried two browsers.",
]
QUESTIONS = {
    "team": {"type": "choice", "instructions": "Which team?", "criteria": ["billing", "access", "technical", "sales"]},
    "urgent": {"type": "noul", "instructions": "Must this be answered within the hour?"},
    "severity": {"type": "score", "instructions": "How badly is it felt?", "criteria": ["little", "some", "much"]},
}


def tickets():
    """Each begins differently, so that neither side finds a state in its cache."""
    rng = random.Random(0)
    while True:
        yield f"{rng.randrange(10**6)}: " + " ".join(rng.sample(SENTENCES, rng.randint(1, 4)))


def body(state):
    return json.dumps({"state": state, "questions": QUESTIONS}).encode(), {}


def timed(work, *arguments):
    started = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - started, result


def overhead(decider, url, count, rounds):
    """One request at a time, on one connection."""
    connection, states = connect(url), tickets()
    for number in range(rounds + 1):
        direct, served = [], []
        while len(direct) < count:  # In short turns, so that a change in the machine's speed meets both sides.
            part = [next(states) for _ in range(20)]
            direct += [timed(decider.decide, state, QUESTIONS)[0] for state in part]
            seconds, responses = zip(*(timed(post, connection, *body(state)) for state in part), strict=True)
            assert {status for status, _ in responses} == {200}
            served += seconds
        if number:  # The first round warms both sides.
            before, after = (1000 * statistics.median(each) for each in (direct, served))
            print(f"median: decide {before:.2f} ms, HTTP {after:.2f} ms, added {after - before:.2f} ms", flush=True)


def throughput(decider, url, count, rounds):
    states = tickets()
    for number in range(rounds + 1):
        part = [next(states) for _ in range(count if number else 2)]
        direct, _ = timed(decider.decide_batch, [(state, QUESTIONS) for state in part])
        served, responses = timed(post_all, url, [body(state) for state in part], IN_FLIGHT)
        assert {status for status, _ in responses} == {200}
        if number:
            rates = f"decide_batch {count / direct:.2f}, HTTP with {IN_FLIGHT} in flight {count / served:.2f}"
            print(f"requests a second: {rates} ({direct / served:.0%})", flush=True)


def beside(decider, url, tokens, rounds):
    """One client sends short requests, with a pause after each, for as long as a long one takes."""
    tokenizer, states, rng = decider.scorer.backend.tokenizer, tickets(), random.Random(0)
    text = workloads.long_state(tokenizer.raw, min(tokens, tokenizer.context.limit - 150))
    connection, one = connect(url), {"team": QUESTIONS["team"]}

    def long_one(state):
        seconds, (status, answer) = timed(post, connect(url), json.dumps({"state": state, "questions": one}), {})
        assert status == 200, answer
        return seconds, json.loads(answer)

    def short_one():
        seconds, (status, _) = timed(post, connection, *body(next(states)))
        assert status == 200
        return seconds

    usual = statistics.median(short_one() for _ in range(5))
    for number in range(rounds):
        state, taken = f"{number}: {text}", []
        with ThreadPoolExecutor(1) as pool:
            long = pool.submit(long_one, state)
            while time.sleep(rng.uniform(0.2, 0.6)) or not long.done():
                taken.append(short_one())
        (shared, answer), (alone, expected) = long.result(), timed(decider.decide, state, one)
        found, theirs = answer["answers"]["team"]["probabilities"], expected.answers["team"].probabilities
        print(
            f"{answer['usage']['input_tokens']:,} tokens: {alone:.1f} s alone, {shared:.1f} s beside {len(taken)} "
            f"short requests, and within {max(abs(found[each] - theirs[each]) for each in theirs):.0e} in probability. "
            f"Those take {usual * 1000:.0f} ms alone, and at most {max(taken) * 1000:.0f} ms beside it: "
            f"a wait of {(max(taken) - usual) / alone:.1%} of its time.",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["overhead", "throughput", "beside"])
    parser.add_argument("--model", help=f"default: a tiny Llama for overhead, and otherwise {SMOL}")
    parser.add_argument("--requests", type=int, help="a round; default: 300 for overhead, and 32 for throughput")
    parser.add_argument("--tokens", type=int, default=8000, help="of the long request, for beside")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.measure == "overhead":  # A real model's own spread would hide a millisecond.
        measure, model, count = overhead, arguments.model or str(tiny_model()), 300
    elif arguments.measure == "beside":
        measure, model, count = beside, arguments.model or SMOL, arguments.tokens
    else:
        measure, model, count = throughput, arguments.model or SMOL, 32
    with load(model) as decider, server_process("--model", model) as (_, url):
        measure(decider, url, arguments.requests or count, arguments.rounds)


if __name__ == "__main__":
    main()
