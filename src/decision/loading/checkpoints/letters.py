"""A language model that answers with an option's letter: its prompt format, label tokens and readout."""

from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice, product
from typing import Any

from decision.backends.checkpoint import Checkpoint, context_of
from decision.backends.local import IsolatedBackend, LocalBackend
from decision.backends.pytorch.fast.architecture import is_hybrid
from decision.backends.text.tokenizer import PromptTokenizer
from decision.backends.vision import Gemma4Vision, SmolVision, find_vision
from decision.core.formats import FORMATS
from decision.core.prompts import LETTERS, PromptFormat
from decision.core.provenance import WideChoice
from decision.core.questions import Noul
from decision.core.scores import Temperatures
from decision.core.seams import Backend
from decision.loading.checkpoints.hashes import checkpoint_provenance
from decision.loading.checkpoints.model import LocalModel, TorchPlan
from decision.loading.options import ModelOptions
from decision.scorers.letters import LetterScorer
from decision.scorers.readout import Readout
from decision.support.errors import InputError, ModelError, UnsupportedModelError

OWN_TOKENIZER = "Use the tokenizer that came with the weights."
MOST_CODES = 255


@dataclass(frozen=True)
class TrainedReading:
    """How a checkpoint was trained to be read. The defaults are a stock model's."""

    file: str | None = None  # The one that says so.
    format: PromptFormat | None = None
    label_ids: tuple[int, ...] | None = None  # The tokens that the tokenizer must give its labels.
    needs_every_label: bool = False  # Otherwise the labels that are one token each will do.
    wide_choice: WideChoice = field(default_factory=WideChoice)
    letter_bias: tuple[float, ...] | None = None
    temperatures: Temperatures = field(default_factory=Temperatures)

    def suits_prompt(self, prompt: str) -> bool:
        """Whether the model may be read without its folder: under a ``prompt`` that the user chose, or the default."""
        return prompt != "auto" or self.format in (None, FORMATS["startlux"])

    def for_tokenizer(self, name: str, tokenizer: PromptTokenizer, options: ModelOptions) -> tuple[list[int], Readout]:
        """The labels' tokens and the readout, for the model that the user called ``name``."""
        chosen, probe = self._choose_format(name, tokenizer, options.prompt), Noul()
        ids = tokenizer.label_ids(chosen.render("probe", probe, probe.options), chosen.labels)
        if len(ids) < (len(chosen.labels) if self.needs_every_label else 2):
            remedy = OWN_TOKENIZER if self.needs_every_label else "Try another --prompt, or another model."
            label = chosen.labels[len(ids)]
            raise ModelError(f"{name}: '{label}' is not one token of its own after the prompt. {remedy}")
        for at, expected in enumerate(self.label_ids or ()):
            if ids[at : at + 1] != [expected]:
                fault = f"{self.file} gives '{chosen.labels[at]}' the token {expected}, and the tokenizer does not"
                raise ModelError(f"{name}: {fault}. {OWN_TOKENIZER}")
        return ids, Readout(
            chosen, len(ids), options.rotations, self.wide_choice, self.letter_bias, prior_debias=options.prior_debias
        )

    def _choose_format(self, name: str, tokenizer: PromptTokenizer, asked: str) -> PromptFormat:
        has_template = tokenizer.template.present
        if self.format and not has_template:
            remedy = "Copy chat_template.jinja from the published checkpoint."
            raise ModelError(f"{name} has a {self.file} but no chat template. {remedy}")
        if self.format and asked not in ("auto", self.format.name):
            fault = f"{name} was trained on the {self.format.name} prompt, and answers well under no other."
            raise InputError(fault, ("prompt",))
        chosen = self.format or FORMATS[asked if asked != "auto" else "startlux" if has_template else "plain"]
        if chosen.needs_causal_model and tokenizer.encoder_decoder:
            raise InputError(f"{chosen.name} is for causal models, and {name} reads in both directions.", ("prompt",))
        if chosen.needs_chat_template and not has_template:
            raise InputError(f"{chosen.name} is for models with a chat template, unlike {name}.", ("prompt",))
        return chosen.with_controls(tokenizer.special_tokens())


@dataclass(frozen=True)
class LetterModel(LocalModel):
    tokenizer: PromptTokenizer
    label_ids: list[int]
    readout: Readout
    temperatures: Temperatures

    @property
    def hears_audio(self) -> bool:
        return bool(self.tokenizer.vision and self.tokenizer.vision.hearing)

    def torch_plan(self, options: ModelOptions) -> TorchPlan:
        return engine_plan(self, self.tokenizer, options)

    def torch_scorer(self, plan: TorchPlan) -> LetterScorer:
        kind, engine = IsolatedBackend if plan.deterministic else LocalBackend, plan.build(self.label_ids)
        backend = kind(self.tokenizer, engine, self.label_ids, self.image_obstacle or plan.image_obstacle())
        return self.scorer_on(backend, plan.quantization)

    def scorer_on(self, backend: Backend, quantization: str | None = None) -> LetterScorer:
        provenance = partial(checkpoint_provenance, self.checkpoint, self.tokenizer.template.source, quantization)
        return LetterScorer(self.checkpoint.name, backend, self.readout, self.temperatures, provenance)


def engine_plan(model: LocalModel, tokenizer: PromptTokenizer, options: ModelOptions) -> TorchPlan:
    from decision.backends.pytorch.build import plan_engine

    plan = plan_engine(model.checkpoint, model.config, options.backend, options.device, options.precision)
    return replace(plan, deterministic=options.deterministic, allow_slow=options.allow_slow, vision=tokenizer.vision)


def one_token_codes(tokenizer: PromptTokenizer) -> dict[str, int]:
    """The first 255 of A to Z and AA to ZZ that are one token by themselves, each with that token."""
    encoded = ((code, tokenizer.pieces.text(code)) for code in (*LETTERS, *map("".join, product(LETTERS, LETTERS))))
    return dict(islice(((code, ids[0]) for code, ids in encoded if len(ids) == 1), MOST_CODES))


def language_config(checkpoint: Checkpoint) -> Any:
    """The config as transformers reads it, where the checkpoint's attention is implemented for that architecture."""
    config = checkpoint.stored_config()
    if checkpoint.bidirectional and not is_hybrid(config):
        raise UnsupportedModelError(
            f"{checkpoint.name} has bidirectional prompt attention, which is implemented for Qwen3.5 and not for "
            f"'{config.model_type}'. Use another model."
        )
    return config


def letter_model(checkpoint: Checkpoint, trained: TrainedReading, options: ModelOptions) -> LetterModel:
    config = language_config(checkpoint)
    context = context_of(config)
    tokenizer = PromptTokenizer.load(checkpoint, context)
    vision = find_vision(checkpoint, config, tokenizer.vocabulary)
    if isinstance(vision, SmolVision) and options.prompt == "auto":
        options = replace(options, prompt="smolvlm")
    label_ids, readout = trained.for_tokenizer(checkpoint.name, tokenizer, options)
    omni = readout.format.images_lead and isinstance(vision, Gemma4Vision)
    if not (isinstance(vision, str) or readout.format.reads_images or omni):
        vision = f"reads only text under the {readout.format.name} prompt"
    tokenizer.vision, obstacle = (None, vision) if isinstance(vision, str) else (vision, None)
    description = f"{config.model_type}, up to {context.limit:,} tokens"
    description += f" (trained on {context.trained:,})" if context.trained < context.limit else ""
    description += f", with a {trained.file}" if trained.file else ""
    return LetterModel(checkpoint, config, description, obstacle, tokenizer, label_ids, readout, trained.temperatures)
