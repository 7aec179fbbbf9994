from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from decision import Choice, InputError
from decision.analysis.compare.comparison import compare_runs
from decision.analysis.gates.latency import StoredLatency
from decision.analysis.gates.measures import Evidence
from decision.analysis.gates.rules import Rule, Rules, parse_rules, read_rules
from decision.analysis.gates.verdicts import gate_run
from decision.core.calibration import Threshold
from decision.runs.folder import write_run
from decision.runs.run import Timings
from decision.support.values import digest
from tests.support.runs import run_from_logits, run_of

TEAM = Choice(criteria=["a", "b"])
ROWS = np.arange(800)


def run(wrong=80, rows=800, **settings):
    """The first 400 answers have probability 0.99 and the rest 0.8. The last ``wrong`` are wrong."""
    top = np.where(ROWS < 400, 0.99, 0.8)
    logits, gold = np.log(np.stack([top, 1 - top], axis=1)), (800 - wrong <= ROWS).astype(int)
    made = run_from_logits(logits[:rows], gold[:rows], question=TEAM, **settings)
    cases = tuple(
        replace(case, slices={"half": "sure" if at < 400 else "unsure"}) for at, case in enumerate(made.cases)
    )
    return replace(made, cases=cases)


def worse(by):
    """The same labels as ``run()``, with ``by`` right answers turned wrong."""
    made = run()
    made.blocks[0].scores.logits[:by] = made.blocks[0].scores.logits[:by, ::-1].copy()
    return made


def gate(judged, baseline=None, **rules):
    return gate_run(Evidence(judged, baseline), parse_rules(rules))


def certified(min_probability):
    return (
        Threshold(max_error=0.01, questions=(TEAM.fingerprint,), min_probability=None),
        Threshold(max_error=0.05, questions=(TEAM.fingerprint,), min_probability=min_probability),
    )


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("min_accuracy", 0.9),
        ("max_ece", 0.005),
        ("max_nll", -(0.5 * np.log(0.99) + 0.4 * np.log(0.8) + 0.1 * np.log(0.2))),
        ("max_brier", 2 * (0.5 * 0.01**2 + 0.4 * 0.2**2 + 0.1 * 0.8**2)),
        ("min_automated", 0.5),
        ("max_automated_error", 0.1),
    ],
)
def test_a_rule_passes_at_its_limit_and_fails_just_past_it(kind, value):
    judged = run(thresholds=certified(0.75 if kind != "min_automated" else 0.9))
    step = 1e-6 if kind.startswith("min") else -1e-6
    assert gate(judged, max_error=0.05, **{kind: value}).status == "passed"
    assert gate(judged, max_error=0.05, **{kind: value + step}).status == "failed"


def test_a_run_passes_against_itself_and_a_five_point_drop_fails():
    assert gate(run(), run(), max_accuracy_drop=0, min_agreement=1).status == "passed"
    for level in (None, 0.95):
        result = gate(worse(40), run(), max_accuracy_drop=0.02, min_agreement=0.98, confidence_level=level)
        assert [(v.status, v.measure.value) for v in result.verdicts] == [("failed", 0.05), ("failed", 0.95)]
    assert gate(run(), worse(40), max_accuracy_drop=0).status == "passed"


@pytest.mark.parametrize(("limit", "status"), [(0.87, "passed"), (0.89, "inconclusive"), (0.93, "failed")])
def test_with_a_confidence_level_the_interval_decides(limit, status):
    assert gate(run(), min_accuracy=limit, confidence_level=0.95).status == status


def test_few_identical_answers_cannot_prove_that_there_is_no_drop():
    assert gate(run(rows=40), run(rows=40), max_accuracy_drop=0.02, confidence_level=0.95).status == "inconclusive"


def test_failing_the_hardest_rows_never_helps_a_run_pass():
    failing = run(failed=range(740, 800))
    assert gate(failing, min_accuracy=0.91).status == "failed"
    assert gate(failing, max_nll=0.2).status == "inconclusive"
    assert "60 of 800 decisions failed" in gate(failing, min_accuracy=0.5).warnings[0]


