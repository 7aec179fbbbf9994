"""Checks that any scorer can take: how it answers, and whether a calibration fits it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

from decision.core.decider import Decider
from decision.core.requests import Request
from decision.core.seams import Scorer
from decision.diagnose.checks.probes import SHAPES, TRIVIAL_ANSWERS, TRIVIAL_REQUESTS, shape_request
from decision.diagnose.checks.results import Check, failure, judge
from decision.evaluate.evaluation import LOW_LETTER_MASS
from decision.loading.calibrations import CalibrationFile
from decision.loading.foreign_calibrations import PublishedCalibration
from decision.loading.options import ModelOptions
from decision.support.errors import DecisionError, or_raise

_ENOUGH_RIGHT = 9  # Guessing gets 4 of the 12, and reaches this once in about 400 tries.
_NEAR_CHANCE = "This model is little better than chance. Use a larger one, or train it on your labels."
_POOR_SIGHT = "It reads images, but poorly. Measure it on your own with decision eval, or train it on your labels."


def behaviour_checks(scorer: Scorer) -> Iterator[Check]:
    if shares := scorer.letter_mass(TRIVIAL_REQUESTS):
        yield judge(
            "probability on the letters",
            fmean(shares) >= LOW_LETTER_MASS,
            f"{fmean(shares):.1%} of the next token's probability, on average",
            "The model wants to write something else first, such as a thought. Use an instruction-tuned model "
            "whose template can turn thinking off, or try another --prompt.",
        )
    chance = sum(1 / len(request.questions["probe"].options) for request in TRIVIAL_REQUESTS)
    name = "trivial questions"
    try:
        right = _count_right(scorer, TRIVIAL_REQUESTS, TRIVIAL_ANSWERS)
        detail = f"{right} of {len(TRIVIAL_REQUESTS)} right; chance is {chance:.0f}"
        yield judge(name, right >= _ENOUGH_RIGHT, detail, _NEAR_CHANCE)
        name = "images"
        if obstacle := scorer.image_obstacle():  # Not reading images is no fault, so that is only stated.
            yield Check(name, "pass", f"refused, since it {obstacle}")
            return
        right = _count_right(scorer, list(map(shape_request, SHAPES)), SHAPES)
        yield judge(name, right == len(SHAPES), f"{right} of {len(SHAPES)} drawn shapes named rightly", _POOR_SIGHT)
    except DecisionError as error:
        yield failure(name, error)


def _count_right(scorer: Scorer, requests: Sequence[Request], answers: Sequence[str]) -> int:
    responses = map(or_raise, Decider(scorer).answer(requests))
    return sum(each.answers["probe"].option == answer for each, answer in zip(responses, answers, strict=True))


def calibration_check(scorer: Scorer, options: ModelOptions, unasked: Sequence[Path]) -> Check:
    """``unasked`` are the files that apply without ``--calibration``."""
    try:
        file = CalibrationFile.find(options, unasked)
        calibration = file.applied_to(scorer.provenance, force=False) if file else None
    except DecisionError as error:
        return failure("calibration", error)
    if file is None or calibration is None:
        own = scorer.info.temperatures.by_type
        listed = ", ".join(f"{kind} {temperature:g}" for kind, temperature in own.items())
        remedy = "Probabilities are the model's raw ones. Fit them to your labels with decision calibrate."
        return judge("calibration", bool(own), f"the checkpoint's temperatures: {listed}" if own else "none", remedy)
    if isinstance(calibration, PublishedCalibration):
        remedy = "It was fitted on other data. Fit one to your labels with decision calibrate."
        return judge("calibration", not calibration.obstacle, f"{file.path}, the publisher's", remedy)
    differences = [str(each) for each in calibration.provenance.differences(scorer.provenance)]
    detail = f"{file.path}: {'; '.join(differences)}" if differences else f"{file.path} was fitted on this model"
    return judge("calibration", not differences, detail, "Calibrate again as you will run it, to be exact.")
