"""The audit record: which rows were drawn, what the model answered, and what a person said. It holds no row's text."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from decision.core.calibration import Calibration
from decision.core.wire_questions import parse_questions
from decision.loading.adapter_folder import Wire
from decision.loading.calibrations import CalibrationFile
from decision.monitor.labels import Labelled, labelled_questions
from decision.support.errors import InputError
from decision.support.storage import read_stored, require_room, write_text
from decision.support.values import digest


class DrawnAnswer(BaseModel):
    question: str  # Its key among the record's questions.
    tag: str | None = None  # Where it is the yes or no of one of a multi's tags.
    option: str  # Or a multi's set.
    label: str | None = None  # The latest that a person gave: as ``option`` would be, or blank where none fits.
    outcome: str | None = None  # The log's label when it was last read, which must not undo a later correction.


class DrawnRow(BaseModel):
    code: str  # Names it in the sample file.
    decision: str | None = None  # Its id in the server's log.
    answers: dict[str, DrawnAnswer]  # The automated ones, by question name.


class Sample(BaseModel):
    calibration: str  # Its stamp.
    max_error: float | None = None
    drawn: float  # In Unix seconds.
    rows: list[DrawnRow]  # In a random order, fixed before any was labelled. They enter the test in it.


class AuditRecord(BaseModel):
    format: Literal[1] = 1
    questions: dict[str, Wire] = {}  # By the key of their replies.
    samples: list[Sample]  # Oldest first, those of earlier calibrations too.

    def asked(self) -> dict[str, Labelled]:
        return {key: labelled_questions(parse_questions({key: wire}))[key] for key, wire in self.questions.items()}

    def rows(self, calibration: str) -> Iterator[DrawnRow]:
        """Those drawn under the calibration with this stamp, at any error level."""
        return (row for sample in self.samples if sample.calibration == calibration for row in sample.rows)


def stamp_of(calibration: Calibration) -> str:
    """Equal for calibrations that answer and automate alike, wherever the model lies and whatever runs it."""
    place = {"commit", "backend", "device", "precision", *["model"] * calibration.provenance.verified}
    ignored = {"provenance": place, **dict.fromkeys(("fitted_on", "drift_reference", "answer_sets"), True)}
    return digest(calibration.model_dump(mode="json", exclude=ignored, exclude_defaults=True))  # type: ignore[arg-type]


def record_place(calibration: CalibrationFile) -> Path:
    return calibration.path.with_suffix(".audit.json")


def read_record(path: Path) -> AuditRecord:
    return read_stored(path, AuditRecord) if path.exists() else AuditRecord(samples=[])


def write_record(path: Path, record: AuditRecord) -> None:
    write_text(path, record.model_dump_json(exclude_none=True) + "\n")


def require_writable(path: Path) -> None:
    try:
        require_room(path)
    except InputError as error:
        remedy = "An audit must remember its rows: pass --audit-record FILE, the same each time."
        raise InputError(f"{error.message} {remedy}") from None
