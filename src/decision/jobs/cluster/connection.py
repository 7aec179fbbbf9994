"""Joining a Ray cluster, or starting one that stays on this machine, and sharing it out among workers."""

import logging
import math
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch

from decision.jobs.cluster.options import LOCAL, ClusterOptions
from decision.support.errors import InputError, ModelError, first_line
from decision.support.extras import missing_extra

_LOOPBACK = ("127.0.0.1:", "localhost:", "[::1]:")
# Ray reads this when it is imported. Despite its name it applies everywhere: Ray then takes 127.0.0.1 as the machine's
# address. Otherwise it swaps even an explicit 127.0.0.1 for the address that it finds by connecting towards 8.8.8.8.
_ON_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}


@dataclass(frozen=True)
class Layout:
    workers: int
    cpus: int  # Of each worker. Ray makes this its number of threads.
    gpus: float


@contextmanager
def connected(options: ClusterOptions) -> Iterator[None]:
    """A connection that this process already has is used, and left open."""
    if find_spec("ray") is None:
        raise missing_extra("ray", "--ray")
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield
        return
    address = options.ray or LOCAL
    local = address == LOCAL
    with patch.dict(os.environ, _QUIET | (_ON_LOOPBACK if local or address.startswith(_LOOPBACK) else {})):
        import ray

        try:
            settings: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
            if local:
                _start_here(options, settings)
            else:
                ray.init(address, **settings)
        except Exception as error:  # Ray raises the bare class when a node is slow to start.
            remedy = "" if local else " Give --ray the head node's HOST:PORT, or auto on one of its nodes."
            raise ModelError(f"Ray at {address} cannot be used: {first_line(error)}{remedy}") from error
        try:
            yield
        finally:
            ray.shutdown()


def _start_here(options: ClusterOptions, settings: dict[str, Any]) -> None:
    import ray
    from ray._private import ray_constants, services, utils

    cpus = utils.get_num_cpus()  # Within a container's limit.
    # Even with the dashboard and usage statistics off, Ray starts the dashboard's process, and that asks the cloud
    # metadata addresses where it runs. No setting prevents it, and nothing here needs that process. Counting no TPUs
    # avoids the same question from elsewhere.
    with (
        patch.object(services, "start_api_server", return_value=(None, None)),
        patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),  # In case Ray was imported earlier.
    ):
        ray.init(
            LOCAL,
            num_cpus=options.workers if (options.workers or 0) > cpus else None,
            resources={"TPU": 0},
            include_dashboard=False,
            object_store_memory=256 * 2**20,  # It holds only requests and scores on their way.
            _system_config={"enable_metrics_collection": False},
            _node_ip_address="127.0.0.1",
            **settings,
        )


def lay_out(options: ClusterOptions, nodes: Sequence[dict[str, float]], *, on_cpu: bool) -> Layout:
    """``nodes`` holds each one's resources. By default there is a worker a GPU, or without GPUs a worker a node."""
    gpus = options.gpus_per_worker
    if gpus is None:
        gpus = float(not on_cpu and any(node.get("GPU") for node in nodes))
    usable = [node for node in nodes if node.get("CPU") and (node.get("GPU") or not gpus)]
    if not gpus:  # A small head node must not set the size of every worker.
        usable = [node for node in usable if 4 * node["CPU"] > max(each["CPU"] for each in usable)]
    places = [int(node["GPU"]) * math.floor(1 / gpus + 1e-9) if gpus else 1 for node in usable]
    workers = options.workers or sum(places) or 1
    if options.ray == LOCAL and gpus and workers > sum(places):
        found = sum(node.get("GPU", 0) for node in nodes)
        remedy = "Lower --workers or --gpus-per-worker."
        raise InputError(f"{workers} × {gpus:g} GPUs are more than this machine's {found:g}. {remedy}")
    sharing = [min(each, workers) if gpus else math.ceil(workers / len(usable)) for each in places]
    cpus = min((node["CPU"] // count for node, count in zip(usable, sharing, strict=True)), default=1)
    return Layout(workers, max(1, int(cpus)), gpus)