def test_leaving_out_the_baselines_rows_never_helps_a_run_pass():
    (verdict,) = gate(run(rows=740), run(), max_accuracy_drop=0.5).verdicts
    assert (verdict.status, verdict.reason) == ("inconclusive", "the run lacks 60 of the baseline's decisions")
    assert gate(run(rows=740), run(), max_accuracy_drop=0, slice="half=sure").status == "passed"


def test_a_slice_that_the_run_has_lost_is_not_passed_over():
    verdicts = gate(run(rows=400), run(), max_accuracy_drop=0.5, slice="half").verdicts
    assert [(each.slice, each.status) for each in verdicts] == [
        ("half=sure", "passed"),
        ("half=unsure", "inconclusive"),
    ]


def test_a_baseline_that_no_rule_uses_is_warned_of():
    assert "No rule compares with the baseline" in gate(worse(99), run(), min_accuracy=0.5).warnings[0]
    assert not gate(run(), run(), min_agreement=0.5).warnings


@pytest.mark.parametrize(
    "unfit", [run(rows=740, expected=800), run(status="incomplete"), run_of([]), run(failed=range(800))]
)
def test_an_incomplete_or_empty_run_passes_no_gate(unfit):
    assert gate(unfit, min_accuracy=0).status == "failed"


def test_a_slice_is_one_value_or_each_of_them():
    assert gate(run(), min_accuracy=0.95, slice="half = sure").status == "passed"
    each = gate(run(), min_accuracy=0.95, slice="half").verdicts
    assert [(v.slice, v.status) for v in each] == [("half=sure", "passed"), ("half=unsure", "failed")]


def test_automating_nothing_shows_no_error_rate():
    judged = run(thresholds=certified(0.9))
    assert gate(judged, max_automated_error=0.05).status == "passed"
    assert gate(judged, max_automated_error=0.05, max_error=0.01).status == "inconclusive"


def test_latency_comes_from_reports_or_else_from_the_runs():
    def timed(ms):
        return run(timings=Timings(seconds=1, requests=1, decisions=1, input_tokens=1, latencies_ms=(ms,) * 20))

    rules = parse_rules({"max_p95_ms": 100, "max_slowdown": 1.2})
    reports = StoredLatency(p95_ms=110), StoredLatency(p95_ms=100)
    found = [gate_run(Evidence(timed(90), timed(60), *reported), rules).verdicts for reported in ((), reports)]
    assert [[verdict.status for verdict in each] for each in found] == [["passed", "failed"], ["failed", "passed"]]
    with pytest.raises(InputError, match="measured alike"):
        gate_run(Evidence(timed(90), timed(60), reports[0]), rules)


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({}, "no rule"),
        ({"min_acuracy": 0.9}, "Did you mean 'min_accuracy'"),
        ({"min_accuracy": 90}, "0.9 for 90%"),
        ({"min_accuracy": float("nan")}, "finite"),
        ({"min_accuracy": 0.9, "confidence_level": 95}, "such as 0.95"),
        ({"min_accuracy": 0.9, "slice": "half=shure"}, "Did you mean 'sure'"),
        ({"min_accuracy": 0.9, "slice": "tier"}, "no slice 'tier'"),
        ({"max_accuracy_drop": 0.1}, "--baseline"),
        ({"min_automated": 0.1}, "--calibration"),
        ({"max_p95_ms": 10}, "--latency"),
        ({"max_p95_ms": 10, "slice": "half"}, "takes no slice"),
    ],
)
def test_a_rule_that_cannot_be_checked_is_an_error(rules, cause):
    with pytest.raises(InputError, match=cause):
        gate(run(), **rules)


