"""Running the checks that apply to a model."""

from collections.abc import Iterator
from contextlib import closing

from decision.core.seams import Scorer
from decision.diagnose.checks.behaviour import behaviour_checks, calibration_check
from decision.diagnose.checks.local import files_check, torch_checks
from decision.diagnose.checks.results import Check, ModelCheck, failure
from decision.loading.load import build_decider
from decision.loading.mlx import runs_in_mlx
from decision.loading.options import ModelOptions
from decision.loading.recognise import MissingModelError, UnsupportedModelError
from decision.loading.scorers import local_scorer, open_local, open_scorer
from decision.support.errors import DecisionError
from decision.support.progress import Report


def check_model(options: ModelOptions, report: Report) -> ModelCheck:
    """A fault of the model is a failed check. A name that leads to no model is raised, as any bad input is."""
    if options.gguf and not options.gguf.is_file():
        raise MissingModelError(f"{options.model}: no such file.")
    local = not options.served and options.cascade_to is None
    checks: list[Check] = []
    try:
        for check in _local_checks(options) if local else _served_checks(options):
            checks.append(check)
            report(len(checks), None)
    except MissingModelError:
        raise
    except UnsupportedModelError as error:
        checks.append(failure("config", error))
    except DecisionError as error:
        checks.append(failure("files" if local and not checks else "engine", error))
    return ModelCheck(options.name, tuple(checks))


def _local_checks(options: ModelOptions) -> Iterator[Check]:
    checkpoint = open_local(options)
    yield files_check(checkpoint)
    if not runs_in_mlx(checkpoint, options):
        yield from torch_checks(checkpoint, options)
        return
    with closing(local_scorer(checkpoint, options)) as scorer:
        yield from _engine_checks(scorer)
        yield calibration_check(scorer, options, checkpoint.folder)


def _served_checks(options: ModelOptions) -> Iterator[Check]:
    if options.cascade_to is not None:
        # A cascade's threshold applies after its first model's calibration, so loading it is that file's check.
        with build_decider(options) as decider:
            yield from _engine_checks(decider.scorer)
        return
    scorer, folder = open_scorer(options, retry=True)
    with closing(scorer):
        yield from _engine_checks(scorer)
        yield calibration_check(scorer, options, folder)


def _engine_checks(scorer: Scorer) -> Iterator[Check]:
    runtime = scorer.runtime()
    yield Check("engine", "pass", ", ".join(filter(None, (runtime.backend, runtime.device, runtime.precision))))
    yield from behaviour_checks(scorer)
