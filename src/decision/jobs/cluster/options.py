"""Imported for ``--help``, so nothing here may be slow to import."""

from dataclasses import dataclass

LOCAL = "local"


@dataclass(frozen=True)
class ClusterOptions:
    address: str = LOCAL
    workers: int | None = None
    gpus_per_worker: float | None = None
