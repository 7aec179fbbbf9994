"""The fast engine for causal models: each token of a batch's prefix tree is computed once, in bounded passes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from decision.backends.local import Logits
from decision.backends.pytorch.attention import in_foreign_code
from decision.backends.pytorch.fast.architecture import describe
from decision.backends.pytorch.fast.decoder import Decoder
from decision.backends.pytorch.fast.fan_pass import FanPass
from decision.backends.pytorch.fast.graphs import CudaRecorder, Graphs
from decision.backends.pytorch.fast.passes import LONG_PROMPT
from decision.backends.pytorch.fast.pictures import image_spans, images_in, pictures_in, tree_keys
from decision.backends.pytorch.fast.scan import fused_kernels
from decision.backends.pytorch.fast.tree import Node, PrefixTree
from decision.backends.pytorch.fast.tree_pass import TreePass
from decision.backends.pytorch.fast.tuning import Tuning
from decision.backends.pytorch.fast.whole_pass import WholePass
from decision.backends.pytorch.hardware import trim_heap
from decision.backends.pytorch.kernels import inference
from decision.backends.pytorch.tower import Tower
from decision.backends.pytorch.weights import Weights
from decision.backends.vision import Pictured, Vision
from decision.core.seams import Runtime
from decision.support.packing import packed

_HEADS = ("lm_head.weight", "language_model.lm_head.weight")
_HEAD_ROWS = 8192  # Of the output matrix, converted to float32 at a time.
_TRIM_TOKENS = 16_384  # Evicted nodes leave holes in the heap, which would otherwise grow as large as the cache.


class FastEngine:
    def __init__(
        self,
        weights: Weights,
        config: Any,
        label_ids: Sequence[int],
        *,
        deterministic: bool = False,
        allow_slow: bool = False,
        vision: Vision | None = None,
    ) -> None:
        placement, device = weights.placement, weights.placement.device
        self._weights = weights
        self._bidirectional = weights.checkpoint.bidirectional
        self.tower = Tower(weights, vision) if vision else None
        self._architecture = architecture = describe(config)
        self._tuning = tuning = Tuning.of(placement, architecture, deterministic=deterministic)
        recurrent = architecture.recurrent
        self._images_look_ahead = any(each.image_sight != "behind" for each in architecture.attentions)
        fused = fused_kernels(device, allow_slow=allow_slow) if recurrent else None
        self._decoder = Decoder(weights, architecture, fused)
        tied = config.tie_word_embeddings or config.get_text_config().tie_word_embeddings
        fallback = self._decoder.table_name if tied or not label_ids else _HEADS[0]  # Hidden states need no labels.
        self._head_name = next((name for name in _HEADS if name in weights), fallback)
        # Float32, because bf16 rounding can tie close options.
        self._label_rows = weights.stored(self._head_name)[list(label_ids)].to(device, torch.float32)
        self.depth = len(architecture.layers)
        # By how many layers were run, since a pass that stopped early leaves nothing for the later layers.
        self.trees: defaultdict[int, PrefixTree] = defaultdict(
            partial(PrefixTree, tuning.cache_bytes, tuning.pass_tokens, recurrent=recurrent)
        )
        # For work that interrupts a pass. It would otherwise split, evict or clear the nodes that the pass is filling.
        self._side_trees: defaultdict[int, PrefixTree] = defaultdict(
            partial(PrefixTree, tuning.cache_bytes // 8, tuning.pass_tokens, recurrent=recurrent)
        )
        self._in_pass = False
        slow = device.type == "cuda" and recurrent and not fused
        self.runtime = Runtime("fast", device.type, placement.precision, fast_kernels=not slow)
        self.tokens_computed = 0  # On the eager path.
        self.graphs = None
        if tuning.graphs and label_ids and not self._bidirectional:  # A graph's pass shares its trunk.
            self.graphs = Graphs(self._fixed_logits, self._eager_logits, placement, CudaRecorder(device))
            probe = [[*label_ids, *label_ids, label] for label in label_ids[:3]]
            for _ in range(2):  # The second records a graph and compares it, so a fault shows before any request.
                self.label_logits(probe)

    def label_logits(self, sequences: Sequence[list[int]]) -> Logits:
        plain = not any(isinstance(sequence, Pictured) or self._is_long(sequence) for sequence in sequences)
        graphs = self.graphs if plain else None
        with self._running():
            return (graphs.label_logits if graphs else self._eager_logits)(sequences).numpy()

    def vocabulary_logits(self, sequences: Sequence[list[int]]) -> Logits:
        head = self._weights.stored(self._head_name)  # Only checks ask for this, so it is not kept loaded.
        with self._running():
            hidden = self._hidden(sequences, [self.depth])[:, 0].cpu()
            return torch.cat([self._logits(hidden, rows.float()) for rows in head.split(_HEAD_ROWS)], dim=1).numpy()

    def hidden_states(self, sequences: Sequence[list[int]], layers: Sequence[int]) -> Logits:
        """[sequences, layers, width] at each last token, numbered as transformers numbers them: 1 to ``depth``.

        The forward stops at the deepest of ``layers``.
        """
        with self._running():
            return self._hidden(sequences, layers).cpu().numpy()

    @contextmanager
    def _running(self) -> Iterator[None]:
        device = self._weights.placement.device
        with inference(own_attention=True), torch.cuda.device(device) if device.type == "cuda" else nullcontext():
            yield

    def _fixed_logits(self, run: FanPass) -> Tensor:
        return self._logits(self._decoder.forward(run, [self.depth])[:, 0], self._label_rows)

    def _eager_logits(self, sequences: Sequence[list[int]]) -> Tensor:
        return self._logits(self._hidden(sequences, [self.depth])[:, 0], self._label_rows).cpu()

    def _logits(self, hidden: Tensor, head_rows: Tensor) -> Tensor:
        logits, cap = hidden @ head_rows.T, self._architecture.logit_cap
        return logits if cap is None else (logits / cap).tanh() * cap

    def _is_long(self, sequence: list[int]) -> bool:
        return len(sequence) > (self._architecture.long_after or len(sequence))

    def _end_of(self, sequence: list[int], tree: PrefixTree | None) -> Node:
        keys = [token + LONG_PROMPT for token in sequence] if self._is_long(sequence) else tree_keys(sequence)
        if tree is None:
            return Node(np.array(keys, np.int64), 0, None)
        return tree.add(keys, image_spans(sequence) if self._images_look_ahead else ())

    def _hidden(self, sequences: Sequence[list[int]], layers: Sequence[int]) -> Tensor:
        # First, so that a damaged image leaves the cache as it was.
        with in_foreign_code():
            sights = [self.tower.look(e) if self.tower and isinstance(e, Pictured) else None for e in sequences]
        interrupts, self._in_pass = self._in_pass, True
        trees = self._side_trees if interrupts else self.trees
        before, tree = self.tokens_computed, None if self._bidirectional else trees[max(layers)]
        placement, hidden = self._weights.placement, dict[Node, Tensor]()
        kind, kept_values = TreePass if tree else WholePass, self._architecture.kept_values(max(layers))
        try:
            ends = [self._end_of(sequence, tree) for sequence in sequences]
            waiting = Counter(ends)
            # Prompts that share a node agree on all images and positions up to its end, so any one's sight will do.
            seen = {node: sight for end, sight in zip(ends, sights, strict=True) if sight for node in end.path()}
            pending = tree.pending(waiting) if tree else ends
            for nodes in packed(pending, len, self._tuning.pass_tokens, self._tuning.pass_nodes):
                run = kind(nodes, waiting, placement, self._tuning, images_in(nodes, seen), kept_values)
                found = self._decoder.forward(run, layers, pictures_in(nodes, seen, placement.device))
                hidden.update(zip(run.answered, found, strict=True))
                self.tokens_computed += len(run.tokens)
                if tree:
                    for node, memory in run.memories.items():
                        tree.remember(node, memory)
                    for end in run.answered:
                        for _ in range(waiting[end]):
                            tree.release(end)
        except BaseException:
            if tree:
                tree.clear()  # Half-built paths would never be released, and after MemoryError the room is needed.
            raise
        finally:
            self._in_pass = interrupts
        if self.runtime.device == "cpu" and self.tokens_computed // _TRIM_TOKENS > before // _TRIM_TOKENS:
            trim_heap()
        return torch.stack([hidden[end] for end in ends])
