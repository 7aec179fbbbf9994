"""The calibration files of ruling and basal, recognised by their content."""

from pathlib import PurePosixPath
from typing import Annotated, Any, get_args

from pydantic import AfterValidator, BaseModel, Field, StringConstraints

from decision.core.answers import Notice
from decision.core.automation import Automation
from decision.core.calibration import Calibration, Temperature, require_level
from decision.core.provenance import Provenance
from decision.core.questions import QuestionType
from decision.support.errors import InputError
from decision.support.storage import validate

_BASAL_PROMPTS = {"basal-1": 1, "basal-2": 2}
_BASAL_ORDERS = {"basal-1": "2", "basal-2": "1"}
_PUBLISHERS = Notice(
    "publisher_thresholds",
    "'automate' follows the thresholds that the model's publisher fitted on other data and questions. They certify "
    "nothing about yours: for that, run decision calibrate.",
)


def _ordered(bucket: str) -> str:
    low, high = map(int, bucket.split("-"))
    if low > high:
        raise ValueError("Expected the fewest options first")
    return bucket


# Option counts, such as "2-10".
_Bucket = Annotated[str, StringConstraints(pattern=r"^[0-9]{1,6}-[0-9]{1,6}$"), AfterValidator(_ordered)]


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

    def to_calibration(self, now: Provenance, *, force: bool) -> Calibration:
        # A hub id and a local copy of it share the last part of their names.
        named = self.provenance.model or now.model
        same = PurePosixPath(named).name.casefold() == PurePosixPath(now.model).name.casefold()
        provenance = now if same else now.model_copy(update={"model": named})
        return Calibration(provenance=provenance, temperatures=self.temperatures)

    def caveats(self, now: Provenance) -> list[str]:
        return [_other_prompt("ruling's prompt", now)]


class PublishedCalibration(Calibration, frozen=True):
    """basal's. Its thresholds are by type, and stay out of ``thresholds``, which runs and gates take as certified."""

    by_level: dict[float, dict[str, float]]
    obstacle: str | None  # Why those thresholds do not hold here.

    def automation(self, max_error: float | None) -> Automation:
        if max_error is None:
            return Automation()
        require_level(self.by_level, max_error)
        if self.obstacle:
            raise InputError(
                f"the publisher's thresholds were not fitted for {self.obstacle}. "
                "Certify your own with decision calibrate, or pass --force-calibration."
            )
        return Automation(by_type=self.by_level[max_error], warnings=(_PUBLISHERS,))


class _Confidence(BaseModel):
    confidence: float | None = Field(default=None, ge=0, allow_inf_nan=False)  # The least top probability.


class _Level(_Confidence):
    per_type: dict[str, _Confidence] | None = None

    def by_type(self, now: Provenance) -> dict[str, float]:
        """The threshold that pools all types counts only in format 1's older files, which have no other."""
        pooled = dict.fromkeys(get_args(QuestionType), self) if now.prompt == "basal-1" else {}
        entries = pooled if self.per_type is None else self.per_type
        return {kind: each.confidence for kind, each in entries.items() if each.confidence is not None}


class BasalFile(BaseModel):
    prompt: int | None = None
    temperature_per_prim: dict[str, Temperature] = {}
    temperature_per_bucket: dict[str, dict[_Bucket, Temperature]] = {}
    thresholds: dict[float, _Level] = {}
    orders: int | str | None = None
    fitted_on: Any = None

    def to_calibration(self, now: Provenance, *, force: bool) -> Calibration:
        by_size = {
            kind: tuple((int(span.split("-")[0]), int(span.split("-")[1]), value) for span, value in buckets.items())
            for kind, buckets in self.temperature_per_bucket.items()
        }
        return PublishedCalibration(
            provenance=now,
            temperatures={kind: t for kind in get_args(QuestionType) if (t := self.temperature_per_prim.get(kind))},
            by_size=by_size,
            by_level={level: entry.by_type(now) for level, entry in self.thresholds.items()},
            obstacle=None if force else self._obstacle(now),
        )

    def caveats(self, now: Provenance) -> list[str]:
        if not self._same_prompt(now):
            return [_other_prompt("basal's prompt" + (f" format {self.prompt}" if self.prompt else ""), now)]
        if obstacle := self._obstacle(now):
            return [f"not fitted for {obstacle}. Its temperatures apply, but check them with `decision eval`."]
        return []

    def _same_prompt(self, now: Provenance) -> bool:
        return now.prompt in _BASAL_PROMPTS and self.prompt in (None, _BASAL_PROMPTS[now.prompt])

    def _obstacle(self, now: Provenance) -> str | None:
        orders = (self.fitted_on.get("orders") if isinstance(self.fitted_on, dict) else None) or self.orders
        own_orders = _BASAL_ORDERS.get(now.prompt or "")
        unlike = {
            "this prompt": not self._same_prompt(now),
            "--prior-debias": now.prior_debias,
            "these orders of the options": now.rotations > 1 or (orders and str(orders) != own_orders),
            "quantised weights": now.quantization,
            "llama.cpp, whose weights may be quantised": now.backend == "llama.cpp",
            "vLLM, whose weights may be quantised": now.backend == "vllm",
            "a model with an adapter": now.adapter,
            "a cascade": now.cascade,
        }
        return next((what for what, found in unlike.items() if found), None)


def recognise(stored: dict[str, Any]) -> RulingFile | BasalFile | None:
    if "temperature_per_prim" in stored or "temperature_per_bucket" in stored:
        return validate(BasalFile, stored)
    if "format" not in stored and "temperatures" in stored and "provenance" in stored:
        return validate(RulingFile, stored)
    return None
