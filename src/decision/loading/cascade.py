"""Sharing the options of a cascade between its two models."""

import logging
from dataclasses import replace
from typing import Any

from decision.loading.engines.plan import engine_for
from decision.loading.options import ANSWER_OPTIONS, REMOTE_OPTIONS, ModelOptions, read_options
from decision.support.errors import InputError, located
from decision.support.paths import user_path

logger = logging.getLogger(__name__)

_SHARED_OPTIONS = ("deterministic", "allow_slow")
_NOT_FOR_THE_SECOND = ("cascade_to", "cascade_below", *ANSWER_OPTIONS)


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
    if options.max_spend and engine_for(second).reports_cost:  # The limit is on the two together.
        both = engine_for(first).reports_cost
        share = options.max_spend / 2 if both else options.max_spend
        return replace(first, max_spend=share if both else None), replace(second, max_spend=share)
    return first, second


def first_alone(options: ModelOptions) -> ModelOptions:
    """For work on one model's weights, where the settings name a cascade."""
    if options.cascade_to is None:
        return options
    logger.info("This applies to the first model alone, without --cascade-to.")
    return member_options(options)[0]
