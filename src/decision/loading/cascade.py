"""Joining two models' Deciders into a cascade's."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from decision.core.calibration import read_calibration
from decision.core.decider import Decider
from decision.core.provenance import CascadeStep
from decision.loading.calibrations import calibrated_decider, calibration_path
from decision.loading.option_files import read_options
from decision.loading.options import CASCADE_BELOW, REMOTE_OPTIONS, ModelOptions
from decision.scorers.cascade import CascadeScorer, Member
from decision.support.errors import InputError, located
from decision.support.paths import user_path
from decision.support.storage import read_object

logger = logging.getLogger(__name__)

_SHARED_OPTIONS = ("deterministic", "allow_slow")
_NOT_FOR_THE_SECOND = ("cascade_to", "cascade_below", "max_error")


def member_options(options: ModelOptions) -> tuple[ModelOptions, ModelOptions]:
    """Each model's own options. Those for a server go to the first model on one, and to a second of its engine."""
    name = options.cascade_to or ""
    own: dict[str, Any] = {"model": name}
    if from_file := name.lower().endswith(".toml"):
        own = read_options(user_path(name))
        with located(name):
            if "model" not in own:
                raise InputError('names no model. Add a line: model = "NAME"')
            ModelOptions(**own).refuse(_NOT_FOR_THE_SECOND, "a cascade's second model")
    second = ModelOptions(**own)
    one_engine = options.remote and second.remote and options.remote[0] == second.remote[0] and not from_file
    keys = (*_SHARED_OPTIONS, *(REMOTE_OPTIONS if one_engine or not options.remote else ()))
    second = replace(second, **{key: value for key in keys if (value := getattr(options, key))})
    if not (second.served or "device" in own):
        second = replace(second, device=options.device)
    dropped: dict[str, Any] = dict.fromkeys((*_NOT_FOR_THE_SECOND, *(() if options.remote else REMOTE_OPTIONS)))
    first = replace(options, **dropped)
    if options.max_spend and _charges(second):  # The limit is on the two together.
        share = options.max_spend / 2 if _charges(first) else options.max_spend
        return replace(first, max_spend=share if _charges(first) else None), replace(second, max_spend=share)
    return first, second


def _charges(options: ModelOptions) -> bool:
    return options.remote is not None and options.remote[0] == "openrouter"  # The only host that reports its cost.


def cascade_decider(options: ModelOptions, build: Callable[[ModelOptions], Decider]) -> Decider:
    """``--calibration`` is the first model's, or else one that was fitted on a run of the whole cascade."""
    first_options, second_options = member_options(options)
    fitted = _calibrated_step(calibration_path(options, None))
    if options.max_error is not None and fitted is None:
        raise InputError(
            "--max-error needs a calibration of the whole cascade, because one model's thresholds do not hold on the "
            "questions that a cascade leaves it. Run decision eval with --cascade-to, and calibrate that run."
        )
    below = options.cascade_below or (fitted.below if fitted else CASCADE_BELOW)
    with ExitStack() as opened:
        first = opened.enter_context(build(replace(first_options, calibration="none") if fitted else first_options))
        with located("--cascade-to"):
            second = opened.enter_context(build(second_options))
        scorer = CascadeScorer(
            Member(first.scorer, fitted.first_temperatures if fitted else first.temperatures, _fitted_on(first)),
            Member(second.scorer, second.temperatures, _fitted_on(second)),
            below,
        )
        decider = calibrated_decider(scorer, options, None) if fitted else Decider(scorer)
        opened.pop_all()
    logger.info("Answers with a probability below %g go on to %s.", below, second.model)
    return decider


def _fitted_on(member: Decider) -> tuple[str, ...]:
    return member.calibration.fitted_on if member.calibration else ()


def _calibrated_step(path: Path | None) -> CascadeStep | None:
    provenance = read_object(path, strict=False).get("provenance") if path else None
    if path and isinstance(provenance, dict) and provenance.get("cascade"):
        return read_calibration(path).provenance.cascade
    return None


def first_alone(options: ModelOptions) -> ModelOptions:
    """For work on one model's weights, where the settings name a cascade."""
    if options.cascade_to is None:
        return options
    logger.info("This applies to the first model alone, without --cascade-to.")
    return member_options(options)[0]
