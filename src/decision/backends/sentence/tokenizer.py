"""Texts and pairs of texts as windows of tokens. Nothing is ever cut, and no text becomes a control token."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from decision.backends.checkpoint import Checkpoint
from decision.backends.sentence.spec import EncoderSpec
from decision.backends.text.control import ControlTokens
from decision.core.answers import Notice
from decision.core.encoding import Vectors
from decision.support.errors import LimitError, quote
from decision.support.limits import MAX_CHARACTERS_PER_TOKEN, MAX_ENCODER_TOKENS

_RARE_LETTER = "\N{EGYPTIAN HIEROGLYPH AA032}"  # It finds the token for unknown text, where there is one.
_UNKNOWN_SHARE = 0.25
_UNKNOWN = Notice(
    "unknown_text",
    "much of the text is outside the model's vocabulary, so the answer is a guess. Use a multilingual model.",
)
_TOO_LONG = f"a small encoder reads at most {MAX_ENCODER_TOKENS:,} tokens of one text. Shorten it."


@dataclass(frozen=True, slots=True)
class Windows:
    """One text or pair, as the model reads it."""

    ids: list[list[int]]  # With the special tokens.
    sizes: list[int]  # How many of the text's own tokens each window holds.
    second: int = 0  # How many tokens at the end of each window have the second token type.
    warnings: tuple[Notice, ...] = ()

    @property
    def tokens(self) -> int:
        return sum(map(len, self.ids))

    @property
    def shares(self) -> Vectors:
        """[windows]: the weight of each in the text's mean."""
        return np.array(self.sizes, np.float32) / np.float32(sum(self.sizes))


def load_tokenizer(checkpoint: Checkpoint) -> Any:
    with checkpoint.loading("tokenizer"):
        if (path := checkpoint.folder / "tokenizer.json").is_file():
            return Tokenizer.from_file(str(path))
        from transformers import AutoTokenizer  # It converts the older files, and takes seconds to import.

        trusted = checkpoint.trust_remote_code
        return AutoTokenizer.from_pretrained(checkpoint.folder, trust_remote_code=trusted).backend_tokenizer


class WindowTokenizer:
    """Safe from any thread."""

    def __init__(self, raw: Any, spec: EncoderSpec) -> None:
        raw.no_truncation()  # A tokenizer.json may ask for both.
        raw.no_padding()
        self._raw, self.spec = raw, spec
        added = raw.get_added_tokens_decoder()
        self.control = ControlTokens(SimpleNamespace(added_tokens_decoder=added, backend_tokenizer=raw))
        self._unknown = self.control.ids.intersection(raw.encode(_RARE_LETTER, add_special_tokens=False).ids)
        self.start, self.end = _around(raw.encode("a"))
        pair = raw.encode("a", "a")
        self._pair_start, self._between, self._pair_end = _around(pair)
        self._typed_specials = sum(kind and special for kind, special in _types_and_specials(pair))
        self._types_second = any(pair.type_ids)
        # A space at the prompt's end joins the text's first word.
        self.prompt_tokens = len(self._tokenize([spec.prompt.rstrip()])[0])
        self.unpooled = (
            0 if spec.pools_prompt or not spec.prompt else len(self.start + self._tokenize([spec.prompt])[0])
        )

    def texts(self, texts: Sequence[str]) -> list[Windows | LimitError]:
        led = [self.spec.prompt + text for text in texts]
        lead = self.prompt_tokens
        return [
            ids if isinstance(ids, LimitError) else self._windows(self.start + ids[:lead], ids[lead:], self.end)
            for ids in self._within_limit(led)
        ]

    def pairs(self, pairs: Sequence[tuple[str, str]]) -> list[Windows | LimitError]:
        """The first text of a pair is read in windows, each beside the whole of the second."""
        distinct = list(dict.fromkeys(text for pair in pairs for text in pair))
        ids = dict(zip(distinct, self._within_limit(distinct), strict=True))
        return [self._pair(ids[first], ids[second], second) for first, second in pairs]

    def _pair(self, first: list[int] | LimitError, second: list[int] | LimitError, text: str) -> Windows | LimitError:
        if isinstance(first, LimitError):
            return first
        most = self.spec.window * 3 // 4
        if isinstance(second, LimitError) or len(second) > most:
            return LimitError(f"{quote(text)} has over {most:,} tokens, which leaves the state no room. Shorten it.")
        typed = (len(second) + self._typed_specials) * self._types_second
        return self._windows(self._pair_start, first, self._between + second + self._pair_end, typed)

    def _windows(self, before: list[int], ids: list[int], after: list[int], second: int = 0) -> Windows:
        room = max(1, self.spec.window - len(before) - len(after))
        warnings: tuple[Notice, ...] = ()
        if not self._unknown.isdisjoint(ids) and sum(i in self._unknown for i in ids) > _UNKNOWN_SHARE * len(ids):
            warnings = (_UNKNOWN,)
        if len(ids) <= room:
            return Windows([before + ids + after], [len(ids)], second, warnings)
        parts = [ids[start : start + room] for start in range(0, len(ids), room)]
        message = (
            f"the text has {len(ids):,} tokens, and the model reads {self.spec.window:,} at once. It was read in "
            f"{len(parts)} windows, which were pooled, so expect worse answers."
        )
        warnings = (*warnings, Notice("long_text", message))
        return Windows([before + part + after for part in parts], list(map(len, parts)), second, warnings)

    def _within_limit(self, texts: Sequence[str]) -> list[list[int] | LimitError]:
        most = MAX_ENCODER_TOKENS * MAX_CHARACTERS_PER_TOKEN
        found = self._tokenize([text if len(text) <= most else "" for text in texts])
        return [
            ids
            if len(text) <= most and len(ids) <= MAX_ENCODER_TOKENS
            else LimitError(f"the text has {len(text):,} characters, and {_TOO_LONG}")
            for text, ids in zip(texts, found, strict=True)
        ]

    def _tokenize(self, texts: list[str]) -> list[list[int]]:
        texts = [text.lower() for text in texts] if self.spec.lower_case else texts
        found = [each.ids for each in self._raw.encode_batch_fast(texts, add_special_tokens=False)]
        for index, ids in enumerate(found):
            if not self.control.ids.isdisjoint(ids):  # A separator's spelling stays ordinary text.
                found[index] = self.control.aliased_tokenizer.encode(texts[index], add_special_tokens=False).ids
        return found


def _types_and_specials(encoding: Any) -> list[tuple[int, int]]:
    return list(zip(encoding.type_ids, encoding.special_tokens_mask, strict=True))


def _around(encoding: Any) -> list[list[int]]:
    """The special tokens before, between and after the texts of an encoding."""
    parts: list[list[int]] = [[] for _ in range(encoding.n_sequences + 1)]
    place = 0
    for id_, text in zip(encoding.ids, encoding.sequence_ids, strict=True):
        if text is None:
            parts[place].append(id_)
        else:
            place = text + 1
    return parts
