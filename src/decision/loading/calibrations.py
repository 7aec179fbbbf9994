"""Finding the calibration file that applies to a model, and holding it against that model."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from decision.core.calibration import Calibration
from decision.core.provenance import Provenance
from decision.loading.adapter_folder import TRAINING_FILE
from decision.loading.foreign_calibrations import BasalFile, RulingFile, recognise
from decision.loading.options import ModelOptions
from decision.support.errors import InputError, located
from decision.support.paths import user_path
from decision.support.shell import shell_word
from decision.support.storage import check_format, format_of, read_object, validate

logger = logging.getLogger(__name__)

FILE_NAME = "calibration.json"


def calibrations_in(folder: Path) -> list[Path]:
    """Ours, and then basal's. Where case is ignored the two are one file, and its content tells whose."""
    return [folder / FILE_NAME, folder / "CALIBRATION.json"]


@dataclass(frozen=True)
class CalibrationFile:
    """A file of ours, ruling's or basal's, read and validated."""

    path: Path
    stored: Calibration | RulingFile | BasalFile

    @classmethod
    def read(cls, path: Path) -> Self:
        stored = read_object(path, strict=False)  # basal's statistics may hold NaN. The schemas refuse it elsewhere.
        with located(str(path)):
            if foreign := recognise(stored):
                return cls(path, foreign)
            check_format(stored.get("format"), format_of(Calibration))
            return cls(path, validate(Calibration, stored))

    @classmethod
    def find(cls, options: ModelOptions, unasked: Iterable[Path] = ()) -> Self | None:
        """The file that ``--calibration`` names, or else an adapter's own, or else the first of ``unasked``."""
        if options.calibration is not None:
            return None if options.calibration == "none" else cls.read(user_path(options.calibration))
        if options.adapter is not None:  # The file in the model's folder was fitted without it.
            unasked = calibrations_in(user_path(options.adapter))
        return next((cls.read(path) for path in unasked if path.is_file()), None)

    def applied_to(self, provenance: Provenance, *, force: bool) -> Calibration:
        """A calibration that was made for other scores is refused, or with ``force`` only flagged."""
        if isinstance(self.stored, Calibration):
            calibration = self.stored
        else:
            provenance = provenance.model_copy(update={"verified": False})  # Such a file has no hashes to go by.
            calibration = self.stored.to_calibration(provenance, force=force)
            for caveat in self.stored.caveats(provenance):
                logger.warning("%s: %s", self.path, caveat)
        remedy = "Calibrate again, or pass --calibration none or --force-calibration."
        if calibration.provenance.adapter and not provenance.adapter:
            beside = shell_word(str(self.path.parent)) if self.path.with_name(TRAINING_FILE).is_file() else "DIR"
            remedy = f"Add --adapter {beside}, since it was fitted with one."
        try:
            calibration.provenance.require_same(provenance, str(self.path), "" if force else remedy)
        except InputError as error:
            if not force:
                raise
            logger.warning("%sIts temperatures and thresholds may not hold.", error)
        return calibration
