"""``llama:NAME``: a llama-server that is running already. A name that is a path leads to the model's settings."""

from pathlib import PureWindowsPath

from decision.backends.checkpoint import Checkpoint
from decision.backends.llama_cpp.backend import LlamaBackend
from decision.backends.llama_cpp.tokenizer import ServerTokenizer
from decision.backends.remote.service import Service
from decision.core.seams import Scorer
from decision.loading.checkpoints.letters import TrainedReading
from decision.loading.engines.endpoints import Host
from decision.loading.engines.provider import SERVER_OPTIONS, TOKENS_ONLY, ProviderPlan, served_reading
from decision.scorers.letters import LetterScorer
from decision.support.paths import user_path
from decision.support.values import digest


class Plan(ProviderPlan):
    subject = "'llama:' models"
    takes = (*SERVER_OPTIONS, "prompt", "rotations")
    # One at a time, so that a request's questions meet their state in the same slot's cache.
    host = Host("http://127.0.0.1:8080", "LLAMA_API_KEY", connections=1)
    image_obstacle = TOKENS_ONLY

    def prepare(self) -> None:
        path, self._trained = user_path(self.name), TrainedReading()
        if self.name and path.exists():
            folder = path if path.is_dir() else path.parent
            self._trained, self.calibrations = served_reading(Checkpoint(self.name, folder, {}, ()))

    def connect(self, service: Service) -> Scorer:
        tokenizer = ServerTokenizer(service, self.name)
        file = PureWindowsPath(tokenizer.properties.model_path).name or self.name  # Splits at either kind of slash.
        name = self.name or file
        label_ids, readout = self._trained.for_tokenizer(name, tokenizer, self.options)
        provenance = self.provenance(file, template=digest(tokenizer.template.source))
        backend = LlamaBackend(service, tokenizer, label_ids, self.name)
        return LetterScorer(f"llama:{name}", backend, readout, self._trained.temperatures, lambda: provenance)
