"""A local checkpoint as a letter scorer, in two steps: all that needs no weights, then the engine."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from decision.backends.checkpoint import Checkpoint, context_of
from decision.backends.isolated import IsolatedBackend
from decision.backends.local import LocalBackend
from decision.backends.text.tokenizer import PromptTokenizer
from decision.core.letters import LetterScorer
from decision.core.readout import Readout
from decision.core.scores import Temperatures
from decision.core.seams import Backend
from decision.loading.hashes import checkpoint_provenance
from decision.loading.options import ModelOptions
from decision.loading.reading import letter_reading

if TYPE_CHECKING:
    from decision.backends.pytorch.build import EnginePlan


@dataclass(frozen=True)
class LocalModel:
    """How a checkpoint is prompted and read, whichever engine runs it."""

    checkpoint: Checkpoint
    config: Any
    tokenizer: PromptTokenizer
    label_ids: list[int]
    readout: Readout
    temperatures: Temperatures

    def plan(self, options: ModelOptions) -> "EnginePlan":
        from decision.backends.pytorch.build import plan_engine

        plan = plan_engine(self.checkpoint, self.config, options.backend, options.device, options.precision)
        return replace(plan, deterministic=options.deterministic, allow_slow=options.allow_slow)

    def backend(self, plan: "EnginePlan") -> LocalBackend:
        kind = IsolatedBackend if plan.deterministic else LocalBackend
        return kind(self.tokenizer, plan.build(self.label_ids), self.label_ids)

    def scorer(self, backend: Backend, quantization: str | None = None) -> LetterScorer:
        provenance = partial(checkpoint_provenance, self.checkpoint, self.tokenizer.template.source, quantization)
        return LetterScorer(self.checkpoint.name, backend, self.readout, self.temperatures, provenance)


def prepare(checkpoint: Checkpoint, options: ModelOptions) -> LocalModel:
    config = checkpoint.parsed_config()
    tokenizer = PromptTokenizer.load(checkpoint, context_of(config))
    reading = letter_reading(checkpoint.name, checkpoint.folder, tokenizer, options)
    return LocalModel(checkpoint, config, tokenizer, *reading)
