"""Checks that any scorer can take: how it answers, and whether a calibration fits it."""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from decision.core.decider import Decider
from decision.core.seams import Scorer
from decision.diagnose.checks.images import image_checks
from decision.diagnose.checks.probes import TRIVIAL_ANSWERS, TRIVIAL_REQUESTS
from decision.diagnose.checks.results import Check, failure, judge
from decision.evaluate.evaluation import LOW_LETTER_MASS
from decision.loading.calibrations import calibration_for, calibration_path
from decision.loading.foreign_calibrations import PublishedCalibration
from decision.loading.options import ModelOptions
from decision.support.errors import DecisionError

_ENOUGH_RIGHT = 9  # Guessing gets 4 of the 12, and reaches this once in about 400 tries.


def behaviour_checks(scorer: Scorer) -> Iterator[Check]:
    if shares := scorer.letter_mass(TRIVIAL_REQUESTS):
        yield judge(
            "probability on the letters",
            fmean(shares) >= LOW_LETTER_MASS,
            f"{fmean(shares):.1%} of the next token's probability, on average",
            "The model wants to write something else first, such as a thought. Use an instruction-tuned model "
            "whose template can turn thinking off, or try another --prompt.",
        )
    right = 0
    for response, expected in zip(Decider(scorer).answer(TRIVIAL_REQUESTS), TRIVIAL_ANSWERS, strict=True):
        if isinstance(response, DecisionError):
            yield failure("trivial questions", response)
            return
        right += response.answers["probe"].option == expected
    chance = sum(1 / len(request.questions["probe"].options) for request in TRIVIAL_REQUESTS)
    yield judge(
        "trivial questions",
        right >= _ENOUGH_RIGHT,
        f"{right} of {len(TRIVIAL_REQUESTS)} right; chance is {chance:.0f}",
        "This model is little better than chance at picking an option. Use a larger one, or train it on your labels.",
    )
    yield from image_checks(scorer)


def calibration_check(scorer: Scorer, options: ModelOptions, folder: Path | None) -> Check:
    path = calibration_path(options, folder)
    if path is None:
        own = scorer.temperatures.by_type
        listed = ", ".join(f"{kind} {temperature:g}" for kind, temperature in own.items())
        remedy = "Probabilities are the model's raw ones. Fit them to your labels with decision calibrate."
        return judge("calibration", bool(own), f"the checkpoint's temperatures: {listed}" if own else "none", remedy)
    try:
        calibration = calibration_for(path, scorer.provenance, force=False)
    except DecisionError as error:
        return failure("calibration", error)
    if isinstance(calibration, PublishedCalibration):
        remedy = "It was fitted on other data. Fit one to your labels with decision calibrate."
        return judge("calibration", not calibration.obstacle, f"{path}, the publisher's", remedy)
    differences = [str(each) for each in calibration.provenance.differences(scorer.provenance)]
    detail = f"{path}: {'; '.join(differences)}" if differences else f"{path} was fitted on this model"
    return judge("calibration", not differences, detail, "Calibrate again as you will run it, to be exact.")
