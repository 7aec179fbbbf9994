"""Julia's and laya's input: ``CLS question SEP (MASK option)… SEP state SEP``, each piece tokenized by itself."""

from collections.abc import Sequence
from dataclasses import dataclass

from decision.backends.checkpoint import Checkpoint
from decision.backends.text.control import ControlTokens
from decision.backends.text.pieces import Pieces
from decision.core.answers import Notice
from decision.core.formats.julia import MarkedPrompt
from decision.core.prompts import Prompt
from decision.support.errors import LimitError, ModelError, quote
from decision.support.limits import MAX_CHARACTERS_PER_TOKEN
from decision.support.storage import read_object

MOST_OPTION_TOKENS = 48
_ROLES = ("cls_token", "sep_token", "mask_token")
_TYPES = ("choice", "score", "noul")  # In the order of the type embedding's rows.
_EVALUATED_QUESTION_TOKENS = 512  # With its options. The publisher's runtime cuts or refuses what is longer.


@dataclass(frozen=True, slots=True)
class Marked:
    ids: list[int]
    markers: list[int]  # The position of each option's marker.
    type: int
    warnings: tuple[Notice, ...] = ()

    def __len__(self) -> int:
        return len(self.ids)


class MarkerTokenizer:
    """Safe from any thread."""

    def __init__(self, checkpoint: Checkpoint, limit: int) -> None:
        from transformers import PreTrainedTokenizerFast

        folder = checkpoint.tokenizer_folder
        settings = read_object(folder / "tokenizer_config.json", strict=False)
        with checkpoint.loading("tokenizer"):
            raw = PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))
        self.limit = limit
        self._rust = raw.backend_tokenizer
        self._rust.no_truncation()  # A tokenizer.json may ask for both.
        self._rust.no_padding()
        names = [self._token(checkpoint, role, settings.get(role)) for role in _ROLES]
        self._start, self._separator, self._marker = map(self._rust.token_to_id, names)
        self._rust.add_special_tokens(names)
        self.marker_text = names[-1]
        self.pieces = Pieces(raw, ControlTokens(raw))

    def encode(self, prompt: Prompt) -> Marked | LimitError:
        """Nothing is ever cut. A prompt with no question, as a head reads, is ``CLS state SEP``."""
        texts = [message.content for message in prompt.messages]
        if (size := sum(map(len, (*texts, *prompt.labels)))) > self.limit * MAX_CHARACTERS_PER_TOKEN:
            return self._too_long(f"{size:,} characters")
        ids, markers, kind = [self._start], [], 0
        warnings: tuple[Notice, ...] | LimitError = ()
        if isinstance(prompt, MarkedPrompt):
            kind = _TYPES.index(prompt.type)
            asked, options = self.pieces.text(texts[0]), [self.pieces.text(f" {text}") for text in prompt.labels]
            warnings = self.judge_question(len(asked), list(zip(prompt.labels, map(len, options), strict=True)))
            ids += [*asked, self._separator]
            for option in options:
                markers.append(len(ids))
                ids += [self._marker, *option]
            ids.append(self._separator)
        if isinstance(warnings, LimitError):
            return warnings
        ids += [*self.pieces.text(texts[-1]), self._separator]
        return (
            Marked(ids, markers, kind, warnings) if len(ids) <= self.limit else self._too_long(f"{len(ids):,} tokens")
        )

    def judge_question(self, asked: int, options: Sequence[tuple[str, int]]) -> tuple[Notice, ...] | LimitError:
        """By Julia's limits, from the tokens of the question, and the text and tokens of each option."""
        for text, size in options:
            if size > MOST_OPTION_TOKENS:
                limit = f"this model reads at most {MOST_OPTION_TOKENS} an option"
                return LimitError(f"the option {quote(text)} has {size:,} tokens, and {limit}. Shorten it.")
        if (tokens := asked + sum(size + 1 for _, size in options)) <= _EVALUATED_QUESTION_TOKENS:
            return ()
        message = (
            f"the question and its options have {tokens:,} tokens, and the model was evaluated on at most "
            f"{_EVALUATED_QUESTION_TOKENS}. They were read whole, but expect worse answers."
        )
        return (Notice("long_prompt", message),)

    def _token(self, checkpoint: Checkpoint, role: str, named: object) -> str:
        name = named.get("content") if isinstance(named, dict) else named
        if not isinstance(name, str) or self._rust.token_to_id(name) is None:
            raise ModelError(f"{checkpoint.name}: its tokenizer has no {role}. Use the one that came with the weights.")
        return name

    def _too_long(self, size: str) -> LimitError:
        limit = f"the model reads at most {self.limit:,} tokens"
        return LimitError(f"the state, question and options have {size}, and {limit}. Shorten the state.")
