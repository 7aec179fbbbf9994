"""Whether a model that takes images looks at them."""

from collections.abc import Iterator

import PIL.Image
import PIL.ImageDraw

from decision.core.decider import Decider
from decision.core.requests import Request, make_request
from decision.core.seams import Scorer
from decision.diagnose.checks.results import Check, failure, judge
from decision.support.errors import DecisionError

_SHAPES = ("circle", "square", "triangle")
_QUESTION = {"type": "choice", "instructions": "What shape is in the image?", "criteria": _SHAPES}


def shape_request(shape: str) -> Request:
    picture = PIL.Image.new("RGB", (256, 256), "white")
    draw = PIL.ImageDraw.Draw(picture)
    if shape == "triangle":
        draw.polygon([(128, 48), (48, 208), (208, 208)], fill="black")
    else:
        (draw.ellipse if shape == "circle" else draw.rectangle)((48, 48, 208, 208), fill="black")
    return make_request("", {"shape": _QUESTION}, picture)


def image_checks(scorer: Scorer) -> Iterator[Check]:
    """Not reading images is no fault, so that is only stated."""
    if obstacle := scorer.image_obstacle():
        yield Check("images", "pass", f"refused, since it {obstacle}")
        return
    right = 0
    for shape, response in zip(_SHAPES, Decider(scorer).answer(list(map(shape_request, _SHAPES))), strict=True):
        if isinstance(response, DecisionError):
            yield failure("images", response)
            return
        right += response.answers["shape"].option == shape
    remedy = "It reads images, but poorly. Measure it on your own with decision eval, or train it on your labels."
    yield judge("images", right == len(_SHAPES), f"{right} of {len(_SHAPES)} drawn shapes named rightly", remedy)
