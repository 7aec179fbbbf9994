"""Real engines on loopback, each running the same tiny model."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import httpx
import pytest

from tests.support.gguf_files import write_gguf
from tests.support.models import byte_tokenizer, copy_model
from tests.support.servers import wait_until

needs_mlx = pytest.mark.skipif(not find_spec("mlx_lm"), reason="mlx-lm is not installed")
needs_llama = pytest.mark.skipif(
    not (shutil.which("llama-server") and find_spec("gguf")), reason="llama-server or the gguf package is missing"
)

_ROOT = tempfile.TemporaryDirectory(prefix="engines-")


@cache
def lettered_model():
    """A tiny Llama whose likeliest first tokens are A to H, as a trained model's are, so that hosts list them."""
    from safetensors.torch import load_file, save_file

    folder = copy_model(Path(_ROOT.name) / "lettered", head_dim=32, num_attention_heads=2, num_key_value_heads=1)
    weights = load_file(folder / "model.safetensors")
    # One channel is the same for every token, no layer writes to it, and only those letters read it.
    weights["model.embed_tokens.weight"][:, 0] = 1.3
    for name, weight in weights.items():
        if name.endswith(("o_proj.weight", "down_proj.weight")):
            weight[0] = 0
    weights["lm_head.weight"][:, 0] = 0
    weights["lm_head.weight"][byte_tokenizer().convert_tokens_to_ids(list("ABCDEFGH")), 0] = 10
    save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})
    return folder


@cache
def lettered_gguf():
    return write_gguf(lettered_model(), Path(_ROOT.name) / "lettered.gguf")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        return placeholder.getsockname()[1]


@contextmanager
def _serving(*command):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    environment = {**os.environ, "HF_HUB_OFFLINE": "1"}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=environment, **quiet) as process, httpx.Client(trust_env=False) as client:

        def ready():
            assert process.poll() is None, f"{command} stopped"
            try:
                return client.get(f"{url}/health").is_success
            except httpx.TransportError:
                return False

        try:
            wait_until(ready)
            yield url
        finally:
            process.kill()


def llama_server(*arguments):
    return _serving("llama-server", "--model", lettered_gguf(), "--offline", "--threads", "1", *arguments)


def mlx_server():
    return _serving(sys.executable, "-m", "mlx_lm", "server", "--model", lettered_model())
