"""A pass over some nodes of the prefix tree: their tokens as unpadded rows, and the memory written for them."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property, partial
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from decision.backends.pytorch.attention import attention
from decision.backends.pytorch.compiled import attention as compiled
from decision.backends.pytorch.compiled.launch import takes
from decision.backends.pytorch.fast.room import Room
from decision.backends.pytorch.fast.scan import Scan, States
from decision.backends.pytorch.fast.specs import AttentionSpec
from decision.backends.pytorch.fast.tree import Memory, Node
from decision.backends.pytorch.fast.tuning import Tuning
from decision.backends.pytorch.fast.visibility import Group, Reach, plan_attention, plan_spans
from decision.backends.pytorch.hardware import Placement

# As scaled_dot_product_attention on a CPU, but it also returns each query's log-sum-exp.
_attention_and_weight = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu


class TreePass:
    def __init__(
        self,
        nodes: Sequence[Node],
        ends: Collection[Node],
        placement: Placement,
        tuning: Tuning,
        images: Mapping[Node, Sequence[range]],
        kept_values: int,
    ) -> None:
        """``nodes`` are in depth-first order, and an answer is read at the last token of those in ``ends``.

        ``images`` has the positions of the images in each node that has any. A token leaves so many ``kept_values``.
        """
        device = placement.device
        stops = accumulate(map(len, nodes))
        self._rows = {node: slice(stop - len(node), stop) for node, stop in zip(nodes, stops, strict=True)}
        self.tokens = torch.from_numpy(np.concatenate([node.tokens for node in nodes])).to(device)
        self.positions = torch.cat([torch.arange(node.start, node.stop) for node in nodes]).to(device)
        self.answered = [node for node in nodes if node in ends]
        last_rows = [self._rows[node].stop - 1 for node in self.answered]
        self.answer_rows = torch.tensor(last_rows, dtype=torch.long, device=device)

        self._tuning, self._images, self._kept_values = tuning, images, kept_values
        self._longest = max(node.stop for node in nodes)
        self._plans: dict[tuple[Reach, bool], list[Group]] = {}
        self._sights: dict[tuple[Reach, bool, int], tuple[list[Node], compiled.Sight]] = {}
        self._like = torch.empty(0, dtype=placement.dtype, device=device)
        # A state is megabytes a layer, and no prompt is likely to continue from where another ends.
        self.memories = {node: Memory({}, {} if node.children else None) for node in nodes}

    def store(self, layer: int, key_value: Tensor, spec: AttentionSpec) -> None:
        by_head = key_value.permute(1, 2, 0, 3)
        for node, rows in self._rows.items():
            self.memories[node].keys_values[layer] = self._rooms[node].copy_of(by_head[:, :, rows])

    @cached_property
    def _rooms(self) -> dict[Node, Room]:
        return {node: Room(len(node) * self._kept_values, self._like) for node in self._rows}

    def attend(self, layer: int, query: Tensor, spec: AttentionSpec, *, answers_only: bool) -> Tensor:
        if self._tuning.compiled_attention and takes(query):
            nodes, sight = self._sight(spec, answers_only)
            return compiled.attend(query, [self._memory(node).keys_values[layer] for node in nodes], sight, spec.scale)
        groups = self._groups(spec, answers_only)
        out = torch.empty_like(query, memory_format=torch.contiguous_format)
        sizes = [group.rows for group in groups]
        for group, asks, gets in zip(groups, query.split(sizes), out.split(sizes), strict=True):
            self._attend(layer, group, asks.transpose(0, 1)[None], gets.transpose(0, 1)[None], spec.scale)
        return out

    def _attend(self, layer: int, group: Group, query: Tensor, out: Tensor, scale: float | None) -> None:
        """``query`` and ``out`` are [1, heads, rows, width]."""
        near = torch.cat([self._memory(node).keys_values[layer] for node in group.columns], dim=2)[:, None]
        weights, attend = [], partial(attention, scale=scale, enable_gqa=True)
        for block in group.blocks:
            asks, (keys, values) = query[:, :, block.rows], near[:, :, :, block.keys]
            if group.far:
                out[:, :, block.rows], weight = _attention_and_weight(
                    asks, keys, values, attn_mask=block.mask, scale=scale
                )
                weights.append(weight)
            else:
                mask = _last_rows_of_causal(asks.shape[2], keys.shape[2]) if block.mask is None else block.mask
                out[:, :, block.rows] = attend(asks, keys, values, mask)
        if group.far:
            out.copy_(self._with_far(layer, group.far, query, out.float(), torch.cat(weights, dim=2), scale))

    def _with_far(
        self, layer: int, far: list[Node], query: Tensor, out: Tensor, weight: Tensor, scale: float | None
    ) -> Tensor:
        """Attention over two sets of keys is the mean of the two attentions, weighted by their sums of exponentials."""
        # With no mask, the heads that share keys can ask as one tall matrix, which the kernel tiles better.
        tall = query.reshape(1, self._memory(far[0]).keys_values[layer].shape[1], -1, query.shape[3])
        for node in far:
            part, its_weight = _attention_and_weight(tall, *self._memory(node).keys_values[layer][:, None], scale=scale)
            its_weight = its_weight.reshape(weight.shape)
            out.lerp_(part.reshape(out.shape).float(), (its_weight - weight).sigmoid_()[..., None])
            weight = torch.logaddexp(weight, its_weight)
        return out

    def recur(self, layer: int, scan: Scan, inputs: Tensor, rates: Tensor) -> Tensor:
        outputs = {}
        for wave, lengths in self._waves:
            before = [self._states_before(node, layer) or scan.first_states() for node in wave]
            tails, states = (_joined(parts) for parts in zip(*before, strict=True))
            out, after = scan(self._padded(inputs, wave), self._padded(rates, wave), (tails, states), lengths)
            for index, node in enumerate(dict.fromkeys(wave)):
                outputs[node] = out[index, : len(node)]
                if (kept := self.memories[node].states) is not None:
                    tail, state = (part if len(wave) == 1 else part[index, None].clone() for part in after)
                    kept[layer] = tail, state
        return _joined([outputs[node] for node in self._rows])

    def _padded(self, values: Tensor, wave: list[Node]) -> Tensor:
        runs = [values[self._rows[node]] for node in wave]
        return runs[0][None] if len(runs) == 1 else pad_sequence(runs, batch_first=True)

    @cached_property
    def _waves(self) -> list[tuple[list[Node], Tensor]]:
        """Nodes that can be scanned together, with their lengths: parents first, and like lengths together."""
        waves: defaultdict[tuple[int, int], list[Node]] = defaultdict(list)
        depths: dict[Node | None, int] = {}
        for index, node in enumerate(self._rows):
            depths[node] = depths.get(node.parent, 0) + 1
            length_class = max(len(node), 64).bit_length()
            waves[(depths[node], length_class) if self._tuning.pad_waves else (index, 0)].append(node)
        # The fused kernels compile for each number of runs, so repeats fill a wave up to a power of two.
        ordered = [(wave * 2)[: 1 << (len(wave) - 1).bit_length()] for _, wave in sorted(waves.items())]
        return [(wave, self.tokens.new_tensor([len(node) for node in wave])) for wave in ordered]

    def _groups(self, spec: AttentionSpec, answers_only: bool) -> list[Group]:
        """Planned once for all the layers that see alike in this pass."""
        reach = self._reach(spec)
        if (reach, answers_only) not in self._plans:
            queries = self._queries(answers_only)
            self._plans[reach, answers_only] = plan_attention(queries, self._tuning, self._is_far, self._like, reach)
        return self._plans[reach, answers_only]

    def _sight(self, spec: AttentionSpec, answers_only: bool) -> tuple[list[Node], compiled.Sight]:
        reach, group = self._reach(spec), spec.heads // spec.kv_heads
        if (key := (reach, answers_only, group)) not in self._sights:
            self._sights[key] = plan_spans(self._queries(answers_only), reach, group)
        return self._sights[key]

    def _reach(self, spec: AttentionSpec) -> Reach:
        window = spec.window if spec.window and spec.window < self._longest else None
        return Reach(window, spec.image_sight if self._images else "behind", self._images)

    def _queries(self, answers_only: bool) -> list[tuple[Node, int]]:
        return [(n, 1) for n in self.answered] if answers_only else [(n, len(n)) for n in self._rows]

    def _is_far(self, node: Node) -> bool:
        shortest = self._tuning.far_tokens
        return shortest is not None and len(node) >= shortest and node not in self._rows

    def _memory(self, node: Node) -> Memory:
        memory = self.memories.get(node, node.memory)
        assert memory is not None
        return memory

    def _states_before(self, node: Node, layer: int) -> States | None:
        return (self._memory(node.parent).states or {})[layer] if node.parent else None


def _last_rows_of_causal(queries: int, keys: int) -> Tensor:
    from torch.nn.attention.bias import causal_lower_right  # It imports torch's compiler, which takes a second.

    return causal_lower_right(queries, keys)


def _joined(parts: Sequence[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(list(parts))
