"""``decision quantize``: both precisions over the same data, one in memory at a time."""

import logging
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import count, pairwise
from pathlib import Path

import numpy as np

from decision.analysis.compare.comparison import CLEAR_MARGIN, agreement_of, compare_runs
from decision.analysis.compare.pairing import Pairs, pair_runs
from decision.analysis.wholes.tag_sets import with_whole_sets
from decision.backends.pytorch.hardware import describe_device
from decision.backends.pytorch.quantized.recipes import RECIPES
from decision.core.requests import Request
from decision.evaluate.selection import Selection, sampled
from decision.loading.cascade import first_alone
from decision.loading.checkpoints.encoders import EncoderModel
from decision.loading.engines import local
from decision.loading.options import ModelOptions
from decision.quantize.findings import MarginBand, Measured, Study
from decision.quantize.saving import save_verified
from decision.quantize.sides import Side, plan_sides
from decision.quantize.trials import Trial, run_trial
from decision.quantize.verdict import judge_loss
from decision.runs.folder import read_run, write_run
from decision.runs.run import Run, RunInfo
from decision.support.errors import InputError, ModelError, quote
from decision.support.progress import Progress
from decision.support.shell import shell_word
from decision.support.storage import claimed, require_room

logger = logging.getLogger(__name__)

_Keep = Callable[[Study], None]  # Gets the study before saving, which may fail, and again after it.

_MARGINS = (0.0, 0.05, CLEAR_MARGIN, 0.5, 1.0)


@dataclass(frozen=True)
class StudySettings:
    recipe: str
    runs: Path | None = None  # By default a new folder under runs/.
    baseline: Path | None = None  # An earlier run of the base, in place of a new one.
    out: Path | None = None
    min_agreement: float | None = None
    limit: int | None = None  # Of the cases that the baseline has.
    bundled: bool = False  # The cases are the bundled examples, and not the user's.
    max_accuracy_drop: float | None = None


def run_study(
    options: ModelOptions, selection: Selection, settings: StudySettings, progress: Progress, keep: _Keep
) -> Study:
    """Keep both runs, and save the quantised checkpoint if that is asked for and the study passes."""
    options = first_alone(options)  # A second model would take over the very answers that flip.
    folder = _check_places(settings, options)
    with claimed(folder), claimed(settings.out) if settings.out else nullcontext():
        return _study(options, selection, settings, folder, progress, keep)


def _study(
    options: ModelOptions, selection: Selection, settings: StudySettings, folder: Path, progress: Progress, keep: _Keep
) -> Study:
    baseline = read_run(settings.baseline) if settings.baseline else None
    selection = sampled(_cases_in(baseline, selection) if baseline else selection, settings.limit)
    base, quantized, conversion = plan_sides(options, RECIPES[settings.recipe])
    selection = _answerable(selection, base) if settings.bundled else selection
    base.model.require_images_of(selection.cases)
    engine = quantized.model.scorer
    if settings.out and isinstance(engine, local.Plan) and (under := engine.checkpoint.base):
        fault = f"{options.name} is a kev adapter on {under.name}, and --out saves only a whole model"
        raise InputError(f"{fault}. Leave out --out, and load it with --precision {settings.recipe}.")
    if settings.out:
        require_room(settings.out, quantized.weight_bytes())

    with progress(base.placement.precision) as report:
        before = run_trial(base, selection, report, baseline=baseline)
    base_folder = settings.baseline or folder / "base"
    _require_answers(before.run, base)
    if not baseline:
        write_run(_under(before.own, before.run), base_folder)  # Like the other, so that the two can be compared.
    try:
        with progress(settings.recipe) as report:
            after = run_trial(quantized, selection, report)
        write_run(after.run, folder / "quantized")
    except BaseException:
        logger.info("The base's run is kept. To go on from it, pass --baseline %s", shell_word(str(base_folder)))
        raise

    runs = [with_whole_sets(_under(before.in_force, each.run)) for each in (before, after)]
    pairs, timed = pair_runs(*runs), not (baseline or conversion.emulated)
    study = Study(
        recipe=settings.recipe,
        emulated=conversion.emulated,
        hardware=describe_device(quantized.placement.device),
        folder=folder,
        base=_measured(base, before, before.in_force, base_folder, timed=timed),
        quantized=_measured(quantized, after, before.in_force, folder / "quantized", timed=timed),
        comparison=compare_runs(*runs),
        margins=_margin_bands(pairs),
        reused=baseline is not None,
        calibrated=base.model.calibration is not None,
        base_answers=len(np.unique(pairs.before.answer[~pairs.before.failed])),
        failed=int((pairs.before.failed | pairs.after.failed).sum()),
        failed_in_both=int((pairs.before.failed & pairs.after.failed).sum()),
        layers=conversion.layers,
        min_agreement=settings.min_agreement,
        max_accuracy_drop=settings.max_accuracy_drop,
        loss=judge_loss(pairs, settings.max_accuracy_drop),
    )
    keep(study)
    if settings.out is None or not study.passed:
        return study
    with progress("Verifying the checkpoint") as report:
        provenance = save_verified(quantized, conversion, settings.out, selection, after.alone, report)
    # The run now speaks for the saved files, so that a calibration fitted on it applies to them.
    info = after.run.info.model_copy(update={"provenance": provenance})
    write_run(replace(after.run, info=info), study.quantized.folder)
    study = replace(study, quantized=replace(study.quantized, info=info), saved=settings.out)
    keep(study)
    return study


