"""A request: one state, any images that belong to it, and the questions to answer about them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from decision.core.assets import place_assets, refuse_unsent
from decision.core.images import Folder, Image, read_image
from decision.core.marks import check_marks
from decision.core.prompts import IMAGE_SLOT
from decision.core.questions import Question, parse_questions, with_none_settings
from decision.support.errors import InputError, LimitError, quote
from decision.support.limits import MAX_IMAGES
from decision.support.values import Json, digest, is_blank, plain_json


@dataclass(frozen=True, slots=True)
class Request:
    """Already validated. ``make_request`` and ``parse_request`` build one from a user's values."""

    state: Json
    questions: Mapping[str, Question]
    images: tuple[Image, ...] = ()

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
    given = [] if images is None else images if isinstance(images, list | tuple) else [images]
    if not given:
        return request
    if len(given) > MAX_IMAGES:
        raise LimitError(f"{len(given):,} are more than the limit of {MAX_IMAGES} a request. Send fewer.", ("images",))
    check_marks(request.state, len(given))
    read = []
    for index, value in enumerate(given):
        try:
            read.append(read_image(value, folder))
        except InputError as error:
            raise error.under("images", index) from None
    return replace(request, images=tuple(read))


def with_wire_images(
    request: Request, body: Mapping[str, object], folder: Folder | None, parts: Mapping[str, bytes] | None = None
) -> Request:
    """With those of either wire form: StartLux's ``images``, or TypeSafe's ``assets``."""
    assets = body.get("assets")
    claimed = (
        [each.get("part") for each in assets.values() if isinstance(each, Mapping)]
        if isinstance(assets, Mapping)
        else []
    )
    if loose := [name for name in parts or () if name not in claimed]:
        raise InputError(f"no asset names the part {quote(loose[0])}. Name it, or leave it out.", ("assets",))
    if not assets:
        return with_images(request, body.get("images") or None, folder)
    if body.get("images"):
        raise InputError("a request has 'images' or 'assets', not both. Remove one.", ("images",))
    state, images = place_assets(request.state, request.questions, assets, parts or {})
    return with_images(replace(request, state=state), images, None)


def make_request(
    state: object, questions: object = None, images: object = None, *, stored: Mapping[str, Question] | None = None
) -> Request:
    """``questions`` may be None, or a list of names, where the model has ``stored`` ones."""
    request = Request(parse_state(state), parse_questions(questions, stored))
    return with_images(request, images, Folder(Path(), confined=False))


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
    request = make_request(body["state"], body.get("questions"), stored=stored)
    request = request.asking(with_none_settings(request.questions, body))
    request = with_wire_images(request, body, Folder(folder) if folder else None, parts)
    refuse_unsent(request.state)
    return request
