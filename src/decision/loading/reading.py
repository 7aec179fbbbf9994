"""How a model's letters are read: its prompt format, label tokens, readout and own temperatures."""

from collections.abc import Sequence
from pathlib import Path

from decision.backends.text.tokenizer import PromptTokenizer
from decision.core.formats import FORMATS
from decision.core.formats.basal import Basal
from decision.core.prompts import LETTERS, PromptFormat
from decision.core.provenance import WideChoice
from decision.core.questions import Noul
from decision.core.scores import Temperatures
from decision.loading.options import ModelOptions
from decision.loading.recognise import (
    BASAL_CONFIG,
    DECISION_CONFIG,
    DecisionConfig,
    read_basal_config,
    read_decision_config,
)
from decision.scorers.readout import Ordering, Readout
from decision.support.errors import InputError, ModelError

_OWN_TOKENIZER = "Use the tokenizer that came with the weights."


def letter_reading(
    name: str, folder: Path | None, tokenizer: PromptTokenizer, options: ModelOptions
) -> tuple[list[int], Readout, Temperatures]:
    """The label tokens, readout and temperatures for this tokenizer and any trained settings in ``folder``."""
    basal = read_basal_config(folder) if folder else None
    trained = read_decision_config(folder) if folder and not basal else None
    if (trained or basal) and not tokenizer.template.present:
        remedy = "Copy chat_template.jinja from the published checkpoint."
        raise ModelError(f"{name} has a {BASAL_CONFIG if basal else DECISION_CONFIG} but no chat template. {remedy}")
    trained_on = Basal(basal.prompt).name if basal else "startlux" if trained else None
    prompt_format = _prompt_format(name, trained_on, tokenizer, options)
    settings = trained or DecisionConfig()
    labels = prompt_format.labels if isinstance(prompt_format, Basal) else LETTERS
    label_ids = _label_ids(name, tokenizer, prompt_format, labels, every=basal is not None)
    _require_ids(name, label_ids, settings.letter_token_ids)
    ordering: Ordering = "both ways" if prompt_format.name == Basal(1).name else "given"
    wide_choice = trained.wide_rule if trained else WideChoice()
    readout = Readout(prompt_format, len(label_ids), options.rotations, wide_choice, settings.letter_bias, ordering)
    return label_ids, readout, Temperatures({str(kind): t for kind, t in settings.temperature_by_type.items()})


def _prompt_format(
    name: str, trained_on: str | None, tokenizer: PromptTokenizer, options: ModelOptions
) -> PromptFormat:
    own = trained_on or ("startlux" if tokenizer.template.present else "plain")
    chosen = FORMATS[own if options.prompt == "auto" else options.prompt]
    if trained_on and chosen.name != trained_on:
        raise InputError(f"{name} was trained on the {own} prompt, and answers well under no other.", ("prompt",))
    if chosen.name == "question-first" and tokenizer.encoder_decoder:
        raise InputError(f"{name} reads in both directions, so question-first would share nothing.", ("prompt",))
    if not isinstance(chosen, Basal):
        return chosen
    if tokenizer.encoder_decoder or not tokenizer.template.present:
        raise InputError(f"{chosen.name} is for causal models with a chat template, unlike {name}.", ("prompt",))
    return chosen.with_controls(each.content for each in tokenizer.raw.added_tokens_decoder.values() if each.special)


def _label_ids(
    name: str, tokenizer: PromptTokenizer, prompt_format: PromptFormat, labels: Sequence[str], *, every: bool
) -> list[int]:
    """As many as are single tokens. A checkpoint that was trained on them must have ``every`` one."""
    probe = Noul()
    ids = tokenizer.label_ids(prompt_format.render("probe", probe, probe.options), labels)
    if len(ids) < (len(labels) if every else 2):
        remedy = _OWN_TOKENIZER if every else "Try another --prompt, or another model."
        raise ModelError(f"{name}: '{labels[len(ids)]}' is not one token of its own after the prompt. {remedy}")
    return ids


def _require_ids(name: str, ids: list[int], expected: tuple[int, ...] | None) -> None:
    if expected and list(expected) != ids:
        at = next(index for index in range(len(expected)) if ids[index : index + 1] != [expected[index]])
        raise ModelError(
            f"{name}: {DECISION_CONFIG} gives '{LETTERS[at]}' the token {expected[at]}, and the tokenizer does not. "
            f"{_OWN_TOKENIZER}"
        )
