"""A GGUF file, for which a llama-server of our own is started."""

from contextlib import ExitStack, closing
from dataclasses import replace

from decision.backends.checkpoint import Checkpoint
from decision.backends.llama_cpp.backend import LlamaBackend
from decision.backends.llama_cpp.server import Server, gguf_files
from decision.backends.llama_cpp.tokenizer import ServerTokenizer
from decision.backends.remote.service import Service
from decision.core.provenance import Provenance
from decision.core.seams import Scorer
from decision.loading.checkpoints.hashes import files_hash
from decision.loading.engines.endpoints import with_limits
from decision.loading.engines.plan import ScorerPlan
from decision.loading.engines.provider import TOKENS_ONLY, served_reading
from decision.loading.options import ModelOptions
from decision.scorers.letters import LetterScorer
from decision.support.errors import InputError
from decision.support.values import digest


class Plan(ScorerPlan):
    subject = "a GGUF file"
    takes = ("device", "prompt", "rotations", "prior_debias", "deterministic", "connections", "request_timeout")
    image_obstacle = TOKENS_ONLY

    def __init__(self, options: ModelOptions, *, retry: bool = True) -> None:
        super().__init__(options, retry=retry)
        assert options.gguf
        if options.device not in ("auto", "cpu"):
            raise InputError("a GGUF file runs on auto or cpu. Choose among GPUs with LLAMA_ARG_DEVICE.", ("device",))
        self._files = gguf_files(options.gguf)
        self._trained, self.calibrations = served_reading(
            Checkpoint(options.name, options.gguf.parent, {}, ()), options
        )

    def open(self) -> Scorer:
        options, name = self.options, self.options.name
        with ExitStack() as opened:
            server = opened.enter_context(closing(Server(self._files[0], on_cpu=options.device == "cpu")))
            endpoint = replace(with_limits(server.endpoint, options), retry=self.retry)
            if options.deterministic:
                endpoint = replace(endpoint, connections=1, extra_body={"cache_prompt": False})
            service = opened.enter_context(closing(Service(endpoint)))
            tokenizer = ServerTokenizer(service, "")
            label_ids, readout = self._trained.for_tokenizer(name, tokenizer, options)
            backend = LlamaBackend(service, tokenizer, label_ids, "", server)
            opened.pop_all()

        def provenance() -> Provenance:
            return Provenance(model=name, weights=files_hash(self._files), template=digest(tokenizer.template.source))

        return LetterScorer(name, backend, readout, self._trained.temperatures, provenance)
