"""Running the checks that apply to a model."""

from collections.abc import Iterator
from dataclasses import replace

from decision.core.errors import DecisionError
from decision.core.paths import user_path
from decision.evaluate.checks.behaviour import behaviour_checks, calibration_check
from decision.evaluate.checks.local import local_checks
from decision.evaluate.checks.results import Check, ModelCheck, failure
from decision.evaluate.job import Report
from decision.loading.load import build_decider, runs_in_torch
from decision.loading.options import STARTER_MODEL, ModelOptions


def check_model(options: ModelOptions, report: Report) -> ModelCheck:
    checks = []
    for check in local_checks(options) if runs_in_torch(options) else _other_checks(options):
        checks.append(check)
        report(len(checks), None)
    return ModelCheck(STARTER_MODEL if options.model is None else options.model, tuple(checks))


def _other_checks(options: ModelOptions) -> Iterator[Check]:
    try:
        # A cascade's threshold applies after its first model's calibration, so loading it is that file's check.
        with build_decider(options if options.cascade_to else replace(options, calibration="none")) as decider:
            runtime = decider.scorer.runtime()
            yield Check("engine", "pass", ", ".join(filter(None, (runtime.backend, runtime.device, runtime.precision))))
            yield from behaviour_checks(decider.scorer)
            if not options.cascade_to:
                yield calibration_check(decider.scorer, options, user_path(options.model or ""))
    except DecisionError as error:
        yield failure("engine", error)
