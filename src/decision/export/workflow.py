"""``export`` from end to end: write the folder, load it back, and hold it against the model that it came from."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from decision.analysis.compare.comparison import Comparison, compare_runs
from decision.calibrate.fitting import DEFAULT_MAX_ERRORS, Calibrated, calibrate_run
from decision.calibrate.promises import Promises
from decision.core.decider import Decider
from decision.core.questions import Question
from decision.core.requests import Request
from decision.evaluate.job import evaluate_cases
from decision.evaluate.selection import Selection
from decision.export.held_out import asking_only, holdout_of
from decision.export.readouts import Readouts, readout_of
from decision.export.writing import write_export
from decision.loading.adapter_folder import read_heads
from decision.loading.calibrations import FILE_NAME as CALIBRATION_FILE
from decision.loading.checkpoints.encoders import EncoderModel
from decision.loading.engines import local
from decision.loading.export_folder import Export
from decision.loading.options import ModelOptions
from decision.loading.plan import plan
from decision.scorers.pairs import PairScorer
from decision.support.errors import InputError, ModelError, UnsupportedModelError, or_raise
from decision.support.progress import Progress
from decision.support.storage import claimed, require_room, whole_folder

logger = logging.getLogger(__name__)

_SAME, _SAME_IN_INT8 = 1e-3, 0.05  # In probability. In int8, a float's last bit can move a number by a whole step.
_PROBES = ("", "Where is my parcel?", "I was charged twice for order 4417, and want one of the payments back.")
_REMEDY = "Train on a small encoder, as with decision train --model auto, and export that folder."


@dataclass(frozen=True)
class Exported:
    folder: Path
    export: Export
    size: int  # Of the folder's files, in bytes.
    largest_change: float | None  # In a probability of the probes. None where there is a comparison instead.
    comparison: Comparison | None = None  # Of the source and its int8 export, on held-out rows.
    calibrated: Calibrated | None = None  # On those rows, where they have labels.


def export_model(
    options: ModelOptions,
    questions: Mapping[str, Question],
    out: Path,
    *,
    int8: bool,
    held_out: Selection | Path,
    progress: Progress,
) -> Exported:
    """``out`` appears whole or not at all. ``held_out`` is the user's rows for int8, or else a holdout's place."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"--out {out}: exists, so it was left alone. Name a new or empty folder.")
    require_room(out)
    if options.served or options.exported:
        kind = "is exported already" if options.exported else "runs in another program, and cannot be exported"
        raise UnsupportedModelError(f"{options.name} {kind}. {_REMEDY}")
    planned = plan(options)
    engine = planned.scorer
    assert isinstance(engine, local.Plan)
    _exportable(engine, engine.prepared, options.name)  # Before any weights are fetched.
    if not questions:
        raise InputError(f"{options.name} holds no questions, and an export answers only its own. Pass --questions.")
    model = _exportable(engine, engine.model, options.name)
    quantises = int8 and not (model.saved_in_int8 or engine.options.precision == "int8")
    rows = None
    if quantises:
        rows = holdout_of(held_out) if isinstance(held_out, Path) else held_out
    elif isinstance(held_out, Selection):
        raise InputError("--data is for certifying what --int8 changes, and this export changes nothing. Leave it out.")
    with claimed(out), planned.load() as source:
        heads = read_heads(engine.adapter) if engine.adapter else {}
        readouts = {name: readout_of(source.scorer, heads, model, name, each) for name, each in questions.items()}
        with whole_folder(out, "exporting") as scratch:
            job = _Job(scratch, out, model, source, readouts)
            exported = job.in_int8(asking_only(rows, readouts), progress) if rows else job.unchanged()
    return exported


def _exportable(engine: local.Plan, model: object, name: str) -> EncoderModel:
    if not isinstance(model, EncoderModel):
        kind = f"{'trained on ' * bool(engine.adapter)}{engine.family.title}"
        raise UnsupportedModelError(f"{name} is {kind}, and only small encoders can be exported. {_REMEDY}")
    if issubclass(model.kind, PairScorer):
        raise UnsupportedModelError(
            f"{name} reads each option in a pass of its own, so it cannot be exported. {_REMEDY}"
        )
    if obstacle := model.fast_obstacle(engine.options):
        raise UnsupportedModelError(
            f"{name} cannot be exported: the ONNX graph does not implement {obstacle}. {_REMEDY}"
        )
    return model


@dataclass(frozen=True)
class _Job:
    scratch: Path
    out: Path
    model: EncoderModel
    source: Decider
    readouts: Readouts

    def unchanged(self) -> Exported:
        """The same scores, so the source's calibration holds."""
        source = self.source
        provenance = source.scorer.provenance
        export = write_export(self.scratch, self.model, source, self.readouts, provenance, source.calibration)
        questions = {name: each.question for name, each in self.readouts.items()}
        several_windows = " ".join([_PROBES[-1]] * (self.model.spec.window // 10))
        requests = [Request(text, questions) for text in (*_PROBES, several_windows)]
        with self._loaded() as exported:
            before, after = (_probabilities(decider, requests) for decider in (source, exported))
        change = float(np.abs(before - after).max())
        if not change <= (_SAME_IN_INT8 if provenance.quantization else _SAME):
            fault = f"the exported graph's probabilities differ from the model's by {change:.2g}"
            raise ModelError(f"{fault}, so {self.out} was not written. Please report this.")
        return Exported(self.out, export, self._size(), change)

    def in_int8(self, rows: Selection, progress: Progress) -> Exported:
        """Other scores, so the source's temperatures and thresholds are left behind."""
        source, earlier = self.source, self.source.calibration
        provenance = source.scorer.provenance.model_copy(update={"quantization": "int8", "model": str(self.out)})
        export = write_export(self.scratch, self.model, source, self.readouts, provenance, None)
        with progress("float32") as report:
            before = evaluate_cases(source, rows.cases, rows.source, report=report)
        with self._loaded() as exported, progress("int8") as report:
            after = evaluate_cases(exported, rows.cases, rows.source, report=report)
        after = replace(after, info=after.info.model_copy(update={"provenance": provenance}))
        calibrated = None
        if any(block.labelled.any() for block in after.blocks):
            levels = {each.max_error for each in earlier.thresholds} if earlier else ()
            promises = Promises.made_by(earlier) if earlier else None
            calibrated = calibrate_run(after, sorted(levels or DEFAULT_MAX_ERRORS), promises=promises)
            export = write_export(self.scratch, self.model, source, self.readouts, provenance, calibrated.calibration)
        else:
            logger.warning("%s has no labels, so the export has no temperatures and no thresholds.", rows.source.name)
        # Under the same temperatures, so that the comparison shows int8 alone.
        alike = after.info.model_copy(update={"temperatures": before.info.temperatures})
        return Exported(
            self.out, export, self._size(), None, compare_runs(before, replace(after, info=alike)), calibrated
        )

    def _loaded(self) -> Decider:
        """Its calibration is named, so that no note tells the user of the scratch folder."""
        calibration = self.scratch / CALIBRATION_FILE
        return plan(
            ModelOptions(model=str(self.scratch), calibration=str(calibration) if calibration.exists() else None)
        ).load()

    def _size(self) -> int:
        return sum(path.stat().st_size for path in self.scratch.iterdir())


def _probabilities(decider: Decider, requests: list[Request]) -> np.ndarray:
    answers = (answer for response in decider.answer(requests) for answer in or_raise(response).answers.values())
    return np.array([p for answer in answers for p in answer.probabilities.values()])
