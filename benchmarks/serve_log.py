"""What ``serve --log`` costs, and that it loses nothing: under load, when killed, and when its file cannot grow.

Run from the project's root, on Linux: python -m benchmarks.serve_log cost|kill|full --model TRAINED_FOLDER
"""

import argparse
import json
import random
import resource
import statistics
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPException
from itertools import islice
from pathlib import Path

import httpx

from benchmarks.serve_speed import tickets, timed
from decision.datasets.decision_log import reading_log
from tests.support.servers import connect, post, post_all, server_process

CLIENTS = 64
MOST_COST = 0.1
WORDS = 10  # The shorter a state, the more the log weighs beside the model.
STATES = tickets()


def bodies(count, words=None):
    return [(json.dumps({"state": " ".join(state.split()[:words])}).encode(), {}) for state in islice(STATES, count)]


def ids_of(responses):
    assert {status for status, _ in responses} == {200}
    return [json.loads(body).get("id") for _, body in responses]


def missing(log, ids):
    with reading_log(log) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return len(set(ids) - {key for (key,) in database.execute("SELECT id FROM decisions")})


def cost(flags, log, rounds):
    """Two servers take short turns at the same requests, so that a change in the machine's speed meets both."""
    with server_process(*flags) as (_, plain), server_process(*flags, "--log", log) as (_, logging):
        ids, worst = [], 0
        for clients, count in ((CLIENTS, 512), (1, 100)):
            seconds = {plain: [], logging: []}
            for number in range(rounds + 1):
                part = bodies(count, WORDS)
                for url in (plain, logging)[:: -1 if number % 2 else 1]:
                    taken, responses = timed(post_all, url, part, clients)
                    seconds[url] += [taken] * (number > 0)  # The first round warms both.
                    ids += filter(None, ids_of(responses))
            low, _, high = statistics.quantiles(a / b for a, b in zip(seconds[plain], seconds[logging], strict=True))
            before, after = (count * rounds / sum(seconds[url]) for url in (plain, logging))
            rates = f"{before:.0f} requests a second, and {after:.0f} with the log"
            print(f"{clients} at a time: {rates}: {after / before:.1%} (quartiles {low:.0%} and {high:.0%})")
            worst = max(worst, 1 - after / before)
        lost = missing(log, ids) + 612 * (rounds + 1) - len(ids)
    print(f"{len(ids):,} answered with an id, {lost} lost")
    return lost > 0 or worst > MOST_COST


def kill(flags, log, rounds):
    ids, rng = [], random.Random(0)

    def ask_until_it_dies(url, own):
        with suppress(OSError, HTTPException), closing(connect(url)) as connection:
            while True:
                ids.extend(ids_of([post(connection, *own)]))

    for _ in range(rounds):
        with server_process(*flags, "--log", log) as (process, url), ThreadPoolExecutor(CLIENTS) as pool:
            threading.Timer(rng.uniform(1, 3), process.kill).start()
            list(pool.map(ask_until_it_dies, [url] * CLIENTS, bodies(CLIENTS)))
    print(f"{len(ids):,} answered over {rounds} kills among {CLIENTS} clients, {(lost := missing(log, ids))} lost")
    return lost > 0


def full(flags, log, _):
    """A limit on the size of the server's files stands in for the full disk."""
    with server_process(*flags, "--log", log) as (process, url):
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (300_000, resource.RLIM_INFINITY))
        ids = ids_of(post_all(url, bodies(1000), CLIENTS))
        print(process.stderr.readline().strip())
        metrics = httpx.get(f"{url}/metrics", trust_env=False).text.splitlines()
        print(*(line for line in metrics if line.startswith("decision_log")), sep="\n")
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        time.sleep(0.1)
        later = ids_of(post_all(url, bodies(100), CLIENTS))
        lost = missing(log, [*filter(None, ids), *later])
    print(f"1,000 answered, {ids.count(None)} with a warning and no id; with room again, {later.count(None)} of 100")
    print(f"{lost} with an id are lost")
    return lost > 0 or None not in ids


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["cost", "kill", "full"])
    parser.add_argument("--model", required=True, help="a trained and calibrated folder")
    parser.add_argument("--rounds", type=int, default=10)
    arguments = parser.parse_args()
    measure = {"cost": cost, "kill": kill, "full": full}[arguments.measure]
    with tempfile.TemporaryDirectory(dir=".") as folder:  # The system's folder for these may be in memory.
        return int(measure(("--model", arguments.model, "--max-error", 0.05), Path(folder, "log.db"), arguments.rounds))


if __name__ == "__main__":
    sys.exit(main())
