"""The types of the functions' data and of the keywords that they share. Each keyword is the flag of that name."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias, TypedDict

from decision.core.decider import Decider, Questions
from decision.support.paths import Place


class Table(Protocol):
    """A frame of pandas or Polars, a table of Arrow, or a Dataset."""

    @property
    def shape(self) -> tuple[int, ...]: ...


Rows: TypeAlias = Iterable[Mapping[str, Any]] | Iterable[str]
Data: TypeAlias = Place | Table | Rows
Model: TypeAlias = Place | Decider
Asked: TypeAlias = Place | Questions | Sequence[str]  # A file, the questions, or the names of a model's own.
Column: TypeAlias = str | int


class EngineKeywords(TypedDict, total=False):
    revision: str | None
    backend: str
    device: str
    precision: str
    prompt: str
    rotations: int
    prior_debias: bool
    adapter: Place | None
    calibration: Place | None
    force_calibration: bool
    deterministic: bool
    allow_slow: bool
    cascade_to: Place | None
    cascade_below: float | None
    url: str | None
    extra_body: str | None
    connections: int | None
    request_timeout: float | None
    max_spend: float | None
    trust_remote_code: bool


class ModelKeywords(EngineKeywords, total=False):
    model: Model | None


class AnswerKeywords(ModelKeywords, total=False):
    max_error: float | None
    coverage: float | None


class DataKeywords(TypedDict, total=False):
    questions: Asked | None
    state_column: Column | Sequence[Column] | None
    image_column: Column | Sequence[Column] | None
    audio_column: Column | Sequence[Column] | None
    id_column: Column | None
    group_column: Column | None
    label: Column | Sequence[str] | Mapping[str, Column] | None
    sheet: str | None
    header_row: int | str | None
    encoding: str | None
    first_level: int | None
    data_dir: Place | None


class ClusterKeywords(TypedDict, total=False):
    ray: str | None
    workers: int | None
    gpus_per_worker: float | None


class ServeKeywords(AnswerKeywords, total=False):
    max_body_bytes: int
    max_nesting: int
    max_questions: int
    max_options: int
    max_prompt_tokens: int
    max_request_tokens: int
    max_queue: int


class LabelledKeywords(DataKeywords, ModelKeywords): ...


class EvaluateKeywords(LabelledKeywords, ClusterKeywords): ...


class MonitorKeywords(DataKeywords, AnswerKeywords): ...


class BatchKeywords(MonitorKeywords, ClusterKeywords): ...


class QuantizeKeywords(DataKeywords, EngineKeywords): ...
