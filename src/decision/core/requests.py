"""A request: one state, any images or audio clips that belong to it, and the questions to answer about them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from decision.core.assets import place_assets, refuse_unsent
from decision.core.audio import Clip, is_audio
from decision.core.images import Image
from decision.core.marks import check_marks, count_marks
from decision.core.media import Folder, Media
from decision.core.prompts import IMAGE_SLOT
from decision.core.questions import Question
from decision.core.wire_questions import parse_questions, with_none_settings
from decision.support.errors import InputError, LimitError, quote, within
from decision.support.limits import MAX_IMAGES
from decision.support.values import Json, digest, is_blank, plain_json


@dataclass(frozen=True, slots=True)
class Request:
    """Already validated. ``make_request`` and ``parse_request`` build one from a user's values."""

    state: Json
    questions: Mapping[str, Question]
    # Its audio clips too, all in the prompt's order. Whatever hashes, carries or refuses images so does clips.
    images: tuple[Media, ...] = ()

    @property
    def has_audio(self) -> bool:
        return any(isinstance(item, Clip) for item in self.images)

    @property
    def evidence(self) -> Json:
        """What stands for the state in every hash. With images it is a value that no state can be."""
        return [IMAGE_SLOT, self.state, *(image.digest for image in self.images)] if self.images else self.state

    @property
    def state_hash(self) -> str:
        return digest(self.evidence)

    @property
    def blank(self) -> bool:
        return not self.images and is_blank(self.state)

    def content_hash(self) -> str:
        """Equal for requests that the same scorer answers alike, under the same names."""
        return digest([self.evidence, sorted((name, q.fingerprint) for name, q in self.questions.items())])

    def asking(self, questions: Mapping[str, Question]) -> Self:
        """Other questions about the same state and images."""
        return replace(self, questions=questions)


def parse_state(state: object) -> Json:
    try:
        return plain_json(state)
    except InputError as error:
        raise error.under("state") from None


def with_images(request: Request, images: object, folder: Folder | None) -> Request:
    """``images`` is one or a list. Paths start from ``folder``, and with None no file is ever opened."""
    return _with_media(request, "images", [(Image, value) for value in _listed(images)], folder)


def with_audio(request: Request, audio: object, folder: Folder | None) -> Request:
    """``audio`` is one clip or a list, and goes ahead of any images. Paths start from ``folder``."""
    return _with_media(request, "audio", [(Clip, value) for value in _listed(audio)], folder)


def holds_media(value: object) -> bool:
    """Whether this is basal's ``media``, as against another key of that name, such as a press list's."""
    items = (each for each in _listed(value) if isinstance(each, Mapping))
    return any("data" in each or each.get("type") in ("image", "audio") for each in items)


def _listed(given: object) -> Sequence[object]:
    return [] if given is None else given if isinstance(given, list | tuple) else [given]


def _typed(media: object) -> list[tuple[type[Media], object]]:
    """The items of basal's ``media``."""
    kinds: dict[str, type[Media]] = {"image": Image, "audio": Clip}
    items = []
    for index, item in enumerate(_listed(media)):
        if not (isinstance(item, Mapping) and "data" in item and str(item.get("type")) in kinds):
            raise InputError(f"expected a 'type', image or audio, and 'data', not {quote(item)}.", ("media", index))
        items.append((kinds[item["type"]], item["data"]))
    return items


def _with_media(
    request: Request, key: str, given: Sequence[tuple[type[Media], object]], folder: Folder | None
) -> Request:
    if not given:
        return request
    if (count := len(given) + len(request.images)) > MAX_IMAGES:
        raise LimitError(f"{count:,} are more than the limit of {MAX_IMAGES} a request. Send fewer.", (key,))
    images = sum(kind is Image for kind, _ in given)
    check_marks(request.state, images)
    read = []
    for index, (kind, value) in enumerate(given):
        with within(key, index):
            read.append(kind.read(value, folder))
    if images and count_marks(request.state):  # The images then stand inside the text, after any clips.
        read.sort(key=lambda item: isinstance(item, Image))
    return replace(request, images=(*read, *request.images))


def with_wire_images(
    request: Request, body: Mapping[str, object], folder: Folder | None, parts: Mapping[str, bytes] | None = None
) -> Request:
    """With those of any wire form: StartLux's ``images``, TypeSafe's ``assets``, or basal's ``media``."""
    assets = body.get("assets")
    claimed = (
        [each.get("part") for each in assets.values() if isinstance(each, Mapping)]
        if isinstance(assets, Mapping)
        else []
    )
    if loose := [name for name in parts or () if name not in claimed]:
        raise InputError(f"no asset names the part {quote(loose[0])}. Name it, or leave it out.", ("assets",))
    if holds_media(body.get("media")):
        if assets or body.get("images"):
            raise InputError("a request with 'media' has its images there too. Move them.", ("media",))
        return _with_media(request, "media", _typed(body["media"]), folder)
    if not assets:
        return with_images(request, body.get("images") or None, folder)
    if body.get("images"):
        raise InputError("a request has 'images' or 'assets', not both. Remove one.", ("images",))
    state, images = place_assets(request.state, request.questions, assets, parts or {})
    return with_images(replace(request, state=state), images, None)


def make_request(
    state: object,
    questions: object = None,
    images: object = None,
    audio: object = None,
    *,
    stored: Mapping[str, Question] | None = None,
) -> Request:
    """``questions`` may be None, or a list of names, where the model has ``stored`` ones."""
    request = Request(parse_state(state), parse_questions(questions, stored))
    anywhere = Folder(Path(), confined=False)
    return with_audio(with_images(request, images, anywhere), audio, anywhere)


def parse_request(
    body: object,
    folder: Path | None = None,
    parts: Mapping[str, bytes] | None = None,
    *,
    stored: Mapping[str, Question] | None = None,
) -> Request:
    """A request from its wire form. Other keys, such as ``model`` or ``id``, are the caller's to read.

    Only with a ``folder`` may its images be paths, inside it. ``parts`` are the other parts of a multipart body.
    """
    if not isinstance(body, Mapping):
        raise InputError(f"a request is an object with 'state' and 'questions', not {quote(body)}.")
    # Ignored like any other key, a misspelling would get answers to other questions than it asks.
    if stored and "questions" not in body and (near := {"question", "Questions"} & body.keys()):
        raise InputError("a request's questions go under 'questions'. Move them there.", (min(near),))
    for key in ("state",) if stored else ("state", "questions"):
        if key not in body:
            raise InputError("missing. A request has 'state' and 'questions'.", (key,))
    if body.get("image"):  # Ignored like any other key, it would give an answer about the text alone.
        raise InputError("a request's images go in a list under 'images'. Move it there.", ("image",))
    if any(isinstance(each, str) and (is_audio(each) or Clip.is_inline(each)) for each in _listed(body.get("audio"))):
        raise InputError('a clip goes under \'media\', as [{"type": "audio", "data": ...}]. Move it there.', ("audio",))
    request = make_request(body["state"], body.get("questions"), stored=stored)
    request = request.asking(with_none_settings(request.questions, body))
    request = with_wire_images(request, body, Folder(folder) if folder else None, parts)
    refuse_unsent(request.state)
    return request
