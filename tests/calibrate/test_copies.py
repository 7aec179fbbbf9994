"""Certificates on rows with repeated texts. ``pytest -s`` prints the simulations' figures."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from decision.calibrate.copies import Occurrences
from decision.calibrate.fitting import calibrate_run
from decision.calibrate.thresholds import certify, more_labels
from decision.core.requests import make_request
from decision.datasets.cases import Case
from decision.reports.calibration import calibration_document
from decision.reports.render.markdown import to_markdown
from decision.runs.run import RunCase, groups_of
from tests.support.runs import run_from_logits

TRIALS, DRAWS, TEXTS, MAX_ERROR = 500, 800, 20_000, 0.05


@dataclass
class Traffic:
    """Texts, each with the model's probability, its chance of being wrong, and how often it occurs."""

    top: np.ndarray
    risk: np.ndarray
    weight: np.ndarray
    by_row: bool = False  # Rows are drawn one by one. Otherwise a text is drawn with all its copies.
    labels_conflict: bool = False  # Each copy is labelled by itself.

    def sample(self, random):
        if self.by_row:
            texts = random.choice(TEXTS, DRAWS, p=self.weight / self.weight.sum())
        else:
            drawn = random.choice(TEXTS, DRAWS, replace=False)
            texts = np.repeat(drawn, self.weight[drawn])
        once, group = np.unique(texts, return_inverse=True)
        luck = random.random(len(texts)) if self.labels_conflict else random.random(len(once))[group]
        return once, texts, group, luck < self.risk[texts]


def traffic(pattern, random):
    top = 0.4 + 0.6 * random.beta(3, 0.6, TEXTS)
    risk, ones, first = 1 - top, np.ones(TEXTS, int), np.arange(TEXTS) == 0
    wrong = (random.random(TEXTS) < risk).astype(float)  # For patterns in which a text is right or wrong for good.
    tail, geometric = np.minimum(random.zipf(2.2, TEXTS), 100), random.geometric(0.5, TEXTS)

    def just_too_often(weight, risk):
        """Every threshold is broken, by errors that sit in the large groups."""
        return Traffic(0.95 + 0.04 * random.random(TEXTS), risk * 0.053 / np.average(risk, weights=weight), weight)

    def bursts(share):
        weight = np.where(random.random(TEXTS) < share, 20, 1)
        return just_too_often(weight, np.where(weight > 1, 1, 0.005))

    def standing(rows, its_risk, **settings):
        weight = np.where(first, TEXTS * rows / (1 - rows), 1)
        return Traffic(np.where(first, 0.99, top), np.where(first, its_risk, wrong), weight, by_row=True, **settings)

    return {
        "every text four times": Traffic(top, risk, 4 * ones),
        "geometric copies": Traffic(top, risk, geometric),
        "often copied, often wrong": Traffic(top, (risk * geometric**1.5 / 5).clip(0, 1), geometric),
        "only wrong texts recur": Traffic(top, wrong, np.where(wrong, random.integers(1, 8, TEXTS), 1)),
        "errors in 80 bursts": bursts(0.1),
        "errors in 25 bursts": bursts(0.03),
        "errors in a heavy tail": just_too_often(tail, np.where(tail >= 5, 1, 0.02)),
        "Zipf's law": Traffic(top, wrong, 1 / np.arange(1, TEXTS + 1), by_row=True),
        "a right text is a third": standing(1 / 3, 0),
        "a wrong text is a third": standing(1 / 3, 1),
        "a wrong text is 3%": standing(0.03, 1),
        "a third, labelled both ways": standing(1 / 3, 0.12, labels_conflict=True),
    }[pattern]


# The least share that must be automated, and whether counting once a group breaks the target.
PATTERNS = {
    "every text four times": (0.55, False),
    "geometric copies": (0.3, False),
    "often copied, often wrong": (0.1, True),
    "only wrong texts recur": (0, True),
    "errors in 80 bursts": (0, True),
    "errors in 25 bursts": (0, True),
    "errors in a heavy tail": (0, True),
    "Zipf's law": (0.2, True),
    "a right text is a third": (0.55, False),
    "a wrong text is a third": (0, True),
    "a wrong text is 3%": (0, True),
    "a third, labelled both ways": (0, True),
}


@pytest.mark.parametrize("pattern", PATTERNS)
def test_the_error_target_holds_on_the_rows_as_they_occur(pattern):
    random, results = np.random.default_rng(0), []
    for trial in range(TRIALS):
        if not trial % 50:
            real = traffic(pattern, random)
        once, texts, group, wrong = real.sample(random)
        sample = real.top[once], np.bincount(group, wrong) / np.bincount(group)
        for occurring in (None, Occurrences.of(real.top[texts], wrong, group, MAX_ERROR)):
            automated = real.weight * (real.top >= (certify(*sample, MAX_ERROR, occurring) or np.inf))
            results.append((automated @ real.risk > MAX_ERROR * automated.sum(), automated.sum() / real.weight.sum()))
    (naive, naive_share), (broken, share) = np.reshape(results, (TRIALS, 2, 2)).mean(axis=0)
    print(f"{pattern}: {broken:.1%} broken, {share:.0%} automated; once a group {naive:.1%}, {naive_share:.0%}")
    least_share, breaks_once_a_group = PATTERNS[pattern]
    assert broken <= 0.05
    assert share >= least_share
    assert (naive > 0.05) == breaks_once_a_group


