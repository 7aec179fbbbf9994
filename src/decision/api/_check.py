"""``decision check``"""

from typing import Any

from decision.diagnose.checks.model import check_model
from decision.diagnose.checks.results import ModelCheck
from decision.loading.options import ModelOptions
from decision.support.paths import Place
from decision.support.progress import Progress, silent


def check(model: Place | None = None, *, progress: Progress = silent, **options: Any) -> ModelCheck:
    """Check that a model is whole, runs well here, and can answer."""
    with progress("Checks done") as report:
        return check_model(ModelOptions.of({"model": model, **options}), report)
