"""What a latency measurement finds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from decision.core.provenance import Provenance
from decision.diagnose.latency.workloads import Axis, Workload

# With fewer, not even one request is expected beyond the percentile.
SAMPLES_NEEDED = {50: 2, 95: 20, 99: 100}


@dataclass(frozen=True)
class Timing:
    """One workload's timed requests. With no samples it was not measured, and ``error`` says why."""

    workload: Workload
    samples_ms: tuple[float, ...] = ()  # One an answered call, which is one request or one batch.
    warmed: int = 0  # Calls before the timing began.
    answered: int = 0  # This and the next count requests.
    failed: int = 0
    input_tokens: int = 0
    seconds: float = 0.0  # From the first timed request's start to the last one's end.
    out_of_time: bool = False
    error: str | None = None  # The last failure.

    @property
    def mean_ms(self) -> float | None:
        return float(np.mean(self.samples_ms)) if self.samples_ms else None

    def percentile_ms(self, rank: int) -> float | None:
        return float(np.percentile(self.samples_ms, rank)) if self.samples_ms else None

    def too_few_for(self, rank: int) -> bool:
        return len(self.samples_ms) < SAMPLES_NEEDED[rank]

    @property
    def tokens_per_request(self) -> float | None:
        """None where a server does not count them."""
        return self.input_tokens / self.answered if self.input_tokens else None

    @property
    def tokens_per_second(self) -> float | None:
        return self.input_tokens / self.seconds if self.input_tokens and self.seconds else None

    @property
    def requests_per_second(self) -> float | None:
        return self.answered / self.seconds if self.answered and self.seconds else None


@dataclass(frozen=True)
class Machine:
    """Where the timing was done. None for what belongs to another program, or does not apply."""

    host: str
    device: str | None = None
    kernels: tuple[str, ...] | None = None
    peak_host_bytes: int | None = None
    peak_device_bytes: int | None = None


@dataclass(frozen=True)
class Latency:
    provenance: Provenance
    url: str | None
    served: bool  # Whether another program ran the model.
    machine: Machine
    load_ms: float | None  # None for a server that was already running.
    first_request_ms: float
    budget_seconds: float
    timings: Sequence[Timing]
    sweeps: Mapping[Axis, Sequence[Timing]]
    created: str

    @property
    def headline(self) -> Timing:
        return self.timings[0]

    @property
    def cold_start_ms(self) -> float | None:
        return None if self.load_ms is None else self.load_ms + self.first_request_ms

    @property
    def failed(self) -> int:
        """Sweeps do not count: they are meant to reach a model's limits."""
        return sum(timing.failed for timing in self.timings)
