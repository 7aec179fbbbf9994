"""What d3 and kev share: a language model with no output matrix, whose hidden states a small head of its own reads."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from decision.backends.checkpoint import Checkpoint
from decision.backends.local import Engine, IsolatedBackend, LocalBackend
from decision.backends.mlx import support
from decision.backends.text.tokenizer import PromptTokenizer
from decision.core.scores import Temperatures
from decision.loading.checkpoints.family import Family
from decision.loading.checkpoints.hashes import checkpoint_provenance
from decision.loading.checkpoints.letters import engine_plan
from decision.loading.checkpoints.model import LocalModel, TorchPlan
from decision.loading.options import ModelOptions
from decision.scorers.letters import LetterScorer
from decision.scorers.readout import Readout
from decision.support.errors import InputError, UnsupportedModelError


@dataclass(frozen=True)
class BareModel(LocalModel):
    tokenizer: PromptTokenizer
    readout: Readout
    temperatures: Temperatures
    with_head: Callable[[Engine], Engine]  # From the backbone's engine to one that gives the options' logits.

    def torch_plan(self, options: ModelOptions) -> TorchPlan:
        if support.converted(self.checkpoint):
            fault = f"was converted for MLX, which cannot run {self.readout.format.name}'s head"
            raise UnsupportedModelError(f"{self.checkpoint.name} {fault}. Give the original folder or hub id.")
        return engine_plan(self, self.tokenizer, options)

    def torch_scorer(self, plan: TorchPlan) -> LetterScorer:
        engine, slots = self.with_head(plan.build(())), list(range(self.readout.max_labels))
        kind = IsolatedBackend if plan.deterministic else LocalBackend
        backend = kind(self.tokenizer, engine, slots, self.image_obstacle or plan.image_obstacle())
        template = self.tokenizer.template.source if self.readout.format.uses_chat_template else None
        provenance = partial(checkpoint_provenance, self.checkpoint, template, plan.quantization)
        return LetterScorer(self.checkpoint.name, backend, self.readout, self.temperatures, provenance)


class BareFamily(Family):
    reads_letters = False

    def open(self, found: Checkpoint) -> Checkpoint:
        return replace(super().open(found), bare=True)

    def refuse_options(self, checkpoint: Checkpoint, options: ModelOptions) -> None:
        options.refuse(("prompt",), f"{checkpoint.name}, {self.title}")
        if options.backend == "mlx":
            fault = f"{checkpoint.name} is {self.title}, whose head MLX cannot run"
            raise InputError(f"{fault}. Use --backend auto.", ("backend",))
        if checkpoint.config.get("is_encoder_decoder"):
            raise UnsupportedModelError(f"{checkpoint.name} is {self.title} on an encoder-decoder. Use another model.")
