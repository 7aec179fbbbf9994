from dataclasses import replace

import numpy as np
import pytest

from decision.analysis.gates.measures import Evidence
from decision.analysis.gates.rules import parse_rules
from decision.analysis.gates.verdicts import gate_run
from tests.support.runs import run_from_logits


@pytest.mark.parametrize(
    ("marked", "question", "status"), [(10, "team", "passed"), (11, "team", "inconclusive"), (100, "other", "passed")]
)
def test_a_models_own_answers_pass_no_rule_that_needs_labels(marked, question, status):
    run = run_from_logits(np.tile([4.0, 0.0], (100, 1)), [0] * 100)
    cases = [replace(case, model_labelled=(question,) * (at < marked)) for at, case in enumerate(run.cases)]
    run = replace(run, cases=tuple(cases))
    rules = parse_rules({"min_accuracy": 0.9, "max_nll": 1, "max_accuracy_drop": 0.01, "min_agreement": 0.9})
    assert [each.status for each in gate_run(Evidence(run, run), rules).verdicts] == [status] * 3 + ["passed"]
