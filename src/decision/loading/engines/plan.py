"""What every engine knows of a model before it loads one, and which engine the options name."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import ClassVar

from decision.core.seams import Scorer
from decision.loading.options import ENGINE_OPTIONS, ModelOptions


class ScorerPlan(ABC):
    """An engine is a subclass. Making one checks the options and reads small files, and ``open`` does the rest."""

    subject: ClassVar[str]  # As in "--url does not apply to ...".
    takes: ClassVar[Sequence[str]] = ENGINE_OPTIONS  # Those of ENGINE_OPTIONS that apply. The others are refused.
    reports_cost: ClassVar[bool] = False  # Only such an engine gets a share of a cascade's --max-spend.
    image_obstacle: str | None = None  # In words that follow the model's name. ``open`` may find one more.
    hears_audio = False
    calibrations: Sequence[Path] = ()  # The files that apply unasked. The first that exists does.

    def __init__(self, options: ModelOptions, *, retry: bool = True) -> None:
        """Without ``retry``, a server's passing fault fails its request at once."""
        self.refuse_other_options(options)
        self.options = options
        self.retry = retry

    @classmethod
    def refuse_other_options(cls, options: ModelOptions) -> None:
        options.refuse([name for name in ENGINE_OPTIONS if name not in cls.takes], cls.subject)

    @abstractmethod
    def open(self) -> Scorer:
        """Load the weights, or connect to the server."""


def engine_for(options: ModelOptions) -> type[ScorerPlan]:
    """Each of ``options.PROVIDERS`` is the ``Plan`` in the module of that name. Only the chosen one is imported."""
    on_disk = "gguf" if options.gguf else "exported" if options.exported else "local"
    name = options.remote[0] if options.remote else on_disk
    engine: type[ScorerPlan] = import_module(f"{__package__}.{name}").Plan
    return engine
