"""Keeps a control token's text, such as ``<|im_end|>`` inside a state, from becoming that token.

A copy of the tokenizer knows each control token only under a secret alias. The template's own control tokens are
respelled as their aliases, and users' text is left as it is. So one call still tokenizes the whole prompt, with the
same splits and merges as ever. Going piece by piece would not: many tokenizers treat the start of a text specially.
"""

import json
import re
import secrets
from functools import cached_property
from typing import Any

from tokenizers import Tokenizer

# Qwen's <think> and <tool_call> are added tokens that are not marked special. Added runs of spaces are plain text.
_MARKUP = re.compile(r"<.+>|\[.+\]")
# So are the HTML tags that Gemma adds.
_HTML = re.compile(r"</?(table|caption|thead|tbody|tfoot|t[rhd]|h[1-6]|blockquote|strong|em|[biu]|su[bp]|code)>")


def _is_markup(text: str) -> bool:
    return bool(_MARKUP.fullmatch(text)) and not _HTML.fullmatch(text)


class ControlTokens:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        added = tokenizer.added_tokens_decoder
        names = {id_: t.content for id_, t in added.items() if t.special or _is_markup(t.content)}
        self.ids = frozenset(names)
        secret = secrets.token_hex(8)
        self._aliases = {name: f"<{secret}{id_}>" for id_, name in names.items()}
        self._swaps = self._aliases | {alias: name for name, alias in self._aliases.items()}
        spellings = "|".join(map(re.escape, sorted(self._aliases, key=len, reverse=True))) or "(?!)"
        self._spelled = re.compile(spellings)
        self._spelled_or_alias = re.compile(rf"<{secret}\d+>|{spellings}")

    def spelled_in(self, text: str) -> bool:
        return self._spelled.search(text) is not None

    def swap(self, text: str) -> str:
        """Exchange names and aliases. Applied to users' text before the template, and to the whole text after it."""
        return self._spelled_or_alias.sub(lambda match: self._swaps[match[0]], text)

    def break_up(self, text: str) -> str:
        """For a tokenizer that cannot be copied: a zero-width space inside each control token's text."""
        return self._spelled.sub(lambda match: f"{match[0][0]}\u200b{match[0][1:]}", text)

    @cached_property
    def aliased_tokenizer(self) -> Any:
        """Built on first need, since copying a large vocabulary takes a second or two."""
        spec = json.loads(self._tokenizer.backend_tokenizer.to_str())
        aliases, model = self._aliases, spec["model"]
        for token in spec["added_tokens"]:
            token["content"] = aliases.get(token["content"], token["content"])
        # The vocabulary may hold them too, as T5's holds </s>, and would then match them by itself.
        if isinstance(model["vocab"], list):
            model["vocab"] = [[aliases.get(piece, piece), score] for piece, score in model["vocab"]]
        else:
            model["vocab"] = {aliases.get(piece, piece): id_ for piece, id_ in model["vocab"].items()}
        if "merges" in model:
            model["merges"] = [pair for pair in model["merges"] if aliases.keys().isdisjoint([*pair, "".join(pair)])]
        if model.get("unk_token") in aliases:
            model["unk_token"] = aliases[model["unk_token"]]
        return Tokenizer.from_str(json.dumps(spec))
