"""Ray workers that each hold the model. One that dies is replaced, and its work goes to another."""

import logging
import os
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayActorError, RayError

from decision.core.provenance import Provenance
from decision.core.requests import Request
from decision.core.seams import ScorerInfo
from decision.jobs.cluster.connection import Layout
from decision.loading.options import ModelOptions
from decision.loading.plan import plan
from decision.support.errors import DecisionError, ModelError, or_raise

logger = logging.getLogger(__name__)

_PATIENCE_SECONDS = 60
_DEATHS_AT_LOADING = 3  # In a row. After so many, the model does not fit or the installation is broken.


@dataclass(frozen=True)
class Loaded:
    """All that the job needs to know of a model which it never loads itself."""

    info: ScorerInfo
    provenance: Provenance
    image_obstacle: str | None
    messages: tuple[tuple[int, str], ...]  # What loading logged, with each level.


class Worker:
    """A fault that would meet every request is returned alone, since Ray would wrap a raised one in a traceback."""

    def load(self, options: ModelOptions, folder: str) -> Loaded | DecisionError:
        with suppress(OSError):  # On shared storage, relative paths then mean what they meant to the user.
            os.chdir(folder)
        logger, log = logging.getLogger("decision"), BufferingHandler(1000)
        try:
            planned = plan(options).scorer  # What this logs, the job's own process has said already.
            logger.setLevel(logging.INFO)
            logger.addHandler(log)
            self._scorer = scorer = planned.open()
        except DecisionError as error:
            return error
        messages = tuple((record.levelno, record.getMessage()) for record in log.buffer)
        return Loaded(scorer.info, scorer.provenance, scorer.image_obstacle(), messages)

    def call(self, method: str, requests: Sequence[Request]) -> object:
        """The scorer's method of that name."""
        try:
            return getattr(self._scorer, method)(requests)
        except DecisionError as error:
            return error


@dataclass(frozen=True)
class _Call:
    worker: Any
    task: int | None  # None while it loads.


class Pool:
    def __init__(self, options: ModelOptions, layout: Layout) -> None:
        """Returns once one worker has the model. The others join as they get it, or as the cluster grows."""
        self.size = layout.workers
        self._options = options
        self._actor = ray.remote(num_cpus=layout.cpus, num_gpus=layout.gpus)(Worker)
        self._idle: deque[Any] = deque()
        self._calls: dict[Any, _Call] = {}  # By Ray's reference to the result.
        self._first: Loaded | None = None
        self._deaths_at_loading = 0
        try:
            for _ in range(layout.workers):
                self._start()
            while self._first is None:
                self._collect({})
        except BaseException:
            self.close()
            raise
        self.loaded: Loaded = self._first

    def run(self, method: str, tasks: Sequence[Sequence[Request]]) -> list[Any]:
        """Call the scorer's ``method`` on each task. Gives each one's result, or None where its worker died."""
        waiting = deque(range(len(tasks)))
        results: dict[int, Any] = {}
        while len(results) < len(tasks):
            while waiting and self._idle:
                worker, task = self._idle.popleft(), waiting.popleft()
                self._calls[worker.call.remote(method, tasks[task])] = _Call(worker, task)
            self._collect(results)
        return [or_raise(results[task]) for task in range(len(tasks))]

    def close(self) -> None:
        for worker in (*self._idle, *(call.worker for call in self._calls.values())):
            ray.kill(worker)

    def _start(self) -> None:
        worker: Any = self._actor.remote()
        self._calls[worker.load.remote(self._options, str(Path.cwd()))] = _Call(worker, None)

    def _collect(self, results: dict[int, Any]) -> None:
        """Wait for one call to end."""
        ready, _ = ray.wait(list(self._calls), timeout=_PATIENCE_SECONDS)
        if not ready:
            if all(call.task is None for call in self._calls.values()):
                logger.info("Waiting for a worker to get its CPUs and GPUs, and to load the model.")
            return
        call = self._calls.pop(ready[0])
        try:
            result = ray.get(ready[0])
        except (RayActorError, OutOfMemoryError) as error:
            self._replace(call, error)
            result = None
        except RayError as error:
            raise ModelError(f"a Ray worker failed: {_last_line(error)}") from error
        else:
            self._idle.append(call.worker)
        if call.task is not None:
            results[call.task] = result
        elif result is not None:
            self._admit(or_raise(result))

    def _replace(self, call: _Call, error: RayError) -> None:
        ray.kill(call.worker)  # It may only be out of reach, and still hold its GPU.
        self._deaths_at_loading += call.task is None
        if self._deaths_at_loading >= max(_DEATHS_AT_LOADING, self.size + 1):
            remedy = "Check that every node has this release of decision, and memory for its workers."
            raise ModelError(f"Ray's workers keep dying as they load the model: {_last_line(error)} {remedy}")
        logger.warning("a worker died. Another takes its place, and its rows are scored again.")
        self._start()

    def _admit(self, loaded: Loaded) -> None:
        self._deaths_at_loading = 0
        if self._first is None:
            self._first = loaded
            for level, message in loaded.messages:
                logger.log(level, "%s", message)
        remedy = "Give every node the same files, or pin a hub model with --revision."
        self._first.provenance.require_same(loaded.provenance, "another worker's part of this job", remedy)


def _last_line(error: Exception) -> str:
    """Ray puts the worker's traceback first."""
    return str(error).strip().splitlines()[-1][:300]
