"""How SmolVLM (Idefics3) reads an image."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from decision.backends.vision.family import Vision
from decision.core.images import Image


class SmolVision(Vision):
    """An image becomes one square tile. Splitting it, as the model's own processor can, costs up to 17 times that."""

    markup = ("<fake_token_around_image>", "<global-img>", "<image>", "<fake_token_around_image>")
    tower_prefix = "model.vision_model."
    token_types = False

    def token_count(self, image: Image) -> int:
        tower = self.config.vision_config
        return int((tower.image_size // tower.patch_size // self.config.scale_factor) ** 2)

    def inputs(self, images: Sequence[Image]) -> dict[str, Any]:
        pixels = [[image.pixels() for image in images]]
        return {"pixel_values": self._processor(pixels, do_image_splitting=False, return_tensors="pt")["pixel_values"]}

    def modules(self) -> dict[str, Any]:
        from transformers.models.idefics3.modeling_idefics3 import Idefics3Connector

        return {"vision_model": self._tower(self.config.vision_config), "connector": Idefics3Connector(self.config)}

    def features(self, network: Any, inputs: Mapping[str, Any]) -> Any:
        return network.connector(network.vision_model(inputs["pixel_values"][0]).last_hidden_state)[0]

    @cached_property
    def _processor(self) -> Any:
        from transformers.models.idefics3.image_processing_pil_idefics3 import Idefics3ImageProcessorPil

        return self._load_processor(Idefics3ImageProcessorPil)
