"""A prompt's tokens, and the token of each label."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Self

from decision.backends.checkpoint import TEKKEN, Checkpoint, Context
from decision.backends.parsed import original
from decision.backends.text.control import ControlTokens
from decision.backends.text.pieces import Pieces
from decision.backends.text.sharing import encode_sharing
from decision.backends.text.stored import stored_tokenizer
from decision.backends.text.template import ChatTemplate
from decision.backends.vision import Vision
from decision.core.answers import Notice
from decision.core.prompts import IMAGE_SLOT, Message, PiecedPrompt, Prompt
from decision.support.errors import LimitError, ModelError, quote
from decision.support.limits import MAX_CHARACTERS_PER_TOKEN


@dataclass(frozen=True, slots=True)
class Tokens:
    ids: list[int]  # A ``Pictured`` for a prompt with images.
    warnings: tuple[Notice, ...] = ()


class PromptTokenizer:
    def __init__(self, tokenizer: Any, context: Context, *, encoder_decoder: bool = False) -> None:
        """``tokenizer`` is transformers' own, or a stand-in for it."""
        self.vocabulary = tokenizer
        self.context = context
        self.template = ChatTemplate(tokenizer)
        self.control = ControlTokens(tokenizer)
        self.pieces = Pieces(tokenizer, self.control)
        self.encoder_decoder = encoder_decoder
        self.vision: Vision | None = None  # For a model that reads images.
        self._add_special = not self.template.present  # A template writes its own start token.
        self._unknown = tokenizer.unk_token_id
        self._rust = getattr(tokenizer, "backend_tokenizer", None)
        if self._rust is not None:
            self._rust.no_truncation()  # A tokenizer.json may ask for both.
            self._rust.no_padding()
        self._own_controls = cache(self._count_own_controls)

    @classmethod
    def load(cls, checkpoint: Checkpoint, context: Context) -> Self:
        with checkpoint.loading("tokenizer"):
            if checkpoint.tekken_only:
                return cls(_from_tekken(checkpoint), context)
            build = partial(_from_folder, checkpoint)
            raw = build() if checkpoint.trust_remote_code else stored_tokenizer(checkpoint.folder, build)
            return cls(raw, context, encoder_decoder=bool(checkpoint.config.get("is_encoder_decoder")))

    @property
    def raw(self) -> Any:
        """transformers' own tokenizer, which can take seconds to load."""
        return original(self.vocabulary)

    def special_tokens(self) -> Iterator[str]:
        yield from (each.content for each in self.vocabulary.added_tokens_decoder.values() if each.special)

    def text(self, prompt: Prompt, spell: Callable[[str], str] = str) -> str:
        messages = [replace(message, content=spell(message.content)) for message in prompt.messages]
        text = self.template.render(messages) + prompt.answer_prefix
        for markup in self._markups(prompt):
            text = text.replace(IMAGE_SLOT, "".join(markup), 1)
        return text

    def encode(self, prompts: Sequence[Prompt]) -> list[Tokens | LimitError]:
        """Each prompt's tokens, or the error for one that is too long. Nothing is ever cut."""
        sizes = [sum(len(message.content) for message in prompt.messages) for prompt in prompts]
        longest = self.context.limit * MAX_CHARACTERS_PER_TOKEN
        readable = [prompt for prompt, size in zip(prompts, sizes, strict=True) if size <= longest]
        texts = [self.text(prompt) for prompt in readable if not isinstance(prompt, PiecedPrompt)]
        whole = iter(self._encode(texts, self._add_special))
        encoded = (self._joined(p) if isinstance(p, PiecedPrompt) else self._checked(p, next(whole)) for p in readable)
        return [next(encoded) if size <= longest else self._too_long(f"{size:,} characters") for size in sizes]

    def label_ids(self, prompt: Prompt, labels: Sequence[str]) -> list[int]:
        """The token that the model would write for each label after ``prompt``: ``B`` or `` B``, as the context has it.

        Stops before the first label that is not one token of its own.
        """
        if self.encoder_decoder:
            before, lead = "", ""  # The decoder starts a text of its own.
        else:
            before = self.text(prompt)
            if prompt.answer_prefix:
                lead = " " if prompt.answer_prefix.endswith(":") else ""
            else:
                lead = "" if before[-1:].isspace() else self.template.answer_lead()
        context, *continued = self._encode([before, *(before + lead + label for label in labels)], False)
        ids: list[int] = []
        for label, tokens in zip(labels, continued, strict=True):
            # SmolLM's tokenizer takes a final "\n\n" as one token, and as two once a letter follows.
            own = tokens[:-1] == context or (before.endswith("\n") and self._encode([label], False) == [tokens[-1:]])
            if not own or tokens[-1] in ids or tokens[-1] == self._unknown:
                break
            ids.append(tokens[-1])
        return ids

    def _markups(self, prompt: Prompt) -> list[tuple[str, ...]]:
        """The control tokens for each of its images and clips."""
        return [self.vision.sense_for(item).markup for item in prompt.images] if self.vision else []

    def _encode(self, texts: list[str], add_special: bool) -> list[list[int]]:
        if self._rust is None:
            return [self.raw.encode(text, add_special_tokens=add_special) for text in texts]
        return encode_sharing(self._rust, texts, add_special)

    def _checked(self, prompt: Prompt, ids: list[int]) -> Tokens | LimitError:
        warnings = []
        # Counting also catches what only becomes a control token once normalised, and any unknown token.
        own = self._own_controls(tuple(message.role for message in prompt.messages), prompt.answer_prefix)
        own += sum(map(len, self._markups(prompt)))
        spelled = any(self.control.spelled_in(message.content) for message in prompt.messages)
        if len(ids) <= self.context.limit and (spelled or self._count_controls(ids) != own):
            ids, unreadable = self._encode_as_text(prompt)
            if unreadable:
                warnings.append(_unreadable(unreadable))
        if self.vision and prompt.images and len(ids) <= self.context.limit:
            ids = self.vision.expand(ids, prompt.images)
        return self._measured(ids, warnings)

    def _joined(self, prompt: PiecedPrompt) -> Tokens | LimitError:
        ids: list[int] = []
        for message in prompt.messages:
            piece = (self.pieces.markup if message.role == "markup" else self.pieces.text)(message.content)
            if len(piece) > prompt.most_piece_tokens:
                limit = f"this model reads at most {prompt.most_piece_tokens:,} of one text"
                return LimitError(f"{quote(message.content, 30)} has {len(piece):,} tokens, and {limit}. Shorten it.")
            ids += piece
        return self._measured(ids, [])

    def _measured(self, ids: list[int], warnings: list[Notice]) -> Tokens | LimitError:
        if len(ids) > self.context.limit:
            return self._too_long(f"{len(ids):,} tokens")
        if len(ids) > self.context.trained:
            message = f"the prompt has {len(ids):,} tokens, and the model was trained on {self.context.trained:,}."
            warnings.append(Notice("long_prompt", f"{message} It was read whole, but expect worse answers."))
        return Tokens(ids, tuple(warnings))

    def _encode_as_text(self, prompt: Prompt) -> tuple[list[int], str]:
        """The tokens with the messages kept as ordinary text, and the characters that the vocabulary lacks."""
        if self._rust is None:
            (ids,) = self._encode([self.text(prompt, self.control.break_up)], self._add_special)
            return ids, self.raw.unk_token if self._unknown in ids else ""
        text = self.control.swap(self.text(prompt, self.control.swap))
        encoding = self.control.aliased_tokenizer.encode(text, add_special_tokens=self._add_special)
        spans = (span for id_, span in zip(encoding.ids, encoding.offsets, strict=True) if id_ == self._unknown)
        pieces = (text[start:end].strip() for start, end in spans)
        # Where the unknown token doubles as an end token, the template may have written it.
        unreadable = "".join(piece for piece in pieces if self.control.swap(piece) != self.vocabulary.unk_token)
        return encoding.ids, unreadable

    def _count_controls(self, ids: list[int]) -> int:
        return sum(map(self.control.ids.__contains__, ids))

    def _count_own_controls(self, roles: tuple[Any, ...], answer_prefix: str) -> int:
        neutral = Prompt(tuple(Message(role, "a") for role in roles), (), answer_prefix)
        return self._count_controls(self._encode([self.text(neutral)], self._add_special)[0])

    def _too_long(self, size: str) -> LimitError:
        return LimitError(
            f"the prompt has {size}, and the model reads at most {self.context.limit:,} tokens. "
            "Shorten the state, or use a model with a longer context."
        )


