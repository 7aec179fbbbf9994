"""Tokenizing texts that start alike, such as several questions about one long state, without repeating that start.

A tokenizer splits a text into words from left to right, and then tokenizes each word by itself. So once two scans agree
on a word, they agree on all that follows. A later text is scanned from a few words before it departs from the first,
and its tokens are joined to the first's at a word on which both scans agree. Where they do not, or the tokenizer has no
words, the text is tokenized whole.
"""

from collections.abc import Sequence
from typing import Any

_WORTH_SHARING = 2048  # Characters.
_MARGIN = 4  # Words. Where a word ends can depend on the characters after it.


def encode_sharing(tokenizer: Any, texts: Sequence[str], add_special: bool) -> list[list[int]]:
    """What ``tokenizer``, from the tokenizers library, gives for each text alone."""
    results: list[list[int] | None] = [None] * len(texts)
    leader, encoding = 0, None
    ids: list[int] = []
    for index, text in enumerate(texts[1:], 1):
        shared = _shared_length(texts[leader], text)
        if shared < _WORTH_SHARING:
            leader, encoding = index, None
            continue
        if encoding is None:
            encoding = tokenizer.encode(texts[leader], add_special_tokens=add_special)
            results[leader] = ids = encoding.ids
        results[index] = _continued(tokenizer, encoding, ids, text, shared, add_special)
    rest = [text for text, result in zip(texts, results, strict=True) if result is None]
    whole = iter(tokenizer.encode_batch_fast(rest, add_special_tokens=add_special))
    return [next(whole).ids if result is None else result for result in results]


def _shared_length(first: str, second: str) -> int:
    low, high = 0, min(len(first), len(second))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if second.startswith(first[low:middle], low) else (low, middle - 1)
    return low


def _continued(
    tokenizer: Any, first: Any, ids: list[int], text: str, shared: int, add_special: bool
) -> list[int] | None:
    words = (first.char_to_word(at) for at in range(shared - 1, shared - 65, -1))  # White space may be in no word.
    last = next((word for word in words if word is not None), 0)
    if last < 2 * _MARGIN:
        return None
    restart, joint = first.word_to_chars(last - 2 * _MARGIN), first.word_to_chars(last - _MARGIN)
    if restart is None or joint is None:
        return None
    tail = tokenizer.encode(text[restart[0] :], add_special_tokens=add_special)
    span = (joint[0] - restart[0], joint[1] - restart[0])
    word = tail.char_to_word(span[0])
    if word is None or tail.word_to_chars(word) != span:
        return None
    before, after = slice(*first.word_to_tokens(last - _MARGIN)), slice(*tail.word_to_tokens(word))
    tail_ids: list[int] = tail.ids
    return ids[: before.start] + tail_ids[after.start :] if ids[before] == tail_ids[after] else None
