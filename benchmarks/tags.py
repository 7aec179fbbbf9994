"""The figures of docs/tags.md.

python -m benchmarks.tags accuracy BANKING77_FOLDER    heads against one-against-rest logistic regression
python -m benchmarks.tags certificate                  how often a whole-set certificate is wrong
python -m benchmarks.tags cost                         twenty tags against one, on a long state
python -m benchmarks.tags rerank BANKING77_FOLDER      a cross-encoder, against sentence-transformers
"""

import argparse
import csv
import json
import logging
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import cycle, islice, repeat
from pathlib import Path
from statistics import median

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier

from decision import Multi, Rank, api, load
from decision.analysis.automation import automated, with_temperatures
from decision.analysis.outcomes import outcomes_of
from decision.analysis.wholes.tag_sets import with_whole_sets
from decision.calibrate.fitting import calibrate_run
from decision.runs.folder import read_run
from decision.runs.run import Run
from tests.support.runs import run_of_tags

ENCODER, RERANKER = "sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2"
CAUSAL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def messages(path):
    with path.open(encoding="utf-8", newline="") as file:
        return [(row["text"], row.get("intent") or row["category"]) for row in csv.DictReader(file)]


def synthetic(pool, count, random):
    """Rows of one to three messages, joined. A row's tags are their intents."""
    draws = ([pool[at] for at in random.choice(len(pool), random.integers(1, 4), replace=False)] for _ in range(count))
    return [(" ".join(text for text, _ in each), sorted({intent for _, intent in each})) for each in draws]


def write_rows(path, rows):
    path.write_text("".join(json.dumps({"text": text, "tags": tags}) + "\n" for text, tags in rows), encoding="utf-8")
    return path


def accuracy(options):
    from sentence_transformers import SentenceTransformer

    train, test = (messages(options.data / f"eight-{split}.csv") for split in ("train", "test"))
    tags, embed = sorted({intent for _, intent in train}), SentenceTransformer(ENCODER).encode
    tested = synthetic(test, 1000, np.random.default_rng(0))
    flags = lambda rows: np.array([[tag in own for tag in tags] for _, own in rows])  # noqa: E731
    asked, true = embed([text for text, _ in tested]), flags(tested)
    rivals = {
        "LR, C = 1": LogisticRegression(max_iter=1000),
        "LR, C by cross-validation": LogisticRegressionCV(Cs=[1, 10, 100, 1000, 10000], scoring="f1", max_iter=1000),
    }
    for seed in range(1, options.repeats + 1):
        rows, found = synthetic(train, 500, np.random.default_rng(seed)), {}
        vectors = embed([text for text, _ in rows])
        for name, rival in rivals.items():
            found[name] = f1_score(
                true, OneVsRestClassifier(rival).fit(vectors, flags(rows)).predict(asked), average="micro"
            )
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            (folder / "q.json").write_text(json.dumps({"tags": {"type": "multi", "criteria": tags}}), encoding="utf-8")
            data, held = write_rows(folder / "train.jsonl", rows), write_rows(folder / "test.jsonl", tested)
            for name, holdout in {"heads, --holdout 0": 0, "heads, half held out": None}.items():
                out = folder / f"model-{holdout}"
                api.train(data, questions=str(folder / "q.json"), model=ENCODER, out=out, holdout=holdout)
                (whole,) = api.evaluate(held, model=str(out), out=folder / f"run-{holdout}").findings.wholes
                found[name] = whole.figures["micro_f1"].value
            traffic = read_run(folder / "run-0")
        print(f"seed {seed}:", *(f"{name} {f1:.3f};" for name, f1 in found.items()), flush=True)
    random = np.random.default_rng(0)
    draws = (random.choice(len(tested), 300, replace=False) for _ in range(100))
    samples = (replace(traffic, blocks=tuple(block.take(rows) for block in traffic.blocks)) for rows in draws)
    tally("the last heads, on 300 of those rows", [fate(each, traffic, options.max_error) for each in samples], options)


def tally(name, fates, options):
    share, error = np.array(fates).T
    wrong = f"wrong in {(error > options.max_error).sum()} of {len(error)}"
    print(f"{name}: {wrong}; {share.mean():.1%} automated on average", flush=True)


def fate(labelled: Run, traffic: Run, max_error: float) -> tuple[float, float]:
    """The share of the traffic's sets that a calibration on the labelled run automates, and their error rate."""
    calibration = calibrate_run(labelled, [max_error]).calibration
    traffic = with_whole_sets(with_temperatures(traffic, calibration))
    outcomes = outcomes_of(traffic)
    sure = automated(traffic, outcomes, calibration.thresholds, max_error)
    return float(sure.mean()), float(1 - outcomes.correct[sure].mean()) if sure.any() else 0.0


