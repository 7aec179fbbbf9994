"""kev: a Qwen3.5 backbone, whole or as a LoRA adapter on a base model, and a head that points at an option."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from pydantic import BaseModel, Field

from decision.backends.checkpoint import Checkpoint, Context, context_of
from decision.backends.lora_settings import LORA_CONFIG, LORA_WEIGHTS, LoraSettings
from decision.backends.readouts import PointerEngine, Projection
from decision.backends.text.tokenizer import PromptTokenizer
from decision.core.calibration import Temperature
from decision.core.formats.kev import MARKERS, OPTION_END, Kev
from decision.core.scores import Temperatures
from decision.core.seams import TEXT_ONLY
from decision.loading.checkpoints.bare import BareFamily, BareModel
from decision.loading.checkpoints.family import Family
from decision.loading.checkpoints.files import require_files
from decision.loading.checkpoints.letters import OWN_TOKENIZER, language_config
from decision.loading.options import ModelOptions
from decision.scorers.readout import Readout
from decision.support.errors import ModelError, UnsupportedModelError, located
from decision.support.paths import user_path
from decision.support.storage import validate

KEV_HEAD = "head.pt"

_ADAPTER_VALIDATED_TOKENS = 8192


class _Head(BaseModel):
    """What head.pt holds. Its other keys describe the training."""

    base: str
    base_revision: str | None = None
    weights: Literal["lora", "full"] = "lora"
    head: dict[str, Any]
    head_dim: int = Field(default=256, gt=0)
    temperature: Temperature = 1.0
    option_isolation: bool = False
    special_embeddings: bool = False


class KevFamily(BareFamily):
    title = "a kev checkpoint"
    marker = KEV_HEAD

    def __init__(self, find: Callable[[str, ModelOptions], Checkpoint]) -> None:
        """``find`` leads from the name of an adapter's base to its folder."""
        self._find = find

    def open(self, found: Checkpoint) -> Checkpoint:
        require_files(found, KEV_HEAD, [KEV_HEAD])
        head, is_adapter = _read_head(found), found.has(LORA_CONFIG)
        if trained_with := [key for key in ("option_isolation", "special_embeddings") if getattr(head, key)]:
            raise self.misread(found, f"{self.title} that was trained with {trained_with[0]}")
        if is_adapter != (head.weights == "lora"):
            fault = f"its {KEV_HEAD} says '{head.weights}' weights, but it has {'an' if is_adapter else 'no'}"
            raise ModelError(f"{found.name} is {self.title}, and {fault} {LORA_CONFIG}. Download or copy it again.")
        if not is_adapter:
            return replace(super().open(found), parts=(KEV_HEAD,))
        if variant := LoraSettings.read(found.folder).variant:
            raise self.misread(found, f"{self.title} whose adapter has {variant}")
        with located(f"{found.name} is {self.title}, whose base is needed"):
            revision = None if user_path(head.base).is_dir() else head.base_revision
            options = ModelOptions(model=head.base, revision=revision, trust_remote_code=found.trust_remote_code)
            base = Family().open(self._find(head.base, options))
        if "quantization_config" in base.config:
            raise self.misread(found, f"{self.title} on a quantised base")
        require_files(found, LORA_CONFIG, [LORA_WEIGHTS])
        return replace(found, config=base.config, bare=True, base=base, parts=(KEV_HEAD, LORA_CONFIG, LORA_WEIGHTS))

    def prepare(self, checkpoint: Checkpoint, options: ModelOptions) -> BareModel:
        self.refuse_options(checkpoint, options)
        if checkpoint.bidirectional:
            raise self.misread(checkpoint, f"{self.title} with bidirectional attention")
        head, config = _read_head(checkpoint), language_config(checkpoint)
        query, key = (_projection(checkpoint, head, name, config.get_text_config().hidden_size) for name in "qk")
        limit = context_of(config).limit
        context = Context(limit, min(limit, _ADAPTER_VALIDATED_TOKENS) if checkpoint.base else limit)
        tokenizer = PromptTokenizer.load(checkpoint.base or checkpoint, context)
        added = tokenizer.vocabulary.get_added_vocab()
        if missing := [marker for marker in MARKERS if marker not in added]:
            raise ModelError(f"{checkpoint.name}: its tokenizer lacks kev's marker {missing[0]}. {OWN_TOKENIZER}")
        backbone = f"a LoRA of {checkpoint.base.name}" if checkpoint.base else f"a {config.model_type}"
        return BareModel(
            checkpoint,
            config,
            f"kev's head on {backbone}, up to {limit:,} tokens",
            TEXT_ONLY,
            tokenizer,
            Readout(Kev(), len(Kev.labels), options.rotations),
            Temperatures.uniform(head.temperature),
            partial(PointerEngine, query=query, key=key, option_end=added[OPTION_END]),
        )


def _read_head(found: Checkpoint) -> _Head:
    from decision.backends.pytorch.head_files import read_pickle

    stored = read_pickle(path := found.folder / KEV_HEAD)
    if not (isinstance(stored, dict) and stored.keys() >= {"base", "head"}):
        fault = f"has a {KEV_HEAD} that is not kev's, so it is a decision model of an unknown family"
        raise UnsupportedModelError(f"{found.name} {fault}, which decision would read wrongly. Use another model.")
    with located(str(path)):
        return validate(_Head, stored)


def _projection(checkpoint: Checkpoint, head: _Head, name: str, width: int) -> Projection:
    shapes = {f"{name}.weight": (head.head_dim, width), f"{name}.bias": (head.head_dim,)}
    if len(head.head) != 4 or any(getattr(head.head.get(key), "shape", None) != shapes[key] for key in shapes):
        fault = f"its {KEV_HEAD} does not hold just kev's q and k, each from {width} to {head.head_dim} channels"
        raise ModelError(f"{checkpoint.name}: {fault}. Use the one that came with the weights.")
    return Projection(*(head.head[key].detach().float().numpy() for key in shapes))
