"""A trained folder as a model: the base that it names, and the questions that it holds."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from decision.core.questions import Question
from decision.loading.adapter_folder import ENCODER_FOLDER, TRAINING_FILE, TUNED_MARK, Base, Training, is_trained
from decision.loading.checkpoints.files import with_weights
from decision.loading.checkpoints.hashes import files_hash
from decision.loading.export_folder import read_export
from decision.loading.options import ModelOptions
from decision.support.errors import DecisionError, InputError, MissingModelError
from decision.support.paths import user_path
from decision.support.shell import shell_word
from decision.support.storage import read_stored

# Each option's default, and then any values that differ from it only in rounding.
_READING = {"prompt": ("auto",), "precision": ("auto", "float32", "bf16"), "rotations": (1,), "prior_debias": (False,)}


def trained_folder(options: ModelOptions) -> str | None:
    """The trained folder that ``--adapter`` or else ``--model`` names."""
    return next((name for name in (options.adapter, options.model) if name and is_trained(user_path(name))), None)


def stored_questions(options: ModelOptions) -> dict[str, Question]:
    """A trained or exported folder's, which a request that names none is asked. A cascade's first model wins."""
    for each in (options, ModelOptions(model=options.cascade_to)):
        if each.exported:
            return read_export(user_path(each.name)).asked
        if name := trained_folder(each):
            return _training(name).asked
    return {}


def as_base_and_adapter(options: ModelOptions) -> ModelOptions:
    """With a trained folder as ``adapter``, and as ``model`` the base that it names. Other options stay as they are."""
    name = options.adapter if options.model is None or _is_tuned_from(options) else options.model
    if not (name and is_trained(user_path(name))):
        return options
    if options.adapter and user_path(options.adapter).resolve() != user_path(name).resolve():
        raise InputError(f"{name} is a trained folder, which takes no other adapter. Leave out --adapter, or --model.")
    training = _training(name)
    unset = {option for option, defaults in _READING.items() if getattr(options, option) == defaults[0]}
    reading = {option: value for option, value in stored_reading(name).items() if option in unset}
    options = replace(options, adapter=name, **reading)
    if training.method == "finetune":
        return replace(options, model=str(user_path(name).resolve() / ENCODER_FOLDER), revision=None)
    return _on_base(options, name, training)


def as_untrained(options: ModelOptions) -> ModelOptions:
    """The model that a training starts from: never one that has learned rows, which the new folder would not list."""
    if options.model and _is_tuned(options.model) and is_trained(around := user_path(options.model).resolve().parent):
        options = replace(options, model=str(around))
    found = as_base_and_adapter(options)
    if found.adapter and _is_tuned(found.name):
        found = _on_base(replace(found, revision=options.revision), found.adapter, _training(found.adapter))
    return replace(found, adapter=None, calibration="none")


def base_record(options: ModelOptions, commit: str | None, out: Path) -> Base:
    """What a folder at ``out`` stores of the model that ``options`` name. ``commit`` is None for a local one."""
    places = []
    if commit is None:
        place = user_path(options.name).resolve()
        with suppress(ValueError):  # Windows has no path from one drive to another.
            places.append(Path(os.path.relpath(place, out.resolve())).as_posix())
        places.append(place.as_posix())
    return Base(model=options.name, revision=commit, places=tuple(places), **reading_of(options))


def reading_of(options: ModelOptions) -> dict[str, Any]:
    """Those of the options that heads and calibrations are bound to, where they are not the defaults."""
    return {name: value for name, defaults in _READING.items() if (value := getattr(options, name)) not in defaults}


def stored_reading(name: str) -> dict[str, Any]:
    """``reading_of`` the options that the folder was trained with."""
    base = _training(name).base
    return base.model_dump(include=set(_READING), exclude_none=True) if base else {}


def _training(name: str) -> Training:
    return read_stored(user_path(name) / TRAINING_FILE, Training)


def _is_tuned(name: str) -> bool:
    return os.path.isfile(user_path(name) / TUNED_MARK)  # noqa: PTH113 (A hub id may be too long for a path.)


def _is_tuned_from(options: ModelOptions) -> bool:
    """Whether ``adapter`` is a fine-tuned folder and ``model`` what it started from, which it then stands in for."""
    if not (options.adapter and _is_tuned(f"{options.adapter}/{ENCODER_FOLDER}")):
        return False
    base, place = _training(options.adapter).base, user_path(options.name).resolve()
    return base is not None and (options.model == base.model or place.as_posix() in base.places)


def _on_base(options: ModelOptions, name: str, training: Training) -> ModelOptions:
    base = training.base or Base(model=training.provenance.model, revision=training.provenance.commit)
    model = base.model if base.revision else _local_base(name, base, training.provenance.weights)
    return replace(options, model=model, revision=options.revision or base.revision)


def _local_base(name: str, base: Base, weights: str | None) -> str:
    """The trained folder may have moved with its base or without it, so both places are tried."""
    folder, named = user_path(name).resolve(), user_path(base.model)
    places = [named, *(Path(os.path.normpath(folder / place)) for place in base.places), folder.parent / named.name]
    found = list({place.resolve(): place for place in reversed(places) if place.is_dir()}.values())[::-1]
    if not found:
        remedy = f"Put it beside {name}, or pass --model ITS_PLACE --adapter {shell_word(name)}"
        raise MissingModelError(f"{name} was trained on the folder {base.model}, which is no longer there. {remedy}")
    return str(next((place for place in found if len(found) > 1 and _weights_hash(place) == weights), found[0]))


def _weights_hash(folder: Path) -> str | None:
    from decision.loading.checkpoints.folder import find_checkpoint  # Every family, which an export never needs.

    try:
        return files_hash(with_weights(find_checkpoint(str(folder), ModelOptions())).weight_files)
    except DecisionError:
        return None
