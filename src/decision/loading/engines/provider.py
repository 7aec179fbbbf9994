"""What the engines share whose model is on a server, and is named as ``--model PROVIDER:NAME``."""

from abc import abstractmethod
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from decision.backends.checkpoint import Checkpoint
from decision.backends.remote.service import Service
from decision.core.provenance import Provenance
from decision.core.seams import Scorer
from decision.loading.checkpoints.folder import family_of
from decision.loading.checkpoints.letters import TrainedReading
from decision.loading.engines.endpoints import Host, find_endpoint
from decision.loading.engines.plan import ScorerPlan
from decision.loading.options import ModelOptions
from decision.support.values import digest

TOKENS_ONLY = "is sent tokens alone"
SERVER_OPTIONS = ("url", "extra_body", "connections", "request_timeout")


class ProviderPlan(ScorerPlan):
    host: ClassVar[Host]

    def __init__(self, options: ModelOptions, *, retry: bool = True) -> None:
        options.refuse(("deterministic",), "a server, whose own settings decide that (see docs/backends.md)")
        super().__init__(options, retry=retry)
        assert options.remote
        self.provider, self.name = options.remote
        self.endpoint = replace(find_endpoint(self.host, options), retry=retry)
        self.prepare()

    def prepare(self) -> None:
        """Any further checks, and the reading of small files."""

    def open(self) -> Scorer:
        with ExitStack() as opened:
            scorer = self.connect(opened.enter_context(closing(Service(self.endpoint))))
            opened.pop_all()
        return scorer

    @abstractmethod
    def connect(self, service: Service) -> Scorer:
        """The scorer, which owns ``service`` from then on."""

    def provenance(self, served_name: str, **known: Any) -> Provenance:
        extra = self.endpoint.extra_body  # It can switch thinking, or pick a quantisation.
        model = f"{self.provider}:{served_name}"
        return Provenance(model=model, verified=False, config=digest(extra) if extra else None, **known)


def served_reading(checkpoint: Checkpoint, options: ModelOptions) -> tuple[TrainedReading, list[Path]]:
    """From the folder behind a server: how to read its model, and the calibrations that apply unasked.

    Those are the publisher's alone, since one of ours would have been fitted on another engine.
    """
    family = family_of(checkpoint)
    family.refuse_unreadable(checkpoint, served=True)
    family.refuse_other_options(options)
    published = [checkpoint.folder / family.published_calibration] if family.published_calibration else []
    return family.trained_reading(checkpoint.folder), published
