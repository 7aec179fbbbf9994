"""The TypeSafe wire form of images: ``assets`` by placeholder, which stand wherever the state names them."""

import re
from collections.abc import Mapping

from decision.core.images import Image
from decision.core.marks import MARK, map_texts
from decision.core.questions import Question
from decision.support.errors import InputError, LimitError, quote, within
from decision.support.limits import MAX_IMAGES
from decision.support.values import Json

_LONGEST_PLACEHOLDER = 200
_SDK_REFERENCE = re.compile(r"<image:[0-9a-f]{32}>")


def place_assets(
    state: Json, questions: Mapping[str, Question], assets: object, parts: Mapping[str, bytes]
) -> tuple[Json, list[Image]]:
    """The state with a mark for each placeholder, and the images in that order. ``parts`` are a multipart body's."""
    images = _read_assets(assets, parts)
    placeholder = re.compile("|".join(map(re.escape, sorted(images, key=len, reverse=True))))
    for name, question in questions.items():
        with within("questions", name):
            map_texts([question.instructions, question.criteria], lambda text: _without(placeholder, text))
    used: list[str] = []

    def marked(text: str) -> str:
        used.extend(placeholder.findall(text))
        # In this form, the mark's own text means nothing, so a zero-width space keeps it text.
        return MARK.join(piece.replace(MARK, f"<\u200b{MARK[1:]}") for piece in placeholder.split(text))

    state = map_texts(state, marked)
    if used and (unused := [name for name in images if name not in used]):
        raise InputError("the state names other assets, but not this one. Name it or remove it.", ("assets", unused[0]))
    return state, [images[name] for name in used or images]


def refuse_unsent(state: Json) -> None:
    """The official client writes an image in an f-string as a reference, and sends it only if it is also an asset."""

    def checked(text: str) -> str:
        if found := _SDK_REFERENCE.search(text):
            raise InputError(f"it names the image {found[0]}, which was not sent. Pass it in 'assets'.", ("state",))
        return text

    map_texts(state, checked)


def _without(placeholder: re.Pattern[str], text: str) -> str:
    if found := placeholder.search(text):
        raise InputError(
            f"it names the asset {quote(found[0])}, and images can stand only in the state. Move it there."
        )
    return text


def _read_assets(assets: object, parts: Mapping[str, bytes]) -> dict[str, Image]:
    if not isinstance(assets, Mapping):
        raise InputError(f"expected an object of images by placeholder, not {quote(assets)}.", ("assets",))
    if len(assets) > MAX_IMAGES:
        raise LimitError(f"{len(assets):,} are more than the limit of {MAX_IMAGES}. Send fewer.", ("assets",))
    images = {}
    for name, asset in assets.items():
        if not isinstance(name, str) or not name.isprintable() or not name.strip() or len(name) > _LONGEST_PLACEHOLDER:
            fault = f"{quote(name)} is not a placeholder. Use 1 to {_LONGEST_PLACEHOLDER} printable characters."
            raise InputError(fault, ("assets",))
        with within("assets", name):
            images[name] = _read_asset(asset, parts)
    return images


def _read_asset(asset: object, parts: Mapping[str, bytes]) -> Image:
    if isinstance(asset, Mapping) and asset.get("type") in (None, "image"):
        if isinstance(part := asset.get("part"), str):
            if part not in parts:
                raise InputError(f"the body has no part {quote(part)}. Send it in a multipart body.")
            return Image.of_bytes(parts[part])
        if isinstance(text := asset.get("data_base64"), str):
            return Image.of_base64(text)
    raise InputError(f"an asset is an image with 'data_base64' or 'part', not {quote(asset)}.")
