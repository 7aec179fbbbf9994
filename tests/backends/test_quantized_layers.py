import pytest
import torch

from decision.backends.pytorch.hardware import has_onednn
from decision.backends.pytorch.quantized import fp8, int8
from decision.backends.pytorch.quantized.layer import SMALLEST_RANGE, Rounded

FLOAT = torch.empty(0)
LAYERS = {
    "fp8": (fp8.round_to_fp8, fp8.EmulatedFp8Linear),
    "fp8-weight": (fp8.round_to_fp8, fp8.Fp8WeightLinear),
    "int8": (int8.round_to_int8, int8.Int8Linear),
    "int8-emulated": (int8.round_to_int8, int8.EmulatedInt8Linear),
}

needs_kernels = pytest.mark.skipif(not has_onednn(torch.device("cpu")), reason="int8 kernels need x86")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(params=[pytest.param(name, marks=[needs_kernels] if name == "int8" else []) for name in LAYERS])
def make_layer(request):
    rounding, kind = LAYERS[request.param]
    return lambda weight, bias=None: kind(rounding(weight), bias, weight)


@pytest.fixture
def torchao():
    return pytest.importorskip("torchao.quantization")


def error(found, wanted):
    return ((found - wanted).norm() / wanted.norm()).item()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_layer_is_close_to_the_float_product(make_layer, dtype):
    weight, bias, x = torch.randn(48, 96).to(dtype), 10 * torch.randn(48).to(dtype), torch.randn(2, 5, 96).to(dtype)
    found = make_layer(weight, bias).forward(x)
    assert found.dtype == dtype
    assert 0 < error(found.float(), x.float() @ weight.float().T + bias) < 0.04


