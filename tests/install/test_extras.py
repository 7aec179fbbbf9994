import json
import re
import shlex
import sys

import pytest
from packaging.requirements import Requirement

from decision import Noul, load
from decision.support import extras
from tests.support.data import EXAMPLES
from tests.support.models import copy_model, edit_json, tiny_model

TICKETS = EXAMPLES / "tickets.jsonl"
# The command, where torch claims to see an H100. Both refusals come before anything is put on it.
WITH_A_GPU = """
import contextlib, torch
from decision.backends.pytorch import hardware
hardware.has_native_bf16 = lambda device: True
torch.cuda.device = contextlib.nullcontext
torch.cuda.device_count = lambda: 1
torch.cuda.get_device_capability = lambda device=None: (9, 0)
torch.cuda.mem_get_info = lambda device=None: (80 * 2**30,) * 2
from decision.cli.main import main
main()
"""


def named(message, site):
    """The packages that a message's command installs, which must be into the user's own environment."""
    words = shlex.split(re.search(r"Run: (.+)", message)[1])
    assert words[:5] == ["uv", "pip", "install", "--python", str(site.parents[2] / "bin" / "python")]
    return {Requirement(word).name for word in words[5:] if not word.startswith("--")}


def test_serve(installed, site):
    packages = named(installed("decision", "serve", exit_code=2).stderr, site) - {"backports-zstd"}
    assert packages == {"fastapi", "prometheus-client", "python-multipart", "starlette", "uvicorn"}


def test_mcp(installed, site):
    assert named(installed("decision", "mcp", exit_code=2).stderr, site) == {"mcp"}


def test_ray(installed, site):
    result = installed("decision", "eval", TICKETS, "--model", tiny_model(), "--ray", exit_code=2)
    assert named(result.stderr, site) == {"ray"}


def test_heic(installed, site, tmp_path):
    (tmp_path / "a.heic").write_bytes(b"\0\0\0\x10ftypheic\0\0\0\0")
    result = installed(
        "decision", "ask", "--image", "a.heic", "--noul", "q=Is it?", "--model", tiny_model(), exit_code=2
    )
    assert named(result.stderr, site) == {"pillow-heif"}


def test_modelscope(installed, site):
    result = installed("decision", "ask", "x", "--noul", "q=Is it?", "--model", "modelscope:a/b", exit_code=2)
    assert named(result.stderr, site) == {"modelscope-hub"}


def test_another_tools_fp8_checkpoint_needs_none(installed, tmp_path):
    import torch
    from safetensors.torch import load_file, save_file

    weights = load_file(tiny_model() / "model.safetensors")
    packed = dict(weights)
    for name in [name for name in weights if name.endswith("proj.weight")]:
        packed[name] = (weights[name] * 64).to(torch.float8_e4m3fn)
        packed[f"{name}_scale_inv"] = torch.full([size // 32 for size in weights[name].shape], 1 / 64)
        weights[name] = packed[name].float() / 64
    for name, tensors in (("fp8", packed), ("plain", weights)):
        save_file(tensors, copy_model(tmp_path / name) / "model.safetensors", metadata={"format": "pt"})
    recipe = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [32, 32]}
    edit_json(tmp_path / "fp8" / "config.json", quantization_config=recipe)
    asked = installed(
        "decision", "ask", "x", "--noul", "q=Is it?", "--model", "fp8", "--precision", "float32", "--json"
    )
    with load(tmp_path / "plain", precision="float32") as decider:
        expected = decider.decide("x", {"q": Noul(instructions="Is it?")}).answers["q"].noul
    assert json.loads(asked.stdout)["answers"]["q"]["noul"] == pytest.approx(expected, abs=1e-4)


def test_train(installed, site):
    arguments = [TICKETS, "--model", tiny_model(), "--method", "lora", "--out", "lora"]
    assert named(installed("decision", "train", *arguments, exit_code=2).stderr, site) == {"peft"}


@pytest.mark.skipif(sys.platform != "linux", reason="Apple Silicon always has MLX, and Windows never")
def test_mlx(installed, site):
    arguments = ["--request", EXAMPLES / "request.json", "--model", tiny_model(), "--backend", "mlx"]
    assert named(installed("decision", "ask", *arguments, exit_code=2).stderr, site) == {"mlx", "mlx-lm"}


@pytest.mark.parametrize(
    ("family", "precision", "exit_code", "packages"),
    [("llama", "fp8", 2, {"torchao"}), ("qwen3_5_text", "bf16", 4, {"flash-linear-attention"})],
    ids=["fp8", "cuda"],
)
def test_on_a_gpu(installed, site, family, precision, exit_code, packages):
    model = ["--model", tiny_model(family), "--device", "cuda", "--precision", precision]
    result = installed(
        "python", "-c", WITH_A_GPU, "ask", "--request", EXAMPLES / "request.json", *model, exit_code=exit_code
    )
    assert named(result.stderr, site) == packages


def test_where_there_is_pip_it_is_this_pythons(monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: True)
    words = shlex.split(str(extras.missing_extra("cuda", "This")).partition("Run: ")[2])
    assert words[:4] == [sys.executable, "-m", "pip", "install"]


def test_an_extra_with_nothing_for_this_system_gives_no_command(monkeypatch):
    monkeypatch.setattr("importlib.metadata.requires", lambda _: ["mlx; sys_platform == 'other' and extra == 'mlx'"])
    assert str(extras.missing_extra("mlx", "This")).endswith("which does not exist for this system.")
