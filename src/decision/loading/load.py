"""Building a Decider from model options."""

from decision.core.decider import Decider
from decision.loading.options import ModelOptions


def load(model: str | None = None) -> Decider:
    return build_decider(ModelOptions(model=model))


def build_decider(options: ModelOptions) -> Decider:
    raise NotImplementedError
