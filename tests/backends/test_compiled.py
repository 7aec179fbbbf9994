"""The compiled kernels against plain PyTorch, in the vectors of AVX2 and of AVX-512."""

import mmap
from itertools import accumulate

import numpy as np
import pytest
import torch
from torch.nn import functional

from decision import load
from decision.backends.pytorch.compiled import attention, float_product, launch, rows
from decision.backends.pytorch.compiled.code import Code
from decision.backends.pytorch.compiled.launch import instruction_set
from decision.backends.pytorch.fast import norms
from decision.backends.pytorch.linear import CompiledLinear, PlainLinear, activate_
from decision.backends.pytorch.quantized import int8
from tests.support.mixes import largest_gap, request_mix
from tests.support.models import tiny_model

pytestmark = pytest.mark.skipif(not launch.instruction_set(), reason="needs Linux on x86 with AVX2")

VNNI = "AVX512 VNNI"
DTYPES = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])


def spelt_out(code, intrinsic, *arguments, call=Code.call, **options):
    """VNNI's instruction adds to each lane four unsigned bytes times four signed ones."""
    if "vpdpbusd" not in intrinsic:
        return call(code, intrinsic, *arguments, **options)
    total, unsigned, signed = arguments
    for shift in range(0, 32, 8):
        total += ((unsigned >> shift) & 255) * ((((signed >> shift) + 128) & 255) - 128)
    return total


@pytest.fixture(autouse=True, params=["AVX2", VNNI])
def target(request, monkeypatch):
    """Where the processor lacks AVX-512, LLVM splits its vectors into those of AVX2."""
    name = request.param
    if name == VNNI and launch.instruction_set() != VNNI:
        monkeypatch.setitem(launch._TARGETS, VNNI, ("x86-64-v3", "", 16))
        monkeypatch.setattr(Code, "call", spelt_out)
    for module in (launch, int8.compiled, float_product):
        monkeypatch.setattr(module, "instruction_set", lambda: name)
    torch.manual_seed(0)


def assert_close(found, expected):
    tolerance = 2e-5 if found.dtype == torch.float32 else 1e-2
    torch.testing.assert_close(found.float(), expected.float(), atol=tolerance, rtol=tolerance, equal_nan=True)


@DTYPES
@pytest.mark.parametrize("count", [0, 1, 35])
def test_norms(dtype, count):
    x, scale = (9 * torch.randn(count, 3, 96)).to(dtype)[:, :, :48], torch.randn(48)
    for each in (scale, None):
        assert_close(rows.rms_norm(x, each, 1e-6), torch.rms_norm(x.float(), [48], each, 1e-6))


@pytest.mark.parametrize("half", [4, 6, 16])
def test_rotation_changes_only_its_own_channels(monkeypatch, half):
    whole, (cos, sin) = torch.randn(19, 5, 32), torch.randn(2, 19, 1, half)
    expected = whole.clone()
    rows.rotate_(whole[:, 1:4], cos, sin)
    monkeypatch.setattr(norms, "takes", lambda _: False)
    norms.rotate_(expected[:, 1:4], cos, sin)
    assert_close(whole, expected)


@DTYPES
@pytest.mark.parametrize("activation", rows.ACTIVATIONS)
def test_gates_hold_at_every_size_and_hide_no_nan(dtype, activation):
    both = (torch.randn(21, 64) * torch.logspace(-3, 4, 21)[:, None]).to(dtype)
    both[0, 0] = torch.nan
    gate, up = both.chunk(2, dim=1)
    expected = activate_(gate.float().clone(), activation) * up
    assert_close(rows.gate_(gate, up, activation), expected)


@pytest.mark.parametrize("width", [48, 2048])
def test_rounding_is_that_of_the_recipe(monkeypatch, width):
    x = torch.randn(40, width).index_fill_(0, torch.tensor([3]), 0)
    found = int8.round_tokens(x)
    monkeypatch.setattr(int8, "takes", lambda _: False)
    expected = int8.round_tokens(x)
    torch.testing.assert_close(found.scales, expected.scales)
    steps = (found.values.int() - expected.values).abs()
    assert (steps.max() <= 1, steps.float().mean() < 1e-3) == (True, True)  # A last bit may tip a tie.


