"""Julia: an encoder that scores each option at a marker. The markers take the place of letters in the letter scorer."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from pydantic import BaseModel, Field

from decision.backends.checkpoint import Checkpoint
from decision.backends.encoder.tokenizer import MarkerTokenizer
from decision.core.formats.julia import Julia
from decision.core.provenance import WideChoice
from decision.core.scores import Temperatures
from decision.core.seams import TEXT_ONLY
from decision.loading.checkpoints import hub
from decision.loading.checkpoints.family import Family
from decision.loading.checkpoints.files import read_config, refuse_pointer
from decision.loading.checkpoints.hashes import checkpoint_provenance
from decision.loading.checkpoints.model import LocalModel, TorchPlan
from decision.loading.options import ModelOptions
from decision.scorers.letters import LetterScorer
from decision.scorers.readout import Readout
from decision.support.errors import ModelError, UnsupportedModelError
from decision.support.storage import read_settings

logger = logging.getLogger(__name__)

_CONFIG = "julia_config.json"
_PARTS = ("encoder/config.json", "tokenizer/tokenizer.json", "tokenizer/tokenizer_config.json")
_WIDE_CHOICE = WideChoice(group=20, keep=2)  # The sizes of the publisher's router.


class _Config(BaseModel):
    """Its other keys serve training, or an action head that is not read."""

    format_version: Literal[1]
    head_layers: int = Field(ge=0)


@dataclass(frozen=True)
class MarkerModel(LocalModel):
    tokenizer: MarkerTokenizer
    rotations: int

    def torch_plan(self, options: ModelOptions) -> TorchPlan:
        from decision.backends.encoder.backend import EncoderPlan

        plan = EncoderPlan.of(self.checkpoint, self.config, options.device, options.precision)
        return replace(plan, deterministic=options.deterministic)

    def torch_scorer(self, plan: TorchPlan) -> LetterScorer:
        from decision.backends.encoder.backend import EncoderBackend

        if plan.quantized and plan.quantized.emulated:
            logger.info("%s is emulated on this hardware, so its speed means nothing.", plan.quantized.recipe.name)
        backend = EncoderBackend(plan, self.tokenizer, self.checkpoint.config["head_layers"])
        readout = Readout(Julia(), backend.max_labels, self.rotations, _WIDE_CHOICE)
        provenance = partial(checkpoint_provenance, self.checkpoint, None, plan.quantization)
        return LetterScorer(self.checkpoint.name, backend, readout, Temperatures(), provenance)


class JuliaFamily(Family):
    title = "a Julia encoder checkpoint"
    marker = _CONFIG
    reads_letters = False

    def open(self, found: Checkpoint) -> Checkpoint:
        settings = read_settings(found.folder / _CONFIG, _Config)
        if found.commit:
            hub.fetch_files(found.name, found.commit, _PARTS)
        for part in _PARTS:
            if not (found.folder / part).is_file():
                remedy = "Download or copy it again, with its folders."
                raise ModelError(f"{found.name} has a {_CONFIG} but no {part}. {remedy}")
            refuse_pointer(found.folder / part)
        config = read_config(found.folder / "encoder") | settings.model_dump()  # Both enter provenance.
        return replace(found, config=config, trust_remote_code=False, encoder=True)

    def prepare(self, checkpoint: Checkpoint, options: ModelOptions) -> MarkerModel:
        name = checkpoint.name
        options.refuse(("prompt", "backend"), f"{name}, {self.title}")
        config = checkpoint.parsed_config()
        if config.model_type != "modernbert":
            raise UnsupportedModelError(f"{name}: its encoder is a {config.model_type}, not a ModernBERT.")
        unusual = [rope["rope_type"] for rope in config.rope_parameters.values() if rope["rope_type"] != "default"]
        if unusual or config.hidden_activation != "gelu":
            found = f"'{unusual[0]}' rotary scaling" if unusual else f"the activation '{config.hidden_activation}'"
            raise UnsupportedModelError(f"{name}: its encoder has {found}, which decision does not implement.")
        tokenizer = MarkerTokenizer(checkpoint, config.max_position_embeddings)
        layers = f"{config.num_hidden_layers} layers and {checkpoint.config['head_layers']} in its head"
        description = f"a Julia encoder of {layers}, up to {tokenizer.limit:,} tokens"
        return MarkerModel(checkpoint, config, description, TEXT_ONLY, tokenizer, options.rotations)
