"""What a gate reads of the output of ``decision latency --json``."""

from pathlib import Path

from pydantic import BaseModel, Field

from decision.datasets.documents import read_document
from decision.support.errors import located
from decision.support.storage import check_format, validate


class _Machine(BaseModel):
    host: object = None
    device: object = None


class StoredLatency(BaseModel):
    p95_ms: float = Field(gt=0, allow_inf_nan=False, strict=True)
    failed: int = 0
    too_few_samples: tuple[str, ...] = ()
    request_hash: str | None = None
    machine: _Machine | None = None

    @property
    def doubt(self) -> str | None:
        """Why the true p95 may be higher."""
        if self.failed:
            return f"{self.failed:,} of the timed requests failed"
        return "too few requests were timed for a p95" if "p95" in self.too_few_samples else None

    def measured_like(self, other: "StoredLatency") -> bool:
        return (self.request_hash, self.machine) == (other.request_hash, other.machine)


def read_latency(path: Path) -> StoredLatency:
    stored = read_document(path)
    with located(str(path)):
        check_format(stored.get("format") if isinstance(stored, dict) else None)
        return validate(StoredLatency, stored)
