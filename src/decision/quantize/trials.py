"""One precision's turn in a study: load the model, answer, measure, and let it go."""

from collections.abc import Sequence
from dataclasses import dataclass

from decision.backends.local import LocalBackend
from decision.backends.pytorch.fast.engine import FastEngine
from decision.backends.readouts import ReadoutEngine
from decision.core.decider import Decider
from decision.core.provenance import Provenance
from decision.core.seams import Scored
from decision.datasets.cases import Case
from decision.evaluate.job import assemble_run, decisions_of, evaluate_cases, planned_run, spread
from decision.evaluate.selection import Selection
from decision.quantize.memory import PeakMemory
from decision.quantize.sides import Side
from decision.runs.blocks import make_blocks
from decision.runs.run import Run, RunInfo
from decision.scorers.adapted import AdaptedScorer
from decision.scorers.letters import LetterScorer
from decision.support.errors import InputError
from decision.support.progress import Report

_FEWEST_ALONE, _MOST_ALONE = 8, 32


@dataclass(frozen=True)
class Trial:
    run: Run
    alone: Run  # A sample, one request at a time.
    together: Run  # The same sample, in one batch.
    in_force: RunInfo  # With the temperatures and thresholds for all the data.
    own: RunInfo  # With the checkpoint's own temperatures alone.
    peak_bytes: int


def run_trial(side: Side, selection: Selection, report: Report, *, baseline: Run | None = None) -> Trial:
    """With a ``baseline``, which must be this model's, only the sample is answered."""
    cases, source, sample = selection.cases, selection.source, sample_of(selection)
    total = 2 * len(sample) + (0 if baseline else len(cases))

    def after(earlier: int) -> Report:
        return lambda done, _: report(earlier + done, total)

    with PeakMemory(side.placement.device) as peak, side.model.load() as decider:
        provenance = decider.scorer.provenance
        if baseline:
            _require_fit(baseline.info.provenance, provenance)
        alone = answer_alone(decider, selection, after(0))  # It also warms the model up.
        _forget_prefixes(decider)
        together = _answer_together(decider, sample, alone)
        _forget_prefixes(decider)
        keep_text = selection.keep_text
        run = baseline or evaluate_cases(decider, cases, source, keep_text=keep_text, report=after(2 * len(sample)))
        in_force = planned_run(cases, source, provenance, decider.temperatures, decider.calibration)
        own = planned_run(cases, source, provenance, decider.scorer.info.temperatures, None)
    return Trial(run, alone, together, in_force, own, peak.bytes)


def _require_fit(baseline: Provenance, base: Provenance) -> None:
    if baseline.precision and baseline.precision != base.precision:
        raise InputError(f"--baseline ran in {baseline.precision}. Pass --precision {baseline.precision}.")
    baseline.require_same(base, "--baseline", "Leave it out, or name this model's run.")


def sample_of(selection: Selection) -> Sequence[Case]:
    cases = selection.cases
    return [cases[index] for index in spread(len(cases), min(_MOST_ALONE, max(_FEWEST_ALONE, len(cases) // 16)))]


def answer_alone(decider: Decider, selection: Selection, report: Report) -> Run:
    sample = sample_of(selection)
    return evaluate_cases(decider, sample, selection.source, timed=len(sample), report=report)


def _answer_together(decider: Decider, sample: Sequence[Case], alone: Run) -> Run:
    """In one batch. An evaluation sizes its own by the model's speed, and a slow model's would hold one request."""
    decisions = []
    for index, (case, result) in enumerate(zip(sample, decider.score([case.request for case in sample]), strict=True)):
        scores = result.scores if isinstance(result, Scored) else dict.fromkeys(case.request.questions, str(result))
        decisions += decisions_of(index, case, scores)
    return assemble_run(alone.info, alone.cases, make_blocks(decisions), None)


def _forget_prefixes(decider: Decider) -> None:
    """Or the next answers would reuse the sample's work, and be alike and quick for that reason."""
    scorer = decider.scorer.base if isinstance(decider.scorer, AdaptedScorer) else decider.scorer
    backend = scorer.backend if isinstance(scorer, LetterScorer) else None
    engine = backend.engine if isinstance(backend, LocalBackend) else None
    if isinstance(backbone := engine.backbone if isinstance(engine, ReadoutEngine) else engine, FastEngine):
        backbone.trees.clear()
