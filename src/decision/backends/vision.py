"""The model families that read images: the tokens that stand for an image, and the pixels that its tower takes."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from decision.backends.checkpoint import Checkpoint
from decision.core.images import Image
from decision.core.seams import TEXT_ONLY
from decision.support.errors import quote

_PREPROCESSORS = ("preprocessor_config.json", "processor_config.json")


@dataclass(frozen=True, slots=True)
class Span:
    """An image's tokens in a prompt."""

    start: int
    stop: int
    image: Image


class Pictured(list[int]):
    """The tokens of a prompt with images. All images have the same token, so these alone do not say what was asked."""

    def __init__(self, ids: Sequence[int], spans: Sequence[Span]) -> None:
        super().__init__(ids)
        self.spans = tuple(spans)


class Vision(ABC):
    markup: tuple[str, ...]  # The control tokens that are written for an image. One of them is repeated.
    tower_prefix: str

    def __init__(self, checkpoint: Checkpoint, config: Any) -> None:
        self.checkpoint = checkpoint
        self.config = config
        self.token_id: int = config.image_token_id

    def has_tower(self, tensor_names: Iterable[str]) -> bool:
        return any(name.startswith(self.tower_prefix) for name in tensor_names)

    def expand(self, ids: Sequence[int], images: Sequence[Image]) -> Pictured:
        """From one image token for each image to as many as its tower gives."""
        places = [at for at, token in enumerate(ids) if token == self.token_id]
        expanded: list[int] = []
        spans, done = [], 0
        for at, image in zip(places, images, strict=True):
            expanded += ids[done:at]
            spans.append(Span(len(expanded), len(expanded) + (count := self.token_count(image)), image))
            expanded += [self.token_id] * count
            done = at + 1
        return Pictured([*expanded, *ids[done:]], spans)

    @abstractmethod
    def token_count(self, image: Image) -> int:
        """From the image's header alone."""

    @abstractmethod
    def inputs(self, images: Sequence[Image]) -> dict[str, Any]:
        """One prompt's images, as the tensors that the transformers model takes."""

    def _load_processor(self, kind: Any) -> Any:
        with self.checkpoint.loading("image processor"):
            return kind.from_pretrained(self.checkpoint.folder)


class QwenVision(Vision):
    """An image keeps its shape, between the sizes that StartLux serves these checkpoints at."""

    markup = ("<|vision_start|>", "<|image_pad|>", "<|vision_end|>")
    tower_prefix = "model.visual."
    _PIXELS = (65_536, 1_048_576)

    def token_count(self, image: Image) -> int:
        from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import smart_resize

        side = self.config.vision_config.patch_size * self.config.vision_config.spatial_merge_size
        height, width = smart_resize(*image.size[::-1], side, *self._PIXELS)
        return int(height * width // side**2)

    def inputs(self, images: Sequence[Image]) -> dict[str, Any]:
        tower = self.config.vision_config
        inputs = self._processor(
            [image.pixels() for image in images],
            size=dict(zip(("shortest_edge", "longest_edge"), self._PIXELS, strict=True)),
            do_resize=True,
            patch_size=tower.patch_size,
            merge_size=tower.spatial_merge_size,
            temporal_patch_size=tower.temporal_patch_size,
            return_tensors="pt",
        )
        return dict(inputs)

    @cached_property
    def _processor(self) -> Any:
        from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import Qwen2VLImageProcessorPil

        return self._load_processor(Qwen2VLImageProcessorPil)


class SmolVision(Vision):
    """An image becomes one square tile. Splitting it, as the model's own processor can, costs up to 17 times that."""

    markup = ("<fake_token_around_image>", "<global-img>", "<image>", "<fake_token_around_image>")
    tower_prefix = "model.vision_model."

    def token_count(self, image: Image) -> int:
        tower = self.config.vision_config
        return int((tower.image_size // tower.patch_size // self.config.scale_factor) ** 2)

    def inputs(self, images: Sequence[Image]) -> dict[str, Any]:
        pixels = [[image.pixels() for image in images]]
        return {"pixel_values": self._processor(pixels, do_image_splitting=False, return_tensors="pt")["pixel_values"]}

    @cached_property
    def _processor(self) -> Any:
        from transformers.models.idefics3.image_processing_pil_idefics3 import Idefics3ImageProcessorPil

        return self._load_processor(Idefics3ImageProcessorPil)


_FAMILIES: dict[str, type[Vision]] = {"qwen3_5": QwenVision, "qwen3_5_moe": QwenVision, "idefics3": SmolVision}


def family_obstacle(config: Mapping[str, Any]) -> str | None:
    """Why a model with this config.json cannot read images, in words that follow its name."""
    if str(config.get("model_type")) in _FAMILIES:
        return None
    if "vision_config" in config:
        return f"is a {quote(config.get('model_type'))} model, whose vision tower is not supported"
    return TEXT_ONLY


def find_vision(checkpoint: Checkpoint, config: Any, tokenizer: Any) -> Vision | str:
    """How the checkpoint reads images, or else why it does not."""
    if obstacle := family_obstacle(checkpoint.config):
        return obstacle
    vision = _FAMILIES[checkpoint.config["model_type"]](checkpoint, config)
    if not any((checkpoint.folder / name).is_file() for name in _PREPROCESSORS):
        return f"has no {_PREPROCESSORS[0]}"
    added = tokenizer.get_added_vocab()
    if not added.keys() >= set(vision.markup) or vision.token_id not in map(added.get, vision.markup):
        return "has a tokenizer without its config's image tokens"
    return vision
