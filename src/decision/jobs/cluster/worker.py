"""What runs in each Ray worker: one model, loaded once."""

import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from logging.handlers import BufferingHandler

from decision.core.calibration import Calibration
from decision.core.provenance import Provenance
from decision.core.requests import Request
from decision.core.scores import Temperatures
from decision.core.seams import Runtime, Scored
from decision.loading.load import build_decider
from decision.loading.options import ModelOptions
from decision.support.errors import DecisionError


@dataclass(frozen=True)
class Loaded:
    """All that the job needs to know of a model which it never loads itself."""

    name: str
    provenance: Provenance
    runtime: Runtime
    temperatures: Temperatures
    calibration: Calibration | None
    trained_on: frozenset[str]
    tempered_on: frozenset[str]
    headed: frozenset[str]
    members: tuple[str, str] | None
    image_obstacle: str | None
    messages: tuple[tuple[int, str], ...]  # What loading logged, with each level.


class Worker:
    """A fault that would meet every request is returned alone, since Ray would wrap a raised one in a traceback."""

    def load(self, options: ModelOptions, folder: str) -> Loaded | DecisionError:
        with suppress(OSError):  # On shared storage, relative paths then mean what they meant to the user.
            os.chdir(folder)
        logger, log = logging.getLogger("decision"), BufferingHandler(1000)
        logger.setLevel(logging.INFO)
        logger.addHandler(log)
        try:
            decider = build_decider(options)
        except DecisionError as error:
            return error
        self._scorer = scorer = decider.scorer
        return Loaded(
            scorer.name,
            scorer.provenance,
            scorer.runtime(),
            scorer.temperatures,
            decider.calibration,
            scorer.trained_on,
            scorer.tempered_on,
            scorer.headed,
            scorer.members,
            scorer.image_obstacle(),
            tuple((record.levelno, record.getMessage()) for record in log.buffer),
        )

    def score(self, requests: Sequence[Request]) -> list[Scored | DecisionError] | DecisionError:
        try:
            return self._scorer.score(requests)
        except DecisionError as error:
            return error

    def letter_mass(self, requests: Sequence[Request]) -> list[float] | DecisionError:
        try:
            return self._scorer.letter_mass(requests)
        except DecisionError as error:
            return error
