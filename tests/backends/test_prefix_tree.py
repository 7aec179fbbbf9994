"""The tree's bookkeeping, with each token's "key" a hash of its whole prefix, so that any mix-up shows."""

from itertools import accumulate

import torch
from hypothesis import given
from hypothesis import strategies as st

from decision.backends.pytorch.fast.room import Room
from decision.backends.pytorch.fast.tree import Memory, PrefixTree

BATCHES = st.lists(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=9), min_size=1, max_size=4), max_size=5)


def keys_of(tokens):
    return list(accumulate(tokens, lambda key, token: 4 * key + token + 1, initial=0))[1:]


def compute(tree, node):
    """As the engine does: from the ancestors' memory alone."""
    *ancestors, _ = node.path()
    assert all(each.memory for each in ancestors)
    tokens = [int(token) for each in node.path() for token in each.tokens]
    assert node.start == len(tokens) - len(node)
    keys = torch.tensor(keys_of(tokens)[node.start :]).view(1, 1, -1, 1)
    tree.remember(node, Memory({1: keys}, {0: (keys[..., -1, :].clone(), torch.empty(0))} if node.children else None))


def every_node(nodes):
    return [each for node in nodes.values() for each in (node, *every_node(node.children))]


@given(batches=BATCHES, room=st.sampled_from([0, 5000, 10**9]), longest=st.integers(1, 9), recurrent=st.booleans())
def test_every_prompt_gets_its_own_prefixs_memory_within_the_limit(batches, room, longest, recurrent):
    tree = PrefixTree(room, longest, recurrent=recurrent)
    for batch in batches:
        ends = [tree.add(sequence) for sequence in batch]
        pending = tree.pending(ends)
        assert len(pending) == len(set(pending))
        for node in pending:
            if recurrent and node.parent:
                assert node.parent.memory.states[0][0].item() == node.parent.memory.keys_values[1].flatten()[-1]
            compute(tree, node)
        for sequence, end in zip(batch, ends, strict=True):
            assert end in pending
            assert [key for node in end.path() for key in node.memory.keys_values[1].flatten()] == keys_of(sequence)
        for end in ends:
            tree.release(end)
        nodes = every_node(tree._first)
        assert tree.size == sum(node.size for node in nodes) <= room
        assert all(node.users == 0 and len(node) <= longest for node in nodes)


@given(batches=BATCHES, longest=st.integers(1, 9))
def test_with_room_no_token_is_computed_twice_but_an_answers_own(batches, longest):
    tree, known = PrefixTree(10**9, longest, recurrent=False), set()
    for batch in batches:
        ends = [tree.add(sequence) for sequence in batch]
        pending = tree.pending(ends)
        prefixes = {key for sequence in batch for key in keys_of(sequence)}
        assert sum(map(len, pending)) == len(prefixes - known | {keys_of(sequence)[-1] for sequence in batch})
        for node in pending:
            compute(tree, node)
        for end in ends:
            tree.release(end)
        known |= prefixes


def test_a_cut_copies_only_small_parts_and_the_size_counts_all_that_is_held():
    tree, width = PrefixTree(10**9, 999, recurrent=False), 1024
    node, room = tree.add(range(100)), Room(2 * 100 * width, torch.empty(0))
    whole = {layer: room.copy_of(torch.randn(1, 1, 100, width)) for layer in range(2)}
    tree.remember(node, Memory(whole, None))
    for shared, held in ((5, 100), (10, 100), (20, 80)):
        tree.add([*range(shared), -1])
        assert node.memory.size == 2 * held * width * 4
        assert (node.memory.keys_values[1].data_ptr() == whole[1][0, 0, shared].data_ptr()) == (held == 100)
        assert torch.equal(torch.cat([each.memory.keys_values[1] for each in node.path()], dim=2), whole[1])
