"""How Qwen3.5 reads an image: as a grid of tokens, whose positions have three axes."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from decision.backends.vision.family import Vision
from decision.core.images import Image


class QwenVision(Vision):
    """An image keeps its shape, between the sizes that StartLux serves these checkpoints at."""

    markup = ("<|vision_start|>", "<|image_pad|>", "<|vision_end|>")
    tower_prefix = "model.visual."
    pixel_range = (65_536, 1_048_576)

    def token_count(self, image: Image) -> int:
        from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import smart_resize

        side = self.config.vision_config.patch_size * self.config.vision_config.spatial_merge_size
        height, width = smart_resize(*image.size[::-1], side, *self.pixel_range)
        return int(height * width // side**2)

    def inputs(self, images: Sequence[Image]) -> dict[str, Any]:
        tower = self.config.vision_config
        inputs = self._processor(
            [image.pixels() for image in images],
            size=dict(zip(("shortest_edge", "longest_edge"), self.pixel_range, strict=True)),
            do_resize=True,
            patch_size=tower.patch_size,
            merge_size=tower.spatial_merge_size,
            temporal_patch_size=tower.temporal_patch_size,
            return_tensors="pt",
        )
        return dict(inputs)

    def modules(self) -> dict[str, Any]:
        return {"visual": self._tower(self.config.vision_config)}

    def features(self, network: Any, inputs: Mapping[str, Any]) -> Any:
        return network.visual(inputs["pixel_values"], grid_thw=inputs["image_grid_thw"]).pooler_output

    def grid_columns(self, inputs: Mapping[str, Any]) -> int:
        return int(inputs["image_grid_thw"][0, 2] // self.config.vision_config.spatial_merge_size)

    @cached_property
    def _processor(self) -> Any:
        from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import Qwen2VLImageProcessorPil

        return self._load_processor(Qwen2VLImageProcessorPil)
