"""Simulations that try to break the promises about options, scores and answer sets.

python -m benchmarks.guarantees [TRIALS [SETTING ...]]

Each trial calibrates on texts that are drawn from a fixed traffic, each with all its copies. The thresholds are then
applied to all of that traffic, by the rules as the docs give them and with none of the product's code.
"""

import sys
from collections import defaultdict
from dataclasses import dataclass, replace
from unittest.mock import patch

import numpy as np
from scipy.special import softmax

from decision import Choice, Score
from decision.calibrate import fitting
from decision.calibrate.promises import Promises
from decision.core.scores import Scores
from tests.support.runs import run_from_logits

RARE, TARGET, MAX_ERROR = 0, 0.9, 0.05
_FOR_REPORTS = ("_quality", "label_warnings", "drift_reference", "option_figures", "set_figures")  # And slow.


def rare_of_two(random, texts):
    """A calibrated model's logits, and the labels. One row in twenty has the rare option."""
    gold = (random.random(texts) > 0.05).astype(np.intp)
    evidence = 3.2 * random.normal(np.where(gold == RARE, 1.6, -1.6), 1) + np.log(0.05 / 0.95)
    return np.stack([evidence, 0 * evidence], axis=1), gold


def rare_of_four(random, texts):
    """Overconfident, and with noise that no temperature undoes."""
    logits = random.normal([-6, 0, 0, 0], 6, (texts, 4))
    return 2.5 * logits + random.normal(0, 2, logits.shape), (logits + random.gumbel(size=logits.shape)).argmax(axis=1)


def wrong_when_surest(random, texts):
    """The rare option is 96% precise as a whole, but only 86% among its surest answers."""
    logits, gold = rare_of_four(random, texts)
    logits[:, RARE] = -50
    gold[gold == RARE] = 1
    rare, surest = random.random(texts) < 0.15, random.random(texts) < 0.12
    logits[rare] = 0
    logits[rare, RARE] = random.normal(np.where(surest, 25, 3), 0.5)[rare]
    gold[rare] = (random.random(texts) < np.where(surest, 0.14, 0.025))[rare]
    return logits, gold


def five_levels(random, texts):
    """The top level is rare, and the model's aim varies from row to row."""
    gold, spread = random.choice(5, texts, p=[0.3, 0.3, 0.25, 0.12, 0.03]), random.uniform(0.3, 1.6, texts)
    aim = random.normal(gold, spread).clip(-0.3, 4.3)
    return -(((np.arange(5) - aim[:, None]) / spread[:, None]) ** 2), gold


def once(random, wrong):
    return np.ones(len(wrong), np.intp)


def repeated(random, wrong):
    """Texts come in geometric numbers, and those that the model gets wrong come twice as often."""
    return random.geometric(np.where(wrong, 0.25, 0.5))


@dataclass(frozen=True)
class Setting:
    model: object
    texts: int
    promises: tuple[str, ...]
    max_error: float | None = None
    tolerance: int = 0


SETTINGS = {
    "precision": Setting(rare_of_two, 4000, ("min_precision",)),
    "recall and sets": Setting(rare_of_two, 2000, ("min_recall", "coverage")),
    "all at once": Setting(rare_of_four, 3000, ("min_precision", "min_recall", "coverage"), MAX_ERROR),
    "wrong when surest": Setting(wrong_when_surest, 3000, ("min_precision",), MAX_ERROR),
    "tolerance and sets": Setting(five_levels, 1500, ("coverage",), MAX_ERROR, tolerance=1),
}


def automated(calibration, p, max_error):
    answer, top = p.argmax(axis=1), p.max(axis=1)
    floor, chosen = np.zeros(p.shape[1]), np.ones(len(p), np.bool_)
    if max_error:
        (level,) = calibration.thresholds
        floor[:] = level.min_probability or np.inf
        for option, least in level.by_option.items():
            floor[int(option)] = max(floor[int(option)], least or np.inf)
    for each in calibration.option_thresholds:
        if each.min_precision:
            floor[RARE] = max(floor[RARE], each.min_probability or np.inf)
        else:
            chosen &= (answer == RARE) | (p[:, RARE] < (each.min_probability or 0))
    return chosen & (top >= floor[answer])


def judged(setting, calibration, p, gold, weights):
    """For each promise, whether this traffic breaks it, and the share that the promise lets through."""

    def share(hits, among):
        return (weights @ (hits & among)) / (weights @ among) if among.any() else np.nan

    answer, everything = p.argmax(axis=1), np.ones(len(p), np.bool_)
    chosen = automated(calibration, p, setting.max_error)
    if "min_precision" in setting.promises:
        yield "precision", share(gold == RARE, chosen & (answer == RARE)) < TARGET, share(chosen, answer == RARE)
    if "min_recall" in setting.promises:
        yield "recall", share(~chosen | (answer == RARE), gold == RARE) < TARGET, share(chosen, everything)
    if setting.max_error:
        wrong = np.abs(answer - gold) > setting.tolerance
        yield "error", share(wrong, chosen) > setting.max_error, share(chosen, everything)
    for each in calibration.answer_sets:  # Even without the answer and a score's levels between, which only add.
        yield "coverage", False, share(p[np.arange(len(p)), gold] >= (each.min_probability or 0), everything)


def simulate(setting, copies, trials, traffic=50_000):
    """By promise: the share of the trials that broke it, and the mean share automated, or for sets covered."""
    random = np.random.default_rng(0)
    fresh, fresh_gold = setting.model(random, traffic)
    weights = copies(random, fresh.argmax(axis=1) != fresh_gold)
    options = [str(at) for at in range(fresh.shape[1])]
    question = Score(criteria=options) if setting.tolerance else Choice(criteria=options)
    blank = run_from_logits(fresh[: setting.texts], fresh_gold[: setting.texts], question=question, name="q")
    targets = {kind: {f"q={RARE}": TARGET} for kind in setting.promises if kind != "coverage"}
    promises = Promises.asked_of(blank, targets, [TARGET] * ("coverage" in setting.promises), setting.tolerance)
    found = defaultdict(list)
    for _ in range(trials):
        drawn = random.integers(traffic, size=setting.texts)
        logits, gold, rows = fresh[drawn], fresh_gold[drawn], np.repeat(np.arange(setting.texts), weights[drawn])
        block = replace(
            blank.blocks[0].take(rows), case=np.arange(len(rows)), scores=Scores(logits[rows]), gold=gold[rows]
        )
        run = replace(blank, cases=tuple(blank.cases[at] for at in rows.tolist()), blocks=(block,))
        with patch.multiple(fitting, **dict.fromkeys(_FOR_REPORTS, lambda *_: ())):
            calibration = fitting.calibrate_run(run, [MAX_ERROR], promises=promises).calibration
        p = softmax(np.asfortranarray(fresh) / calibration.in_force.of(question), axis=1)
        for promise, *figures in judged(setting, calibration, p, fresh_gold, weights):
            found[promise].append(figures)
    return {promise: np.mean(figures, axis=0) for promise, figures in found.items()}


def main(trials=500, *names):
    for name in names or SETTINGS:
        for copies in (once, repeated):
            for promise, (broken, share) in simulate(SETTINGS[name], copies, int(trials)).items():
                figures = (
                    f"{share:.1%} covered" if promise == "coverage" else f"{broken:.1%} broken, {share:.0%} automated"
                )
                print(f"{name:20} {copies.__name__:9} {promise:10} {figures}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
