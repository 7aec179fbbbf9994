"""Starting and stopping a private llama-server for a GGUF file."""

import logging
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import weakref
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

import httpx

from decision.backends.llama_cpp import watchdog
from decision.backends.remote.endpoint import Endpoint
from decision.support.errors import InputError, ModelError

logger = logging.getLogger(__name__)

PROGRAM = "llama-server"

_START_SECONDS = 600
_SLOWEST_PROMPT_SECONDS = 3600  # On a CPU, a long state takes minutes.
# llama-server's own variables, so a user's setting wins. One slot has the whole context, and a request's questions
# meet their state in its cache. A model's full context could take tens of gigabytes.
_DEFAULTS = {"LLAMA_ARG_CTX_SIZE": "16384", "LLAMA_ARG_N_PARALLEL": "1", "LLAMA_ARG_CACHE_RAM": "0"}
# Ctrl-C is ours to handle. POSIX takes the first of these, and Windows the second.
_OWN_GROUP: dict[str, Any] = {
    "start_new_session": True,
    "creationflags": getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
}
_SHARD = re.compile(r"(.*)-\d{5}-of-(\d{5})\.gguf")


def gguf_files(path: Path) -> list[Path]:
    """The file, or all the parts of a split one."""
    files = [path]
    if shard := _SHARD.fullmatch(path.name):
        files = [path.with_name(f"{shard[1]}-{n:05}-of-{shard[2]}.gguf") for n in range(1, int(shard[2]) + 1)] or files
    for file in files:
        if not file.is_file():
            raise InputError(f"{file}: no such file.")
        with file.open("rb") as opened:
            if opened.read(4) != b"GGUF":
                raise ModelError(f"{file} is not a GGUF file. If it is a Git LFS pointer, run: git lfs pull")
    return files


class Server:
    """Ready once it is built. It stops when it is closed or collected, or when this process ends in any way."""

    def __init__(self, path: Path, *, on_cpu: bool) -> None:
        program = shutil.which(PROGRAM)
        if program is None:
            remedy = "Install llama.cpp, for example from Homebrew or conda-forge."
            raise InputError(f"{path} needs {PROGRAM}, which is not on PATH. {remedy}")
        with socket.create_server(("127.0.0.1", 0)) as placeholder:
            port = placeholder.getsockname()[1]
        key = secrets.token_hex(16)  # Other users of this machine, and web pages, cannot call it.
        self.endpoint = Endpoint(f"http://127.0.0.1:{port}", key, timeout=_SLOWEST_PROMPT_SECONDS)
        command = [program, "--model", str(path.absolute()), "--host", "127.0.0.1", "--port", str(port), "--offline"]
        self._path = path
        self._command = [*command, *(["--device", "none"] if on_cpu else [])]
        self._environment = {**_DEFAULTS, **os.environ, "LLAMA_API_KEY": key}
        self._start()

    def revive(self) -> None:
        """Start it again if it has died, or ``decision serve`` would fail every request from then on."""
        if self._process.poll() is not None:
            logger.warning("%s has died, and is started again.", PROGRAM)
            self.close()
            self._start()

    def _start(self) -> None:
        self._ready = False
        with tempfile.TemporaryFile() as log:
            spawn = partial(subprocess.Popen, stdout=log, stderr=log, **_OWN_GROUP)
            self._process = process = spawn(self._command, stdin=subprocess.DEVNULL, env=self._environment)
            # Beside the server and not above it: Ray ends a worker by killing its direct children only.
            guard = spawn([sys.executable, "-I", watchdog.__file__, str(process.pid)], stdin=subprocess.PIPE)
            self._stop = weakref.finalize(self, _kill, guard, process)
            if not _became_ready(process, self.endpoint.url):
                self.close()
                remedy = "Check the file, and that this llama.cpp knows its architecture."
                raise ModelError(f"{PROGRAM} cannot load {self._path}: {_cause(log)} {remedy}")
        self._ready = True

    def is_alive(self) -> bool:
        return self._ready and self._process.poll() is None

    def close(self) -> None:
        self._stop()


def _kill(*processes: subprocess.Popen[Any]) -> None:
    for process in processes:
        process.kill()
        process.communicate()


def _became_ready(process: subprocess.Popen[Any], url: str) -> bool:
    deadline = time.monotonic() + _START_SECONDS
    with httpx.Client(trust_env=False, verify=False) as client:  # Plain HTTP needs no certificates loaded.
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if client.get(f"{url}/health").is_success:
                    return True
            time.sleep(0.05)
    return False


def _cause(log: IO[bytes]) -> str:
    log.seek(0)
    lines = log.read().decode(errors="replace").splitlines() or ["it printed nothing"]
    first = next((line for line in lines if re.search("error|failed", line, re.IGNORECASE)), lines[-1])
    return re.sub(r"^[\d.]+ [A-Z] ", "", first).strip().rstrip(".")[:300] + "."
