"""Reading every label's probability from llama-server's ``/completion``."""

import math
from collections.abc import Mapping, Sequence

from pydantic import BaseModel

from decision.backends.llama_cpp.server import Server
from decision.backends.llama_cpp.tokenizer import ServerTokenizer
from decision.backends.remote.backend import TokenBackend
from decision.backends.remote.service import RefusedError, Service
from decision.core.prompts import Prompt
from decision.core.seams import Reading, Runtime
from decision.support.errors import DecisionError, ModelError

# Added to every label's logit, so that they are the likeliest tokens and keep their ratios. Float32 resolves 1e-5 here.
_BIAS = 100.0
_MASS_TOKENS = 200  # Labels below this rank hold too little to count.


class _Candidate(BaseModel):
    id: int
    prob: float | None = None
    logprob: float | None = None


class _Position(BaseModel):
    top_probs: list[_Candidate] = []
    top_logprobs: list[_Candidate] = []


class _Completion(BaseModel):
    completion_probabilities: list[_Position] = []
    truncated: bool = False


class LlamaBackend(TokenBackend):
    runtime = Runtime("llama.cpp")

    def __init__(
        self,
        service: Service,
        tokenizer: ServerTokenizer,
        label_ids: Sequence[int],
        model: str,
        own: Server | None = None,
    ) -> None:
        """``own`` is the server, if it was started for this backend."""
        super().__init__(service, tokenizer, label_ids)
        self._model = model
        self._own = own

    def read(self, prompts: Sequence[Prompt]) -> list[Reading | DecisionError]:
        if self._own:
            self._own.revive()
        return super().read(prompts)

    def is_alive(self) -> bool:
        return self._own is None or self._own.is_alive()

    def close(self) -> None:
        super().close()
        if self._own:
            self._own.close()

    def _next_token(self, ids: list[int], labels: list[int], *, whole_vocabulary: bool) -> Mapping[int, float | None]:
        body = {
            "model": self._model,
            "prompt": ids,
            "n_predict": 1,
            "cache_prompt": True,
            "logit_bias": [[id_, _BIAS] for id_ in labels],
            # Whatever sampling the server was started with must not touch the probabilities.
            "samplers": ["top_k"],
            "top_k": len(labels),
            "temperature": 1,
            "mirostat": 0,
            "post_sampling_probs": not whole_vocabulary,  # Those from before the sampler are without the bias.
            "n_probs": _MASS_TOKENS if whole_vocabulary else len(labels),
            "response_fields": ["completion_probabilities", "truncated"],
        }
        completion = self.service.call("/completion", _Completion, self.service.endpoint.extended(body))
        if completion.truncated:
            raise RefusedError("the prompt fills llama-server's context. Shorten the state, or raise its --ctx-size.")
        position = next(iter(completion.completion_probabilities), _Position())
        if whole_vocabulary:
            return {each.id: each.logprob for each in position.top_logprobs}
        found = {each.id: math.log(each.prob) for each in position.top_probs if each.prob and each.prob > 0}
        if not found:
            raise ModelError(f"{self.service.endpoint.url} answered with no probabilities. Upgrade llama.cpp.")
        return found
