"""What a run's act questions would have cost, by their labels."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from decision.analysis.automation import automated
from decision.analysis.outcomes import outcomes_of
from decision.analysis.wholes.rows import Figure, WholeRows, bounded_mean
from decision.core.compound.act import Act
from decision.core.scores import Floats, Indices, probabilities
from decision.runs.blocks import Block
from decision.runs.run import Run

ALWAYS_DEFERRING = "always_deferring"


@dataclass(frozen=True, eq=False)
class ActionRows(WholeRows):
    """A failed row is deferred, or where it cannot be, gets the dearest action."""

    type = "act"
    costs: Mapping[str, Floats]  # By figure: [rows]
    bounds: tuple[float, float]

    def figures(self, rows: Indices, level: float = 0.95) -> dict[str, Figure]:
        groups = self.group[rows]
        return {name: bounded_mean(own[rows], groups, level, *self._bounds(name)) for name, own in self.costs.items()}

    def _bounds(self, figure: str) -> tuple[float, float]:
        own = self.costs[figure]
        return (float(own.min()), float(own.max())) if figure == ALWAYS_DEFERRING else self.bounds


def cost_at(max_error: float | None) -> str:
    """The name of the mean cost under this error level."""
    return "mean_cost" if max_error is None else f"mean_cost_at_{max_error:g}"


def action_rows(run: Run) -> Iterator[ActionRows]:
    """Each row may have costs of its own."""
    for name in dict.fromkeys(name for name, whole, _ in run.wholes if isinstance(whole, Act)):
        blocks = (_acted_on(run, block) for block in run.blocks if block.name == name)
        if not (own := replace(run, blocks=tuple(filter(len, blocks)))).blocks:
            continue
        outcomes, thresholds = outcomes_of(own), run.info.thresholds
        acts = [act for case in outcomes.case.tolist() if isinstance(act := run.cases[case].wholes[name], Act)]
        by_action = [act.cost_table[:, gold] for act, gold in zip(acts, outcomes.gold.tolist(), strict=True)]
        p = (row for block in own.blocks for row in probabilities(block.scores, run.temperatures.of(block.question)))
        rows = list(zip(acts, by_action, p, strict=True))
        cheapest = np.array([costs[act.cheapest(its_p)] for act, costs, its_p in rows])
        deferred = np.array([costs.max() if act.deferring is None else costs[act.deferring] for act, costs, _ in rows])
        sure = {None: ~outcomes.failed} | {
            level: automated(own, outcomes, thresholds, level) & (not run.info.other_states)
            for level in sorted({each.max_error for each in thresholds})
        }
        # A question's own level wins, and at one that was not calibrated nothing is certified.
        has_own = np.array([act.max_error is not None for act in acts])
        by_own = np.array([act.max_error in sure and sure[act.max_error][at] for at, act in enumerate(acts)])
        costs = {cost_at(at): np.where(np.where(has_own, by_own, its), cheapest, deferred) for at, its in sure.items()}
        can_defer = all(act.deferring is not None for act in acts)
        yield ActionRows(
            name,
            outcomes.case,
            outcomes.group,
            outcomes.failed,
            [tuple(sorted(each.tolist())) for each in by_action],
            {**costs, ALWAYS_DEFERRING: deferred} if can_defer else {cost_at(None): costs[cost_at(None)]},
            (min(float(act.cost_table.min()) for act in acts), max(float(act.cost_table.max()) for act in acts)),
        )


def _acted_on(run: Run, block: Block) -> Block:
    """Its labelled rows that an act asked."""
    asked = [isinstance(run.cases[case].wholes.get(block.name), Act) for case in block.case.tolist()]
    return block.take(block.labelled & asked)
