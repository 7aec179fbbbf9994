"""As much of a ``/chat/completions`` reply as is read."""

from pydantic import BaseModel, Field


class _Alternative(BaseModel):
    token: str
    logprob: float | None = None


class _Position(BaseModel):
    top_logprobs: list[_Alternative] | None = None


class _Logprobs(BaseModel):
    content: list[_Position] | None = None


class _Message(BaseModel):
    content: object = None


class _Choice(BaseModel):
    message: _Message = _Message()
    logprobs: _Logprobs | None = None
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: int = 0
    cost: float | None = Field(default=None, ge=0, allow_inf_nan=False)


class Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    model: str | None = None
    provider: str | None = None
    usage: _Usage | None = None
    system_fingerprint: object = None

    @property
    def prompt_tokens(self) -> int:
        return self.usage.prompt_tokens if self.usage else 0

    @property
    def alternatives(self) -> list[_Alternative]:
        """For the first token."""
        logprobs = self.choices[0].logprobs
        return (logprobs.content[0].top_logprobs or []) if logprobs and logprobs.content else []
