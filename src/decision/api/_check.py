"""``decision check``"""

from dataclasses import asdict
from typing import Unpack

from decision.api.bars import bars
from decision.api.keywords import EngineKeywords, Model
from decision.api.result import Result
from decision.diagnose.checks.model import check_model
from decision.diagnose.checks.results import ModelCheck
from decision.loading.options import ModelOptions
from decision.reports.checks import check_document
from decision.support.progress import Progress


def check(
    model: Model | None = None, *, progress: Progress = bars, **options: Unpack[EngineKeywords]
) -> Result[ModelCheck]:
    """Check that a model is whole, runs well here, and can answer."""
    with progress("Checks done") as report:
        found = check_model(ModelOptions.of({"model": model, **options}), report)
    return Result(found, {"ok": found.ok, **asdict(found)}, check_document(found))
