"""Finding the calibration that applies to a model."""

from pathlib import Path

from decision.core.calibration import read_calibration
from decision.core.decider import Decider
from decision.core.seams import Scorer
from decision.loading.options import ModelOptions

FILE_NAME = "calibration.json"


def calibration_path(options: ModelOptions, folder: Path | None) -> Path | None:
    if options.calibration is not None:
        return None if options.calibration == "none" else Path(options.calibration).expanduser()
    return folder / FILE_NAME if folder and (folder / FILE_NAME).is_file() else None


def calibrated_decider(scorer: Scorer, options: ModelOptions, folder: Path | None) -> Decider:
    """A Decider with the calibration that the options name or the model's folder holds, if that fits the scorer."""
    path = calibration_path(options, folder)
    if path is None:
        return Decider(scorer)
    calibration = read_calibration(path)
    if not options.force_calibration:
        remedy = "Calibrate again, or pass --calibration none or --force-calibration."
        calibration.provenance.require_same(scorer.provenance, str(path), remedy)
    return Decider(scorer, calibration)