def simulated(kind: str, rows: int, random: np.random.Generator) -> Run:
    """Eight tags, of which a model sees noisy evidence."""
    true = random.random((rows, 8)) < 0.25
    noise = random.normal(size=(rows, 8))
    if kind == "errors come together":
        noise *= np.where(random.random((rows, 1)) < 0.2, 2.5, 0.8)
    log_odds = 4.6 * (np.where(true, 2.3, -2.3) + noise) - 1.1
    if kind == "overconfident":
        log_odds *= 3
    if kind == "6% of labels wrong, at any confidence":  # So no threshold at all is right.
        true[:, 0] ^= random.random(rows) < 0.06
    rules = {"threshold": 0.3, "max": 4} if kind == "overconfident" else {}
    return run_of_tags(expit(log_odds).clip(1e-15, 1 - 1e-15), true, Multi(criteria=list("abcdefgh"), **rules))


def trials(kind, options):
    random = np.random.default_rng(0)
    traffic = simulated(kind, 10_000, random)
    return [fate(simulated(kind, 500, random), traffic, options.max_error) for _ in range(options.repeats)]


def certificate(options):
    kinds = "independent", "errors come together", "overconfident", "6% of labels wrong, at any confidence"
    with ProcessPoolExecutor() as pool:
        for kind, fates in zip(kinds, pool.map(trials, kinds, repeat(options)), strict=True):
            tally(kind, fates, options)


def seconds(call: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def cost(options):
    sentence = "The parcel came three days late and the lamp inside it was broken so I asked for my money back"
    state = " ".join(islice(cycle(sentence.split()), 995))
    topics = [
        "late",
        "broken",
        "billing",
        "refund",
        "address",
        "warranty",
        "rude",
        "missing",
        "wrong_size",
        "login",
        "fraud",
        "discount",
        "invoice",
        "cancel",
        "exchange",
        "damaged_box",
        "tracking",
        "customs",
        "gift",
        "praise",
    ]
    asked = {count: {"tags": Multi(instructions="What is wrong?", criteria=topics[:count])} for count in (1, 20)}
    times = {count: [] for count in asked}
    with load(options.model or CAUSAL) as decider:
        tokens = decider.decide(state, asked[1]).usage.input_tokens
        for turn in range(options.repeats):
            for count, questions in asked.items():  # Each state begins otherwise, so that none is cached.
                times[count].append(seconds(decider.decide, f"{count}{turn} {state}", questions))
    one, twenty = map(median, times.values())
    print(f"A prompt of {tokens:,} tokens: one tag {one:.2f} s, twenty {twenty:.2f} s, {twenty / one:.2f} times")


def rerank(options):
    from sentence_transformers import CrossEncoder

    random, pool = np.random.default_rng(0), messages(options.data / "test.csv")
    theirs = CrossEncoder(name := options.model or RERANKER)
    with load(name) as decider:
        for count, joined in ((100, 1), (20, 8)):
            times, same, gap = ([], []), 0, 0.0
            for _ in range(options.repeats + 1):
                query, *texts = (pool[at][0] for at in random.choice(len(pool), 1 + count * joined, replace=False))
                texts = [" ".join(texts[at::count]) for at in range(count)]
                start = time.perf_counter()
                question = Rank(instructions="Does {candidate} fit?", candidates=texts)
                ours = decider.decide(query, {"best": question}).answers["best"].ranking
                middle = time.perf_counter()
                other = theirs.rank(query, texts)
                times[0].append(middle - start)
                times[1].append(time.perf_counter() - middle)
                same += [int(each.key) for each in ours] == [each["corpus_id"] for each in other]
                gap = max(gap, *(abs(a.score - expit(b["score"])) for a, b in zip(ours, other, strict=True)))
            mine, its = (1000 * median(each[1:]) for each in times)
            print(f"{count} candidates of {joined} messages: {mine:.0f} ms against {its:.0f} ms;", end=" ")
            print(f"{same} of {options.repeats + 1} orders equal, scores within {gap:.1g}", flush=True)


if __name__ == "__main__":
    tasks = {each.__name__: each for each in (accuracy, certificate, cost, rerank)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--max-error", type=float, default=0.05)
    parser.add_argument("--model")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    tasks[options.task](options)