def test_a_rule_that_matches_nothing_is_an_error():
    with pytest.raises(InputError, match="matches no labelled decision"):
        gate(run_from_logits(np.eye(2), [None, None]), min_accuracy=0)
    with pytest.raises(InputError, match="matches no decision"):
        gate(run(), run(name="other"), min_agreement=0)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_rules_file_is_read_and_flags_override_it(tmp_path, encoding):
    text = 'confidence-level = 0.9\nmin_accuracy = 0.8\nmax_ece = 0.1\n[[rule]]\nslice = "type"\nmin_accuracy = 1\n'
    (tmp_path / "rules.toml").write_text(text, encoding=encoding, newline="\r\n")
    found = read_rules(tmp_path / "rules.toml").overridden_by(parse_rules({"min_accuracy": 0.7}))
    assert found == Rules((Rule("max_ece", 0.1), Rule("min_accuracy", 1, "type"), Rule("min_accuracy", 0.7)), 0.9)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no rule"),
        ("min_accuracy = 90%", "not valid TOML.*line 1"),
        ('min_accuracy = "0.9"', "min_accuracy: expected a finite number"),
        ("[rule]\nmin_accuracy = 0.9", "double brackets"),
        ("[[rules]]\nmin_accuracy = 0.9", "Did you mean 'rule'"),
        ('min_accuracy = 0.9\n[[rule]]\nslice = "type"', r"\[\[rule\]\] 1: no rule goes with"),
        ("[[rule]]\nmin_accuracy = 0.9\nconfidence_level = 0.9", "Move it above"),
    ],
)
def test_a_bad_rules_file_is_named_with_the_cause(tmp_path, text, cause):
    (tmp_path / "rules.toml").write_text(text)
    with pytest.raises(InputError, match=rf"rules\.toml: .*{cause}"):
        read_rules(tmp_path / "rules.toml")


@pytest.mark.parametrize("flaw", [{"failed": 3}, {"too_few_samples": ["p95", "p99"]}])
def test_a_latency_that_may_be_too_low_cannot_pass(flaw):
    evidence = Evidence(run(), None, StoredLatency(p95_ms=50, **flaw))
    found = [gate_run(evidence, parse_rules({"max_p95_ms": limit})).status for limit in (60, 40)]
    assert found == ["inconclusive", "failed"]


def test_latencies_of_different_requests_show_no_slowdown():
    rules, reports = parse_rules({"max_slowdown": 2}), [StoredLatency(p95_ms=50, request_hash=each) for each in "ab"]
    timings = Timings(seconds=1, requests=1, decisions=1, input_tokens=1, latencies_ms=(1,) * 20)
    assert gate_run(Evidence(run(), None, *reports), rules).status == "inconclusive"
    assert gate(run(rows=100, timings=timings), run(timings=timings), max_slowdown=2).status == "inconclusive"


def test_latencies_from_two_machines_are_flagged():
    here, there = (StoredLatency(p95_ms=50, machine={"host": host}) for host in ("here", "there"))
    rules = parse_rules({"max_slowdown": 1})
    assert gate_run(Evidence(run(), None, here, here), rules).warnings == ()
    assert "different machines" in gate_run(Evidence(run(), None, here, there), rules).warnings[0]


def changed(made, rows, **fields):
    """With ids of its own, and other ``fields`` in the first ``rows`` cases."""
    cases = [replace(case, id=f"T{at}", **(fields if at < rows else {})) for at, case in enumerate(made.cases)]
    return replace(made, cases=tuple(cases))


def relabelled_to_suit(made):
    """Labels that follow the answers which ``worse`` turned."""
    made.blocks[0].gold[:400] = made.blocks[0].scores.logits[:400].argmax(axis=1)
    return made


@pytest.mark.parametrize(
    ("judged", "baseline", "reason"),
    [
        (worse(300), run(failed=range(800)), "800 of 800 decisions failed in the baseline"),
        (worse(40), run(failed=range(40, 100)), "could hide a drop"),
        (run(failed=range(1, 800)), run(failed=range(1, 800)), "799 of 800 decisions failed"),
        (relabelled_to_suit(worse(300)), run(), "300 of 800 decisions have another label"),
        (relabelled_to_suit(worse(40)), run(), "could hide a drop"),
        (changed(run(), 400, state_hash="edited"), changed(run(), 0), "400 of 800 decisions have another state"),
        (worse(0), run(rows=5), "the baseline has only 5 of the run's 800"),
    ],
)
def test_no_drop_is_shown_by_pairs_that_failed_changed_or_are_few(judged, baseline, reason):
    result = gate(judged, baseline, max_accuracy_drop=0.01)
    assert result.status == "inconclusive"
    assert reason in result.verdicts[0].reason
    assert result.warnings == compare_runs(baseline, judged).warnings != ()


