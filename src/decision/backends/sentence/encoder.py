"""An encoder at work: texts become windows, and windows of like lengths share a batch."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from decision.backends.sentence.spec import Batch, Network
from decision.backends.sentence.tokenizer import Windows, WindowTokenizer
from decision.core.encoding import TextEncoder, Vectors
from decision.core.seams import Hidden
from decision.support.errors import DecisionError, LimitError, ModelError


class Encoder(TextEncoder):
    def __init__(self, tokenizer: WindowTokenizer, network: Network, *, alone: bool = False) -> None:
        """With ``alone``, each window has a batch to itself, so that not even rounding depends on the others."""
        self.tokenizer, self.network = tokenizer, network
        self.runtime, self.overlaps, self.labels = network.runtime, network.overlaps, tokenizer.spec.labels
        self._batch_tokens = 0 if alone else network.batch_tokens

    def pooled(self, texts: Sequence[str]) -> list[Hidden | DecisionError]:
        """For each text, [1, width]: the mean of its windows' vectors, weighted by their tokens."""
        read = self.tokenizer.texts(texts)
        results = self._each_window(read)
        for index, (windows, found) in enumerate(zip(read, results, strict=True)):
            if isinstance(found, Hidden) and isinstance(windows, Windows) and len(windows.ids) > 1:
                mean = np.average(found.states, axis=0, weights=windows.shares, keepdims=True)
                mean = mean / max(float(np.linalg.norm(mean)), 1e-12) if self.tokenizer.spec.normalised else mean
                results[index] = Hidden(mean, found.tokens, found.warnings)
        return results

    def paired(self, pairs: Sequence[tuple[str, str]]) -> list[Hidden | DecisionError]:
        return self._each_window(self.tokenizer.pairs(pairs))

    def count_tokens(self, texts: Sequence[str] = (), pairs: Sequence[tuple[str, str]] = ()) -> list[int]:
        read = self.tokenizer.texts(texts) + self.tokenizer.pairs(pairs)
        return [each.tokens if isinstance(each, Windows) else 0 for each in read]

    def close(self) -> None:
        self.network.close()

    def _each_window(self, read: Sequence[Windows | LimitError]) -> list[Hidden | DecisionError]:
        """For each text or pair, [windows, width]."""
        whole = [each for each in read if isinstance(each, Windows)]
        vectors = self._run([ids for each in whole for ids in each.ids], [e.second for e in whole for _ in e.ids])
        finite = np.isfinite(vectors).all()
        results: list[Hidden | DecisionError] = []
        start = 0
        for each in read:
            if isinstance(each, LimitError):
                results.append(each)
                continue
            own, start = vectors[start : start + len(each.ids)], start + len(each.ids)
            results.append(Hidden(own, each.tokens, each.warnings) if finite else _checked(own, each))
        return results

    def _run(self, windows: list[list[int]], seconds: list[int]) -> Vectors:
        if not windows:
            return np.empty((0, 0), np.float32)
        order = sorted(range(len(windows)), key=lambda index: -len(windows[index]))
        lengths = [len(windows[index]) for index in order]
        groups = [order[span] for span in _spans(lengths, self._batch_tokens, self.network.padding_tokens)]
        batches = [padded([windows[i] for i in group], [seconds[i] for i in group]) for group in groups]
        return np.concatenate(self.network.run(batches))[np.argsort(order)]


class WholeTextEncoder(Encoder):
    """For an exported graph, which pools a text's windows itself and so needs them in one batch."""

    def pooled(self, texts: Sequence[str]) -> list[Hidden | DecisionError]:
        read = self.tokenizer.texts(texts)
        long = {index: each for index, each in enumerate(read) if isinstance(each, Windows) and len(each.ids) > 1}
        short = iter(self._each_window([each for index, each in enumerate(read) if index not in long]))
        found = self.network.run([replace(padded(each.ids), shares=each.shares[None]) for each in long.values()])
        whole = {index: _checked(own, each) for (index, each), own in zip(long.items(), found, strict=True)}
        return [whole[index] if index in whole else next(short) for index in range(len(read))]


def _checked(vectors: Vectors, read: Windows) -> Hidden | DecisionError:
    if not np.isfinite(vectors).all():
        return ModelError("the model gave numbers that are not finite. Try --precision float32.")
    return Hidden(vectors, read.tokens, read.warnings)


def _spans(lengths: list[int], batch_tokens: int, padding_tokens: int) -> Iterator[slice]:
    """Cut lengths, which fall, into batches of bounded size and padding."""
    start = padding = 0
    for index, length in enumerate(lengths):
        padding += lengths[start] - length
        if index > start and (padding > padding_tokens or (index - start + 1) * lengths[start] > batch_tokens):
            yield slice(start, index)
            start, padding = index, 0
    yield slice(start, None)


def padded(windows: Sequence[Sequence[int]], seconds: Sequence[int] = (0,)) -> Batch:
    """``seconds`` counts the tokens of the second type at each window's end. The padding's ids mean nothing."""
    lengths = np.array([len(ids) for ids in windows])[:, None]
    positions = np.arange(max(1, lengths.max()))
    present = positions < lengths
    ids = np.zeros(present.shape, np.int64)
    ids[present] = np.fromiter(chain.from_iterable(windows), np.int64)
    types = present & (positions >= lengths - np.array(seconds)[:, None])
    return Batch(ids, present.astype(np.int64), types.astype(np.int64), np.eye(len(ids), dtype=np.float32))
