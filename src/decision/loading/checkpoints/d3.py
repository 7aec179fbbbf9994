"""d3: a Qwen3.5 backbone whose last state is multiplied by a readout, which has a row for each option's code."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from decision.backends.checkpoint import Checkpoint, Context, context_of
from decision.backends.local import Engine
from decision.backends.readouts import MatrixEngine
from decision.backends.text.tokenizer import PromptTokenizer
from decision.backends.vision import find_vision
from decision.backends.vision.qwen import QwenVision
from decision.core.calibration import Temperature
from decision.core.formats.d3 import D3
from decision.core.questions import QuestionType
from decision.core.scores import Temperatures
from decision.core.seams import TEXT_ONLY
from decision.loading.checkpoints.bare import BareFamily, BareModel
from decision.loading.checkpoints.files import require_files
from decision.loading.checkpoints.letters import MOST_CODES, OWN_TOKENIZER, language_config, one_token_codes
from decision.loading.checkpoints.refused import READOUT, readout_settings
from decision.loading.checkpoints.startlux import DECISION_CONFIG
from decision.loading.options import ModelOptions
from decision.scorers.readout import Readout
from decision.support.errors import ModelError, quote
from decision.support.storage import read_object, read_settings

_FORMAT_ID = "d3-code-readout-v1"
_WHOLE_PROMPT = "noncausal_full_attention"
_PIXELS = (65_536, 1_638_400)
# Other formats are published under the same format_id, and only these keys tell them apart. None is an absent key.
_READABLE = {
    "format_version": (None, 1),
    "prompt": (None, "d3"),
    "prompt_format": (None, "d3"),
    "pooling": (None, "last"),
    "attention_mode": (None, "causal", _WHOLE_PROMPT),
    "readout_dtype": (None, "float32", "bfloat16"),
    "prompt_layout": (None,),
    "temperature_by_questions": (None,),
}


class _Export(BaseModel):
    """What decisionformer adds to a folder that it trains."""

    chat_template_kwargs: dict[Literal["enable_thinking"], Literal[False]] | None = None


class _Config(BaseModel):
    codes: Annotated[tuple[str, ...], Field(min_length=MOST_CODES, max_length=MOST_CODES)]
    token_ids: Annotated[tuple[int, ...], Field(min_length=MOST_CODES, max_length=MOST_CODES)]
    temperature: Temperature = 1.0
    temperature_by_type: dict[QuestionType, Temperature] | None = None  # Only in decisionformer's folders.
    max_length: Annotated[int, Field(gt=0)] | None = None
    readout_dtype: str | None = None
    decisionformer: _Export | None = None


class D3Family(BareFamily):
    title = "a d3 checkpoint"

    def matches(self, found: Checkpoint) -> bool:
        return (readout_settings(found) or {}).get("format_id") == _FORMAT_ID

    def prompt_attention(self, checkpoint: Checkpoint) -> set[str]:
        return {"bidirectional" if _settings(checkpoint).get("attention_mode") == _WHOLE_PROMPT else "causal"}

    def unreadable_kind(self, checkpoint: Checkpoint) -> str | None:
        settings = _settings(checkpoint)
        for key, readable in _READABLE.items():
            if settings.get(key) not in readable:
                return f"{self.title} whose {key} is {quote(settings[key])}"
        return super().unreadable_kind(checkpoint)

    def open(self, found: Checkpoint) -> Checkpoint:
        checkpoint = super().open(found)
        require_files(found, DECISION_CONFIG, [READOUT])
        return replace(checkpoint, parts=(DECISION_CONFIG, READOUT))

    def prepare(self, checkpoint: Checkpoint, options: ModelOptions) -> BareModel:
        self.refuse_options(checkpoint, options)
        name, config = checkpoint.name, language_config(checkpoint)
        settings = read_settings(checkpoint.folder / DECISION_CONFIG, _Config, strict=False)
        limit = context_of(config).limit
        limit = min(limit, settings.max_length or limit)
        tokenizer = PromptTokenizer.load(checkpoint, Context(limit, limit))
        if not tokenizer.template.present:
            raise ModelError(f"{name} is {self.title} but has no chat template. Copy its chat_template.jinja into it.")
        if list(one_token_codes(tokenizer).items()) != list(zip(settings.codes, settings.token_ids, strict=True)):
            raise ModelError(f"{name}: the codes in its {DECISION_CONFIG} are not its tokenizer's. {OWN_TOKENIZER}")
        _check_readout(checkpoint, config.get_text_config().hidden_size)
        vision = find_vision(checkpoint, config, tokenizer.vocabulary)
        if isinstance(vision, QwenVision):
            tokenizer.vision, vision.pixel_range = vision, _PIXELS
        return BareModel(
            checkpoint,
            config,
            f"d3's readout on a {config.model_type}, up to {limit:,} tokens",
            None if tokenizer.vision else vision if isinstance(vision, str) else TEXT_ONLY,
            tokenizer,
            Readout(D3(settings.codes), MOST_CODES, options.rotations),
            Temperatures.uniform(settings.temperature, settings.temperature_by_type),
            partial(_with_readout, checkpoint.folder / READOUT, settings.readout_dtype or "float32"),
        )


def _settings(checkpoint: Checkpoint) -> dict[str, Any]:
    return read_object(checkpoint.folder / DECISION_CONFIG, strict=False)


def _check_readout(checkpoint: Checkpoint, width: int) -> None:
    from safetensors import safe_open

    with safe_open(checkpoint.folder / READOUT, framework="numpy") as file:
        shapes = {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
    if shapes != (expected := {"weight": [MOST_CODES, width]}):
        fault = f"its {READOUT} holds {quote(shapes)}, and d3's holds {expected}"
        raise ModelError(f"{checkpoint.name}: {fault}. Use the one that came with the weights.")


def _with_readout(path: Path, dtype: str, backbone: Engine) -> Engine:
    from decision.backends.pytorch.head_files import read_matrix

    return MatrixEngine(backbone, read_matrix(path, dtype))
