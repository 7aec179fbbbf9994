"""The folder that a training writes: what it may replace there, and what it clears away."""

import logging
import shutil
from pathlib import Path

from decision.loading.adapter_folder import ENCODER_FOLDER, TRAINING_FILE, TUNED_MARK
from decision.loading.calibrations import FILE_NAME as CALIBRATION_FILE
from decision.runs.folder import REPORT_FILES, is_run, require_free
from decision.support.errors import InputError
from decision.support.storage import read_object, require_room
from decision.train.settings import CHECKPOINT_FILE, HOLDOUT_FOLDER, TrainingSettings

logger = logging.getLogger(__name__)


def require_usable(out: Path, settings: TrainingSettings) -> None:
    """Refuse a place that holds anything but an earlier training, and without ``overwrite`` that too."""
    unfinished, finished = (out / CHECKPOINT_FILE).is_file(), (out / TRAINING_FILE).is_file()
    if finished:
        own = {"format", "method", "trained_on"} <= read_object(out / TRAINING_FILE).keys()
    else:
        own = not out.exists() or (out.is_dir() and all(_is_unfinished_work(path) for path in out.iterdir()))
    if not own:
        raise InputError(f"{out}: exists and is not a training, so it was left alone. Name a new or empty folder.")
    if settings.method == "finetune" and (out / ENCODER_FOLDER).exists() and not holds_own_encoder(out):
        raise InputError(f"{out / ENCODER_FOLDER}: no training wrote it, so it was left alone. Name another folder.")
    require_free(out / HOLDOUT_FOLDER)
    if (unfinished or finished) and not (settings.overwrite or (unfinished and settings.takes_steps)):
        held = "an unfinished training, which its own command resumes" if unfinished else "an adapter"
        raise InputError(f"{out} holds {held}. Name another folder, or pass --overwrite to replace it.")
    require_room(out)


def holds_own_encoder(out: Path) -> bool:
    """Whether a fine-tuning wrote the encoder there."""
    return (out / ENCODER_FOLDER / TUNED_MARK).is_file()


def drop_old_results(out: Path, method: str) -> None:
    """They belong to the training that has just been replaced."""
    if is_run(out / HOLDOUT_FOLDER):
        shutil.rmtree(out / HOLDOUT_FOLDER)
    if method != "finetune" and holds_own_encoder(out):
        shutil.rmtree(out / ENCODER_FOLDER)
    for name in REPORT_FILES:
        (out / name).unlink(missing_ok=True)
    if (calibration := out / CALIBRATION_FILE).is_file():
        kept = calibration.replace(calibration.with_suffix(".earlier.json"))
        logger.warning("%s was for the earlier adapter, and is now %s. Calibrate again.", calibration, kept.name)


def _is_unfinished_work(path: Path) -> bool:
    is_encoder = path.name == ENCODER_FOLDER and holds_own_encoder(path.parent)
    return CHECKPOINT_FILE in path.name or path.name.startswith(".") or is_encoder
