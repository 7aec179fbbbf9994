"""A scorer that shares each batch among Ray workers. The job around it, with its order and resume, is the usual one."""

import logging
import math
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from decision.core.decider import Decider
from decision.core.provenance import Provenance
from decision.core.questions import Noul
from decision.core.requests import Request
from decision.core.seams import Runtime, Scored, Scorer
from decision.jobs.cluster.connection import connected, lay_out
from decision.jobs.cluster.options import ClusterOptions
from decision.loading.cascade import member_options
from decision.loading.options import ModelOptions
from decision.support.errors import DecisionError, InputError, ModelError

if TYPE_CHECKING:
    from decision.jobs.cluster.pool import Pool

logger = logging.getLogger(__name__)

_SHARES_A_WORKER = 2  # So that a fast worker can relieve a slow one.
_TRIES_ALONE = 2
_SMALLEST = Request("a", {"q": Noul()})


def cluster_decider(options: ModelOptions, cluster: ClusterOptions) -> Decider:
    if any(each.remote for each in (member_options(options) if options.cascade_to else (options,))):
        raise InputError("--ray runs local models. For a model on a server, leave it out and raise --connections.")
    with ExitStack() as opened:
        opened.enter_context(connected(cluster))
        import ray

        from decision.jobs.cluster.pool import Pool

        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        layout = lay_out(cluster, nodes, on_cpu=options.device == "cpu")
        logger.info("Ray workers: %d. CPUs each: %d. GPUs each: %g.", layout.workers, layout.cpus, layout.gpus)
        pool = opened.enter_context(closing(Pool(options, layout)))
        return Decider(ClusterScorer(pool, opened.pop_all()), pool.loaded.calibration, options.max_error)


class ClusterScorer(Scorer):
    def __init__(self, pool: "Pool", opened: ExitStack) -> None:
        self._pool = pool
        self._opened = opened
        self.width = pool.size
        loaded = pool.loaded
        self.name = loaded.name
        self.temperatures = loaded.temperatures
        self.trained_on = loaded.trained_on
        self.tempered_on = loaded.tempered_on
        self.headed = loaded.headed
        self.members = loaded.members

    @property
    def provenance(self) -> Provenance:
        return self._pool.loaded.provenance

    def image_obstacle(self) -> str | None:
        return self._pool.loaded.image_obstacle

    def runtime(self) -> Runtime:
        return self._pool.loaded.runtime

    def score(self, requests: Sequence[Request]) -> list[Scored | DecisionError]:
        size = max(1, math.ceil(len(requests) / (self._pool.size * _SHARES_A_WORKER)))
        shares = [range(len(requests))[start : start + size] for start in range(0, len(requests), size)]
        results: dict[int, Scored | DecisionError] = {}
        for _ in range(1 + _TRIES_ALONE):
            answers = self._pool.run("score", [[requests[index] for index in share] for share in shares])
            for share, answer in zip(shares, answers, strict=True):
                if answer is not None:
                    results.update(zip(share, answer, strict=True))
            # One at a time, so that a request which kills its worker takes no other with it.
            shares = [range(index, index + 1) for index in range(len(requests)) if index not in results]
        # A resumed job begins with the rows that failed before, so these alone do not show that every row will.
        if requests and not results and self._pool.run("score", [[_SMALLEST]]) == [None]:
            raise ModelError("the workers die on every request, perhaps for lack of memory. Lower --workers.")
        fatal = ModelError("each worker that took this request died, perhaps for lack of memory. Shorten the state.")
        return [results.get(index, fatal) for index in range(len(requests))]

    def letter_mass(self, requests: Sequence[Request]) -> list[float]:
        return self._pool.run("letter_mass", [requests])[0] or []

    def close(self) -> None:
        self._opened.close()
