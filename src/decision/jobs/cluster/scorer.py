"""A scorer that shares each batch among Ray workers. The job around it, with its order and resume, is the usual one."""

import logging
import math
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import TYPE_CHECKING

from decision.core.provenance import Provenance
from decision.core.questions import Noul
from decision.core.requests import Request
from decision.core.seams import Scored, Scorer
from decision.jobs.cluster.connection import connected, lay_out
from decision.jobs.cluster.options import ClusterOptions
from decision.loading.engines.plan import ScorerPlan
from decision.loading.plan import ModelPlan
from decision.support.errors import DecisionError, InputError, ModelError

if TYPE_CHECKING:
    from decision.jobs.cluster.pool import Pool

logger = logging.getLogger(__name__)

_SHARES_A_WORKER = 2  # So that a fast worker can relieve a slow one.
_TRIES_ALONE = 2
_SMALLEST = Request("a", {"q": Noul()})


def on_cluster(model: ModelPlan, cluster: ClusterOptions) -> ModelPlan:
    """The same model, to be loaded by each of a cluster's workers. Without ``--ray``, the plan itself."""
    if cluster.ray is None:
        return model
    if any(each.remote for each in model.members):
        raise InputError("--ray runs local models. For a model on a server, leave it out and raise --connections.")
    return replace(model, scorer=_ClusterPlan(model, cluster), lender=None)


class _ClusterPlan(ScorerPlan):
    def __init__(self, model: ModelPlan, cluster: ClusterOptions) -> None:
        self.options, self._cluster = model.options, cluster
        self.image_obstacle, self.hears_audio = model.scorer.image_obstacle, model.scorer.hears_audio

    def open(self) -> Scorer:
        with ExitStack() as opened:
            opened.enter_context(connected(self._cluster))
            import ray

            from decision.jobs.cluster.pool import Pool

            nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
            layout = lay_out(self._cluster, nodes, on_cpu=self.options.device == "cpu")
            logger.info("Ray workers: %d. CPUs each: %d. GPUs each: %g.", layout.workers, layout.cpus, layout.gpus)
            return ClusterScorer(opened.enter_context(closing(Pool(self.options, layout))), opened.pop_all())


class ClusterScorer(Scorer):
    def __init__(self, pool: "Pool", opened: ExitStack) -> None:
        self._pool = pool
        self._opened = opened
        self.info = replace(pool.loaded.info, concurrency=pool.size, overlaps=False)

    @property
    def provenance(self) -> Provenance:
        return self._pool.loaded.provenance

    def image_obstacle(self) -> str | None:
        return self._pool.loaded.image_obstacle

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