def test_all_zero_rows_stay_finite_and_leave_the_others_alone(make_layer):
    weight, x = torch.randn(48, 96), torch.randn(4, 96)
    weight[3], x[1], x[2] = 0, 0, 1e4 * x[2]
    layer = make_layer(weight)
    found = layer.forward(x)
    assert found[1].abs().max() < 1e-9
    assert found[:, 3].abs().max() < 1e-5
    torch.testing.assert_close(found[:1], layer.forward(x[:1]), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("value", [float("nan"), float("inf")])
def test_rounding_does_not_hide_a_value_that_is_not_finite(make_layer, value):
    weight, x = torch.randn(48, 96), torch.randn(2, 96)
    x[0, 5] = value
    assert make_layer(weight).forward(x).isfinite().any(dim=1).tolist() == [False, True]
    weight[7, 0] = value
    assert not make_layer(weight).forward(x)[1, 7].isfinite()


def test_a_layer_holds_at_most_52_percent_of_its_bf16_bytes(make_layer):
    weight = torch.randn(256, 576)
    layer = make_layer(weight)
    layer.forward(torch.randn(2, 576))
    assert sum(each.nbytes for each in vars(layer).values() if torch.is_tensor(each)) <= 0.52 * 2 * weight.numel()


@pytest.mark.parametrize("kind", [fp8.EmulatedFp8Linear, fp8.Fp8WeightLinear])
def test_widening_a_block_at_a_time_gives_the_same_product(monkeypatch, kind):
    layer, x = kind(fp8.round_to_fp8(torch.randn(48, 96)), torch.randn(48), FLOAT), torch.randn(5, 96)
    whole = layer.forward(x)
    monkeypatch.setattr(fp8, "_CPU_BLOCK", 1000)
    torch.testing.assert_close(layer.forward(x), whole)


def test_widening_equals_the_cast_for_every_finite_value():
    values = torch.arange(256, dtype=torch.uint8).view(fp8.E4M3)
    finite = values.float().isfinite()
    assert finite.sum() == 254
    assert torch.equal(fp8.widen(values)[finite], values.float()[finite])


def test_small_float16_weights_keep_their_scale():
    weight = torch.cat([1e-6 * torch.randn(3, 32), torch.zeros(1, 32)]).half()
    values, scales = fp8.round_to_fp8(weight)
    assert error(values.float() * scales, weight.float()) < 0.04


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_fp8_weights_and_scales_equal_torchaos(torchao, dtype):
    layer = torch.nn.Linear(256, 64, dtype=dtype)
    layer.weight.data *= torch.logspace(-4, 2, 64)[:, None]
    values, scales = fp8.round_to_fp8(layer.weight.data)
    torchao.quantize_(layer, torchao.Float8WeightOnlyConfig(set_inductor_config=False))
    assert torch.equal(values.view(torch.uint8), layer.weight.qdata.view(torch.uint8))
    assert torch.equal(scales, layer.weight.scale)


def test_fp8_activations_equal_torchaos_given_a_floor(torchao):
    x = torch.randn(6, 64).bfloat16().index_fill_(0, torch.tensor([2]), 0)
    assert torchao.Float8Tensor.from_hp(x).dequantize().isnan().any()
    theirs, ours = torchao.Float8Tensor.from_hp(x, hp_value_lb=SMALLEST_RANGE), fp8.round_to_fp8(x)
    assert torch.equal(ours.values.view(torch.uint8), theirs.qdata.view(torch.uint8))
    assert torch.equal(ours.scales, theirs.scale)


@pytest.mark.usefixtures("torchao")
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_torchao_layer_agrees_with_the_emulation(device):
    if device == "cuda" and not (torch.cuda.is_available() and torch.cuda.get_device_capability() >= (8, 9)):
        pytest.skip("needs a GPU with FP8 kernels")
    if device == "cpu" and torch.__version__ < "2.13":  # Only this test runs the layer on a CPU.
        pytest.skip("torch 2.11 has per-row FP8 products only on a GPU")
    weight, bias, x = (torch.randn(size, device=device).bfloat16() for size in [(48, 96), (48,), (2, 5, 96)])
    x[0, 1] = 0
    kinds = fp8.TorchaoFp8Linear, fp8.EmulatedFp8Linear
    theirs, ours = (kind(fp8.round_to_fp8(weight), bias, weight) for kind in kinds)
    with torch.inference_mode():
        assert error(theirs.forward(x).float(), ours.forward(x).float()) < 0.005  # Rounding to FP8 costs 0.035.


def test_rotation_keeps_outlier_channels_from_drowning_the_rest():
    weight, x = torch.randn(64, 576), torch.randn(20, 576)
    x[:, 7], weight[:, 7] = 100, 0
    plain = (x / 100 * 127).round() * 100 / 127 @ weight.T
    rotated = int8.EmulatedInt8Linear(int8.round_to_int8(weight), None, FLOAT).forward(x)
    assert error(rotated, x @ weight.T) < error(plain, x @ weight.T) / 2


@needs_kernels
@pytest.mark.parametrize("rows", [1, 3, 200])
@pytest.mark.parametrize("inputs", [34, 576, 2048])
def test_the_integer_kernel_does_not_saturate_on_the_largest_values(rows, inputs):
    # Rotating twice changes nothing, so these are the values that the kernel meets.
    patterns = torch.tensor([[1.0, 1, 1, 1], [-1, -1, -1, -1], [1, 0, 0, 1], [1, -1, -1, 1]]).repeat(8, inputs)
    weight, x = int8.rotate(patterns[:, :inputs]), int8.rotate(torch.ones(rows, inputs))
    found = int8.Int8Linear(int8.round_to_int8(weight), None, FLOAT).forward(x)
    torch.testing.assert_close(found, x @ weight.T, rtol=0.01, atol=0.1)


@needs_kernels
def test_the_integer_kernel_equals_its_emulation():
    rounded, x = int8.round_to_int8(torch.randn(80, 576)), torch.randn(33, 576)
    kernel, emulation = (kind(rounded, None, FLOAT) for kind in (int8.Int8Linear, int8.EmulatedInt8Linear))
    assert error(kernel.forward(x), emulation.forward(x)) < 1e-5


def test_an_input_is_rounded_again_unless_the_layer_shares_it(monkeypatch):
    calls, round_tokens = [], int8.round_tokens
    monkeypatch.setattr(int8, "round_tokens", lambda x: calls.append(x) or round_tokens(x))
    rounded, x = Rounded(*int8.round_to_int8(torch.randn(16, 64))), torch.randn(3, 64)
    gate, up = (int8.EmulatedInt8Linear(rounded, None, FLOAT, shares_input=shares) for shares in (False, True))
    first = gate.forward(x)
    assert torch.equal(up.forward(x), first)
    assert len(calls) == 1
    torch.testing.assert_close(gate.forward(x.mul_(2)), 2 * first)
    torch.testing.assert_close(up.forward(-x), -2 * first, atol=1e-3, rtol=1e-3)