def test_a_few_failures_corrections_and_new_rows_still_pass():
    assert gate(run(failed=[3]), run(failed=[3]), max_accuracy_drop=0, min_agreement=1).status == "passed"
    assert gate(run(wrong=75), run(), max_accuracy_drop=0, min_agreement=1).status == "passed"
    assert gate(run(), run(rows=700, failed=[3]), max_accuracy_drop=0).status == "passed"


def test_two_failures_are_no_agreement():
    judged, baseline = worse(10), run(failed=range(400, 800))
    judged.blocks[0].failed[400:] = True
    (verdict,) = gate(judged, baseline, min_agreement=0.9).verdicts
    assert (verdict.status, verdict.measure.value, verdict.measure.n) == ("inconclusive", 0.975, 400)
    assert compare_runs(baseline, judged).agreement.share == 0.975
    assert gate(judged, baseline, min_agreement=0, slice="half=unsure").verdicts[0].measure.value is None


def test_a_slice_in_which_the_baseline_failed_is_undecided_by_itself():
    verdicts = gate(run(), run(failed=range(400, 470)), max_accuracy_drop=0.5, slice="half").verdicts
    assert [each.status for each in verdicts] == ["passed", "inconclusive"]


@pytest.mark.parametrize("rule", ["min_accuracy", "min_automated", "max_automated_error", "max_p95_ms"])
def test_a_run_that_mostly_failed_passes_no_rule(rule):
    timings = Timings(seconds=1, requests=1, decisions=1, input_tokens=1, latencies_ms=(0.01,) * 20)
    judged = run(failed=range(300, 800), thresholds=certified(0.9), timings=timings)
    assert gate(judged, max_error=0.05, **{rule: 0.05}).status == "inconclusive"


def test_a_handful_of_automated_or_timed_requests_shows_no_rate():
    timings = Timings(seconds=1, requests=1, decisions=1, input_tokens=1, latencies_ms=(1, 2))
    judged = run(thresholds=certified(0.995), timings=timings)
    judged.blocks[0].scores.logits[:3, 0] = 5
    verdicts = gate(judged, max_automated_error=0.05, max_p95_ms=10).verdicts
    assert [(each.status, each.measure.n) for each in verdicts] == [("inconclusive", 3), ("inconclusive", None)]


def test_a_pass_on_very_few_decisions_is_pointed_out():
    assert "fewer than 10 decisions" in gate(run(rows=403), min_accuracy=0.9, slice="half").warnings[0]


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        ({"state": " ", "state_hash": digest(" ")}, "The state is blank in 800 of these 800 cases."),
        ({"likeness": "same"}, "With copies and groups counted once, these 800 cases are only 1."),
    ],
)
def test_rows_that_are_little_evidence_are_pointed_out(change, warning):
    made = replace(run(), cases=tuple(replace(case, **change) for case in run().cases))
    assert gate(made, min_accuracy=0.5).warnings == (warning,)


def test_a_question_without_labels_and_a_limit_that_cannot_fail_are_pointed_out():
    (block,) = (made := run()).blocks
    blocks = block, replace(block, name="refund", gold=np.full(800, -1))
    made = replace(made, blocks=blocks, info=made.info.model_copy(update={"expected": 1600}))
    assert "No row has a label for 'refund'" in gate(made, min_accuracy=0.5).warnings[0]
    assert "cannot fail" in gate(worse(700), run(), max_accuracy_drop=1).warnings[0]


def test_no_repeated_flag_is_passed_over_in_silence(cli):
    write_run(run(), Path("run"))
    slices = ["--slice", "half=unsure", "--slice", "half=sure"]
    assert [cli("gate", "run", "--min-accuracy", 0.9, *each).exit_code for each in (slices[2:], slices)] == [0, 1]
    limits = ["--min-accuracy", 0.99, "--min-accuracy", 0.5]
    assert cli("gate", "run", *limits, *slices).exit_code == 2
    result = cli("gate", "run", *limits)
    assert (result.exit_code, "only the last counts" in result.stderr) == (0, True)
    assert "is the run itself" in cli("gate", "run", "--baseline", "./run", "--min-agreement", 1).stdout
