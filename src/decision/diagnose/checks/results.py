"""What the checks found."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from decision.support.errors import UnsupportedModelError

Status: TypeAlias = Literal["pass", "warn", "fail"]


@dataclass(frozen=True)
class Check:
    name: str
    status: Status
    detail: str
    remedy: str | None = None


@dataclass(frozen=True)
class ModelCheck:
    model: str
    checks: tuple[Check, ...]

    @property
    def ok(self) -> bool:
        return all(check.status != "fail" for check in self.checks)


def judge(name: str, good: bool, detail: str, remedy: str, otherwise: Status = "warn") -> Check:
    return Check(name, "pass", detail) if good else Check(name, otherwise, detail, remedy)


def failure(name: str, error: Exception) -> Check:
    """An error's message ends with its remedy. A model that we cannot read fails "config", wherever that shows."""
    name = "config" if isinstance(error, UnsupportedModelError) else name
    detail, stop, remedy = str(error).rpartition(". ")
    return Check(name, "fail", f"{detail}.", remedy) if stop else Check(name, "fail", str(error))
