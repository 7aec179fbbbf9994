"""``openai:NAME``: OpenAI, or any server with its ``/chat/completions``."""

from typing import Any, ClassVar

from decision.backends.remote.chat import ChatBackend
from decision.backends.remote.service import Service
from decision.core.formats import FORMATS
from decision.core.questions import Noul
from decision.core.scores import Temperatures
from decision.core.seams import Scorer
from decision.loading.engines.endpoints import Host
from decision.loading.engines.provider import SERVER_OPTIONS, ProviderPlan
from decision.loading.options import ModelOptions
from decision.scorers.letters import LetterScorer
from decision.scorers.readout import Readout
from decision.support.errors import InputError

LEAST_OUTPUT = 16  # Tokens. Only the first is read, but OpenAI refuses a limit below 4, and through gateways below 16.


class Plan(ProviderPlan):
    subject = "'openai:' models"
    takes = (*SERVER_OPTIONS, "prompt", "rotations", "max_spend")
    host = Host("https://api.openai.com/v1", "OPENAI_API_KEY", "OPENAI_BASE_URL", versioned=True)
    reasoning_off: ClassVar[dict[str, Any]] = {"reasoning_effort": "none"}

    @classmethod
    def refuse_other_options(cls, options: ModelOptions) -> None:
        super().refuse_other_options(options)
        if options.prompt != "auto" and FORMATS[options.prompt].answer_prefix:
            fault = f"{options.prompt} begins the model's answer, which a chat host cannot."
            raise InputError(f"{fault} Serve it with 'llama:', 'vllm:' or 'typesafe:'.", ("prompt",))

    def prepare(self) -> None:
        self._format = FORMATS["startlux" if self.options.prompt == "auto" else self.options.prompt]
        if not self.name:
            raise InputError(f"name the model, as in {self.provider}:NAME.", ("model",))

    def request_fields(self) -> dict[str, Any]:
        return {"model": self.name}

    def output_limits(self) -> list[dict[str, Any]]:
        """OpenAI's newer models refuse the older field, which is the only one that some other servers know."""
        newer = {"max_completion_tokens": LEAST_OUTPUT}
        if self.endpoint.url == Plan.host.url:
            return [newer]
        return [{"max_tokens": 1}, {"max_tokens": LEAST_OUTPUT}, newer]

    def connect(self, service: Service) -> Scorer:
        question, fields = Noul(instructions="Did the parcel arrive?"), self.request_fields()
        probe = self._format.render("The parcel arrived.", question, question.options)
        # Reasoning models give log-probabilities only with reasoning off, and the others refuse the field for that.
        dialects = [fields | limit | switch for switch in ({}, self.reasoning_off) for limit in self.output_limits()]
        backend = ChatBackend(service, self.provider, dialects, probe, self.options.max_spend)
        # The reply names the version behind an alias, and calibrations are bound to that and to any pinned provider.
        provenance = self.provenance(
            (backend.served_model or fields["model"]) + self.name.removeprefix(fields["model"])
        )
        readout = Readout(self._format, backend.max_labels, self.options.rotations)
        return LetterScorer(f"{self.provider}:{self.name}", backend, readout, Temperatures(), lambda: provenance)
