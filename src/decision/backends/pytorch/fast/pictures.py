"""Images and audio clips on the fast path: their keys in the prefix tree, and their rows and positions in a pass."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from decision.backends.pytorch.fast.tree import Node
from decision.backends.pytorch.tower import Sight
from decision.backends.vision import Pictured
from decision.core.images import Image


def tree_keys(sequence: list[int]) -> list[int]:
    """The tokens, with each image's or clip's replaced by negative numbers that spell its hash: only equals share."""
    if not isinstance(sequence, Pictured):
        return sequence
    keys = list(sequence)
    for span in sequence.spans:
        halves = [~(int(half, 16) >> 1) for half in (span.media.digest[:16], span.media.digest[16:])]
        keys[span.start : span.stop] = [halves[at % 2] for at in range(span.stop - span.start)]
    return keys


def image_spans(sequence: list[int]) -> list[range]:
    spans = sequence.spans if isinstance(sequence, Pictured) else ()
    return [range(span.start, span.stop) for span in spans if isinstance(span.media, Image)]


def images_in(nodes: Sequence[Node], sights: Mapping[Node, Sight]) -> dict[Node, list[range]]:
    """For each node in which an image starts, the positions of those images."""
    found: dict[Node, list[range]] = {}
    for node in nodes:
        for span, _ in sights[node].features if node in sights else ():
            if isinstance(span.media, Image) and node.start <= span.start < node.stop:
                found.setdefault(node, []).append(range(span.start, span.stop))
    return found


@dataclass(frozen=True)
class PassPictures:
    patches: list[tuple[int, Tensor]]  # A first row of the pass, and the features [rows, width] from there on.
    positions: Tensor | None  # [rows, 3]. None where the pass's own will do.


def pictures_in(nodes: Sequence[Node], sights: Mapping[Node, Sight], device: torch.device) -> PassPictures | None:
    """``sights`` has, for each node on the path of a prompt with images, that of any one such prompt."""
    if not any(node in sights for node in nodes):
        return None
    patches, positions, row = [], [], 0
    on_grids = False
    for node in nodes:
        start, stop, sight = node.start, node.stop, sights.get(node)
        for span, features in sight.features if sight else ():
            if (first := max(start, span.start)) < (last := min(stop, span.stop)):
                patches.append((row + first - start, features[first - span.start : last - span.start]))
        if sight and sight.positions is not None:
            on_grids = True
            positions.append(sight.positions[start:stop])
        else:
            positions.append(np.repeat(np.arange(start, stop)[:, None], 3, axis=1))
        row += len(node)
    return PassPictures(patches, torch.from_numpy(np.concatenate(positions)).to(device) if on_grids else None)
