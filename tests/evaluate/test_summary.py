import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import rel_entr, softmax
from sklearn import metrics as sk

from decision.core.provenance import Provenance, WideChoice
from decision.core.questions import Choice, Score
from decision.core.scores import Round, Scores
from decision.datasets.cases import Gold
from decision.evaluate.summary import summarise
from decision.reports.run_findings import conclusions
from decision.runs.blocks import Decision
from decision.runs.run import Source
from decision.support.errors import InputError
from tests.support.data import outside_data
from tests.support.runs import calibrated_logits, numbered_cases, run_from_logits, run_of


def test_the_published_jevbench_figures_are_reproduced(cli):
    predictions = outside_data("predictions/jevbench-original.jsonl")
    published = json.loads(outside_data("predictions/jevbench-original.published.json").read_text())
    result = cli("eval", outside_data("jevbench/original.jsonl"), "--predictions", predictions, "--json")
    printed = json.loads(result.stdout)
    found = printed["suite_metrics"]
    assert found.pop("paraphrase_consistency").items() <= published["paraphrase_consistency"].items()
    assert found == pytest.approx({key: published[key] for key in found}, abs=1e-9, rel=0)
    assert [each["count"] for each in printed["reliability"]] == [n for n in published["ece_bin_counts"] if n]
    assert (printed["data"]["partial"], printed["provenance"]["verified"]) == (True, False)


def test_imported_probabilities_are_floored_and_renormalised_and_missing_ones_fail(cli, tmp_path):
    questions = {"q": {"criteria": ["a", "b"]}}
    rows = [{"id": at, "state": f"text {at}", "questions": questions, "labels": {"q": "a"}} for at in range(5)]
    given = [{"a": 0, "b": 1}, {"a": 0.66, "b": 0.33}, {"a": 1, "b": 0}, {"a": 0.5, "b": 0.2}]
    (tmp_path / "data.jsonl").write_text("\n".join(map(json.dumps, rows)))
    lines = "\n".join(json.dumps({"task_id": at, "probs": probs}) for at, probs in enumerate(given))
    result = cli("eval", "data.jsonl", "--predictions", "-", "--json", stdin=lines)
    metrics = json.loads(result.stdout)["metrics"]
    assert (result.exit_code, metrics["n"], metrics["correct"], metrics["failed"]) == (1, 5, 2, 2)
    assert metrics["nll"] == pytest.approx(sk.log_loss([0, 0, 0], [[0, 1], [2 / 3, 1 / 3], [1, 0]], labels=[0, 1]))


def test_figures_by_option_agree_with_scikit_learn():
    logits, gold = calibrated_logits(400, 6)
    logits[:, 5] = -50
    summary, answer = summarise(run_from_logits(logits, gold)), logits.argmax(axis=1)
    (question,) = summary.questions
    precision, recall, _, _ = sk.precision_recall_fscore_support(gold, answer, zero_division=0)
    assert summary.macro_f1 == pytest.approx(sk.f1_score(gold, answer, average="macro"))
    assert [each.precision or 0 for each in question.options] == pytest.approx(precision)
    assert [each.recall for each in question.options] == pytest.approx(recall)
    cells = {(int(each.label[-1]), int(each.answer[-1])): each.count for each in question.confusions}
    assert cells == {cell: count for cell, count in np.ndenumerate(sk.confusion_matrix(gold, answer)) if count}
    assert question.never_chosen == ("option 5",)
    assert summary.baselines.chance == pytest.approx(1 / 6)
    assert summary.baselines.majority == np.bincount(gold).max() / 400
    wrong = np.sort(softmax(logits, axis=1).max(axis=1)[answer != gold])[::-1]
    assert [each.probability for each in summary.confident_errors] == pytest.approx(wrong[:20])


def test_one_off_questions_have_no_majority_to_beat():
    questions = [Choice(instructions=f"Number {at}?", criteria=list("abcd")) for at in range(20)]
    summary = summarise(run_of([Decision(at, "q", q, Scores(np.ones(4)), Gold(0)) for at, q in enumerate(questions)]))
    assert (summary.baselines.majority, summary.macro_f1, summary.questions) == (0.25, None, ())


def test_typed_decisions_is_scored_against_soft_labels():
    random = np.random.default_rng(0)
    logits, soft, stated = random.normal(size=(50, 3)), random.dirichlet([1, 1, 1], 50), random.random(50)
    soft[0] = 1, 0, 0
    gold = [Gold(int(row.argmax()), tuple(row), score) for row, score in zip(soft, stated, strict=True)]
    source = Source(name="test", suite="typed-decisions")
    run = run_from_logits(logits, gold, question=Score(criteria=list("abc")), data=source, failed=[49])
    found, p, soft = summarise(run).suite_metrics, softmax(logits, axis=1)[:49], soft[:49]
    assert found.accuracy == (p.argmax(axis=1) == soft.argmax(axis=1)).sum() / 50
    assert found.kl == pytest.approx(rel_entr(soft, p).sum(axis=1).mean())
    assert found.tv == pytest.approx(np.abs(p - soft).sum(axis=1).mean() / 2)
    assert found.brier == pytest.approx(3 * sk.mean_squared_error(soft, p))
    assert found.score_mae == pytest.approx(sk.mean_absolute_error(stated[:49], p @ np.arange(3)))


def test_jevbench_breaks_ties_alphabetically_and_averages_families():
    question, source = Choice(criteria=["zebra", "ant"]), Source(name="x", suite="jevbench")
    logits = [[0, 0], [0, 1], [1, 0], [0, 1]]
    run = run_from_logits(logits, [1] * 4, question=question, data=source, groups="aabb", failed=[3])
    cases = tuple(replace(case, slices={"family": name}) for case, name in zip(run.cases, "xyyy", strict=True))
    summary = summarise(replace(run, cases=cases))
    found, pairs = summary.suite_metrics, summary.suite_metrics.paraphrase_consistency
    assert (summary.metrics.correct, found.n_correct) == (1, 2)
    assert found.macro_accuracy == pytest.approx((1 + 1 / 3) / 2)
    assert (pairs.pairs, pairs.both_valid, pairs.agree) == (2, 1, 1)


def test_slices_are_found_where_values_recur_and_others_can_be_asked_for():
    run = run_from_logits([[1, 0]] * 12, [0] * 8 + [1] * 4)
    columns = [
        {"name": f"n{at}", **({"region": "north"} if at < 6 else {"region": "south"} if at < 11 else {})}
        for at in range(12)
    ]
    run = replace(run, cases=tuple(replace(c, slices=s) for c, s in zip(numbered_cases(12), columns, strict=True)))
    found = {key: {each.value: each.metrics.accuracy for each in rows} for key, rows in summarise(run).slices.items()}
    assert found == {"region": {"north": 1, "south": 0.4, "(blank)": 0}}
    assert len(summarise(run, slices=["name"]).slices["name"]) == 12
    with pytest.raises(InputError, match="Did you mean 'region'"):
        summarise(run, slices=["regoin"])


def test_a_report_says_that_a_wide_choices_residual_is_not_calibrated():
    provenance = Provenance(model="made-up", wide_choice=WideChoice())
    wide = Scores(np.zeros(2), (Round(np.zeros(4), (2, 2), np.array([0, 2])),), residual=0.001)
    for scores, said in ((wide, True), (Scores(np.zeros(4)), False)):
        run = run_of([Decision(0, "q", Choice(criteria=list("abcd")), scores, Gold(1))], provenance=provenance)
        assert any("0.001, which is not calibrated" in each.text for each in conclusions(summarise(run))) == said
