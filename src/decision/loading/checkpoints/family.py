"""A family of checkpoints. The base class reads stock language models, and a subclass overrides what differs."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from decision.backends.checkpoint import Checkpoint
from decision.loading.checkpoints.files import has_tokenizer
from decision.loading.checkpoints.letters import TrainedReading, letter_model
from decision.loading.checkpoints.model import PreparedModel
from decision.loading.options import ModelOptions
from decision.support.errors import InputError, ModelError, UnsupportedModelError

_NOT_GENERATIVE = ("ForMaskedLM", "ForSequenceClassification", "ForTokenClassification", "ForQuestionAnswering")


class Family:
    title = "a language model"  # As in "NAME is ...".
    marker: str | None = None  # The file by which its folders are known.
    published_calibration: str | None = None  # A file of the publisher's, which applies behind a server too.
    fitted_keys: tuple[str, ...] = ()  # Of the marker's settings, those that hold only for the weights as they came.
    reads_letters = True  # Only then can MLX or a server run it, and LoRA train it.
    has_plain_readout = True  # Whether those letters are read as a stock model's, whose prior can be subtracted.

    def matches(self, found: Checkpoint) -> bool:
        """By files and keys, never by name. Only small files are there yet, and ``config`` may be empty."""
        return self.marker is None or found.has(self.marker)

    def open(self, found: Checkpoint) -> Checkpoint:
        """Check the small files of the folder that was ``found``, and add what they say."""
        self.refuse_unreadable(found)
        if not found.config:
            raise InputError(f"{found.name} has no config.json. Give a model folder in the Hugging Face layout.")
        if not has_tokenizer(found.folder):
            remedy = "Copy tokenizer.json and tokenizer_config.json into it."
            raise ModelError(f"{found.name} has no tokenizer files. {remedy}")
        return replace(found, bidirectional="bidirectional" in self.prompt_attention(found))

    def prepare(self, checkpoint: Checkpoint, options: ModelOptions) -> PreparedModel:
        return letter_model(checkpoint, self.trained_reading(checkpoint.folder), options)

    def trained_reading(self, folder: Path) -> TrainedReading:
        """The prompt format, readout and temperatures that the folder brings."""
        return TrainedReading()

    def prompt_attention(self, checkpoint: Checkpoint) -> set[str]:
        """Each kind of attention over the prompt that the files name, such as "causal"."""
        return {str(kind) for each in _sections(checkpoint) if (kind := each.get("jev_prompt_attention")) is not None}

    def unreadable_kind(self, checkpoint: Checkpoint) -> str | None:
        """What the checkpoint is, if it would load and then answer wrongly with no error."""
        if unknown := self.prompt_attention(checkpoint) - {"causal", "bidirectional"}:
            return f"a checkpoint with {min(unknown)} prompt attention"
        for section in _sections(checkpoint):
            if section.get("use_bidirectional_attention") in (True, "all") or section.get("is_causal") is False:
                return "a checkpoint with bidirectional attention"
        others = [each for each in checkpoint.config.get("architectures") or () if str(each).endswith(_NOT_GENERATIVE)]
        return f"a {others[0]}, not a causal or encoder-decoder language model" if others else None

    def refuse_unreadable(self, checkpoint: Checkpoint, *, served: bool = False) -> None:
        """``served`` is for a folder whose model another program runs."""
        name = checkpoint.name
        if served and not self.reads_letters:
            raise UnsupportedModelError(
                f"{name} is {self.title} behind a server or in a GGUF file, which gives letters' probabilities and "
                "cannot run its head. Give its original folder or hub id as --model."
            )
        if served and "bidirectional" in self.prompt_attention(checkpoint):
            raise UnsupportedModelError(
                f'{name} has bidirectional prompt attention, as StartLux\'s "Instant" models have, and this engine '
                "would read it causally. Give its original folder or hub id as --model."
            )
        if kind := self.unreadable_kind(checkpoint):
            raise self.misread(checkpoint, kind)

    def refuse_other_options(self, options: ModelOptions) -> None:
        if not (self.reads_letters and self.has_plain_readout):
            options.refuse(("prior_debias",), self.title)

    def misread(self, checkpoint: Checkpoint, kind: str) -> UnsupportedModelError:
        fault = f"{checkpoint.name} is {kind}, which decision would read wrongly"
        return UnsupportedModelError(f"{fault}. Use another model.")


def _sections(checkpoint: Checkpoint) -> list[Mapping[str, Any]]:
    config = checkpoint.config
    return [config, text] if isinstance(text := config.get("text_config"), dict) else [config]