@pytest.mark.parametrize("copies", [1, 3])
def test_without_copies_or_with_equal_ones_the_second_test_changes_nothing(copies):
    random, group = np.random.default_rng(0), np.repeat(np.arange(400), copies)
    for _ in range(50):
        top = np.round(0.4 + 0.6 * random.beta(3, 0.4, 400), 3)
        wrong = random.random(400) > top
        occurring = Occurrences.of(top[group], wrong[group], group, MAX_ERROR)
        assert certify(top, wrong, MAX_ERROR, occurring) == certify(top, wrong, MAX_ERROR)


def test_the_estimate_of_more_labels_allows_for_copies():
    top, wrong = np.linspace(0.99, 0.9, 70), np.zeros(70, bool)
    group = np.repeat(np.arange(70), np.where(np.arange(70) % 2, 5, 1))
    occurring = Occurrences.of(top[group], wrong[group], group, MAX_ERROR)
    assert certify(top, wrong, MAX_ERROR, occurring) is None  # They are worth 48 rows, of the 59 that it takes.
    assert 15 <= more_labels(top, wrong, MAX_ERROR, occurring) <= 25


def with_a_repeated_text(texts, wrong):
    """400 rows that are right, and then these."""
    states = [f"ticket {at}" for at in range(400)] + texts
    top = np.append(np.linspace(0.8, 0.99, 400), [0.999] * len(texts))
    run = run_from_logits(np.log([top, 1 - top]).T, [0] * 400 + wrong)
    cases = (Case(str(at), "", make_request(state, {"team": {"type": "noul"}})) for at, state in enumerate(states))
    run = replace(run, cases=tuple(RunCase.of(case, keep_text=False) for case in cases))
    return calibrate_run(run, [MAX_ERROR]).certificates[0]


@pytest.mark.parametrize(
    "texts", [["Out of office"] * 200, [f"{'OUT' if n % 2 else 'out'} of{' ' * n} office." for n in range(200)]]
)
def test_a_wrong_text_that_fills_a_third_of_the_rows_leaves_no_threshold(texts):
    found = with_a_repeated_text(texts, [1] * 200)
    assert (found.independent, found.min_probability, found.more_labels, found.copies_decide) == (401, None, None, True)
    assert with_a_repeated_text(texts, [0] * 200).automated == 1


def test_copies_with_different_labels_count_alike_in_any_order():
    labels = [0] * 100 + [1] * 100
    found = [with_a_repeated_text(["Thanks"] * 200, order) for order in (labels, labels[::-1])]
    assert found[0] == found[1]
    assert found[0].min_probability is None


@pytest.mark.parametrize(
    ("one", "other", "alike"),
    [
        ("Thanks!", " thanks\n", True),
        ("ticket 1", "ticket 2", False),
        ("?", "!", False),
        (
            {"Subject": "Hi", "Message": "I was charged twice for it"},
            {"body": "I was charged twice for it", "title": "hi"},
            True,
        ),
        ({"paid": "yes", "late": "no"}, {"late": "no", "paid": "yes"}, True),
        ({"paid": "yes", "late": "no"}, {"paid": "no", "late": "yes"}, False),
        (["a", "b"], ["b", "a"], False),
    ],
)
def test_near_copies_are_one_group(one, other, alike):
    cases = [RunCase.of(Case("id", "", make_request(state, {"q": {"type": "noul"}}))) for state in (one, other)]
    assert (len(set(groups_of(cases))) == 1) == alike


def test_where_no_temperature_is_fitted_the_report_shows_the_probabilities_as_they_stay():
    """The fold that holds the copies is judged under a temperature that was chosen without them, and is never kept."""
    logits = np.vstack([np.column_stack([np.linspace(1, 3, 100), np.zeros(100)]), np.tile([3.0, 0], (50, 1))])
    run = run_from_logits(logits, [0] * 100 + [1] * 50, groups=[*map(str, range(100)), *["copy"] * 50])
    result = calibrate_run(run)
    assert result.calibration.temperatures == {"choice": 1}
    assert result.after.metrics.nll > 5 * result.before.metrics.nll
    report = to_markdown(calibration_document(result, run.info))
    assert ("stay as they were" in report, f"{result.after.metrics.nll:.3f}" in report) == (True, False)
