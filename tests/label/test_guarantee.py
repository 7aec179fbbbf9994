"""Simulations that try to break the promise. ``benchmarks/labelling.py`` runs the whole loop 500 times a case."""

import numpy as np
import pytest

from decision.label.answers import UNLABELLED
from decision.label.audit import Auditor, freeze
from decision.label.evidence import RISK, Evidence, risk_of
from tests.support.labelling import LEVEL, NAME, WORLDS, planner_for, play, trial


def passes_wrongly(random, copies, wrong, leaves_blank):
    """An auditor who looks after every few draws, and hands over wrong or right rows at will, until it passes."""
    texts = planner_for(np.ones((len(copies), 2), np.float32), 2, copies).texts
    labels = np.full(len(copies), UNLABELLED)
    audit = freeze(texts, {NAME: np.zeros(len(copies), np.intp)}, {NAME: labels == UNLABELLED}, RISK)
    auditor = Auditor(audit, texts, {NAME: labels})
    while auditor.kept(NAME).sum() > 60:
        drawn = auditor.draw(40, [NAME], random)
        handed = auditor.kept(NAME) & (random.random(len(copies)) < np.where(wrong, 0.01, 0.02))
        auditor.hand_over(NAME, handed)
        seen = np.append(drawn, np.flatnonzero(handed))
        labels[seen] = np.where(wrong[seen] & leaves_blank, UNLABELLED, wrong[seen])
        if auditor.certifies(NAME, 0.1):
            kept = auditor.kept(NAME)
            return copies[kept & wrong].sum() > 0.1 * copies[kept].sum()
    return False


@pytest.mark.parametrize("case", ["single texts", "the copied ones are wrong", "the wrong ones are left blank"])
def test_an_audit_that_is_looked_at_again_and_again_rarely_passes_a_bad_sheet(case):
    random, copies, wrong = np.random.default_rng(0), np.ones(400, np.intp), np.arange(400) < 44
    if "copied" in case:
        copies[:5], wrong = 10, np.arange(400) < 5
    broken = [passes_wrongly(random, copies, wrong, "blank" in case) for _ in range(300)]
    assert np.mean(broken) <= RISK
    assert any(broken) or case != "single texts"  # The sheet is only just too bad, so the test has its work cut out.


def test_all_audits_of_a_sheet_share_one_risk():
    assert 0.99 * RISK < sum(map(risk_of, range(1000))) <= RISK


def test_early_errors_only_lengthen_an_audit():
    def certifies(wrong):
        rows = 10_000 - np.arange(len(wrong), dtype=float)
        return Evidence(wrong, rows, np.zeros(len(wrong))).certifies(int(rows[-1]) - 1, 0.05, RISK)

    wrong = (np.arange(600) < 5).astype(float)
    assert [certifies(wrong[:200]), certifies(wrong), certifies(0 * wrong[:200])] == [False, True, True]


@pytest.mark.parametrize("name", WORLDS)
def test_the_whole_loop_keeps_its_promise(name):
    results = []
    for seed in range(12):
        vectors, truth, copies = WORLDS[name].rows(800, np.random.default_rng(seed))
        results.append(play(planner_for(vectors, 4, copies, seed=seed), truth))
    assert sum(each.model_error > LEVEL for each in results) <= 1
    if name in ("a good model", "10% fit no option", "sorted by class"):
        assert np.median([each.model_rows for each in results]) > 200


@pytest.mark.parametrize("name", ["10% fit no option", "many repeated texts"])
def test_the_certificate_for_new_rows_holds_on_fresh_ones(name, tmp_path):
    _, _, automated, error = np.transpose([trial(WORLDS[name], seed, tmp_path) for seed in range(3)])
    assert automated.max() > 0.3
    assert error.max() <= LEVEL


def test_the_reserve_never_teaches():
    vectors, truth, _ = WORLDS["a poor model"].rows(800, np.random.default_rng(0))
    now = play(planner_for(vectors, 4), truth).planner.standing()
    assert (now.reserved & ~now.unlabelled).sum() > 20
    assert not (now.reserved & now.beliefs[NAME].taught).any()