@pytest.mark.parametrize(("count", "outputs", "inputs"), [(0, 32, 16), (1, 32, 16), (13, 96, 48), (200, 160, 576)])
def test_the_integer_product_makes_the_same_sums(count, outputs, inputs):
    def layers(kind):
        torch.manual_seed(1)
        sizes = [(outputs, inputs), (outputs, inputs), (32, outputs)]
        return [kind(int8.round_to_int8(torch.randn(e) / e[1] ** 0.5), torch.randn(e[0]), x) for e in sizes]

    x, other = torch.randn(count, inputs), torch.randn(count, outputs)
    ours, plain = layers(int8.CompiledInt8Linear), layers(int8.EmulatedInt8Linear)
    assert_close(ours[0].forward(x), plain[0].forward(x))
    assert_close(ours[0].plus(x, other), plain[0].plus(x, other))
    found, expected = (each[2].after_gate(x, each[:2], "silu", other[:, :32]) for each in (ours, plain))
    torch.testing.assert_close(found, expected, atol=0.02, rtol=0)  # The inner values are rounded again.


@pytest.mark.parametrize(("width", "near"), [(32, 48), (96, 80)])
def test_the_integer_product_refuses_a_width_that_pads_to_its_own(width, near):
    x = torch.randn(2, width)
    right, wrong = (int8.CompiledInt8Linear(int8.round_to_int8(torch.randn(width, e)), None, x) for e in (width, near))
    assert right.after_gate(x, [right, right], "silu", x).shape == x.shape
    for call in (
        lambda: wrong.forward(x),
        lambda: wrong.plus(x, x),
        lambda: wrong.after_gate(x, [right, right], "silu", None),
        lambda: right.after_gate(x, [wrong, right], "silu", None),
        lambda: right.after_gate(x, [right, wrong], "silu", None),
    ):
        with pytest.raises(RuntimeError, match="do not match"):
            call()


@pytest.mark.parametrize("target", ["AVX2"], indirect=True)
@pytest.mark.parametrize(("count", "outputs", "inputs"), [(0, 8, 8), (1, 8, 8), (13, 24, 40), (200, 160, 576)])
@pytest.mark.parametrize("activation", rows.ACTIVATIONS)
def test_the_float_product(count, outputs, inputs, activation):
    sizes = [(outputs, inputs), (outputs, inputs), (8, outputs)]
    weights = [(torch.randn(e) / e[1] ** 0.5, torch.randn(e[0]) if at else None) for at, e in enumerate(sizes)]
    x, other = torch.randn(count, 2 * inputs)[:, :inputs], torch.randn(count, outputs)
    ours, plain = [CompiledLinear([weight], bias) for weight, bias in weights], [PlainLinear(*each) for each in weights]
    assert_close(ours[0].forward(x[None]), plain[0].forward(x[None]))
    assert_close(ours[1].plus(x, other), plain[1].plus(x, other))
    assert_close(*(each[2].after_gate(x, each[:2], activation, other[:, :8]) for each in (ours, plain)))
    assert torch.equal(ours[1].forward(x[-1:]), ours[1].forward(x)[-1:])
    with pytest.raises(RuntimeError, match="do not match"):
        ours[0].forward(x[:, 1:])
    parts = [weights[0][0].bfloat16(), weights[1][0][:8]]
    assert_close(CompiledLinear(parts, None).forward(x), x @ torch.cat(parts).T)
    with pytest.raises(RuntimeError, match="do not match"):
        CompiledLinear([parts[0], torch.randn(8, inputs + 8)], None)


