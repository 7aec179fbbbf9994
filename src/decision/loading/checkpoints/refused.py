"""Decision models that we know and cannot read. Most would load as language models, and then answer wrongly."""

import re
from collections.abc import Callable
from typing import Any

from decision.backends.checkpoint import Checkpoint
from decision.loading.checkpoints.family import Family
from decision.loading.checkpoints.startlux import DECISION_CONFIG, is_foreign
from decision.support.errors import UnsupportedModelError
from decision.support.storage import read_object

READOUT = "readout.safetensors"

# Searched for and not parsed, since a tokenizer.json has tens of megabytes and every folder is asked.
_DECISION_TOKEN = {
    "tokenizer.json": re.compile(rb'"content"\s*:\s*"<decision>"'),
    "tokenizer_config.json": re.compile(rb'"content"\s*:\s*"<decision>"'),
    "added_tokens.json": re.compile(rb'"<decision>"'),
}


class Refused(Family):
    def __init__(self, title: str, reason: str, recognises: Callable[[Checkpoint], bool]) -> None:
        """``reason`` says how it differs from a model that is read at letters after our prompts."""
        self.title, self.reason, self.recognises = title, reason, recognises

    def matches(self, found: Checkpoint) -> bool:
        return self.recognises(found)

    def refuse_unreadable(self, checkpoint: Checkpoint, *, served: bool = False) -> None:
        raise UnsupportedModelError(
            f"{checkpoint.name} is {self.title}, which decision cannot read: {self.reason}. Use another model, or run "
            "its publisher's /v1/systemone server, if it has one, and pass --model typesafe:NAME with --url."
        )


def readout_settings(found: Checkpoint) -> dict[str, Any] | None:
    """The decision_config.json of a model with an output matrix of its own. None for any other model.

    The keys alone can tell, as they must beside a GGUF file, where the matrix is missing.
    """
    path = found.folder / DECISION_CONFIG
    settings = read_object(path, strict=False) if path.is_file() else {}
    return settings if found.has(READOUT) or is_foreign(settings) else None


def _has_decision_token(found: Checkpoint) -> bool:
    with found.loading("tokenizer"):
        files = ((found.folder / name, token) for name, token in _DECISION_TOKEN.items())
        return any(path.is_file() and token.search(path.read_bytes()) for path, token in files)


def _is_glide(found: Checkpoint) -> bool:
    settings = readout_settings(found)
    return settings is not None and (settings.get("prompt_format") == "glide-v1" or found.has("glide/prompt.py"))


def _is_first_pplx(found: Checkpoint) -> bool:
    keys = (readout_settings(found) or {}).keys()
    return keys >= {"codes", "token_ids"} and "format_id" not in keys


# Their settings may also hold d3's, so these come before it.
JOINT_READERS = (
    Refused(
        "a Clef checkpoint",
        "one head scores all of its questions together",
        lambda found: found.has("joint_head_config.json") or found.has("joint_head.safetensors"),
    ),
    Refused(
        "an Intern-Decision checkpoint",
        "it is read before each <decision> token of a prefilled answer",
        _has_decision_token,
    ),
    Refused(
        "a pplx-decider v1.2 checkpoint",
        "it takes all questions in one prompt, and has its own readout",
        lambda found: found.has("joint_config.json") and readout_settings(found) is not None,
    ),
)
OTHER_READOUTS = (
    Refused("a GLiDE checkpoint", "it has its own prompt and readout, and attends both ways", _is_glide),
    Refused("a pplx-decider v1, v1.1 or AutoJev checkpoint", "it has its own prompt and readout", _is_first_pplx),
    Refused(
        "a Decision 1.0 or 2.0 checkpoint (vllm-sr)",
        "a head scores each option at its last token",
        lambda found: found.has("decision_head.safetensors"),
    ),
    Refused(
        "a decision model of an unknown family",
        f"its {READOUT} or {DECISION_CONFIG} is neither d3's nor StartLux's",
        lambda found: readout_settings(found) is not None,
    ),
)