def _check_places(settings: StudySettings, options: ModelOptions) -> Path:
    """The folder for the runs."""
    stem = f"quantize-{settings.recipe}"
    defaults = (Path("runs", stem if number == 1 else f"{stem}-{number}") for number in count(1))
    folder = settings.runs or next(each for each in defaults if not each.exists())
    for flag, place in {"--runs": folder, "--out": settings.out}.items():
        if place and place.exists() and (not place.is_dir() or any(place.iterdir())):
            raise InputError(f"{flag} {place}: exists, so it was left alone. Name a new or empty folder.")
        if place:
            require_room(place)
    if settings.out and folder.resolve().is_relative_to(settings.out.resolve()):
        raise InputError(f"the runs would lie inside --out {settings.out}. Name another folder with --runs.")
    if settings.out and options.adapter:
        raise InputError(
            "--out saves a model without an adapter. Leave out --out, and run the trained folder with --precision."
        )
    return folder


def _cases_in(baseline: Run, selection: Selection) -> Selection:
    """The cases whose state the baseline was asked the very same questions about."""
    known = {
        (baseline.cases[case].state_hash, block.name, block.question.fingerprint)
        for block in baseline.blocks
        for case in block.case.tolist()
    }

    def is_known(request: Request) -> bool:
        state = request.state_hash
        return all((state, name, question.fingerprint) in known for name, question in request.questions.items())

    cases = [case for case in selection.cases if is_known(case.request)]
    if not cases:
        name = quote(baseline.info.data.name)
        raise InputError(f"--baseline ran on {name}, and has none of these cases. Pass its data as --data.")
    if left_out := len(selection.cases) - len(cases):
        logger.info("Skipped %s of the rows: the baseline does not have them.", f"{left_out:,}")
    return replace(selection, cases=cases)


def _answerable(selection: Selection, side: Side) -> Selection:
    """Without the questions that a small encoder cannot answer, unless that leaves none."""
    engine = side.model.scorer
    if not (isinstance(engine, local.Plan) and isinstance(encoder := engine.prepared, EncoderModel)):
        return selection
    cases = []
    for case in selection.cases:
        if asked := {name: each for name, each in case.request.questions.items() if encoder.can_answer(each)}:
            cases.append(replace(case, request=case.request.asking(asked)))
    return replace(selection, cases=cases or selection.cases)


def _require_answers(run: Run, side: Side) -> None:
    """Two precisions that fail alike would agree on everything."""
    if all(block.failed.all() for block in run.blocks):
        cause = next(iter(run.blocks[0].decisions())).result
        raise ModelError(f"{side.model.options.name} answered none of the cases. The first: {cause}")


def _under(in_force: RunInfo, run: Run) -> Run:
    changes = {"temperatures": in_force.temperatures, **in_force.guarantees()}
    return replace(run, info=run.info.model_copy(update=changes))


def _measured(side: Side, trial: Trial, in_force: RunInfo, folder: Path, *, timed: bool) -> Measured:
    timings = trial.run.info.timings
    speed = timings.decisions / timings.seconds if timed and timings and timings.seconds else None
    batching = compare_runs(_under(in_force, trial.alone), _under(in_force, trial.together))
    return Measured(trial.run.info, folder, side.weight_bytes(), trial.peak_bytes, speed, batching)


def _margin_bands(pairs: Pairs) -> tuple[MarginBand, ...]:
    band = np.searchsorted(_MARGINS[1:-1], pairs.margin + 1e-12, side="right")
    return tuple(
        MarginBand(low, high, agreement_of(pairs, (band == index) & ~pairs.before.failed))
        for index, (low, high) in enumerate(pairwise(_MARGINS))
    )
