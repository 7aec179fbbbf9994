"""``decision eval``: from selected cases, and a model or its predictions, to a run folder."""

import logging
import re
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from statistics import fmean

import numpy as np

from decision.core.compound.screening import without_ranks
from decision.core.decider import Decider
from decision.core.provenance import Provenance
from decision.core.scores import Temperatures
from decision.datasets.cases import Case
from decision.datasets.predictions import Predictions
from decision.evaluate.imported import imported_blocks, imported_rankings
from decision.evaluate.job import assemble_run, evaluate_cases, planned_run, spread
from decision.evaluate.order import order_sensitivity
from decision.evaluate.selection import Selection
from decision.jobs.journal import open_journal
from decision.loading.calibrations import CalibrationFile
from decision.loading.options import ModelOptions
from decision.loading.plan import ModelPlan
from decision.runs.folder import PROGRESS_FILE, is_run, read_info, require_free, start_run, write_run
from decision.runs.run import Run, RunCase, RunInfo, Source
from decision.support.errors import InputError, quote
from decision.support.memory import collector_paused
from decision.support.progress import Progress, resumable, silent
from decision.support.storage import require_room

logger = logging.getLogger(__name__)

LOW_LETTER_MASS = 0.5

_DEFAULT_PARENT = Path("runs")
_LETTER_MASS_SAMPLE = 4
_LATENCY_SAMPLE = 20
_OVERWRITE = "Name another folder with --out, or pass --overwrite."


@dataclass(frozen=True)
class Destination:
    """Where a run goes. An earlier run there is replaced unasked only by the same data and model."""

    folder: Path | None = None  # By default a new one under runs/.
    overwrite: bool = False

    def check(self, source: Source) -> None:
        """What can be refused before the weights load."""
        require_room(self.folder or _DEFAULT_PARENT)
        if self.folder:
            require_free(self.folder)
            if (earlier := self._protected()) and earlier.data.hash != source.hash:
                raise InputError(f"{self.folder}: holds a run on other data, {quote(earlier.data.name)}. {_OVERWRITE}")

    def claim(self, info: RunInfo, *, resumes: bool) -> Path:
        """Only an evaluation that ``resumes`` may take the folder of an interrupted one."""
        if self.folder is None:
            return _default_folder(info, resumes)
        self.check(info.data)
        if not resumes and not self.overwrite and (self.folder / PROGRESS_FILE).exists():
            raise InputError(f"{self.folder}: holds the saved progress of a model's run. {_OVERWRITE}")
        if earlier := self._protected():
            differences = [str(each) for each in earlier.provenance.differences(info.provenance) if each.binding]
            if earlier.expected > info.expected:
                differences.append(f"it has {earlier.expected:,} decisions and this one {info.expected:,}")
            if differences:
                raise InputError(f"{self.folder}: holds another run: {'; '.join(differences)}. {_OVERWRITE}")
        return self.folder

    def _protected(self) -> RunInfo | None:
        if self.overwrite or not self.folder or not is_run(self.folder):
            return None
        info = read_info(self.folder)
        return info if info.status == "complete" else None


def evaluate_model(
    model: ModelPlan,
    selection: Selection,
    destination: Destination,
    *,
    reorder: bool = False,
    progress: Progress = silent,
) -> tuple[Run, Path]:
    """Evaluate into a folder, taking over whatever an interrupted evaluation saved there."""
    model.require_images_of(selection.cases)
    with ExitStack() as stack:
        decider, cases, source = stack.enter_context(model.load()), selection.cases, selection.source
        report, provenance = stack.enter_context(progress("Evaluating")), decider.scorer.provenance
        stack.enter_context(resumable(overwrite=destination.overwrite))
        planned = planned_run(cases, source, provenance, decider.temperatures, decider.calibration)
        folder = destination.claim(planned, resumes=True)
        journal = stack.enter_context(open_journal(folder / PROGRESS_FILE))
        if destination.overwrite:
            journal.forget_scores()
        elif journal.fact("provenance"):
            logger.info("Resuming in %s.", folder)
        journal.bind(provenance, f"the unfinished run in {folder}", _OVERWRITE)
        start_run(planned, folder)
        letter_mass = _letter_mass(decider, cases)
        run = evaluate_cases(
            decider, cases, source, keep_text=selection.keep_text, journal=journal, timed=_LATENCY_SAMPLE, report=report
        )
        order = order_sensitivity(decider, cases, run, journal, report) if reorder else None
        run = replace(run, info=run.info.model_copy(update={"letter_mass": letter_mass, "order_sensitivity": order}))
        write_run(run, folder)
    if not run.failed:  # Otherwise it lets the failed alone be tried again.
        _remove_progress(folder)
    return run, folder


@collector_paused()
def evaluate_predictions(
    predictions: Predictions, selection: Selection, destination: Destination, options: ModelOptions
) -> tuple[Run, Path]:
    """A case without a prediction has failed. Of the model options, only the calibration applies."""
    if predictions.unmatched:
        first = quote(predictions.unmatched[0])
        logger.warning("%s of the predictions match no case, such as %s.", f"{len(predictions.unmatched):,}", first)

    provenance = Provenance(model=predictions.model, verified=False)
    file = CalibrationFile.find(options)
    calibration = file.applied_to(provenance, force=options.force_calibration) if file else None
    cases, temperatures = selection.cases, calibration.in_force if calibration else Temperatures()
    source = selection.source.model_copy(update={"state_recipe": None})  # What their model read is unknown.
    info = planned_run(cases, source, provenance, temperatures, calibration)
    folder = destination.claim(info, resumes=False)
    run_cases = tuple(RunCase.of(case, keep_text=selection.keep_text) for case in cases)
    run = assemble_run(info, run_cases, imported_blocks(predictions, cases), calibration)
    run = replace(run, rankings=imported_rankings(predictions, cases))
    write_run(run, folder)
    _remove_progress(folder)
    return run, folder


def _letter_mass(decider: Decider, cases: list[Case]) -> float | None:
    # From the end, so that these are not the requests whose latency is measured.
    sample = [without_ranks(cases[-1 - index].request) for index in spread(len(cases), _LETTER_MASS_SAMPLE)]
    masses = [mass for mass in decider.letter_mass([each for each in sample if each.questions]) if np.isfinite(mass)]
    if masses and fmean(masses) < LOW_LETTER_MASS and len(cases) > 100:  # The report says more, but much later.
        logger.warning("the model puts only %.1f%% of its probability on the option letters.", 100 * fmean(masses))
    return fmean(masses) if masses else None


def _default_folder(info: RunInfo, resumes: bool) -> Path:
    """Named after the data and the model. The first such folder that is free, or that an interruption left."""
    names = Path(info.data.name).stem, re.split(r"[/\\]", info.provenance.model.rstrip("/\\"))[-1]
    stem = "-".join(re.sub(r"[^\w.]+", "-", name.removesuffix(".jsonl"))[:40].strip("-.") or "run" for name in names)
    folders = (_DEFAULT_PARENT / (stem if number == 1 else f"{stem}-{number}") for number in count(1))
    return next(folder for folder in folders if not folder.exists() or (resumes and _is_unfinished(folder)))


def _is_unfinished(folder: Path) -> bool:
    try:
        return read_info(folder).status == "incomplete"
    except InputError:
        return False


def _remove_progress(folder: Path) -> None:
    for path in folder.glob(f"{PROGRESS_FILE}*"):  # With the rollback file that a kill leaves.
        path.unlink(missing_ok=True)
