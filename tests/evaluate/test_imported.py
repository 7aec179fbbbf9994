import numpy as np

from decision.core.questions import Choice, Noul
from decision.core.requests import Request
from decision.core.scores import Scores
from decision.datasets.cases import Case, Gold
from decision.datasets.predictions import Predictions
from decision.evaluate.imported import imported_blocks
from decision.runs.blocks import Decision, make_blocks

TEAM, OTHER_TEAM = (Choice(instructions=text, criteria=list("abc")) for text in ("Which?", "Whose?"))
ANGRY = Noul(instructions="Angry?")


def test_imported_blocks_are_those_of_each_decision_with_its_zeros_floored():
    cases = [
        Case("0", "", Request("a", {"team": TEAM, "angry": ANGRY}), {"team": Gold(2, (0.25, 0.25, 0.5))}),
        Case("1", "", Request("b", {"team": OTHER_TEAM}), {"team": Gold(0)}),
        Case("2", "", Request("c", {"angry": ANGRY, "team": TEAM}), {"angry": Gold(1)}),
        Case("3", "", Request("d", {"team": TEAM}), {"team": Gold(1)}),
    ]
    by_case = {
        "2": {"angry": np.array([0.25, 0.75]), "team": np.array([0.5, 0.25, 0.25])},
        "0": {"team": np.array([1.0, 0, 0]), "angry": "too long."},
    }
    decisions = [
        Decision(0, "team", TEAM, Scores(np.log([1, 2.0**-52, 2.0**-52])), cases[0].gold["team"]),
        Decision(0, "angry", ANGRY, "too long."),
        Decision(1, "team", OTHER_TEAM, "there is no prediction.", Gold(0)),
        Decision(2, "angry", ANGRY, Scores(np.log([0.25, 0.75])), Gold(1)),
        Decision(2, "team", TEAM, Scores(np.log([0.5, 0.25, 0.25]))),
        Decision(3, "team", TEAM, "there is no prediction.", Gold(1)),
    ]
    found = imported_blocks(Predictions("theirs", by_case, ()), cases)
    for block, plain in zip(found, make_blocks(decisions), strict=True):
        assert (block.name, block.question, block.errors) == (plain.name, plain.question, plain.errors)
        np.testing.assert_allclose(block.scores.logits, plain.scores.logits)
        for column in ("case", "gold", "soft", "gold_score", "failed", "unfamiliar", "escalated"):
            np.testing.assert_equal(getattr(block, column), getattr(plain, column))
