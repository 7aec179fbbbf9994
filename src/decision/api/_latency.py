"""``decision latency``"""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from decision.api.request_input import gather_request
from decision.api.result import Result
from decision.core.requests import Request
from decision.datasets.documents import read_questions
from decision.diagnose.latency.measurement import Sampling, measure_latency
from decision.diagnose.latency.results import Latency
from decision.diagnose.latency.workloads import DEFAULT_REQUEST, MESSAGE
from decision.loading.options import ModelOptions
from decision.loading.stored_recipe import recipe_to_prefer
from decision.loading.trained import stored_questions, trained_folder
from decision.reports.latency import latency_document, latency_json
from decision.reports.render.files import WITH_JSON, check_report_path, write_document
from decision.support.paths import Place
from decision.support.progress import Progress, silent

logger = logging.getLogger(__name__)


def latency(
    *,
    request: str | None = None,
    questions: str | None = None,
    warmup: int = 20,
    timed: int = 200,
    budget: float = 120,
    sweep: bool = False,
    out: Sequence[Place] = (),
    progress: Progress = silent,
    **options: Any,
) -> Result[Latency]:
    """Measure how fast a model answers. A ``url`` with no provider in ``model`` is a ``/v1/systemone`` server's."""
    settings, model = Sampling(warmup=warmup, timed=timed, budget=budget, sweep=sweep), ModelOptions.of(options)
    for path in (paths := tuple(map(Path, out))):
        check_report_path(path, WITH_JSON)
    asked = None
    if request is not None:
        asked = gather_request(None, (), questions, request, stored=stored_questions(model))
    elif questions is not None:
        asked = DEFAULT_REQUEST.asking(read_questions(questions))
    elif stored := stored_questions(model):
        found = recipe_to_prefer(model)
        asked = Request(MESSAGE, stored) if found and found.recipe.is_text else DEFAULT_REQUEST.asking(stored)
    elif model.adapter or trained_folder(model):
        logger.warning("heads answer only the questions that they were trained on. To time any, pass --questions.")
    with progress("Requests sent") as report:
        result = measure_latency(model, asked, settings, report)
    as_json = latency_json(result)
    write_document(latency_document(result), *paths, as_json=as_json)
    return Result(result, as_json, latency_document(result, with_cautions=False), paths)
