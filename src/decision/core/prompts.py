"""What a prompt format gives to a backend."""

from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Literal, Protocol

from decision.core.images import Image
from decision.core.questions import Option, Question
from decision.support.values import Json

LETTERS = tuple(ascii_uppercase)
IMAGE_SLOT = "\ud800"  # An image's place in a message. It is no Unicode character, so no user's text can hold it.


@dataclass(frozen=True, slots=True)
class Message:
    role: Literal["system", "user"]
    content: str  # Always ordinary text, whatever control tokens it spells.


@dataclass(frozen=True, slots=True)
class Prompt:
    messages: tuple[Message, ...]
    labels: tuple[str, ...]  # The texts whose logits are read, one an option.
    answer_prefix: str = ""  # What the model has already "said" when the label is read.
    images: tuple[Image, ...] = ()  # One for each slot in the messages. The scorer adds them, not the format.


class PromptFormat(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def version(self) -> int:
        """Raised whenever a rendering changes, because stored scores and temperatures then stop applying."""

    def render_state(self, state: Json) -> str:
        """Called once a request."""

    def render(self, state: str, question: Question, options: Sequence[Option]) -> Prompt:
        """One prompt that shows ``options``, some or all of the question's, in this order."""
