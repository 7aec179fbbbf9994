"""The calibration files of ruling and basal, recognised by their content. Only their temperatures are taken."""

from functools import cached_property
from pathlib import PurePosixPath
from typing import Annotated, Any

from pydantic import BaseModel, StringConstraints

from decision.core.calibration import Calibration, Temperature
from decision.core.provenance import Provenance
from decision.core.questions import QuestionType
from decision.core.scores import Temperatures
from decision.core.storage import validate

_Bucket = Annotated[str, StringConstraints(pattern=r"^[0-9]{1,6}-[0-9]{1,6}$")]  # Option counts, such as "2-10".


def _other_prompt(fitted: str, now: Provenance) -> str:
    return (
        f"fitted under {fitted}, and these scores come from another prompt ({now.prompt or 'unknown'}). "
        "The temperatures may not carry over: check them with `decision eval`, or run `decision calibrate`."
    )


class _RulingProvenance(BaseModel):
    model: str | None = None


class RulingFile(BaseModel):
    temperatures: dict[QuestionType, Temperature]
    provenance: _RulingProvenance

    def to_calibration(self, now: Provenance) -> Calibration:
        # A hub id and a local copy of it share the last part of their names.
        named = self.provenance.model or now.model
        same = PurePosixPath(named).name.casefold() == PurePosixPath(now.model).name.casefold()
        provenance = now if same else now.model_copy(update={"model": named})
        return Calibration(provenance=provenance, temperatures=self.temperatures)

    def caveats(self, now: Provenance) -> list[str]:
        return [_other_prompt("ruling's prompt", now)]


class _BucketedCalibration(Calibration):
    buckets: dict[str, dict[str, float]]

    @cached_property
    def in_force(self) -> Temperatures:
        by_size = {
            kind: tuple((int(span.split("-")[0]), int(span.split("-")[1]), value) for span, value in buckets.items())
            for kind, buckets in self.buckets.items()
        }
        return Temperatures({str(kind): value for kind, value in self.temperatures.items()}, by_size=by_size)


class BasalFile(BaseModel):
    prompt: int = 1
    temperature_per_prim: dict[str, Temperature] = {}
    temperature_per_bucket: dict[str, dict[_Bucket, Temperature]] = {}
    thresholds: dict[str, Any] = {}

    def to_calibration(self, now: Provenance) -> Calibration:
        kinds: tuple[QuestionType, ...] = ("choice", "noul", "score")
        temperatures = {kind: self.temperature_per_prim[kind] for kind in kinds if kind in self.temperature_per_prim}
        return _BucketedCalibration(provenance=now, temperatures=temperatures, buckets=self.temperature_per_bucket)

    def caveats(self, now: Provenance) -> list[str]:
        found = []
        if (now.prompt, now.prompt_version) != ("basal", self.prompt):
            found.append(_other_prompt(f"basal's prompt format {self.prompt}", now))
        if self.thresholds:
            found.append("its thresholds are not used, because they are bound to types and not to your questions.")
        return found


def recognise(stored: dict[str, Any]) -> RulingFile | BasalFile | None:
    if "temperature_per_prim" in stored or "temperature_per_bucket" in stored:
        return validate(BasalFile, stored)
    if "format" not in stored and "temperatures" in stored and "provenance" in stored:
        return validate(RulingFile, stored)
    return None
