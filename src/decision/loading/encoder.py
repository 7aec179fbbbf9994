"""A Julia checkpoint as a scorer. It shares the letter scorer's rounds, with option markers in the place of letters."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from decision.backends.checkpoint import Checkpoint
from decision.backends.encoder.tokenizer import MarkerTokenizer
from decision.core.formats.julia import Julia
from decision.core.provenance import WideChoice
from decision.core.scores import Temperatures
from decision.loading.hashes import checkpoint_provenance
from decision.loading.options import ModelOptions
from decision.loading.recognise import UnsupportedModelError, read_julia_config
from decision.scorers.letters import LetterScorer
from decision.scorers.readout import Readout

if TYPE_CHECKING:
    from decision.backends.pytorch.build import EnginePlan

logger = logging.getLogger(__name__)

_WIDE_CHOICE = WideChoice(group=20, keep=2)  # The sizes of the publisher's router.


@dataclass(frozen=True)
class EncoderModel:
    """All of a Julia checkpoint that needs no weights."""

    checkpoint: Checkpoint
    config: Any
    head_layers: int
    tokenizer: MarkerTokenizer

    def plan(self, options: ModelOptions) -> "EnginePlan":
        from decision.backends.encoder.plan import EncoderPlan

        plan = EncoderPlan.of(self.checkpoint, self.config, options.device, options.precision)
        return replace(plan, deterministic=options.deterministic)

    def scorer(self, plan: "EnginePlan", rotations: int) -> LetterScorer:
        from decision.backends.encoder.backend import EncoderBackend

        if plan.quantized and plan.quantized.emulated:
            logger.info("%s is emulated on this hardware, so its speed means nothing.", plan.quantized.recipe.name)
        backend = EncoderBackend(plan, self.tokenizer, self.head_layers)
        readout = Readout(Julia(), backend.max_labels, rotations, _WIDE_CHOICE, ordering="no first")
        provenance = partial(checkpoint_provenance, self.checkpoint, None, plan.quantization)
        return LetterScorer(self.checkpoint.name, backend, readout, Temperatures(), provenance)


def prepare_encoder(checkpoint: Checkpoint, options: ModelOptions) -> EncoderModel:
    options.refuse(("prompt", "backend"), f"{checkpoint.name}, a Julia encoder checkpoint")
    config = checkpoint.parsed_config()
    if config.model_type != "modernbert":
        raise UnsupportedModelError(f"{checkpoint.name}: its encoder is a {config.model_type}, not a ModernBERT.")
    unusual = [rope["rope_type"] for rope in config.rope_parameters.values() if rope["rope_type"] != "default"]
    if unusual or config.hidden_activation != "gelu":
        found = f"'{unusual[0]}' rotary scaling" if unusual else f"the activation '{config.hidden_activation}'"
        raise UnsupportedModelError(f"{checkpoint.name}: its encoder has {found}, which decision does not implement.")
    tokenizer = MarkerTokenizer(checkpoint, config.max_position_embeddings)
    return EncoderModel(checkpoint, config, read_julia_config(checkpoint.folder).head_layers, tokenizer)
