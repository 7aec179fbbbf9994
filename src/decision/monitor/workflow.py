"""``monitor`` from end to end: read the rows, test them for drift, take in an audit's labels, and draw a sample."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from decision.analysis.drift import QuestionDrift, find_drift
from decision.analysis.profiles import FEWEST_ROWS
from decision.core.calibration import Calibration
from decision.datasets.decision_log import is_log
from decision.datasets.in_memory import InMemory
from decision.datasets.options import DataOptions
from decision.datasets.sources import Source
from decision.loading.calibrations import CalibrationFile
from decision.loading.plan import ModelPlan
from decision.monitor import returns, samples
from decision.monitor.audit import Audit, audits_of
from decision.monitor.promises import Promises
from decision.monitor.record import AuditRecord, read_record, record_place, require_writable, stamp_of, write_record
from decision.monitor.rows import Row, answered_rows, in_time_order, latest_rows, logged_rows, profiles_of
from decision.support.errors import InputError, quote
from decision.support.progress import Progress
from decision.support.storage import claimed, replacing

logger = logging.getLogger(__name__)

_USUAL_LEVEL = 0.05
_RECALIBRATE = (
    "Run decision calibrate again, on the same run, which needs no model and gives the same thresholds. "
    f"A question needs {FEWEST_ROWS} distinct rows there"
)


@dataclass(frozen=True)
class AuditTask:
    """What is asked of the audit. With nothing here, its state is only reported."""

    record: Path | None = None  # By default beside the calibration.
    labels: str | None = None  # A sample file that a person has filled in.
    sample: int | None = None
    out: Path | None = None

    @property
    def is_wanted(self) -> bool:
        return self.labels is not None or self.sample is not None


@dataclass(frozen=True)
class _Traffic:
    rows: Sequence[Row] = ()
    tested: Sequence[Row] = ()
    count: int = 0
    max_error: float | None = None  # At which they are automated.


@dataclass(frozen=True)
class Monitored:
    source: str | None  # The rows' name.
    model: str
    max_error: float | None
    rows: Sequence[Row]  # In order of time, where they have one. Of a very long log, a random part.
    all_rows: int
    tested_rows: int  # The latest this many.
    drift: tuple[QuestionDrift, ...]
    audits: tuple[Audit, ...]
    earlier_labels: int  # In the record, but of other calibrations.
    drawn: int  # Rows, just now.

    @property
    def drifted(self) -> bool:
        return any(each.shifts for each in self.drift)

    @property
    def alarm(self) -> bool:
        return self.drifted or any(each.alarm for each in self.audits)


def run_monitor(
    source: str | InMemory | None, options: DataOptions, model: ModelPlan, task: AuditTask, progress: Progress
) -> Monitored:
    calibration, file = _calibration(model)
    if source is not None and not calibration.drift_reference:
        fault = f"{file.path} has no drift reference: it is from an earlier release or from few rows. {_RECALIBRATE}."
        if calibration.why_uncertified:
            fault = f"{file.path} has no drift reference: {calibration.why_uncertified}"
        if not task.is_wanted:
            raise InputError(fault)
        logger.warning("drift is not tested. %s", fault)
    place, stamp = task.record or record_place(file), stamp_of(calibration)
    if task.is_wanted:
        require_writable(place)
    log = Path(source) if isinstance(source, str) and is_log(source) else None
    name = source.name if isinstance(source, InMemory) else source
    with claimed(place) if task.is_wanted else nullcontext():
        record = read_record(place)
        _take_labels(record, task, log, stamp, options)  # First, so that a fault in them need not wait for the model.
        if task.labels:
            write_record(place, record)
        traffic = _Traffic() if source is None else _traffic(source, options, model, calibration, progress)
        rows, tested, level = traffic.rows, traffic.tested, traffic.max_error
        drift = find_drift(calibration.drift_reference, profiles_of(tested, calibration.drift_reference))
        if name is not None and calibration.drift_reference:
            _require_questions(name, tested, drift, task)
        drawn = []
        if task.sample and task.out:
            drawn = samples.draw(record, rows, task.sample, Promises(calibration, level))
            with replacing(task.out) as scratch:
                samples.write_sample(scratch, task.out.suffix.lower(), drawn)
                write_record(place, record)
    earlier = (row for sample in record.samples if sample.calibration != stamp for row in sample.rows)
    return Monitored(
        source=name and Path(name).name,
        model=model.options.adapter or model.options.name,
        max_error=level,
        rows=rows,
        all_rows=traffic.count,
        tested_rows=len(tested),
        drift=drift,
        audits=audits_of(record, calibration),
        earlier_labels=sum(answer.label is not None for row in earlier for answer in row.answers.values()),
        drawn=len(drawn),
    )


def _calibration(model: ModelPlan) -> tuple[Calibration, CalibrationFile]:
    if model.options.force_calibration:
        raise InputError("--force-calibration: another model's calibration says nothing of this one. Calibrate it.")
    if not (model.calibration and isinstance(model.calibration.stored, Calibration)):
        remedy = "Run decision calibrate, and give --model the folder that holds its file, or pass --calibration FILE"
        raise InputError(f"monitor holds new rows to a calibration of ours, and this model has none. {remedy}.")
    return model.calibration.stored, model.calibration


def _traffic(
    source: str | InMemory, options: DataOptions, model: ModelPlan, calibration: Calibration, progress: Progress
) -> _Traffic:
    if isinstance(source, str) and is_log(source):
        log = Path(source), stamp_of(calibration), _state_column(calibration)
        if latest := latest_rows(*log):
            rows, count = logged_rows(*log)
            return _Traffic(rows, latest, count, model.options.max_error or latest[-1].max_error)
        logger.info("No decision in %s was made under this calibration, so the latest are asked again.", source)
    named, level = Source(source, options), _level(model, calibration)
    at_level = replace(model, options=replace(model.options, max_error=level))
    with at_level.load() as decider, progress("Answering") as report:
        rows = in_time_order(answered_rows(named, decider, report))
    return _Traffic(rows, rows, len(rows), level)


def _level(model: ModelPlan, calibration: Calibration) -> float | None:
    """The flag's. Without it: none where promises about options automate by themselves, or else the usual one."""
    if model.options.max_error is not None or calibration.option_thresholds:
        return model.options.max_error
    certified = {each.max_error for each in calibration.thresholds if each.min_probability is not None}
    return _USUAL_LEVEL if _USUAL_LEVEL in certified else min(certified, default=None)


