"""What a Decider from ``load`` knows of where it came from, so that it can be a function's ``model``."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from decision.loading.adapter_folder import TRAINING_FILE
from decision.loading.options import ANSWER_OPTIONS, EXPORT_FILE, ModelOptions
from decision.support.errors import InputError, quote
from decision.support.paths import user_path

_OPEN = (*ANSWER_OPTIONS, "calibration", "force_calibration")  # These change no weight and no score.


@dataclass(frozen=True)
class Loaded:
    options: ModelOptions
    places: Mapping[str, object]  # By each name in the options: where it led, and the time of what describes it.

    @classmethod
    def now(cls, options: ModelOptions) -> Self:
        names = (options.model, options.adapter, options.cascade_to, options.calibration)
        return cls(options, {name: _place(name) for name in names if name})

    def keywords(self, given: Mapping[str, Any], *, answering: bool) -> dict[str, Any]:
        """The options that it was loaded with, under those that are ``given`` beside it.

        Its questions, its state recipe and its calibration will be read by name again, so the names must still hold.
        """
        for name, place in self.places.items():
            if _place(name) != place:
                raise InputError(f"{name} has moved or was trained again since it was loaded. Load it again.")
        own = {name: value for name, value in vars(self.options).items() if answering or name not in ANSWER_OPTIONS}
        given = {name: value for name, value in given.items() if name != "model" and value is not None}
        if fixed := [name for name, value in given.items() if name not in _OPEN and value != own[name]]:
            raise InputError(f"{quote(fixed[0])} cannot change once a model is loaded. Pass it to load().")
        return own | given


def _place(name: str) -> object:
    path = user_path(name)
    if not os.path.exists(path):  # noqa: PTH110 (A hub id may be too long for a path.)
        return None
    files = (path / each for each in (TRAINING_FILE, EXPORT_FILE, "config.json"))
    return path.resolve(), [file.stat().st_mtime_ns for file in files if file.is_file()]
