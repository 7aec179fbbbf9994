"""The wire format as the OpenAPI document describes it. ``core`` does the parsing, and forgives more than this."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from decision.support.limits import MAX_CHUNK, MAX_IMAGES, MAX_LEVELS, MAX_OUTCOMES, MAX_SHORTLIST

Content = str | dict[str, Any] | list[Any]


class _Question(BaseModel):
    model_config = ConfigDict(extra="forbid")

    instructions: Content | None = None


class _PlainQuestion(_Question):
    coverage: float | None = Field(None, gt=0, lt=1, description="Asks for an `answer_set` of this coverage.")


class ChoiceQuestion(_PlainQuestion):
    type: Literal["choice"]
    criteria: dict[str, Content | None] = Field(min_length=1, description="Each option's description, or null.")
    none_check: bool | None = Field(None, description="Overrides the request's.")
    allow_none: bool | None = Field(None, description="Overrides the request's.")


class NoulQuestion(_PlainQuestion):
    type: Literal["noul"]
    criteria: dict[Literal["true", "false"], Content | None] | None = Field(None, description="What yes and no mean.")


class ScoreQuestion(_PlainQuestion):
    type: Literal["score"]
    criteria: list[Content] = Field(min_length=1, max_length=MAX_LEVELS, description="The levels, lowest first.")


class MultiQuestion(_Question):
    type: Literal["multi"]
    criteria: dict[str, Content | None] | list[str] = Field(
        min_length=1, description="The tags, with any descriptions."
    )
    objective: Literal["threshold", "exact", "iou", "f1"] | None = None
    threshold: float | None = Field(None, description="For the objective `threshold`. Default: 0.5.")
    min: int | None = Field(None, ge=0, description="The fewest tags to select.")
    max: int | None = Field(None, ge=0, description="The most.")
    exclusive: list[str] | None = Field(None, description="Tags that are selected only alone.")
    fallback: str | None = Field(None, description="A tag for when no other is selected.")
    fallback_threshold: float | None = Field(None, ge=0, le=1)


class ActQuestion(_Question):
    type: Literal["act"]
    criteria: dict[str, Content | None] | list[str] | None = Field(None, description="Default: `true` and `false`.")
    costs: dict[str, dict[str, float] | float] = Field(description="By action and outcome, or `wrong` and `defer`.")
    defer_action: str | None = Field(None, description="Default: `defer`, else `human`.")
    max_error: float | None = Field(None, ge=0, le=1, description="Overrides the server's --max-error.")


class Candidate(BaseModel, extra="forbid"):
    text: str
    key: str | None = None
    group: str | None = None


class RankQuestion(_Question):
    type: Literal["rank"]
    instructions: str = Field(description="With `{candidate}` in it.")
    candidates: dict[str, str] | list[str | Candidate] = Field(min_length=1)
    prior: dict[str, float] | None = Field(None, description="By key: what its score is multiplied by.")
    limit: int | None = Field(None, ge=1, description="How many to return.")
    chunk: int | None = Field(None, ge=0, le=MAX_CHUNK, description="This and the rest are for language models.")
    top: int | None = Field(None, ge=0, le=MAX_SHORTLIST)
    label: str | None = None
    list_title: str | None = None
    choice_instructions: str | None = None
    choice_context: Literal["auto", "screen", "shortlist"] | None = None
    order: Literal["state_first", "candidates_first"] | None = None


class Asset(BaseModel):
    type: Literal["image"] | None = None
    data_base64: str | None = None
    part: str | None = Field(None, description="In a multipart body, the name of the part that holds the image.")


class MediaItem(BaseModel):
    type: Literal["image", "audio"]
    data: str = Field(description="Base64 or a data URI.")


class SystemOneRequest(BaseModel):
    state: Content = Field(description="What the questions are about.", examples=["I was charged twice."])
    questions: dict[str, ChoiceQuestion | NoulQuestion | ScoreQuestion | MultiQuestion | ActQuestion | RankQuestion] = (
        Field(min_length=1, examples=[{"refund": {"type": "noul", "instructions": "Is a refund due?"}}])
    )
    model: str | None = Field(None, description="One of the names that /v1/models lists.", examples=["default"])
    none_check: bool | None = Field(None, description="Offer each choice 'None of the above', for `none_probability`.")
    allow_none: bool | None = Field(None, description="The same, and `choice` is null where that option wins.")
    images: list[str] | None = Field(
        None,
        max_length=MAX_IMAGES,
        description="Base64 or data URIs. They go first, or at the state's `<image>` marks.",
    )
    assets: dict[str, Asset] | None = Field(
        None, max_length=MAX_IMAGES, description="In place of `images`: each goes wherever the state has its key."
    )
    media: list[MediaItem] | None = Field(
        None, max_length=MAX_IMAGES, description="In place of `images`: images and audio clips, in this order."
    )


class _Answer(BaseModel):
    automate: bool | None = Field(None, description="With --max-error or option thresholds: whether it is certified.")
    reason: str | None = Field(None, description="Why `automate` is false.")
    model: str | None = Field(None, description="With --cascade-to: the model that gave this answer.")


class _PlainAnswer(_Answer):
    coverage: float | None = Field(None, description="The share of such answer sets that hold the right option.")
    answer_set: list[str] | None = Field(None, description="Most probable first. A noul's are `true` and `false`.")
    coverage_note: str | None = Field(None, description="Why the set is every option.")


class ChoiceAnswer(_PlainAnswer):
    type: Literal["choice"]
    choice: str | None = Field(description="The most probable option. Null only with `allow_none`.")
    none_probability: float | None = Field(None, description="With `none_check` or `allow_none`. It is not calibrated.")
    confidence: float
    probabilities: dict[str, float]


class NoulAnswer(_PlainAnswer):
    type: Literal["noul"]
    noul: float = Field(description="The probability of yes.")


class ScoreAnswer(_PlainAnswer):
    type: Literal["score"]
    score: float = Field(description="The expected level, counted from 0.")
    confidence: float
    legend: dict[str, Content]
    probabilities: dict[str, float]


class MultiAnswer(_Answer):
    type: Literal["multi"]
    selected: list[str]
    probabilities: dict[str, float] = Field(description="Each tag's own. They need not sum to 1.")
    set_confidence: float = Field(description="The probability that exactly the selected tags apply.")
    threshold: float | None = None
    objective: str | None = None
    expected_score: float | None = None
    constraints_applied: dict[str, Any] | None = None
    certified_tags: dict[str, bool] | None = Field(None, description="With --max-error: each certified yes or no.")


class ActAnswer(_Answer):
    type: Literal["act"]
    action: str
    expected_costs: dict[str, float]
    answer: str = Field(description="The most probable outcome.")
    probabilities: dict[str, float]
    confidence: float = Field(description="That outcome's probability.")
    calibration: Literal["validated", "unvalidated"]
    deferred: bool | None = Field(None, description="With an error level: whether the answer is not certified.")
    refused: str | None = Field(None, description="The action that deferring replaced.")
    max_error: str | None = Field(None, description="Why every answer is deferred.")


class Ranked(BaseModel):
    key: str
    score: float
    choice: float | None = Field(None, description="Its probability in a language model's choice among the best.")
    yes: float | None = Field(None, description="With `prior`: the score without it.")


class RankAnswer(_Answer):
    type: Literal["rank"]
    top: str
    ranking: list[Ranked]
    candidates: int
    requests: int
    experimental: bool


class Usage(BaseModel):
    input_tokens: int
    output_tokens: int


class Notice(BaseModel):
    code: str
    message: str


class SystemOneResponse(BaseModel):
    id: str | None = Field(None, description="With --log: names this decision, for its outcome.")
    model: str
    answers: dict[str, ChoiceAnswer | NoulAnswer | ScoreAnswer | MultiAnswer | ActAnswer | RankAnswer]
    usage: Usage
    latency_ms: float = Field(description="The time in the server, with the wait in the queue.")
    warnings: list[Notice] = []


class Correction(BaseModel, extra="forbid", strict=True):
    correct: bool
    answer: Any = Field(None, description="The right label of a wrong answer. With two options it may be left out.")


class Outcome(BaseModel, extra="forbid"):
    labels: dict[str, Any] = Field({}, description='By question: an option, weights by option, or "none".')
    corrections: dict[str, Correction] = Field({}, description="By question, in place of a label.")


class NamedOutcome(Outcome):
    id: str


class Outcomes(BaseModel, extra="forbid"):
    outcomes: list[NamedOutcome] = Field(min_length=1, max_length=MAX_OUTCOMES)


class KeptOutcome(BaseModel):
    id: str
    labels: dict[str, Any] = Field(description="All of the decision's so far. Null where no option fits.")


class KeptOutcomes(BaseModel):
    outcomes: list[KeptOutcome]


class Model(BaseModel):
    name: str
    description: str
    release_date: str = Field(description="The day on which the server loaded the model.")


class OpenAIModel(BaseModel):
    id: str
    object: Literal["model"] = "model"
    created: int = Field(description="When the server loaded the model, in Unix seconds.")
    owned_by: str = "decision"


class ModelList(BaseModel):
    models: list[Model]
    object: Literal["list"] = "list"
    data: list[OpenAIModel] = Field([], description="The same for OpenAI's SDKs, with the alias that they send.")


class Health(BaseModel):
    status: Literal["ok"]
    model: str
    fast_kernels: bool | None = Field(description="Whether the fast path runs. Null for a remote model.")


class ErrorDetail(BaseModel):
    loc: list[str | int]
    msg: str
    type: str


class Error(BaseModel):
    error: str
    detail: list[ErrorDetail]
