"""The vision and audio towers: each loaded at its first image or clip, and run once for each."""

from collections import OrderedDict
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from decision.backends.pytorch.weights import Weights
from decision.backends.vision import Pictured, Sense, Span, Vision
from decision.core.media import Media
from decision.support.errors import ModelError

_CACHE_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Features:
    rows: Tensor  # [tokens, width], which take the place of its tokens' embeddings.
    columns: int | None  # The tokens in each row of the image's grid. None where positions have one axis.


@dataclass(frozen=True)
class Sight:
    """What the decoder needs beside a prompt's tokens."""

    features: tuple[tuple[Span, Tensor], ...]
    positions: NDArray[np.int64] | None  # [tokens, 3]: time, row and column. None where they count up as for text.


class Tower:
    def __init__(self, weights: Weights, vision: Vision) -> None:
        self.runs = 0
        self._weights = weights
        self._vision = vision
        self._recent: OrderedDict[Media, Features] = OrderedDict()
        self.networks: dict[str, nn.Module] = {}  # By kind of media.

    def look(self, sequence: Pictured) -> Sight:
        """Raises InputError for an image that cannot be decoded."""
        seen = [(span, self._features(span)) for span in sequence.spans]
        grids = [(span, features.columns) for span, features in seen if features.columns]
        positions = _grid_positions(len(sequence), grids) if grids else None
        return Sight(tuple((span, features.rows) for span, features in seen), positions)

    def _features(self, span: Span) -> Features:
        if span.media in self._recent:
            self._recent.move_to_end(span.media)
            return self._recent[span.media]
        features = self._compute(span.media)
        if len(features.rows) != span.stop - span.start:
            name = self._weights.checkpoint.name
            raise ModelError(f"{name}: its processor does not fit its config. Use those that came with it.")
        self._recent[span.media] = features
        while sum(each.rows.nbytes for each in self._recent.values()) > _CACHE_BYTES:
            self._recent.popitem(last=False)
        return features

    @torch.no_grad()
    def _compute(self, item: Media) -> Features:
        """One at a time, so that its features do not depend on its company."""
        placement, sense = self._weights.placement, self._vision.sense_for(item)
        inputs = {
            name: each.to(placement.device, placement.dtype if each.is_floating_point() else None)
            for name, each in sense.inputs([item]).items()
        }
        if sense.kind not in self.networks:
            self.networks[sense.kind] = self._load(sense)
        self.runs += 1
        return Features(sense.features(self.networks[sense.kind], inputs), sense.grid_columns(inputs))

    def _load(self, sense: Sense[Any]) -> nn.Module:
        """transformers' own modules, with our products."""
        from transformers.initialization import no_init_weights

        weights = self._weights
        with weights.checkpoint.loading(f"{sense.kind} tower"), torch.inference_mode(False), no_init_weights():
            network = nn.ModuleDict(sense.modules())
            for name, module in list(network.named_modules()):
                # A recipe converts only layers that are stored under their modules' names, and of those few here.
                if type(module) is nn.Linear and _stored_name(sense, name) == f"model.{name}":
                    network.set_submodule(name, weights.linear([f"model.{name}"], bias=module.bias is not None))
            tensors = {name: weights.tensor(_stored_name(sense, name)) for name in network.state_dict()}
            network.load_state_dict(tensors, assign=True)
            return network.to(weights.placement.device).eval()


def _stored_name(sense: Sense[Any], name: str) -> str:
    for start, stored in sense.stored_names.items():
        name = name.replace(start, stored)
    return f"model.{name}"


def _grid_positions(length: int, grids: list[tuple[Span, int]]) -> NDArray[np.int64]:
    """Text counts up on all three axes. An image's tokens lie on its grid, and text goes on after its longer side."""
    positions = np.repeat(np.arange(length)[:, None], 3, axis=1)
    for span, columns in grids:
        first, count = positions[span.start, 0], span.stop - span.start
        row, column = np.divmod(np.arange(count), columns)
        positions[span.start : span.stop] = first + np.stack([np.zeros_like(row), row, column], axis=1)
        positions[span.stop :] -= count - max(count // columns, columns)
    return positions
