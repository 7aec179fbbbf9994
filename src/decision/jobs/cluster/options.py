"""The options that share a job among Ray workers. Imported for ``--help``, so nothing here may be slow to import."""

import re
from dataclasses import dataclass, fields
from typing import Any, Self

from decision.support.errors import InputError

LOCAL = "local"
ADDRESS = re.compile(rf"{LOCAL}|auto|[^\s/]+:\d+")


@dataclass(frozen=True)
class ClusterOptions:
    ray: str | None = None  # The cluster's address. None keeps the job in this process.
    workers: int | None = None
    gpus_per_worker: float | None = None

    def __post_init__(self) -> None:
        if self.ray is None and (self.workers, self.gpus_per_worker) != (None, None):
            raise InputError("--workers and --gpus-per-worker apply to Ray. Add --ray.")
        if self.ray is not None and not ADDRESS.fullmatch(self.ray):
            raise InputError("--ray takes HOST:PORT, auto, or nothing for this machine.")

    @classmethod
    def take(cls, keywords: dict[str, Any]) -> Self:
        """From the keywords of these names, which are removed."""
        return cls(**{each.name: keywords.pop(each.name, None) for each in fields(cls)})
