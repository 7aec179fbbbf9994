"""Where a request's images and audio clips stand in its state."""

from collections.abc import Callable, Mapping, Sequence

from decision.core.audio import Clip
from decision.core.media import Media
from decision.core.prompts import IMAGE_SLOT, PromptFormat
from decision.support.errors import InputError
from decision.support.values import Json, is_blank

MARK = "<image>"  # In a request without images, this is ordinary text.


def map_texts(value: Json, change: Callable[[str], str]) -> Json:
    """The value with each string changed, in reading order. Keys stay as they are."""
    if isinstance(value, Mapping):
        return {key: map_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def count_marks(state: Json) -> int:
    if isinstance(state, Mapping | list):
        return sum(map(count_marks, state.values() if isinstance(state, Mapping) else state))
    return state.count(MARK) if isinstance(state, str) else 0


def check_marks(state: Json, images: int) -> None:
    if images and (marks := count_marks(state)) not in (0, images):
        found = f"{marks:,} {MARK} mark{'s' * (marks > 1)} for {images} image{'s' * (images > 1)}"
        raise InputError(f"it has {found}. Write one for each image, or none to put the images first.", ("state",))


def leading_slots(media: Sequence[str], slot: str) -> str:
    """``media`` has each one's kind. Several are numbered, each kind by itself."""
    lines = (f"{kind} {media[: at + 1].count(kind)}: {slot}" for at, kind in enumerate(media))
    return slot if len(media) == 1 else "\n".join(lines)


def render_with_images(prompt_format: PromptFormat, state: Json, media: Sequence[Media]) -> str:
    """The state as the format writes it, with a slot for each image at its mark. The rest go ahead of the text."""
    if prompt_format.images_lead:
        return IMAGE_SLOT * len(media) + prompt_format.render_state(state)
    leading = ["Audio" if isinstance(item, Clip) else "Image" for item in media]
    if "Image" in leading and count_marks(state):
        leading = [kind for kind in leading if kind != "Image"]
        state = map_texts(state, lambda text: text.replace(MARK, IMAGE_SLOT))
    if not leading:
        return prompt_format.render_state(state)
    slots = leading_slots(leading, IMAGE_SLOT)
    return slots if is_blank(state) else f"{slots}\n\n{prompt_format.render_state(state)}"
