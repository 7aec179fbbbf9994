"""Running the checks that apply to a model."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from decision.core.seams import Scorer
from decision.diagnose.checks.behaviour import behaviour_checks, calibration_check
from decision.diagnose.checks.encoders import engine_check, own_questions_check
from decision.diagnose.checks.local import files_check, torch_checks
from decision.diagnose.checks.results import Check, ModelCheck, failure
from decision.loading.checkpoints.folder import family_of, open_checkpoint
from decision.loading.engines import local
from decision.loading.engines.local import runs_in_mlx
from decision.loading.options import ModelOptions
from decision.loading.plan import plan
from decision.loading.trained import as_base_and_adapter
from decision.scorers.exported import ExportedScorer
from decision.support.errors import DecisionError, MissingModelError
from decision.support.progress import Report


def check_model(options: ModelOptions, report: Report) -> ModelCheck:
    """A fault of the model is a failed check. A name that leads to no model is raised, as any bad input is."""
    if options.gguf and not options.gguf.is_file():
        raise MissingModelError(f"{options.model}: no such file.")
    is_local = not (options.served or options.exported) and options.cascade_to is None
    checks: list[Check] = []
    try:
        for check in _local_checks(options) if is_local else _scorer_checks(options):
            checks.append(check)
            report(len(checks), None)
    except MissingModelError:
        raise
    except DecisionError as error:
        checks.append(failure("files" if is_local and not checks else "engine", error))
    return ModelCheck(options.model or options.adapter or options.name, tuple(checks))


def _local_checks(options: ModelOptions) -> Iterator[Check]:
    local.Plan.refuse_other_options(options)
    options = as_base_and_adapter(options)
    checkpoint = open_checkpoint(options)
    yield files_check(checkpoint)
    in_mlx = family_of(checkpoint).reads_letters and runs_in_mlx(checkpoint, options)
    yield from _scorer_checks(options) if in_mlx else torch_checks(checkpoint, options)


def _scorer_checks(options: ModelOptions) -> Iterator[Check]:
    if options.cascade_to is not None:
        # A cascade's threshold applies after its first model's calibration, so loading it is that file's check.
        with plan(options).load() as decider:
            yield from _engine_checks(decider.scorer)
        return
    planned = plan(replace(options, calibration="none")).scorer  # A faulty calibration is a check of its own.
    with closing(planned.open()) as scorer:
        yield from _engine_checks(scorer)
        yield calibration_check(scorer, options, planned.calibrations)


def _engine_checks(scorer: Scorer) -> Iterator[Check]:
    if isinstance(scorer, ExportedScorer):
        yield from (engine_check(scorer), own_questions_check(scorer))
        return
    runtime = scorer.info.runtime
    yield Check("engine", "pass", ", ".join(filter(None, (runtime.backend, runtime.device, runtime.precision))))
    yield from behaviour_checks(scorer)
