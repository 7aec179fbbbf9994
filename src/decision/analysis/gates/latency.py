"""The latency that a gate judges: from the output of ``decision latency --json``, or from a run."""

from pathlib import Path

from pydantic import BaseModel, Field

from decision.analysis.gates.evidence import too_many
from decision.datasets.documents import read_document
from decision.runs.run import Run
from decision.support.errors import InputError, located
from decision.support.storage import check_format, validate

_FEWEST_TIMED = 10  # In a run, which times up to 20 requests.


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
            return f"{self.failed:,} of the requests failed"
        return "too few requests were timed for a p95" if "p95" in self.too_few_samples else None

    def measured_like(self, other: "StoredLatency") -> bool:
        return (self.request_hash, self.machine) == (other.request_hash, other.machine)


def own_latency(run: Run | None) -> StoredLatency | None:
    """A run times only the requests that are answered, and those that fail may be the slow ones."""
    if not (run and (timings := run.info.timings) and timings.p95_ms):
        return None
    failed = len({case for block in run.blocks for case in block.case[block.failed].tolist()})
    return StoredLatency(
        p95_ms=timings.p95_ms,
        failed=failed if too_many(failed, len(run.cases)) else 0,
        too_few_samples=("p95",) if len(timings.latencies_ms) < _FEWEST_TIMED else (),
    )


def read_latency(path: Path) -> StoredLatency:
    stored = read_document(path)
    with located(str(path)):
        if isinstance(stored, dict) and "provenance" in stored and "expected" in stored:
            raise InputError("this is a run, with no p95_ms. Name the output of `decision latency --json`.")
        check_format(stored.get("format") if isinstance(stored, dict) else None)
        return validate(StoredLatency, stored)