def _state_column(calibration: Calibration) -> str:
    """So that a labelled sample can be added to the training rows."""
    recipe = calibration.state_recipe
    return next(iter(recipe.columns.values())) if recipe and recipe.is_text else "state"


def _require_questions(source: str, rows: Sequence[Row], drift: Sequence[QuestionDrift], task: AuditTask) -> None:
    """No alarm must not be mistaken for no drift, where a question has nothing to be compared with."""
    if not rows:
        raise InputError(f"{source}: every row's state is blank.")
    # A multi's set is no question of the row's: its tags are tested.
    names = {key: reply.name for row in rows for key, reply in row.replies.items() if reply.name in row.questions}
    if not names:
        raise InputError(f"{source}: its questions are all of the type rank, which is never calibrated or automated.")
    if lacking := [name for key, name in names.items() if key not in {each.question for each in drift}]:
        fault = f"the calibration has no drift reference for {quote(lacking[0])}, as it is worded here"
        if not (drift or task.is_wanted):
            raise InputError(f"{fault}. Ask the questions that were calibrated, or calibrate these.")
        logger.warning("%s, so it is not tested (%s in all).", fault, f"{len(lacking):,}")


def _take_labels(record: AuditRecord, task: AuditTask, log: Path | None, stamp: str, options: DataOptions) -> None:
    if log:
        returns.take_outcomes(record, log, stamp)
    if task.labels and is_log(task.labels):
        returns.take_outcomes(record, Path(task.labels), stamp)
    elif task.labels:
        returns.read_labels(record, task.labels, stamp, options.first_level)
