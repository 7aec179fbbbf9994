"""A bounded load test on loopback: does every request get its own answer or a clean refusal, in flat memory?

Run from the project's root, with the dev extra: python -m benchmarks.serve_load
"""

import argparse
import json
import math
import random
import sys
import time
from collections import Counter
from dataclasses import dataclass

import psutil

from decision import load
from decision.serve.bodies import zstd
from tests.support.models import tiny_model
from tests.support.servers import post_all, server_process

WORDS = ["refund", "invoice", "crash", "login", "quote", "seat", "export", "late", "twice", "thanks", "broken", "plan"]
TOLERANCE = 1e-4  # In probability, against the same request answered without the server.
STAGES = 10  # Memory is read after each.
MAX_GROWTH = 0.05  # Over the second half. In the first, the model's prefix cache fills to its bound.
# From a good body to a bad one and its headers, with the status that it must get.
FAULTS = [
    (lambda body: (body[: len(body) // 2], {}), 400),
    (lambda body: (body, {"Content-Encoding": "zstd"}), 400),
    (lambda body: (b"\x80" + body, {}), 400),
    (lambda body: (body.replace(b'"default"', b'"another"'), {}), 404),
    (lambda body: (b"[" * 5000, {}), 413),
    (lambda body: (zstd.compress(body.ljust(2_000_000)), {"Content-Encoding": "zstd"}), 413),
    (lambda body: (body.replace(b'"choice"', b'"box"'), {}), 422),
    (lambda body: (body.replace(b'"state"', b'"stale"'), {}), 422),
]


@dataclass(frozen=True)
class Case:
    sent: tuple[bytes, dict[str, str]]
    status: int
    probabilities: dict[str, dict[str, float]]  # By question. Empty for a malformed request.

    def is_met_by(self, status, body):
        result = json.loads(body)
        if status != 200 or self.status != 200:
            return status == self.status and bool(result["error"] and result["detail"])
        got = {name: answer["probabilities"] for name, answer in result["answers"].items()}
        return list(got) == list(self.probabilities) and all(
            math.isclose(got[name].get(option, math.inf), p, abs_tol=TOLERANCE)
            for name, expected in self.probabilities.items()
            for option, p in expected.items()
        )


def make_cases(decider, count):
    """No two are alike. Every tenth is malformed, and every third of the rest compressed."""
    rng = random.Random(0)
    requests = []
    for number in range(count):
        questions = {f"topic_{number}": {"type": "choice", "criteria": rng.sample(WORDS, rng.randint(2, 5))}}
        if number % 4 == 0:
            questions["urgency"] = {"type": "score", "instructions": "How urgent?", "criteria": ["low", "high"]}
        requests.append((f"{number}: " + " ".join(rng.choices(WORDS, k=rng.randint(1, 8))), questions))
    cases = []
    for number, ((state, questions), response) in enumerate(zip(requests, decider.decide_batch(requests), strict=True)):
        body = json.dumps({"state": state, "questions": questions, "model": "default"}).encode()
        if number % 10 == 9:
            spoil, status = FAULTS[number // 10 % len(FAULTS)]
            cases.append(Case(spoil(body), status, {}))
        else:
            sent = (body, {}) if number % 3 else (zstd.compress(body), {"Content-Encoding": "zstd"})
            cases.append(Case(sent, 200, {name: answer.probabilities for name, answer in response.answers.items()}))
    return cases


def send(url, cases, clients):
    """How many responses had each status, and how many were not what their case expects."""
    responses = post_all(url, [case.sent for case in cases], clients)
    wrong = sum(not case.is_met_by(*response) for case, response in zip(cases, responses, strict=True))
    return Counter(status for status, _ in responses), wrong


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="default: a tiny Llama with random weights")
    parser.add_argument("--requests", type=int, default=10_000)
    parser.add_argument("--clients", type=int, default=64)
    arguments = parser.parse_args()
    # Wide keys and values, so that the prefix cache fills early and then evicts, as a real model's does. With the
    # usual tiny sizes it is still filling after 10,000 requests, which would hide a leak.
    model = arguments.model or str(tiny_model(num_key_value_heads=4, head_dim=128))
    with load(model) as decider:
        cases = make_cases(decider, arguments.requests)
    statuses, wrong, megabytes = Counter(), 0, []
    with server_process("--model", model) as (process, url):
        started = time.perf_counter()
        for stage in range(STAGES):
            part = cases[len(cases) * stage // STAGES : len(cases) * (stage + 1) // STAGES]
            its_statuses, its_wrong = send(url, part, arguments.clients)
            statuses, wrong = statuses + its_statuses, wrong + its_wrong
            megabytes.append(psutil.Process(process.pid).memory_info().rss / 1e6)
        seconds = time.perf_counter() - started
    growth = max(megabytes[STAGES // 2 :]) / megabytes[STAGES // 2 - 1] - 1
    print(f"{len(cases):,} requests from {arguments.clients} clients in {seconds:.1f} s")
    print("statuses:", ", ".join(f"{count:,} × {status}" for status, count in sorted(statuses.items())))
    print(f"wrong responses: {wrong}")
    print(
        "resident MB after each tenth:", *(f"{each:.0f}" for each in megabytes), f"({growth:+.1%} in the second half)"
    )
    return int(wrong > 0 or growth > MAX_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
