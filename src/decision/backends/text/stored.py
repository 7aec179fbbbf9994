"""The tokenizer that transformers built for a checkpoint, from the cache and without transformers.

A folder's tokenizer.json is not enough: transformers' classes put their own normalisers, splits and special tokens
around its vocabulary. So their result is kept, and only where it comes back the same in every byte.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer
from tokenizers.models import Unigram

from decision.backends.parsed import StandIn, kept
from decision.backends.text.rendering import compiled
from decision.backends.text.template import ChatTemplate
from decision.core.prompts import Message

# All that transformers reads to build one.
_FILES = (
    *("config*.json", "tokenizer*.json", "special_tokens_map.json", "added_tokens.json", "tekken.json"),
    *("chat_template.*", "additional_chat_templates/*", "vocab.*", "merges.txt", "*.model", "*.tiktoken"),
)
_SAMPLE = (Message("system", " Be <brief> & 'exact'.\n"), Message("user", '{"état": "</think>"}\n\n  A) ja '))


class StoredTokenizer(StandIn):
    """The part of transformers' interface that prompts need."""

    def __init__(self, stored: bytes, load: Callable[[], Any]) -> None:
        super().__init__(load)
        head, _, body = stored.partition(b"\n")
        settings = json.loads(head)
        self.backend_tokenizer = rust = Tokenizer.from_buffer(body)
        if settings["unigram"]:  # The library reads a quarter of the scores one bit off, which could break a tie.
            model = json.loads(body)["model"]
            rust.model = Unigram(list(map(tuple, model["vocab"])), model["unk_id"], model["byte_fallback"])
        rust.encode_special_tokens = settings["splits_special"]
        self.added_tokens_decoder = rust.get_added_tokens_decoder()
        self.chat_template: str | None = settings["template"]
        self.unk_token, self.unk_token_id = settings["unknown"]
        self._special = settings["special"]

    def get_added_vocab(self) -> dict[str, int]:
        return {token.content: id_ for id_, token in self.added_tokens_decoder.items()}

    def get_chat_template(self) -> str | None:
        return self.chat_template

    def apply_chat_template(self, turns: list[Any], *, tokenize: bool, chat_template: str, **settings: Any) -> str:
        return compiled(chat_template).render(messages=turns, tools=None, documents=None, **self._special, **settings)


def stored_tokenizer(folder: Path, load: Callable[[], Any]) -> Any:
    """``load`` builds the folder's tokenizer with transformers. That one is given where no copy would be the same."""
    load = cache(load)
    stored = kept(folder, _FILES, lambda: _faithful_copy(load()))
    return load() if stored is None else StoredTokenizer(stored, load)


def _faithful_copy(raw: Any) -> bytes | None:
    if not all(any(fnmatchcase(name, each) for each in _FILES) for name in raw.vocab_files_names.values()):
        return None
    # Any part that is written in Python cannot be copied, and a template may use a tag that only transformers has.
    with suppress(Exception):
        rust = raw.backend_tokenizer
        settings = {
            "unigram": isinstance(rust.model, Unigram),
            "splits_special": rust.encode_special_tokens,
            "template": raw.get_chat_template() if raw.chat_template else None,
            "unknown": [raw.unk_token, raw.unk_token_id],
            "special": raw.special_tokens_map,
        }
        body: str = rust.to_str()
        stored = f"{json.dumps(settings)}\n{body}".encode()
        copy = StoredTokenizer(stored, lambda: raw)
        if copy.backend_tokenizer.to_str() == body and _written(copy) == _written(raw):
            return stored
    return None


def _written(tokenizer: Any) -> tuple[str | None, str, str]:
    template = ChatTemplate(tokenizer)
    return template.source, template.render(_SAMPLE), template.answer_lead()
