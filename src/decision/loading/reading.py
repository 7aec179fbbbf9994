"""How a model's letters are read: its prompt format, label tokens, readout and own temperatures."""

from pathlib import Path

from decision.backends.text.tokenizer import PromptTokenizer
from decision.core.errors import InputError, ModelError
from decision.core.formats import FORMATS
from decision.core.prompts import LETTERS, PromptFormat
from decision.core.questions import Noul
from decision.core.readout import Readout
from decision.core.scores import Temperatures
from decision.loading.options import ModelOptions
from decision.loading.recognise import DECISION_CONFIG, DecisionConfig, read_decision_config


def letter_reading(
    name: str, folder: Path | None, tokenizer: PromptTokenizer, options: ModelOptions
) -> tuple[list[int], Readout, Temperatures]:
    """The label tokens, readout and temperatures for this tokenizer and any decision config in ``folder``."""
    trained = read_decision_config(folder) if folder else None
    if trained and not tokenizer.template.present:
        remedy = "Copy chat_template.jinja from the published checkpoint."
        raise ModelError(f"{name} has a {DECISION_CONFIG} but no chat template. {remedy}")
    own_format = "startlux" if tokenizer.template.present else "plain"
    prompt_format = FORMATS[own_format if options.prompt == "auto" else options.prompt]
    if trained and prompt_format.name != own_format:
        raise InputError(
            f"{name} was trained on the {own_format} prompt, and answers well under no other.", ("prompt",)
        )
    if prompt_format.name == "question-first" and tokenizer.encoder_decoder:
        raise InputError(f"{name} reads in both directions, so question-first would share nothing.", ("prompt",))
    settings = trained or DecisionConfig()
    label_ids = _label_ids(name, tokenizer, prompt_format, settings.letter_token_ids)
    wide_choice = trained.wide_rule if trained else settings.wide_choice
    readout = Readout(prompt_format, len(label_ids), options.rotations, wide_choice, settings.letter_bias)
    return label_ids, readout, Temperatures({str(kind): t for kind, t in settings.temperature_by_type.items()})


def _label_ids(
    name: str, tokenizer: PromptTokenizer, prompt_format: PromptFormat, expected: tuple[int, ...] | None
) -> list[int]:
    probe = Noul()
    ids = tokenizer.label_ids(prompt_format.render("probe", probe, probe.options), LETTERS)
    if len(ids) < 2:
        remedy = "Try another --prompt, or another model."
        raise ModelError(f"{name}: '{LETTERS[len(ids)]}' is not one token of its own after the prompt. {remedy}")
    if expected and list(expected) != ids:
        at = next(index for index in range(len(expected)) if ids[index : index + 1] != [expected[index]])
        raise ModelError(
            f"{name}: {DECISION_CONFIG} gives '{LETTERS[at]}' the token {expected[at]}, and the tokenizer does not. "
            "Use the tokenizer that came with the weights."
        )
    return ids
