"""Precision, recall, tolerance and answer sets: what is certified, and that answers keep it."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.special import log_softmax, softmax
from scipy.stats import binom

from benchmarks import guarantees
from decision import Choice, Decider, InputError, Noul, Score
from decision.analysis.automation import automated_by
from decision.analysis.outcomes import outcomes_of
from decision.analysis.promises import set_figures
from decision.calibrate.fitting import calibrate_run
from decision.calibrate.options import OptionEvidence
from decision.calibrate.promises import Promises
from decision.core.calibration import Calibration, OptionThreshold, SetThreshold, Threshold, write_calibration
from decision.core.requests import make_request
from decision.core.scores import Scores
from decision.core.seams import Scored
from decision.reports.promises import broken_promises
from decision.runs.folder import write_run
from decision.runs.run import StoredTemperatures
from tests.support.runs import calibrated_logits, run_from_logits
from tests.support.scorers import KeywordScorer, described, use_scorer

TEAM = Choice(criteria=["fraud", "sales", "tech"])
SPAM, LEVEL = Noul(instructions="Spam?"), Score(criteria=["low", "middle", "high", "top"])


def calibrated(run, max_error=0.05, *, coverage=(), tolerance=0, **targets):
    return calibrate_run(run, [max_error], promises=Promises.asked_of(run, targets, coverage, tolerance))


def stored(question=TEAM, *, least=0.6, sets=None, **options):
    """``options`` are thresholds, such as precision_fraud=0.9."""
    key = (question.fingerprint,)
    return Calibration(
        provenance=KeywordScorer().provenance,
        temperatures={},
        thresholds=[Threshold(max_error=0.05, questions=key, min_probability=least)],
        option_thresholds=[
            OptionThreshold(questions=key, option=option, min_probability=value, **{f"min_{kind}": 0.9})
            for name, value in options.items()
            for kind, option in [name.split("_")]
        ],
        answer_sets=[SetThreshold(coverage=c, questions=key, min_probability=p) for c, p in (sets or {}).items()],
    )


def answer(decider, p, question=TEAM):
    return decider.respond(make_request("x", {"q": question}), Scored({"q": Scores(np.log(p))}, 1)).answers["q"]


@pytest.mark.parametrize(
    ("options", "p", "alone", "at_a_level"),
    [
        ({"precision_fraud": 0.9}, [0.92, 0.04, 0.04], None, None),
        ({"precision_fraud": 0.9}, [0.8, 0.1, 0.1], "uncertain", "uncertain"),
        ({"precision_fraud": 0.4}, [0.5, 0.3, 0.2], None, "uncertain"),
        ({"precision_fraud": 0.9}, [0.1, 0.8, 0.1], "uncertified", None),
        ({"precision_fraud": None}, [0.98, 0.01, 0.01], "uncertified", "uncertified"),
        ({"recall_fraud": 0.05}, [0.06, 0.9, 0.04], "suspected", "suspected"),
        ({"recall_fraud": 0.05}, [0.04, 0.5, 0.46], None, "uncertain"),
        ({"recall_fraud": 0.05}, [0.9, 0.06, 0.04], None, None),
        ({"recall_fraud": None}, [0.001, 0.998, 0.001], "uncertified", "uncertified"),
        ({"recall_fraud": None}, [0.9, 0.06, 0.04], "uncertified", None),
        ({"recall_fraud": 0.05, "precision_sales": 0.7}, [0.06, 0.9, 0.04], "suspected", "suspected"),
    ],
)
def test_option_thresholds_decide_with_and_without_an_error_level(options, p, alone, at_a_level):
    for max_error, reason in ((None, alone), (0.05, at_a_level)):
        found = answer(Decider(KeywordScorer(), stored(**options), max_error), p)
        assert (found.automate, found.reason) == (reason is None, reason)


def test_a_heads_promises_follow_its_options_into_another_order():
    scorer = described(KeywordScorer(), trained_questions={TEAM.unordered_fingerprint: TEAM})
    decider = Decider(scorer, stored(recall_fraud=0.05, sets={0.9: 0.05}))
    found = answer(decider, [0.04, 0.9, 0.06], Choice(criteria=["tech", "sales", "fraud"]))
    assert (found.reason, found.answer_set) == ("suspected", ("sales", "fraud"))


def test_responses_and_runs_automate_the_rows_that_calibrate_reported():
    logits, gold = calibrated_logits(900, 3, spread=5)
    run = run_from_logits(logits, gold, question=TEAM)
    result = calibrated(run, 0.1, min_precision={"team=sales": 0.95}, min_recall={"team=fraud": 0.95})
    decider, calibration = Decider(KeywordScorer(), result.calibration, 0.1), result.calibration
    answers = [answer(decider, p) for p in softmax(logits, axis=1)]
    assert {each.reason for each in answers} == {None, "suspected", "uncertain"}
    temperatures = StoredTemperatures(by_type=calibration.temperatures)
    run = replace(run, info=run.info.model_copy(update={"temperatures": temperatures}))
    chosen = automated_by(calibration.automation(0.1), run, outcomes_of(run))
    assert chosen.tolist() == [each.automate for each in answers]
    assert chosen.mean() == result.certificates[0].automated


@pytest.mark.parametrize(("kind", "share", "fewest"), [("min_precision", 0.99, 299), ("min_recall", 0.9, 29)])
def test_too_few_labels_say_how_many_it_takes_and_copies_add_none(kind, share, fewest):
    def certificate(count, copies=1):
        gold = np.repeat([0] * count + [1] * count, copies)
        logits = np.eye(3)[gold] * np.repeat(np.linspace(3, 4, 2 * count), copies)[:, None]
        run = run_from_logits(logits, gold, question=TEAM, groups=np.arange(len(gold)) // copies)
        return calibrated(run, **{kind: {"team=fraud": share}}).options[0]

    assert certificate(fewest).threshold.min_probability is not None
    for short in (certificate(fewest - 9), certificate(fewest - 9, copies=3)):
        assert (short.threshold.min_probability, short.independent, short.more_labels) == (None, fewest - 9, 9)


def test_a_recall_allows_as_many_misses_as_the_binomial_test():
    logits, gold = calibrated_logits(600, 3)
    calibration = calibrated(run_from_logits(logits, gold, question=TEAM), min_recall={"team=fraud": 0.9}).calibration
    p = softmax(logits / calibration.in_force.of(TEAM), axis=1)[gold == 0, 0]
    missed = (p < calibration.option_thresholds[0].min_probability).sum()
    assert binom.cdf(missed, len(p), 0.1) <= 0.05 < binom.cdf(missed + 1, len(p), 0.1)


@pytest.mark.parametrize("mark", [{"trained_on": True}, {"model_labelled": ("team",)}])
def test_training_rows_and_a_models_labels_support_no_promise(mark):
    run = run_from_logits(*calibrated_logits(400, 3, spread=9), question=TEAM)
    run = replace(run, cases=(*run.cases[:8], *(replace(case, **mark) for case in run.cases[8:])))
    found = calibrated(run, coverage=[0.9], min_precision={"team=fraud": 0.8}, min_recall={"team=fraud": 0.8})
    promised = (*found.calibration.option_thresholds, *found.calibration.answer_sets)
    assert [each.min_probability for each in promised] == [None] * 3


def test_a_text_that_fills_the_traffic_and_is_missed_lowers_the_threshold():
    gold = np.array([0] * 300 + [1] * 200)
    evidence = np.concatenate([np.full(100, -3.0), np.linspace(1, 5, 200), np.linspace(-9, -4, 200)])
    run = run_from_logits(np.c_[evidence, 0 * evidence], gold, question=SPAM, groups=np.arange(500).clip(99))
    found = calibrated(run, coverage=[0.9], min_recall={"team=yes": 0.9})
    assert (found.option_figures[0].observed, found.set_figures[0].covered) == (1, 1)


@pytest.mark.parametrize("name", guarantees.SETTINGS)
def test_the_promises_hold_in_simulation(name):
    setting, trials = replace(guarantees.SETTINGS[name], texts=1200), 15
    for promise, (broken, share) in guarantees.simulate(setting, guarantees.repeated, trials, 8000).items():
        assert broken * trials <= binom.ppf(0.99, trials, 0.05), promise
        assert promise != "coverage" or 0.89 < share < 0.93


def test_an_error_level_does_not_leave_an_option_only_its_imprecise_answers(monkeypatch):
    def broken():
        return guarantees.simulate(guarantees.SETTINGS["wrong when surest"], guarantees.once, 5, 20_000)["precision"][0]

    assert broken() == 0
    monkeypatch.setattr(OptionEvidence, "narrowed", lambda self, threshold, *_: threshold)
    assert broken() > 0.3


@pytest.mark.parametrize("rows", [9, 19, 100, 109, 333])
def test_a_sets_threshold_is_the_conformal_quantile(rows):
    logits, gold = calibrated_logits(rows, 3)
    calibration = calibrated(run_from_logits(logits, gold, question=TEAM), coverage=[0.9, 0.95]).calibration
    p = np.sort(softmax(logits / calibration.in_force.of(TEAM), axis=1)[np.arange(rows), gold])[::-1]
    for each, percent in zip(calibration.answer_sets, (90, 95), strict=True):
        rank = -(-(rows + 1) * percent // 100)
        assert each.min_probability == (pytest.approx(p[rank - 1]) if rank <= rows else None)


@pytest.mark.parametrize("rows", [50, 109, 500])
def test_sets_equal_mapies(rows):
    mapie = pytest.importorskip("mapie.classification")
    from sklearn.linear_model import LogisticRegression

    logits, gold = calibrated_logits(rows + 1000, 3)
    calibration = calibrated(run_from_logits(logits[:rows], gold[:rows], question=TEAM), coverage=[0.9]).calibration
    same = LogisticRegression().fit(logits, gold)
    same.coef_, same.intercept_ = np.eye(3) / calibration.in_force.of(TEAM), np.zeros(3)
    oracle = mapie.SplitConformalClassifier(same, confidence_level=0.9).conformalize(logits[:rows], gold[:rows])
    best, theirs = oracle.predict_set(logits[rows:])
    theirs[np.arange(1000), best] = True  # Its sets may be empty.
    decider = Decider(KeywordScorer(), calibration)
    ours = [answer(decider, p).answer_set for p in softmax(logits[rows:], axis=1)]
    assert [[option in each for option in TEAM.option_ids] for each in ours] == theirs[:, :, 0].tolist()


@pytest.mark.parametrize(
    ("question", "p", "expected"),
    [
        (TEAM, [0.2, 0.7, 0.1], ["sales", "fraud"]),
        (SPAM, [0.3, 0.7], ["false", "true"]),
        (LEVEL, [0.3, 0.05, 0.6, 0.05], ["2", "0", "1"]),
    ],
)
def test_a_set_on_the_wire(question, p, expected):
    decider = Decider(KeywordScorer(), stored(question, sets={0.5: 0.8, 0.9: 0.15}))
    wire = answer(decider, p, question).to_wire()
    assert (wire["coverage"], wire["answer_set"], "coverage_note" in wire) == (0.9, expected, False)
    assert answer(decider, p, {**question.to_wire(), "coverage": "0.5"}).answer_set == (expected[0],)
    unfitted = answer(decider, p, replace(question, coverage=0.99))
    assert len(unfitted.answer_set) == len(p)
    assert "--coverage 0.99" in unfitted.coverage_note


@pytest.mark.parametrize("coverage", [0, 1, 90, True, "most", float("nan")])
def test_a_questions_coverage_is_a_fraction(coverage):
    with pytest.raises(InputError, match="coverage: expected a fraction"):
        make_request("x", {"q": {"type": "noul", "coverage": coverage}})


def test_batch_applies_the_promises_and_reads_its_own_output_again(cli, monkeypatch):
    use_scorer(monkeypatch, lambda options: KeywordScorer())
    write_calibration(Path("c.json"), stored(precision_fraud=0.9, recall_fraud=0.1, sets={0.8: 0.3, 0.9: 0.1}))
    Path("q.json").write_text(json.dumps({"team": TEAM.to_wire()}))
    Path("in.csv").write_text("text\nfraud fraud\nfraud\nsales sales fraud\nsales sales\n")

    def rows(source, *flags):
        words = ["batch", source, "--questions", "q.json", "--calibration", "c.json", "--out", f"{source}.csv"]
        assert cli(*words, *flags).exit_code == 0
        return list(csv.DictReader(Path(f"{source}.csv").read_text(encoding="utf-8-sig").splitlines()))

    first = rows("in.csv")
    assert [row["team_reason"] for row in first] == ["", "uncertain", "suspected", ""]
    assert [row["team_answer_set"] for row in first] == ["fraud", "fraud; sales; tech", "sales; fraud", "sales"]
    assert rows("in.csv.csv") == first
    assert [row["team_answer_set"] for row in rows("in.csv", "--coverage", 0.8)] == ["fraud", "fraud", "sales", "sales"]
    Path("typed.csv").write_text(Path("in.csv.csv.csv").read_text("utf-8").replace("sales; fraud", "ask Jo"), "utf-8")
    assert rows("typed.csv")[2]["decision_kept"] == "team_answer_set: ask Jo"
    refused = cli("ask", "x", "--questions", "q.json", "--calibration", "c.json", "--coverage", 0.95)
    assert "only for 0.8 and 0.9" in refused.stderr


def test_a_set_whose_options_hold_a_semicolon_is_written_so_that_it_can_be_read(cli, monkeypatch):
    use_scorer(monkeypatch, lambda options: KeywordScorer())
    question = Choice(criteria=["sales", "a; b", "tech"])
    write_calibration(Path("c.json"), stored(question, sets={0.9: 0.1}))
    Path("q.json").write_text(json.dumps({"team": question.to_wire()}))
    Path("in.csv").write_text("text\nsales\n")
    for source, out in (("in.csv", "once.csv"), ("once.csv", "twice.csv")):
        assert cli("batch", source, "--questions", "q.json", "--calibration", "c.json", "--out", out).exit_code == 0
        (row,) = csv.DictReader(Path(out).read_text(encoding="utf-8-sig").splitlines())
        assert (json.loads(row["team_answer_set"]), "decision_kept" in row) == (["sales", "a; b", "tech"], False)


def test_sets_on_rows_like_the_calibrations_are_seldom_called_broken():
    logits, gold = calibrated_logits(9000, 3, spread=1.5)
    fresh, broken, short = run_from_logits(logits[3000:], gold[3000:], question=TEAM), 0, 0
    for rows in np.split(np.arange(3000), 30):
        fitted = calibrated(run_from_logits(logits[rows], gold[rows], question=TEAM), coverage=[0.9]).calibration
        (figures,) = set_figures(fresh, [log_softmax(logits[3000:] / fitted.in_force.of(TEAM), axis=1)], fitted)
        broken += len(list(broken_promises([], [figures])))
        short += figures.interval.high < 0.9
    assert broken <= 2 < short


def test_calibrating_again_names_the_promises_that_it_drops(cli):
    write_run(run_from_logits(*calibrated_logits(60, 3), question=TEAM), Path("run"))
    words = ["calibrate", "run", "--report", "report.md", "--min-recall"]
    assert (
        "no longer" not in cli(*words, "team=fraud:0.9", "--min-precision", "team=tech:0.99", "--coverage", 0.8).stderr
    )
    said = " ".join(cli(*words, "team=fraud:0.8").stderr.split())
    assert "no longer has the promises of --min-precision team=tech:0.99 --coverage 0.8." in said


def test_a_tolerance_certifies_scores_that_are_often_one_level_off_and_the_gate_counts_alike(cli):
    gold = np.arange(400) % 4
    write_run(run_from_logits(3 * np.eye(4)[gold ^ (np.arange(400) % 3 == 0)], gold, question=LEVEL), Path("run"))
    words = ["calibrate", "run", "--max-error", 0.05, "--report", "report.md"]
    assert "nothing is certified" in cli(*words).stdout
    assert "no answer to 'team' can be wrong" in cli(*words, "--tolerance", 3).stderr
    assert "At most 5% off by more than 1 level: automate 100%" in cli(*words, "--tolerance", 1).stdout
    assert cli("gate", "run", "--calibration", "calibration.json", "--max-automated-error", 0).exit_code == 0


def test_a_report_says_when_other_rows_break_a_promise(cli):
    logits, gold = calibrated_logits(600, 3, spread=5)
    write_run(run_from_logits(logits, gold, question=TEAM), Path("run"))
    write_run(run_from_logits(logits, np.roll(gold, 1), question=TEAM), Path("drifted"))
    flags = ["--min-precision", "team=Sales:0.9", "--min-recall", "team=fraud:0.9", "--coverage", 0.9]
    fitted = json.loads(cli("calibrate", "run", "--report", "report.md", "--json", *flags).stdout)
    keys = [{"questions", "name", "option", "min_probability", kind} for kind in ("min_precision", "min_recall")]
    assert list(map(set, json.loads(Path("calibration.json").read_text())["option_thresholds"])) == keys
    same, other = (
        json.loads(cli("report", run, "--calibration", "calibration.json", "--json").stdout)
        for run in ("run", "drifted")
    )
    assert same["answer_sets"] == fitted["sets"]
    assert [sum("promises" in each for each in found["warnings"]) for found in (same, other)] == [0, 3]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--min-precision", "fraud:0.9"], "expected QUESTION=OPTION:X"),
        (["--min-precision", "team=fraud"], "expected QUESTION=OPTION:X"),
        (["--min-precision", "team=fraud:99"], "must end in a fraction"),
        (["--min-recall", "team=fraud:1"], "a fraction below 1"),
        (["--min-recall", "teem=fraud:0.9"], "Did you mean 'team'"),
        (["--min-recall", "team=frod:0.9"], "Did you mean 'fraud'"),
        (["--min-recall", "team=:0.9"], "names no option"),
        (["--min-recall", "team=fraud:0.9", "--min-recall", "team=Fraud:0.8"], "given twice"),
        (["--coverage", 90], "a fraction below 1"),
        (["--tolerance", 1], "for score questions"),
        (["--tolerance", -1], "a number of levels"),
    ],
)
def test_a_bad_promise_is_refused(cli, flags, message):
    write_run(run_from_logits(*calibrated_logits(20, 3), question=TEAM), Path("run"))
    result = cli("calibrate", "run", *flags)
    assert (result.exit_code, message in " ".join(result.stderr.split())) == (2, True)
    assert not Path("calibration.json").exists()
