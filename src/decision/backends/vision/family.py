"""What a model family that reads images must say: the tokens that stand for one, its pixels, and its tower."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from decision.backends.checkpoint import Checkpoint
from decision.core.images import Image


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
    stored_names: ClassVar[Mapping[str, str]] = {}  # From the start of a name in ``modules`` to the checkpoint's.
    token_types = True  # transformers' model wants to be told which tokens are an image's.
    features_suffice = True  # transformers' text model needs nothing of an image but its features and positions.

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

    def whole_inputs(self, ids: Pictured) -> dict[str, Any]:
        """One prompt, as the tensors that transformers' model takes to run its own tower."""
        import torch

        tokens = torch.tensor([ids])
        types = {"mm_token_type_ids": (tokens == self.token_id).int()} if self.token_types else {}
        return {"input_ids": tokens, **self.inputs([span.image for span in ids.spans]), **types}

    @abstractmethod
    def token_count(self, image: Image) -> int:
        """From the image's header alone."""

    @abstractmethod
    def inputs(self, images: Sequence[Image]) -> dict[str, Any]:
        """One prompt's images, as the tensors that the transformers model takes."""

    @abstractmethod
    def modules(self) -> dict[str, Any]:
        """transformers' own modules that lead from pixels to features, by their names under ``model.``."""

    @abstractmethod
    def features(self, network: Any, inputs: Mapping[str, Any]) -> Any:
        """[tokens, width] for one image's ``inputs``. ``network`` holds the ``modules``, with their weights."""

    def grid_columns(self, inputs: Mapping[str, Any]) -> int | None:
        """The tokens in each row of one image. None where its positions count up as those of text do."""
        return None

    def _tower(self, config: Any) -> Any:
        from transformers import AutoModel

        return AutoModel.from_config(config, dtype="float32")

    def _load_processor(self, kind: Any) -> Any:
        with self.checkpoint.loading("image processor"):
            return kind.from_pretrained(self.checkpoint.folder)
