"""What a model family must say to read images or audio: the tokens that stand for one, its inputs, and its tower."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from decision.backends.checkpoint import Checkpoint
from decision.backends.parsed import original
from decision.core.audio import Clip
from decision.core.images import Image
from decision.core.media import Media
from decision.core.seams import no_audio

Item = TypeVar("Item", bound=Media)


@dataclass(frozen=True, slots=True)
class Span:
    """An image's or a clip's tokens in a prompt."""

    start: int
    stop: int
    media: Media


class Pictured(list[int]):
    """The tokens of a prompt with images or clips. All of a kind have one token, so these do not say what was asked."""

    def __init__(self, ids: Sequence[int], spans: Sequence[Span]) -> None:
        super().__init__(ids)
        self.spans = tuple(spans)


class Sense(ABC, Generic[Item]):
    """One kind of media in one family."""

    kind: ClassVar[str]  # As the config names it.
    markup: tuple[str, ...]  # The control tokens that are written for one. One of them is repeated.
    stored_names: ClassVar[Mapping[str, str]] = {}  # From the start of a name in ``modules`` to the checkpoint's.

    def __init__(self, checkpoint: Checkpoint, config: Any) -> None:
        self.checkpoint = checkpoint
        self._config = config
        self.token_id: int = getattr(config, f"{self.kind}_token_id")

    @property
    def config(self) -> Any:
        """transformers' own, which is not loaded until there is an image or a clip."""
        return original(self._config)

    def fits(self, added_tokens: Mapping[str, int]) -> bool:
        """Whether a tokenizer has the markup, under the id that the config gives."""
        return added_tokens.keys() >= set(self.markup) and self.token_id in map(added_tokens.get, self.markup)

    @abstractmethod
    def token_count(self, item: Item, /) -> int:
        """Without decoding it."""

    @abstractmethod
    def inputs(self, items: Sequence[Item], /) -> dict[str, Any]:
        """Those of one prompt, as the tensors that the transformers model takes."""

    @abstractmethod
    def modules(self) -> dict[str, Any]:
        """transformers' own modules that lead from inputs to features, by their names under ``model.``."""

    @abstractmethod
    def features(self, network: Any, inputs: Mapping[str, Any]) -> Any:
        """[tokens, width] for one item's ``inputs``. ``network`` holds the ``modules``, with their weights."""

    def grid_columns(self, inputs: Mapping[str, Any]) -> int | None:
        """The tokens in each row of one image. None where its positions count up as those of text do."""
        return None

    def _tower(self, config: Any) -> Any:
        from transformers import AutoModel

        return AutoModel.from_config(config, dtype="float32")

    def _load_processor(self, processor: Any) -> Any:
        with self.checkpoint.loading(f"{self.kind} processor"):
            return processor.from_pretrained(self.checkpoint.folder)


class Hearing(Sense[Clip]):
    kind = "audio"


class Vision(Sense[Image]):
    """It also places the clips of a model that has ``hearing``, since every such model reads images too."""

    kind = "image"
    tower_prefix: str
    token_types = True  # transformers' model wants to be told which tokens are an image's.
    features_suffice = True  # transformers' text model needs nothing of an image but its features and positions.
    hearing_class: type[Hearing] | None = None  # For those of the family's checkpoints that have an audio config.
    hearing: Hearing | None = None

    def has_tower(self, tensor_names: Iterable[str]) -> bool:
        return any(name.startswith(self.tower_prefix) for name in tensor_names)

    def sense_for(self, item: Media) -> Sense[Any]:
        if isinstance(item, Image):
            return self
        if self.hearing is None:
            raise no_audio(self.checkpoint.name)
        return self.hearing

    def expand(self, ids: Sequence[int], media: Sequence[Media]) -> Pictured:
        """From one token for each image or clip to as many as its tower gives."""
        senses = [self.sense_for(item) for item in media]
        repeated = {sense.token_id for sense in senses}
        places = [at for at, token in enumerate(ids) if token in repeated]
        expanded: list[int] = []
        spans, done = [], 0
        for at, item, sense in zip(places, media, senses, strict=True):
            expanded += ids[done:at]
            spans.append(Span(len(expanded), len(expanded) + (count := sense.token_count(item)), item))
            expanded += [sense.token_id] * count
            done = at + 1
        return Pictured([*expanded, *ids[done:]], spans)

    def whole_inputs(self, ids: Pictured) -> dict[str, Any]:
        """One prompt, as the tensors that transformers' model takes to run its own towers."""
        import torch

        inputs = {"input_ids": torch.tensor([ids])}
        if self.token_types:
            inputs["mm_token_type_ids"] = (inputs["input_ids"] == self.token_id).int()
        for sense in dict.fromkeys(self.sense_for(span.media) for span in ids.spans):
            inputs |= sense.inputs([span.media for span in ids.spans if self.sense_for(span.media) is sense])
        return inputs
