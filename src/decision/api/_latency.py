"""``decision latency``"""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from decision.api.bars import bars
from decision.api.keywords import Asked, ModelKeywords
from decision.api.request_input import gather_request
from decision.api.result import Result
from decision.core.requests import Request
from decision.datasets.documents import questions_from
from decision.diagnose.latency.measurement import Sampling, measure_latency
from decision.diagnose.latency.results import Latency
from decision.diagnose.latency.workloads import DEFAULT_REQUEST, MESSAGE
from decision.loading.options import ModelOptions
from decision.loading.stored_recipe import recipe_to_prefer
from decision.loading.trained import stored_questions, trained_folder
from decision.reports.latency import latency_document, latency_json
from decision.reports.render.files import WITH_JSON, check_report_path, write_document
from decision.support.paths import Place, expanded
from decision.support.progress import Progress
from decision.support.values import listed

logger = logging.getLogger(__name__)


def latency(
    *,
    request: Place | None = None,
    questions: Asked | None = None,
    warmup: int = 20,
    timed: int = 200,
    budget: float = 120,
    sweep: bool = False,
    out: Place | Sequence[Place] = (),
    progress: Progress = bars,
    **options: Unpack[ModelKeywords],
) -> Result[Latency]:
    """Measure how fast a model answers. A ``url`` with no provider in ``model`` is a ``/v1/systemone`` server's."""
    settings, model = Sampling(warmup=warmup, timed=timed, budget=budget, sweep=sweep), ModelOptions.of(options)
    for path in (paths := tuple(Path(expanded(each)) for each in listed(out))):
        check_report_path(path, WITH_JSON)
    asked = None
    if request is not None:
        asked = gather_request(
            None, (), None if questions is None else str(questions), expanded(request), stored=stored_questions(model)
        )
    elif questions is not None:
        asked = DEFAULT_REQUEST.asking(questions_from(questions, stored_questions(model)))
    elif stored := stored_questions(model):
        found = recipe_to_prefer(model)
        asked = Request(MESSAGE, stored) if found and found.recipe.is_text else DEFAULT_REQUEST.asking(stored)
    elif model.adapter or trained_folder(model):
        logger.warning("heads answer only the questions that they were trained on. To time any, pass --questions.")
    with progress("Requests sent") as report:
        result = measure_latency(model, asked, settings, report)
    as_json = latency_json(result)
    write_document(in_full := latency_document(result), *paths, as_json=as_json)
    return Result(result, as_json, latency_document(result, with_cautions=False), paths, in_full)
