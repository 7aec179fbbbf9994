"""The wire format as the OpenAPI document describes it. ``core`` does the parsing, and forgives more than this."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from decision.support.limits import MAX_IMAGES, MAX_LEVELS

Content = str | dict[str, Any] | list[Any]


class _Question(BaseModel):
    model_config = ConfigDict(extra="forbid")

    instructions: Content | None = None


class ChoiceQuestion(_Question):
    type: Literal["choice"]
    criteria: dict[str, Content | None] = Field(min_length=1, description="Each option's description, or null.")
    none_check: bool | None = Field(None, description="Overrides the request's.")
    allow_none: bool | None = Field(None, description="Overrides the request's.")


class NoulQuestion(_Question):
    type: Literal["noul"]
    criteria: dict[Literal["true", "false"], Content | None] | None = Field(None, description="What yes and no mean.")


class ScoreQuestion(_Question):
    type: Literal["score"]
    criteria: list[Content] = Field(min_length=1, max_length=MAX_LEVELS, description="The levels, lowest first.")


class Asset(BaseModel):
    type: Literal["image"] | None = None
    data_base64: str | None = None
    part: str | None = Field(None, description="In a multipart body, the name of the part that holds the image.")


class MediaItem(BaseModel):
    type: Literal["image", "audio"]
    data: str = Field(description="Base64 or a data URI.")


class SystemOneRequest(BaseModel):
    state: Content = Field(description="What the questions are about.", examples=["I was charged twice."])
    questions: dict[str, ChoiceQuestion | NoulQuestion | ScoreQuestion] = Field(
        min_length=1, examples=[{"refund": {"type": "noul", "instructions": "Is a refund due?"}}]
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
    automate: bool | None = Field(None, description="With --max-error: whether the answer is certified.")
    reason: str | None = Field(None, description="Why `automate` is false.")
    model: str | None = Field(None, description="With --cascade-to: the model that gave this answer.")


class ChoiceAnswer(_Answer):
    type: Literal["choice"]
    choice: str | None = Field(description="The most probable option. Null only with `allow_none`.")
    none_probability: float | None = Field(None, description="With `none_check` or `allow_none`. It is not calibrated.")
    confidence: float
    probabilities: dict[str, float]


class NoulAnswer(_Answer):
    type: Literal["noul"]
    noul: float = Field(description="The probability of yes.")


class ScoreAnswer(_Answer):
    type: Literal["score"]
    score: float = Field(description="The expected level, counted from 0.")
    confidence: float
    legend: dict[str, Content]
    probabilities: dict[str, float]


class Usage(BaseModel):
    input_tokens: int
    output_tokens: int


class Notice(BaseModel):
    code: str
    message: str


class SystemOneResponse(BaseModel):
    model: str
    answers: dict[str, ChoiceAnswer | NoulAnswer | ScoreAnswer]
    usage: Usage
    latency_ms: float = Field(description="The time in the server, with the wait in the queue.")
    warnings: list[Notice] = []


class Model(BaseModel):
    name: str
    description: str
    release_date: str = Field(description="The day on which the server loaded the model.")


class ModelList(BaseModel):
    models: list[Model]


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