@pytest.mark.parametrize("inputs", [16, 48, 576, 2560])
def test_sums_are_exact_up_to_and_beyond_the_limit_of_16_bits(inputs):
    """Each token points along one output's weights, where a group's sum reaches its bound, at every size."""
    signs = torch.tensor([1, -1]).repeat(inputs // 2) * (2 * torch.randint(2, (64, inputs // 2)) - 1).repeat_interleave(
        2, 1
    )
    weights = (signs * torch.arange(1, 128, 2)[:, None]).to(torch.int8)
    layer = int8.compiled.pack(weights, torch.ones(64), None)
    for size in (1, 20, 21, 22, 43, 44, 64, 126):
        tokens = (signs * size * (2 * torch.randint(2, (64, 1)) - 1)).float()
        tokens[:, 0] = 127  # So that the scale is 1.
        found = int8.compiled.multiply(
            *int8.compiled.round_tokens(int8.rotate(tokens), int8._block(inputs), 1e-12), [layer], None, None
        )
        torch.testing.assert_close(found.double(), tokens.double() @ weights.double().T, atol=0, rtol=1e-6)


@DTYPES
@pytest.mark.parametrize(("group", "window"), [(1, 999), (3, 999), (2, 20)])
def test_attention_over_a_trunk_and_two_branches(dtype, group, window):
    lengths, queries = [150, 7, 70], 77
    query = (3 * torch.randn(queries, 2 * group, 32)).to(dtype)
    parts = [torch.randn(2, 2, length, 32).to(dtype) for length in lengths]
    spans = [attention.Span(0, 150, 0, 77), attention.Span(150, 7, 0, 7), attention.Span(150, 70, 7, 77)]
    positions = np.concatenate([np.arange(each.start, each.start + each.length) for each in spans])
    owners, own = np.repeat(range(3), lengths), positions[150:]
    sight = attention.Sight(spans, np.stack([(own - window + 1).clip(0), own]), group)
    seen = (positions <= own[:, None]) & (positions > own[:, None] - window)
    seen &= (owners == 0) | (owners == owners[150:, None])
    expected = functional.scaled_dot_product_attention(
        query.float().transpose(0, 1), *torch.cat(parts, dim=2).float(), torch.from_numpy(seen), enable_gqa=True
    )
    assert_close(attention.attend(query, parts, sight, None), expected.transpose(0, 1))


@DTYPES
@pytest.mark.parametrize("lengths", [[1], [24], [25], [100, 30, 7], [48, 48]])
def test_attention_with_a_bias_by_distance(dtype, lengths):
    count, by_distance = sum(lengths), 2 * torch.randn(2, 33)
    query, parts = torch.randn(count, 2, 16).to(dtype), [torch.randn(2, 2, each, 16).to(dtype) for each in lengths]
    spans = [attention.Span(stop - n, n, stop - n, stop) for n, stop in zip(lengths, accumulate(lengths), strict=True)]
    sight = attention.Sight(spans, np.repeat([[0], [count]], count, axis=1), 1)
    found = attention.attend(query, parts, sight, 1.0, attention.distance_bias(by_distance))
    for ours, asks, (keys, values) in zip(found.split(lengths), query.split(lengths), parts, strict=True):
        at = torch.arange(len(asks))
        scores = asks.float().transpose(0, 1) @ keys.float().mT + by_distance[:, (at - at[:, None]).clamp(-16, 16) + 16]
        assert_close(ours, (scores.softmax(2) @ values.float()).transpose(0, 1))


@pytest.mark.parametrize(("family", "settings"), [("qwen3", {}), ("gemma3_text", {}), ("t5", {"d_kv": 16})])
def test_whole_models_equal_the_reference(family, settings):
    folder, requests = tiny_model(family, **settings), request_mix(0, 5, longest=100)
    fast, plain = (load(folder, backend=each, precision="float32") for each in ("fast", "reference"))
    assert largest_gap(fast.decide_batch(requests), plain.decide_batch(requests)) < 1e-4


@pytest.mark.parametrize("target", ["AVX2"], indirect=True)
def test_a_tensor_of_the_wrong_size_is_refused_and_not_read_past_its_end():
    with pytest.raises(RuntimeError, match="do not match"):
        rows.rms_norm(torch.randn(2, 32), torch.randn(16), 1e-6)


@pytest.mark.parametrize("target", ["AVX2"], indirect=True)
def test_a_system_that_forbids_making_code_gets_pytorchs_kernels(monkeypatch):
    def forbidden(*_):
        raise PermissionError

    monkeypatch.setattr(mmap, "mmap", forbidden)
    assert instruction_set.__wrapped__() is None
