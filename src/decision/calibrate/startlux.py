"""Writing fitted temperatures into a StartLux checkpoint's ``decision_config.json``, for its own runtime."""

import json
import logging
import shutil
from itertools import count
from pathlib import Path
from typing import Any

from decision.core.calibration import Calibration
from decision.loading.checkpoints.startlux import DECISION_CONFIG, is_foreign
from decision.support.errors import InputError
from decision.support.storage import read_object, write_text

logger = logging.getLogger(__name__)


def find_config(target: Path) -> Path:
    """The config that ``target`` is or holds, checked before any work is done."""
    path = target / DECISION_CONFIG if target.is_dir() else target
    _read(path)
    return path


def write_config(path: Path, calibration: Calibration) -> Path:
    """Replace the config's temperatures by type, and return the backup. An earlier backup is never overwritten."""
    config = _read(path)
    provenance = calibration.provenance
    if provenance.verified and (provenance.prompt != "startlux" or provenance.rotations != 1):
        logger.warning(
            "StartLux's runtime reads its own prompt once, but these temperatures were fitted with --prompt %s "
            "--rotations %d.",
            provenance.prompt,
            provenance.rotations,
        )
    if provenance.prior_debias:
        logger.warning("StartLux's runtime subtracts no prior, but these temperatures were fitted with --prior-debias.")
    if calibration.questions:
        logger.warning("%s cannot hold temperatures by question, so it gets only those by type.", path)
    names = (path.with_name(f"{path.name}.bak{number or ''}") for number in count())
    backup = next(name for name in names if not name.exists())
    shutil.copyfile(path, backup)
    config["temperature_by_type"] = {**config.get("temperature_by_type", {}), **calibration.temperatures}
    write_text(path, json.dumps(config, indent=2, ensure_ascii=False) + "\n")
    return backup


def _read(path: Path) -> dict[str, Any]:
    config = read_object(path)
    is_startlux = (path.name == DECISION_CONFIG and not is_foreign(config)) or "letter_token_ids" in config
    if not is_startlux or not isinstance(config.get("temperature_by_type", {}), dict):
        raise InputError(f"{path} is not a StartLux {DECISION_CONFIG}. Name that file, or the folder that holds it.")
    return config
