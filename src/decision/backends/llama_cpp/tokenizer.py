"""Prompts through a GGUF's own chat template and vocabulary, which only its server knows."""

import re
import secrets
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar
from urllib.parse import urlencode

from pydantic import BaseModel, Field

from decision.backends.checkpoint import Context
from decision.backends.remote.service import Service
from decision.backends.text.tokenizer import PromptTokenizer, Tokens
from decision.core.prompts import Message, Prompt
from decision.support.errors import LimitError
from decision.support.limits import MAX_CHARACTERS_PER_TOKEN

# A control token's text, split after its last letter. Pre-tokenizers split ordinary text there too.
_MARKUP = re.compile(r"([<\[].*[^\W_])(\W*[>\]])")


class _Slot(BaseModel):
    n_ctx: int = Field(gt=1)


class Properties(BaseModel):
    """``GET /props``"""

    default_generation_settings: _Slot
    model_path: str = ""
    chat_template: str = ""
    bos_token: str = ""
    eos_token: str = ""


class _Piece(BaseModel):
    id: int
    piece: str | list[int]  # Bytes, where they are no whole character.


class _Pieces(BaseModel):
    tokens: list[_Piece]


class _Vocabulary:
    """As much of a transformers tokenizer as PromptTokenizer uses."""

    added_tokens_decoder: ClassVar[dict[int, Any]] = {}  # The server has no route that lists them.
    unk_token_id = None

    def __init__(self, service: Service, model: str, properties: Properties) -> None:
        self.chat_template = properties.chat_template
        self.boundary = secrets.token_hex(8)  # Marks a place in a text that no token may span.
        self._service = service
        self._model = model
        self._special = {"bos_token": properties.bos_token, "eos_token": properties.eos_token}

    def get_chat_template(self) -> str:
        return self.chat_template

    def apply_chat_template(self, turns: list[dict[str, str]], *, tokenize: bool, **settings: Any) -> str:
        from transformers.utils.chat_template_utils import render_jinja_template

        texts, _ = render_jinja_template([turns], **self._special, **settings)
        return str(texts[0])

    def encode(self, text: str, *, add_special_tokens: bool) -> list[int]:
        return [each.id for each in self.pieces(text, add_special_tokens=add_special_tokens)]

    def pieces(self, text: str, *, add_special_tokens: bool = False) -> list[_Piece]:
        parts = text.split(self.boundary)
        body = {"model": self._model, "content": parts, "add_special": add_special_tokens, "with_pieces": True}
        return self._service.call("/tokenize", _Pieces, body).tokens


class ServerTokenizer(PromptTokenizer):
    def __init__(self, service: Service, model: str) -> None:
        self.properties = service.call(f"/props?{urlencode({'model': model})}", Properties)
        self._vocabulary = _Vocabulary(service, model, self.properties)
        limit = self.properties.default_generation_settings.n_ctx - 2  # The server stops short of a full context.
        super().__init__(self._vocabulary, Context(limit, limit))

    def encode(self, prompts: Sequence[Prompt]) -> list[Tokens | LimitError]:
        def harmless(message: Message) -> Message:
            return message if message.role == "markup" else replace(message, content=self._as_text(message.content))

        return super().encode([replace(prompt, messages=tuple(map(harmless, prompt.messages))) for prompt in prompts])

    def _as_text(self, content: str) -> str:
        """With a boundary inside each control token that it spells.

        The server's own ``parse_special: false`` would still let ``<think>`` and ``<tool_call>`` through.
        """
        if not re.search(r"[<\[]", content) or len(content) > self.context.limit * MAX_CHARACTERS_PER_TOKEN:
            return content
        for piece in {each.piece for each in self._vocabulary.pieces(content) if isinstance(each.piece, str)}:
            if markup := _MARKUP.fullmatch(piece):
                content = content.replace(piece, self._vocabulary.boundary.join(markup.groups()))
        return content
