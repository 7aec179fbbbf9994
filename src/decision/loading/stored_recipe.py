"""Finding the state recipe that comes with a model, before its data is read and without touching its weights."""

from contextlib import suppress
from dataclasses import replace

from decision.core.calibration import Calibration
from decision.datasets.recipe import StoredRecipe
from decision.loading.adapter_folder import TRAINING_FILE, Training
from decision.loading.calibrations import CalibrationFile, calibrations_in
from decision.loading.cascade import member_options
from decision.loading.export_folder import read_export
from decision.loading.options import ModelOptions
from decision.support.errors import InputError
from decision.support.paths import user_path
from decision.support.storage import read_stored


def recipe_to_answer_by(options: ModelOptions) -> StoredRecipe | None:
    """The calibration's, the adapter's, or a cascade's second model's. Thresholds refuse other columns."""
    found = _of_calibration(options) or _of_adapter(options) or _of_second(options)
    return replace(found, other_columns="refuse") if found and options.max_error is not None else found


def recipe_to_calibrate_by(options: ModelOptions) -> StoredRecipe | None:
    """An adapter's binds, since other columns would hide its training rows. An earlier calibration's does not."""
    found = _of_adapter(options)
    return replace(found, other_columns="refuse") if found else recipe_to_prefer(options)


def recipe_to_prefer(options: ModelOptions) -> StoredRecipe | None:
    """Only a default, for work whose result has a recipe of its own: that of the columns that were read."""
    found = recipe_to_answer_by(options)
    return replace(found, other_columns="allow") if found else None


def _of_second(options: ModelOptions) -> StoredRecipe | None:
    with suppress(InputError):  # Bad options are reported when the model is planned.
        return recipe_to_answer_by(member_options(options)[1]) if options.cascade_to else None
    return None


def _of_calibration(options: ModelOptions) -> StoredRecipe | None:
    with suppress(InputError):  # A bad file is reported when the model is planned.
        file = CalibrationFile.find(options, calibrations_in(user_path(options.model)) if options.model else ())
        if file and isinstance(file.stored, Calibration) and file.stored.state_recipe:
            return StoredRecipe(
                file.stored.state_recipe, str(file.path), "refuse" if file.stored.option_thresholds else "warn"
            )
    return None


def _of_adapter(options: ModelOptions) -> StoredRecipe | None:
    folder = options.adapter or options.model
    with suppress(InputError):  # Most folders have no such file.
        if options.exported and (recipe := read_export(user_path(options.name)).state_recipe):
            return StoredRecipe(recipe, options.name, "warn")
        if folder and (recipe := read_stored(user_path(folder) / TRAINING_FILE, Training).state_recipe):
            return StoredRecipe(recipe, folder, "warn")
    return None
