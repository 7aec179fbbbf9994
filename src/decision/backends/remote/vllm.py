"""vLLM's completions route, which takes our token ids and returns exactly the labels' log-probabilities."""

import logging
from collections.abc import Mapping, Sequence

from pydantic import BaseModel, Field

from decision.backends.remote.backend import TokenBackend
from decision.backends.remote.service import Service
from decision.backends.text.tokenizer import PromptTokenizer
from decision.core.seams import Runtime
from decision.support.errors import ModelError, quote

logger = logging.getLogger(__name__)

_MOST_IDS = 128  # In one request: vLLM's MAX_LOGPROB_TOKEN_IDS. basal has more labels.
_SAMPLE = "Evidence:\nThe café's order #4711 arrived late.\n\nA) yes"


class ServedModel(BaseModel):
    id: str
    root: str | None = None  # The folder or hub id that vLLM loaded.
    max_model_len: int | None = None


class _Models(BaseModel):
    data: list[ServedModel] = Field(min_length=1)


class _Tokenized(BaseModel):
    tokens: list[int]


class _Logprobs(BaseModel):
    top_logprobs: list[dict[str, float | None] | None] | None = None


class _Choice(BaseModel):
    logprobs: _Logprobs | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)


def find_model(service: Service, name: str) -> ServedModel:
    """The served model of that name, or else the only one."""
    models = service.call("/v1/models", _Models).data
    named = [model for model in models if name == model.id] or [model for model in models if name == model.root]
    if named or len({model.root for model in models}) == 1:
        if name and not named:
            served = quote(models[0].root or models[0].id, 200)
            logger.warning("the server's model is %s. Only the tokenizer and temperatures are %s's.", served, name)
        return (named or models)[0]
    served = ", ".join(quote(model.id) for model in models[:8])
    raise ModelError(f"{service.endpoint.url} serves {served}. Name one of them after 'vllm:'.")


class VllmBackend(TokenBackend):
    runtime = Runtime("vllm")

    def __init__(self, service: Service, tokenizer: PromptTokenizer, label_ids: Sequence[int], model: str) -> None:
        super().__init__(service, tokenizer, label_ids)
        self._model = model
        theirs = service.call("/tokenize", _Tokenized, {"model": model, "prompt": _SAMPLE, "add_special_tokens": False})
        if theirs.tokens != tokenizer.raw.encode(_SAMPLE, add_special_tokens=False):
            raise ModelError(
                f"{service.endpoint.url} serves {quote(model)}, which has another tokenizer. "
                "After 'vllm:', give the hub id or a local folder of the model that it serves."
            )

    def _next_token(self, ids: list[int], labels: list[int], *, whole_vocabulary: bool) -> Mapping[int, float | None]:
        found: dict[int, float | None] = {}
        for start in range(0, len(labels), _MOST_IDS):
            found |= self._log_probabilities(ids, labels[start : start + _MOST_IDS])
        return found

    def _log_probabilities(self, ids: list[int], labels: list[int]) -> dict[int, float | None]:
        body = {
            "model": self._model,
            "prompt": ids,
            "max_tokens": 1,
            "temperature": 0,
            "logprobs": min(len(labels), 20),  # For an older vLLM, which ignores the next field.
            "logprob_token_ids": labels,
            "return_tokens_as_token_ids": True,
        }
        completion = self.service.call("/v1/completions", _Completion, self.service.endpoint.extended(body))
        logprobs = completion.choices[0].logprobs
        listed = logprobs.top_logprobs[0] if logprobs and logprobs.top_logprobs else None
        found = {token.removeprefix("token_id:"): value for token, value in (listed or {}).items()}
        if not found or not all(map(str.isdecimal, found)):
            url = self.service.endpoint.url
            raise ModelError(f"{url} answered with no log-probabilities by token id. If it is not vLLM, use 'openai:'.")
        return {int(id_): value for id_, value in found.items()}
