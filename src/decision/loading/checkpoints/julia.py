"""Julia: an encoder that scores each option at a marker. The markers take the place of letters in the letter scorer."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from pydantic import BaseModel, Field

from decision.backends.checkpoint import Checkpoint
from decision.backends.encoder.tokenizer import MarkerTokenizer
from decision.core.formats.julia import Julia
from decision.core.provenance import WideChoice
from decision.core.scores import Temperatures
from decision.core.seams import TEXT_ONLY
from decision.loading.checkpoints.family import Family
from decision.loading.checkpoints.files import read_config, require_files
from decision.loading.checkpoints.hashes import checkpoint_provenance
from decision.loading.checkpoints.model import LocalModel, TorchPlan
from decision.loading.options import ModelOptions
from decision.scorers.letters import LetterScorer
from decision.scorers.readout import Readout
from decision.support.errors import UnsupportedModelError
from decision.support.storage import read_settings

logger = logging.getLogger(__name__)

_CONFIG = "julia_config.json"
_PARTS = ("encoder/config.json", "tokenizer/tokenizer.json", "tokenizer/tokenizer_config.json")
_MOST_OPTIONS = 20
_WIDE_CHOICE = WideChoice(group=_MOST_OPTIONS, keep=2)  # The sizes of the publisher's router.


class _Config(BaseModel):
    """Its other keys serve training, or an action head that is not read."""

    format_version: Literal[1]
    head_layers: int = Field(ge=0)


@dataclass(frozen=True)
class MarkerModel(LocalModel):
    tokenizer: MarkerTokenizer
    readout: Readout
    temperatures: Temperatures

    def torch_plan(self, options: ModelOptions) -> TorchPlan:
        from decision.backends.encoder.backend import EncoderPlan

        plan = EncoderPlan.of(self.checkpoint, self.config, options.device, options.precision)
        return replace(plan, deterministic=options.deterministic)

    def torch_scorer(self, plan: TorchPlan) -> LetterScorer:
        from decision.backends.encoder.backend import EncoderBackend

        if plan.quantized and plan.quantized.emulated:
            logger.info("%s is emulated on this hardware, so its speed means nothing.", plan.quantized.recipe.name)
        backend = EncoderBackend(plan, self.tokenizer, self.checkpoint.config["head_layers"], self.readout.max_labels)
        provenance = partial(checkpoint_provenance, self.checkpoint, None, plan.quantization)
        return LetterScorer(self.checkpoint.name, backend, self.readout, self.temperatures, provenance)


class MarkerFamily(Family):
    """A ModernBERT and its tokenizer, in folders of their own, under a head that scores each option at a marker."""

    reads_letters = False

    def with_encoder(self, found: Checkpoint, settings: dict[str, Any]) -> Checkpoint:
        """``settings`` join the encoder's config, and must give ``head_layers``."""
        require_files(found, str(self.marker), _PARTS)
        config = read_config(found.folder / "encoder") | settings  # Both enter provenance.
        return replace(found, config=config, trust_remote_code=False, encoder=True)

    def encoder_config(self, checkpoint: Checkpoint, options: ModelOptions) -> Any:
        """As transformers reads it, where our encoder can run it with these options."""
        name = checkpoint.name
        options.refuse(("prompt", "backend"), f"{name}, {self.title}")
        config = checkpoint.parsed_config()
        if config.model_type != "modernbert":
            raise UnsupportedModelError(f"{name}: its encoder is a {config.model_type}, not a ModernBERT.")
        unusual = [rope["rope_type"] for rope in config.rope_parameters.values() if rope["rope_type"] != "default"]
        if unusual or config.hidden_activation != "gelu":
            found = f"'{unusual[0]}' rotary scaling" if unusual else f"the activation '{config.hidden_activation}'"
            raise UnsupportedModelError(f"{name}: its encoder has {found}, which decision does not implement.")
        return config


class JuliaFamily(MarkerFamily):
    title = "a Julia encoder checkpoint"
    marker = _CONFIG

    def open(self, found: Checkpoint) -> Checkpoint:
        return self.with_encoder(found, read_settings(found.folder / _CONFIG, _Config).model_dump())

    def prepare(self, checkpoint: Checkpoint, options: ModelOptions) -> MarkerModel:
        config = self.encoder_config(checkpoint, options)
        tokenizer = MarkerTokenizer(checkpoint, config.max_position_embeddings)
        layers = f"{config.num_hidden_layers} layers and {checkpoint.config['head_layers']} in its head"
        description = f"a Julia encoder of {layers}, up to {tokenizer.limit:,} tokens"
        readout = Readout(Julia(), _MOST_OPTIONS, options.rotations, _WIDE_CHOICE)
        return MarkerModel(checkpoint, config, description, TEXT_ONLY, tokenizer, readout, Temperatures())
