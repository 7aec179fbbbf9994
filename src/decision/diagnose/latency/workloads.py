"""The requests that are timed, and making each one new to every cache."""

import json
import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import count, cycle, islice, zip_longest
from typing import Literal, TypeAlias

from decision.core.images import Image
from decision.core.media import content_digest
from decision.core.questions import Choice, Noul, Score, as_text
from decision.core.requests import Request
from decision.core.wire_questions import parse_questions
from decision.support.limits import MAX_IMAGES
from decision.support.values import Json

Axis: TypeAlias = Literal["state_words", "questions", "concurrency"]

_STATE_WORDS = (32, 128, 512, 2048)
_QUESTIONS = (1, 2, 4, 8, 16)
_MOST_CONCURRENT = 8  # Unless --connections says otherwise.
_MARK_DIGITS = 8

# Stored reports are compared across releases, so this request never changes.
MESSAGE = (
    "Hello. I ordered a standing desk on the third of the month and paid for delivery within two days. The frame came "
    "a week late, the top has still not arrived, and the tracking page has said the same thing since Friday. This "
    "morning my card was charged for the delivery a second time. I start a new job from home on Wednesday and have "
    "nothing to work at. Please tell me where the second parcel is, and return both delivery fees."
)
DEFAULT_REQUEST = Request(
    {"customer": {"plan": "business", "orders": 4}, "subject": "Half of my desk is missing", "message": MESSAGE},
    {
        "team": Choice(
            instructions="Which team should handle this ticket?",
            criteria={
                "billing": "Charges and invoices",
                "shipping": "Parcels and deliveries",
                "returns": "Faulty or unwanted goods",
                "account": "Signing in and profile details",
            },
        ),
        "refund": Noul(instructions="Does the customer ask for money back?"),
        "urgency": Score(instructions="How urgent is this ticket?", criteria=["low", "medium", "high", "critical"]),
    },
)


@dataclass(frozen=True)
class Workload:
    name: str
    request: Request
    repeated: bool = False  # Sent with one state every time, so that caches can answer it.
    concurrency: int = 1
    axis: Axis | None = None  # The sweep that it belongs to,
    size: int = 1  # and its place along that.


def main_workloads(request: Request | None) -> list[Workload]:
    """The first gives the report's headline figures."""
    if request:
        return [Workload("your request", request), Workload("repeated state", request, repeated=True)]
    return [
        Workload("three questions", DEFAULT_REQUEST),
        Workload("one question", _with_questions(DEFAULT_REQUEST, 1)),
        Workload("repeated state", DEFAULT_REQUEST, repeated=True),
    ]


def sweep_workloads(request: Request, connections: int | None) -> list[Workload]:
    """Each sweep changes one thing about ``request``. They take turns, so a short budget drops only large points."""
    most = connections or _MOST_CONCURRENT
    levels = sorted({most, *(2**power for power in range(most.bit_length()))})
    sweeps = (
        [Workload(f"{n} words", _with_words(request, n), axis="state_words", size=n) for n in _STATE_WORDS],
        [Workload(f"{n} asked", _with_questions(request, n), axis="questions", size=n) for n in _QUESTIONS],
        [Workload(f"{n} at once", request, concurrency=n, axis="concurrency", size=n) for n in levels],
    )
    return [point for points in zip_longest(*sweeps) for point in points if point]


def _with_words(request: Request, words: int) -> Request:
    return replace(request, state=" ".join(islice(cycle(MESSAGE.split()), words)))


def _with_questions(request: Request, wanted: int) -> Request:
    """Copies are numbered, because an engine computes equal questions only once."""
    questions = {}
    for number, question in enumerate(islice(cycle(request.questions.values()), wanted), 1):
        wire = question.to_wire()
        if number > len(request.questions):
            wire = {**wire, "instructions": f"{number}. {as_text(question.instructions)}"}
        questions[f"q{number}"] = wire
    return replace(request, questions=parse_questions(questions))


def marks() -> Iterator[str]:
    """Distinct numbers whose first digit changes fastest. They start anywhere, since a server's cache outlives us."""
    start = random.SystemRandom().randrange(10**_MARK_DIGITS)
    return (f"{number % 10**_MARK_DIGITS:0{_MARK_DIGITS}d}"[::-1] for number in count(start))


def fresh(request: Request, mark: str) -> Request:
    """A request that no cache has seen. Each image's file gains the mark after its end, which changes no pixel."""
    images = tuple(
        Image.of_bytes(_plain_file(item) + mark.encode())
        if isinstance(item, Image)
        else replace(item, digest=content_digest(f"{item.digest}{mark}".encode()), source=item.data())  # Never sent.
        for item in request.images
    )
    return replace(request, state=marked(request.state, mark), images=images)


@lru_cache(maxsize=MAX_IMAGES)
def _plain_file(image: Image) -> bytes:
    """One that is sent to a server as it is, mark included."""
    return image.portable()[1]


def marked(state: Json, mark: str) -> Json:
    """The state, led by ``mark`` however it is rendered: text, an object and an array each stay what they are."""
    if isinstance(state, Mapping):
        return {mark: 0, **state}  # As a key, digits stay ahead of words on a server that sorts keys.
    if isinstance(state, list):
        return [marked(state[0], mark), *state[1:]] if state else [mark]
    return f"{mark} {state if isinstance(state, str) else json.dumps(state)}"
