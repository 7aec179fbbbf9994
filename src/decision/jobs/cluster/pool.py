"""Ray workers that each hold the model. One that dies is replaced, and its work goes to another."""

import logging
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayActorError, RayError

from decision.core.requests import Request
from decision.jobs.cluster.connection import Layout
from decision.jobs.cluster.worker import Loaded, Worker
from decision.loading.options import ModelOptions
from decision.support.errors import DecisionError, ModelError

logger = logging.getLogger(__name__)

_PATIENCE_SECONDS = 60
_DEATHS_AT_LOADING = 3  # In a row. After so many, the model does not fit or the installation is broken.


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
        """Each task's result, or None where its worker died."""
        waiting = deque(range(len(tasks)))
        results: dict[int, Any] = {}
        while len(results) < len(tasks):
            while waiting and self._idle:
                worker, task = self._idle.popleft(), waiting.popleft()
                self._calls[getattr(worker, method).remote(tasks[task])] = _Call(worker, task)
            self._collect(results)
        if fault := next((each for each in results.values() if isinstance(each, DecisionError)), None):
            raise fault
        return [results[task] for task in range(len(tasks))]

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
            self._admit(result)

    def _replace(self, call: _Call, error: RayError) -> None:
        ray.kill(call.worker)  # It may only be out of reach, and still hold its GPU.
        self._deaths_at_loading += call.task is None
        if self._deaths_at_loading >= max(_DEATHS_AT_LOADING, self.size + 1):
            remedy = "Check that every node has this release of decision, and memory for its workers."
            raise ModelError(f"Ray's workers keep dying as they load the model: {_last_line(error)} {remedy}")
        logger.warning("a worker died. Another takes its place, and its rows are scored again.")
        self._start()

    def _admit(self, loaded: Loaded | DecisionError) -> None:
        if isinstance(loaded, DecisionError):
            raise loaded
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
