"""Finding the calibration that applies to a model."""

import logging
from pathlib import Path

from decision.core.calibration import Calibration
from decision.core.decider import Decider
from decision.core.provenance import Provenance
from decision.core.seams import Scorer
from decision.loading.adapter_folder import TRAINING_FILE, open_adapter
from decision.loading.foreign_calibrations import recognise
from decision.loading.options import ModelOptions
from decision.loading.recognise import BASAL_CONFIG
from decision.support.errors import InputError, located
from decision.support.paths import user_path
from decision.support.shell import shell_word
from decision.support.storage import check_format, read_object, validate

logger = logging.getLogger(__name__)

FILE_NAME = "calibration.json"
PUBLISHED_NAME = "CALIBRATION.json"  # basal's. Where case is ignored the two are one file, and its content tells whose.

_REMEDY = "Calibrate again, or pass --calibration none or --force-calibration."


def calibration_path(options: ModelOptions, folder: Path | None) -> Path | None:
    """Ours comes before the publisher's. For a server or a GGUF file, ours would be another engine's."""
    if options.calibration is not None:
        return None if options.calibration == "none" else user_path(options.calibration)
    if options.adapter is not None:  # The file in the model's folder was fitted without it.
        folder = user_path(options.adapter)
    elif options.served:
        folder = options.gguf.parent if options.gguf else folder
        is_basal = folder and all((folder / name).is_file() for name in (BASAL_CONFIG, PUBLISHED_NAME))
        return folder / PUBLISHED_NAME if folder and is_basal else None
    return next((folder / name for name in (FILE_NAME, PUBLISHED_NAME) if folder and (folder / name).is_file()), None)


def require_thresholds(options: ModelOptions, folder: Path) -> None:
    """What can be said against ``--max-error`` before the weights load."""
    if options.max_error is None:
        return
    if (path := calibration_path(options, folder)) is None:
        if options.adapter is not None:
            open_adapter(options.adapter)  # A mistyped folder is the likelier fault.
        raise InputError(
            "--max-error needs a calibration, and this model has none. Pass --calibration FILE, or the --adapter "
            "whose folder holds one. `decision calibrate` makes them."
        )
    stored = read_object(path, strict=False)
    with located(str(path)):
        if not recognise(stored):
            check_format(stored.get("format"))
            validate(Calibration, stored).automation(options.max_error)


def calibrated_decider(scorer: Scorer, options: ModelOptions, folder: Path | None) -> Decider:
    """A Decider with the calibration that the options name or the model's folder holds, if that fits the scorer."""
    path = calibration_path(options, folder)
    if path is None:
        return Decider(scorer, max_error=options.max_error)
    calibration = calibration_for(path, scorer.provenance, force=options.force_calibration)
    if options.calibration is None:
        logger.info("Using %s.", path)
    with located(str(path)):
        return Decider(scorer, calibration, options.max_error)


def calibration_for(path: Path, provenance: Provenance, *, force: bool) -> Calibration:
    """Read our file, ruling's or basal's. One made for other scores is refused, or with ``force`` only flagged."""
    stored = read_object(path, strict=False)  # basal's statistics may hold NaN. The schemas refuse it where it counts.
    with located(str(path)):
        if foreign := recognise(stored):
            provenance = provenance.model_copy(update={"verified": False})  # Such a file has no hashes to go by.
            calibration = foreign.to_calibration(provenance, force=force)
            for caveat in foreign.caveats(provenance):
                logger.warning("%s: %s", path, caveat)
        else:
            check_format(stored.get("format"))
            calibration = validate(Calibration, stored)
    try:
        calibration.provenance.require_same(
            provenance, str(path), "" if force else _remedy(path, calibration, provenance)
        )
    except InputError as error:
        if not force:
            raise
        logger.warning("%sIts temperatures and thresholds may not hold.", error)
    return calibration


def _remedy(path: Path, calibration: Calibration, now: Provenance) -> str:
    if calibration.provenance.adapter and not now.adapter:
        beside = shell_word(str(path.parent)) if (path.parent / TRAINING_FILE).is_file() else "DIR"
        return f"Add --adapter {beside}, since it was fitted with one."
    return _REMEDY
