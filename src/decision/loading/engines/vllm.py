"""``vllm:NAME``: a vLLM server. It takes tokens, so the name must lead to its model's tokenizer."""

from contextlib import closing

from decision.backends.checkpoint import Context, context_of
from decision.backends.remote.service import Service
from decision.backends.remote.vllm import VllmBackend, find_model
from decision.backends.text.tokenizer import PromptTokenizer
from decision.core.seams import Scorer
from decision.loading.checkpoints.folder import find_checkpoint
from decision.loading.engines.endpoints import Host
from decision.loading.engines.provider import SERVER_OPTIONS, TOKENS_ONLY, ProviderPlan, served_reading
from decision.scorers.letters import LetterScorer
from decision.support.errors import DecisionError, InputError, UnsupportedModelError
from decision.support.values import digest


class Plan(ProviderPlan):
    subject = "'vllm:' models"
    takes = (*SERVER_OPTIONS, "prompt", "rotations", "prior_debias", "revision")
    host = Host("http://127.0.0.1:8000", "VLLM_API_KEY", connections=32)
    image_obstacle = TOKENS_ONLY

    def prepare(self) -> None:
        with closing(Service(self.endpoint)) as service:
            self._served = served = find_model(service, self.name)
        source = served.root if served.root and self.name in ("", served.id) else self.name or served.id
        try:
            self._checkpoint = find_checkpoint(source, self.options)
        except UnsupportedModelError:
            raise
        except DecisionError as error:
            fault = "vLLM takes tokens, so its model's tokenizer is needed here"
            remedy = "After 'vllm:', give the hub id or a local folder of the model that it serves"
            raise InputError(f"{fault}. {remedy}. {error}") from None
        self._trained, self.calibrations = served_reading(self._checkpoint, self.options)
        self._context = context_of(self._checkpoint.stored_config())

    def connect(self, service: Service) -> Scorer:
        served = self._served
        limit = served.max_model_len - 1 if served.max_model_len else self._context.limit  # The answer takes a place.
        tokenizer = PromptTokenizer.load(self._checkpoint, Context(limit, limit))
        label_ids, readout = self._trained.for_tokenizer(self._checkpoint.name, tokenizer, self.options)
        backend = VllmBackend(service, tokenizer, label_ids, served.id)
        provenance = self.provenance(served.root or served.id, template=digest(tokenizer.template.source))
        name = f"vllm:{self.name or served.id}"
        return LetterScorer(name, backend, readout, self._trained.temperatures, lambda: provenance)
