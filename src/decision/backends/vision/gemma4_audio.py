"""How Gemma 4 hears a clip, at a token for each 40 ms: through a tower, or in the "unified" model as raw samples."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from decision.backends.vision.family import Hearing
from decision.core.audio import Clip


class Gemma4Hearing(Hearing):
    markup = ("<|audio>", "<|audio|>", "<audio|>")

    def token_count(self, clip: Clip) -> int:
        """Frames are centred, so the first starts half a frame early. Two convolutions then each halve their number."""
        frame, hop = self._extractor.frame_length, self._extractor.hop_length
        frames = (clip.length + frame // 2 - frame - 1) // hop + 1
        return int(-(-frames // 4))

    def inputs(self, clips: Sequence[Clip]) -> dict[str, Any]:
        inputs = self._extractor([clip.samples() for clip in clips], truncation=False, return_tensors="pt")
        return {name: inputs[name] for name in ("input_features", "input_features_mask")}

    def modules(self) -> dict[str, Any]:
        from transformers.models.gemma4.modeling_gemma4 import Gemma4MultimodalEmbedder

        embedder = Gemma4MultimodalEmbedder(self.config.audio_config, self.config.text_config)
        return {"audio_tower": self._tower(self.config.audio_config), "embed_audio": embedder}

    def features(self, network: Any, inputs: Mapping[str, Any]) -> Any:
        heard = network.audio_tower(inputs["input_features"], inputs["input_features_mask"], return_dict=True)
        return network.embed_audio(heard.last_hidden_state)[heard.attention_mask]

    @cached_property
    def _extractor(self) -> Any:
        from transformers.models.gemma4.feature_extraction_gemma4 import Gemma4AudioFeatureExtractor

        return self._load_processor(Gemma4AudioFeatureExtractor)


class UnifiedGemma4Hearing(Gemma4Hearing):
    def token_count(self, clip: Clip) -> int:
        return int(-(-clip.length // self._extractor.audio_samples_per_token))

    def modules(self) -> dict[str, Any]:
        from transformers.models.gemma4_unified.modeling_gemma4_unified import Gemma4UnifiedMultimodalEmbedder

        return {"embed_audio": Gemma4UnifiedMultimodalEmbedder(self.config.audio_config, self.config.text_config)}

    def features(self, network: Any, inputs: Mapping[str, Any]) -> Any:
        return network.embed_audio(inputs["input_features"])[0]

    @cached_property
    def _extractor(self) -> Any:
        from transformers.models.gemma4_unified import Gemma4UnifiedAudioFeatureExtractor

        return self._load_processor(Gemma4UnifiedAudioFeatureExtractor)