def _from_folder(checkpoint: Checkpoint) -> Any:
    from transformers import AutoTokenizer

    # Where mistral_common is installed, a tekken.json would get its tokenizer, which has no template.
    settings = {"trust_remote_code": checkpoint.trust_remote_code, "mistral_format": False}
    with checkpoint.loading("tokenizer"):
        return AutoTokenizer.from_pretrained(checkpoint.folder, **settings)


def _from_tekken(checkpoint: Checkpoint) -> Any:
    """Its template is the folder's, or one that mistral_common writes. Without one it would lack its start token."""
    from transformers.integrations.mistral.tokenizer import convert_tekken_tokenizer

    raw = convert_tekken_tokenizer(str(checkpoint.folder / TEKKEN))
    if not raw.chat_template:
        remedy = "Copy a chat_template.jinja into it, or run: pip install -U mistral-common"
        raise ModelError(f"{checkpoint.name} has only a {TEKKEN}, which holds no chat template. {remedy}")
    return raw


def _unreadable(characters: str) -> Notice:
    sample = quote("".join(dict.fromkeys(characters)), 14)
    return Notice(
        "unknown_tokens",
        f"the model's tokenizer has no token for {len(characters):,} of the prompt's characters, such as {sample}, "
        "so the model cannot read them. If they matter, use a model with a wider vocabulary.",
    )
