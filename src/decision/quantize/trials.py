"""One precision's turn in a study: load the model, answer, measure, and let it go."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from decision.backends.checkpoint import Checkpoint
from decision.backends.local import LocalBackend
from decision.backends.pytorch.build import EnginePlan, plan_engine
from decision.backends.pytorch.fast.engine import FastEngine
from decision.backends.pytorch.quantized.recipes import RECIPES, Recipe, saved_recipe
from decision.core.decider import Decider
from decision.core.provenance import Provenance
from decision.core.seams import Scored
from decision.datasets.cases import Case
from decision.evaluate.job import assemble_run, decisions_of, evaluate_cases, planned_run, spread
from decision.evaluate.selection import Selection
from decision.loading.adapters import merged_checkpoint
from decision.loading.encoder import prepare_encoder
from decision.loading.folder import open_checkpoint
from decision.loading.load import build_decider
from decision.loading.options import ModelOptions
from decision.loading.scorers import runs_in_torch
from decision.quantize.memory import PeakMemory
from decision.runs.run import Run, RunInfo
from decision.scorers.adapted import AdaptedScorer
from decision.scorers.letters import LetterScorer
from decision.support.errors import InputError
from decision.support.progress import Report

_FEWEST_ALONE, _MOST_ALONE = 8, 32


@dataclass(frozen=True)
class Side:
    """The model in one precision."""

    options: ModelOptions
    plan: EnginePlan


@dataclass(frozen=True)
class Trial:
    run: Run
    alone: Run  # A sample, one request at a time.
    together: Run  # The same sample, in one batch.
    in_force: RunInfo  # With the temperatures and thresholds for all the data.
    own: RunInfo  # With the checkpoint's own temperatures alone.
    peak_bytes: int


def plan_sides(options: ModelOptions, recipe: Recipe) -> tuple[Side, Side]:
    """The base and the quantised model, on the same device and engine, so that only the recipe differs."""
    wanted = replace(options, precision=recipe.name, calibration="none")
    if not runs_in_torch(wanted):
        raise InputError("only a folder or hub model that PyTorch runs can be quantised here. Name one of those.")
    checkpoint = merged_checkpoint(open_checkpoint(options), options)
    if saved := saved_recipe(checkpoint):
        raise InputError(f"{checkpoint.name} is already quantised as {saved.name}. Name the original model.")
    plan = _plan(checkpoint, wanted)
    backend = options.backend if checkpoint.encoder else "fast" if plan.fast else "reference"
    quantized = replace(wanted, model=checkpoint.name, backend=backend, device=str(plan.placement.device))
    precision = "auto" if options.precision in RECIPES else options.precision  # As decision.toml may have it.
    base = replace(quantized, precision=precision, calibration=options.calibration or "none")
    return Side(base, _plan(checkpoint, base)), Side(quantized, plan)


def _plan(checkpoint: Checkpoint, options: ModelOptions) -> EnginePlan:
    if checkpoint.encoder:
        return prepare_encoder(checkpoint, options).plan(options)
    return plan_engine(checkpoint, checkpoint.parsed_config(), options.backend, options.device, options.precision)


def run_trial(side: Side, selection: Selection, report: Report, *, baseline: Run | None = None) -> Trial:
    """With a ``baseline``, which must be this model's, only the sample is answered."""
    cases, source, sample = selection.cases, selection.source, sample_of(selection)
    total = 2 * len(sample) + (0 if baseline else len(cases))
    with PeakMemory(side.plan.placement.device) as peak, build_decider(side.options) as decider:
        provenance = decider.scorer.provenance
        if baseline:
            _require_fit(baseline.info.provenance, provenance)
        alone = answer_alone(decider, selection, lambda done, _: report(done, total))  # It also warms the model up.
        _forget_prefixes(decider)
        together = _answer_together(decider, sample, alone)
        _forget_prefixes(decider)
        run = baseline or evaluate_cases(
            decider,
            cases,
            source,
            keep_text=selection.keep_text,
            report=lambda done, _: report(2 * len(sample) + done, total),
        )
        in_force = planned_run(cases, source, provenance, decider.temperatures, decider.calibration)
        own = planned_run(cases, source, provenance, decider.scorer.temperatures, None)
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
        decisions.append(decisions_of(index, case, scores))
    return assemble_run(alone.info, alone.cases, decisions, None)


def _forget_prefixes(decider: Decider) -> None:
    """Or the next answers would reuse the sample's work, and be alike and quick for that reason."""
    scorer = decider.scorer.base if isinstance(decider.scorer, AdaptedScorer) else decider.scorer
    backend = scorer.backend if isinstance(scorer, LetterScorer) else None
    if isinstance(backend, LocalBackend) and isinstance(backend.engine, FastEngine):
        backend.engine.trees.clear()
