"""How Gemma 4 reads an image: through a tower, or in the "unified" model as plain patches."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

from decision.backends.vision.family import Vision
from decision.backends.vision.gemma4_audio import Gemma4Hearing, UnifiedGemma4Hearing
from decision.core.images import Image


class Gemma4Vision(Vision):
    """An image keeps its shape, and is scaled up or down to the processor's budget: 280 tokens unless it says more."""

    markup = ("<|image>", "<|image|>", "<image|>")
    tower_prefix = "model.vision_tower."
    hearing_class = Gemma4Hearing
    features_suffice = False  # Its layers' own inputs and its masks also depend on where the images are.

    def token_count(self, image: Image) -> int:
        from transformers.models.gemma4.image_processing_pil_gemma4 import get_aspect_ratio_preserving_size

        height, width = get_aspect_ratio_preserving_size(*image.size[::-1], self._side, self._budget, 1)
        return int(height * width // self._side**2)

    def inputs(self, images: Sequence[Image]) -> dict[str, Any]:
        pixels = [image.pixels() for image in images]
        inputs = self._processor(pixels, do_resize=True, return_tensors="pt", **self._patches())
        return {name: inputs[name] for name in ("pixel_values", "image_position_ids")}

    def modules(self) -> dict[str, Any]:
        from transformers.models.gemma4.modeling_gemma4 import Gemma4MultimodalEmbedder

        embedder = Gemma4MultimodalEmbedder(self.config.vision_config, self.config.text_config)
        return {"vision_tower": self._tower(self.config.vision_config), "embed_vision": embedder}

    def features(self, network: Any, inputs: Mapping[str, Any]) -> Any:
        pooled = network.vision_tower(inputs["pixel_values"], inputs["image_position_ids"]).last_hidden_state
        return network.embed_vision(pooled)

    def _patches(self) -> dict[str, int]:
        tower = self.config.vision_config
        return {"patch_size": tower.patch_size, "pooling_kernel_size": tower.pooling_kernel_size}

    @property
    def _side(self) -> int:
        """Of the square of pixels that becomes one token."""
        return int(self.config.vision_config.patch_size * self.config.vision_config.pooling_kernel_size)

    @property
    def _budget(self) -> int:
        return int(self._processor.max_soft_tokens)

    @cached_property
    def _processor(self) -> Any:
        from transformers.models.gemma4.image_processing_pil_gemma4 import Gemma4ImageProcessorPil

        return self._load_processor(Gemma4ImageProcessorPil)


class UnifiedGemma4Vision(Gemma4Vision):
    """Each token's square of pixels is projected as it is."""

    tower_prefix = "model.vision_embedder."
    hearing_class = UnifiedGemma4Hearing
    stored_names: ClassVar[Mapping[str, str]] = {"vision_embedder.multimodal_embedder.": "embed_vision."}

    def modules(self) -> dict[str, Any]:
        from transformers.models.gemma4_unified.modeling_gemma4_unified import Gemma4UnifiedVisionEmbedder

        return {"vision_embedder": Gemma4UnifiedVisionEmbedder(self.config.vision_config, self.config.text_config)}

    def features(self, network: Any, inputs: Mapping[str, Any]) -> Any:
        places = inputs["image_position_ids"]  # [1, budget, 2], and -1 for padding
        embedded = network.vision_embedder(inputs["pixel_values"], places, return_dict=True).pooler_output
        return embedded[places[..., 0] >= 0]

    def _patches(self) -> dict[str, int]:
        """The model's own processor needs torchvision. It cuts small patches and joins them, which comes to this."""
        return {"patch_size": self._side, "pooling_kernel_size": 1}
