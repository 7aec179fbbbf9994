"""Checks of a small encoder: how it is read, what it answers, and that its engine agrees with transformers."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np

from decision.core.decider import Decider
from decision.core.encoding import Vectors
from decision.core.questions import Choice
from decision.core.seams import Scorer
from decision.diagnose.checks.behaviour import calibration_check
from decision.diagnose.checks.probes import TRIVIAL_ANSWERS, TRIVIAL_REQUESTS
from decision.diagnose.checks.results import Check, failure, judge
from decision.loading.checkpoints.encoders import EncoderModel
from decision.loading.engines import local
from decision.loading.options import ModelOptions
from decision.support.errors import InputError, or_raise, quote

_ENOUGH_RIGHT = 6  # Guessing gets 2 of the 8 choices, and reaches this once in about 240 tries.
_EXACT_TOLERANCE, _INT8_TOLERANCE = 1e-3, 0.25  # Of a vector's length.


def encoder_checks(planned: local.Plan, model: EncoderModel) -> Iterator[Check]:
    yield Check("config", "pass", model.description)
    with closing(planned.open()) as scorer:
        runtime = scorer.info.runtime
        yield engine_check(scorer)
        answers = own_questions_check(scorer) if scorer.info.stored_questions else _choices_check(scorer)
        later = [answers, calibration_check(scorer, planned.options, planned.calibrations)]
    if runtime.backend != "reference" and not model.saved_in_int8:  # The reference cannot read those weights.
        yield _fast_path_check(model, planned.options)
    yield from later


def engine_check(scorer: Scorer) -> Check:
    runtime = scorer.info.runtime
    precision = scorer.provenance.quantization or runtime.precision
    return Check("engine", "pass", f"{runtime.backend}, {runtime.device}, {precision}")


def own_questions_check(scorer: Scorer) -> Check:
    """For a trained or exported folder, which may answer no others."""
    answers = Decider(scorer).decide(TRIVIAL_REQUESTS[0].state).answers
    return Check("own questions", "pass", f"answers {', '.join(map(quote, answers))}")


def _choices_check(scorer: Scorer) -> Check:
    """Most of these models answer no bare yes or no, so only the choices are asked."""
    name = "trivial questions"
    probes = zip(TRIVIAL_REQUESTS, TRIVIAL_ANSWERS, strict=True)
    choices = [(request, answer) for request, answer in probes if isinstance(request.questions["probe"], Choice)]
    responses = Decider(scorer).answer([request for request, _ in choices])
    if isinstance(responses[0], InputError):  # A classifier or a plain encoder, which says what it does answer.
        return replace(failure(name, InputError(f"not asked, since {responses[0].message}")), status="warn")
    right = sum(
        or_raise(each).answers["probe"].option == own for each, (_, own) in zip(responses, choices, strict=True)
    )
    remedy = "This model is little better than chance. Use another one, or train it on your labels."
    return judge(name, right >= _ENOUGH_RIGHT, f"{right} of {len(choices)} choices right; chance is 2", remedy)


def _fast_path_check(model: EncoderModel, options: ModelOptions) -> Check:
    fast = _vectors(model, options)
    reference = _vectors(model, replace(options, backend="reference", device="cpu", precision="float32"))
    gap = float(np.linalg.norm(fast - reference) / np.linalg.norm(reference))
    tolerance = _INT8_TOLERANCE if options.precision == "int8" else _EXACT_TOLERANCE
    detail = f"vectors within {gap:.1e} of those of transformers in float32 (limit {tolerance:g})"
    remedy = "Use --backend reference --precision float32, and report this."
    return judge("fast path", gap <= tolerance, detail, remedy, otherwise="fail")


def _vectors(model: EncoderModel, options: ModelOptions) -> Vectors:
    with closing(model.open(options)) as scorer:
        found = scorer.encoder.pooled([str(request.state) for request in TRIVIAL_REQUESTS])
    return np.concatenate([or_raise(each).states for each in found])
