"""``llama:NAME``: a llama-server that is running already. A name that is a path leads to the model's settings."""

import logging
import os
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from decision.backends.checkpoint import Checkpoint
from decision.backends.llama_cpp.backend import LlamaBackend
from decision.backends.llama_cpp.tokenizer import ServerTokenizer
from decision.backends.remote.endpoint import is_loopback
from decision.backends.remote.service import Service, WrongAddressError
from decision.core.seams import Scorer
from decision.loading.checkpoints.letters import TrainedReading
from decision.loading.engines.endpoints import Host
from decision.loading.engines.provider import SERVER_OPTIONS, TOKENS_ONLY, ProviderPlan, served_reading
from decision.scorers.letters import LetterScorer
from decision.support.errors import InputError, ModelError
from decision.support.paths import user_path
from decision.support.shell import shell_line
from decision.support.values import digest

logger = logging.getLogger(__name__)


class Plan(ProviderPlan):
    subject = "'llama:' models"
    takes = (*SERVER_OPTIONS, "prompt", "rotations", "prior_debias")
    # One at a time, so that a request's questions meet their state in the same slot's cache.
    host = Host("http://127.0.0.1:8080", "LLAMA_API_KEY", connections=1)
    newer_url = "http://127.0.0.1:9931"  # Where recent builds listen. Tried second, so that no command changes server.
    image_obstacle = TOKENS_ONLY

    def prepare(self) -> None:
        path, self._trained = user_path(self.name), TrainedReading()
        if self.name and path.exists():
            folder = path if path.is_dir() else path.parent
            self._trained, self.calibrations = served_reading(Checkpoint(self.name, folder, {}, ()), self.options)

    def open(self) -> Scorer:
        if self.options.url is not None:
            return super().open()
        try:
            return super().open()
        except WrongAddressError as error:
            first_fault = error.message
        self.endpoint = replace(self.endpoint, url=self.newer_url)
        try:
            scorer = super().open()
        except WrongAddressError as error:
            raise ModelError(f"no llama-server is at either of its usual addresses. {first_fault} {error}") from None
        logger.info("Using the llama-server at %s.", self.newer_url)
        return scorer

    def connect(self, service: Service) -> Scorer:
        tokenizer = ServerTokenizer(service, self.name)
        file = PureWindowsPath(tokenizer.properties.model_path).name or self.name  # Splits at either kind of slash.
        name = self.name or file
        if self._trained.file is None and is_loopback(self.endpoint.url):
            self._check_served_folder(Path(tokenizer.properties.model_path))
        label_ids, readout = self._trained.for_tokenizer(name, tokenizer, self.options)
        provenance = self.provenance(file, template=digest(tokenizer.template.source))
        backend = LlamaBackend(service, tokenizer, label_ids, self.name)
        return LetterScorer(f"llama:{name}", backend, readout, self._trained.temperatures, lambda: provenance)

    def _check_served_folder(self, file: Path) -> None:
        """A server on this machine names its file, whose folder may say that it is no stock model."""
        if not (file.is_absolute() and os.access(file, os.R_OK)):
            return
        trained, _ = served_reading(Checkpoint(str(file), file.parent, {}, ()), self.options)
        if not trained.suits_prompt(self.options.prompt):
            flag = shell_line(["--model", f"llama:{file}"])
            raise InputError(f"the server's model has a {trained.file} beside it, and needs its prompt. Pass {flag}")
