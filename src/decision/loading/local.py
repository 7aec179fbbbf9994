"""A local checkpoint as a letter scorer, in two steps: all that needs no weights, then the engine."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from decision.backends.checkpoint import Checkpoint, context_of
from decision.backends.isolated import IsolatedBackend
from decision.backends.local import LocalBackend
from decision.backends.pytorch.fast.architecture import is_hybrid
from decision.backends.text.tokenizer import PromptTokenizer
from decision.backends.vision import SmolVision, find_vision
from decision.core.formats.basal import Basal
from decision.core.scores import Temperatures
from decision.core.seams import Backend
from decision.loading.hashes import checkpoint_provenance
from decision.loading.options import ModelOptions
from decision.loading.reading import letter_reading
from decision.loading.recognise import UnsupportedModelError
from decision.scorers.letters import LetterScorer
from decision.scorers.readout import Readout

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
    image_obstacle: str | None  # What the folder itself lacks for images.

    def plan(self, options: ModelOptions) -> "EnginePlan":
        from decision.backends.pytorch.build import plan_engine

        plan = plan_engine(self.checkpoint, self.config, options.backend, options.device, options.precision)
        return replace(
            plan, deterministic=options.deterministic, allow_slow=options.allow_slow, vision=self.tokenizer.vision
        )

    def backend(self, plan: "EnginePlan") -> LocalBackend:
        kind = IsolatedBackend if plan.deterministic else LocalBackend
        engine = plan.build(self.label_ids)
        return kind(self.tokenizer, engine, self.label_ids, self.image_obstacle or plan.image_obstacle())

    def scorer(self, backend: Backend, quantization: str | None = None) -> LetterScorer:
        provenance = partial(checkpoint_provenance, self.checkpoint, self.tokenizer.template.source, quantization)
        return LetterScorer(self.checkpoint.name, backend, self.readout, self.temperatures, provenance)


def prepare(checkpoint: Checkpoint, options: ModelOptions) -> LocalModel:
    if checkpoint.encoder:  # Answering goes through prepare_encoder, so only LoRA's training comes here with one.
        raise UnsupportedModelError(
            f"{checkpoint.name} is a Julia encoder checkpoint, which takes no LoRA. Train a head instead."
        )
    config = checkpoint.parsed_config()
    if checkpoint.bidirectional and not is_hybrid(config):
        raise UnsupportedModelError(
            f"{checkpoint.name} has bidirectional prompt attention, which is implemented for Qwen3.5 and not for "
            f"'{config.model_type}'. Use another model."
        )
    tokenizer = PromptTokenizer.load(checkpoint, context_of(config))
    vision = find_vision(checkpoint, config, tokenizer.raw)
    if isinstance(vision, SmolVision) and options.prompt == "auto":
        options = replace(options, prompt="smolvlm")
    label_ids, readout, temperatures = letter_reading(checkpoint.name, checkpoint.folder, tokenizer, options)
    obstacle = None
    if isinstance(vision, str):
        obstacle = vision
    elif isinstance(readout.format, Basal):  # basal places media its own way.
        obstacle = "reads only text under basal's prompts"
    else:
        tokenizer.vision = vision
    return LocalModel(checkpoint, config, tokenizer, label_ids, readout, temperatures, obstacle)
