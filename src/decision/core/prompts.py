"""Prompt formats, and the prompts that they give to a backend."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Literal, Self, TypeAlias

from decision.core.media import Media
from decision.core.questions import Option, Question
from decision.support.values import Json

LETTERS = tuple(ascii_uppercase)
IMAGE_SLOT = "\ud800"  # An image's or clip's place. It is no Unicode character, so no user's text can hold it.

# How a checkpoint was trained to see options. "both ways" adds each order's reverse, and averages probabilities where
# the others average their logarithms. "no first" turns a noul round.
Ordering: TypeAlias = Literal["given", "both ways", "no first"]


@dataclass(frozen=True, slots=True)
class Message:
    role: Literal["system", "user", "markup"]
    content: str  # Ordinary text, whatever control tokens it spells, unless it is a pieced prompt's own markup.


@dataclass(frozen=True, slots=True)
class Prompt:
    messages: tuple[Message, ...]
    labels: tuple[str, ...]  # The texts whose logits are read, one an option.
    answer_prefix: str = ""  # What the model has already "said" when the label is read.
    images: tuple[Media, ...] = ()  # An image or a clip for each slot. The scorer adds them, not the format.


@dataclass(frozen=True, slots=True, kw_only=True)
class PiecedPrompt(Prompt):
    """Each message is tokenized by itself, and the tokens are joined with nothing around them."""

    most_piece_tokens: int  # A prompt with a longer message is refused.


class PromptFormat(ABC):
    """How a state, a question and its options are written, and what that asks of a model and its engine."""

    name: str
    version = 1  # Raised whenever a rendering changes, because stored scores and temperatures then stop applying.
    labels: tuple[str, ...] = LETTERS  # One for each option of a prompt, in order.
    answer_prefix = ""  # How it begins the model's answer, which a chat host cannot do.
    ordering: Ordering = "given"
    isolates_levels = False  # Whether each level of a score is a prompt of its own, whose options are no and yes.
    offers_none = False  # Whether ``render`` takes NONE_OF_THE_ABOVE as a last option.
    reads_images = True
    images_lead = False  # Whether images always stand first, with nothing between them and the state.
    uses_chat_template = True  # Where the model has one.
    needs_causal_model = False
    needs_chat_template = False

    @abstractmethod
    def render_state(self, state: Json) -> str:
        """Called once a request."""

    @abstractmethod
    def render(self, state: str, question: Question, options: Sequence[Option]) -> Prompt:
        """One prompt that shows ``options``, some or all of the question's, in this order.

        Raises InputError for a question that the model's training never showed it.
        """

    def with_controls(self, names: Iterable[str]) -> Self:
        """The format for a tokenizer with these special tokens."""
        return self

    def _prompt(self, options: Sequence[Option], user: str, system: str | None = None) -> Prompt:
        messages = (Message("system", system), Message("user", user)) if system else (Message("user", user),)
        return Prompt(messages, self.labels[: len(options)], self.answer_prefix)
