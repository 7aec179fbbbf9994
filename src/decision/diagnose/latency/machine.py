"""The hardware, memory and kernels behind a timing."""

import platform
import re
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from decision.core.seams import Runtime
from decision.diagnose.latency.results import Machine
from decision.loading.engines import local
from decision.loading.plan import ModelPlan


def describe_host() -> str:
    memory = f"{psutil.virtual_memory().total / 1e9:,.0f} GB"
    return f"{_processor()}, {psutil.cpu_count()} logical cores, {memory}, {platform.system()}"


def local_machine(model: ModelPlan, runtime: Runtime, send: Callable[[], object]) -> Machine:
    """For a model in this process. Memory is read first, since the profiler that watches ``send`` takes its own."""
    machine = Machine(describe_host(), runtime.device, peak_host_bytes=_peak_host_bytes())
    if not isinstance(model.scorer, local.Plan) or model.scorer.in_mlx or runtime.backend == "onnx":
        return machine

    from decision.backends.pytorch.hardware import choose_placement, describe_device, peak_device_bytes
    from decision.backends.pytorch.kernels import observe_kernels

    # The runtime names the kind of device, and only the option says which of several GPUs.
    asked = model.options.device
    device = choose_placement(runtime.device or "auto" if asked == "auto" else asked, "auto").device
    machine = replace(machine, device=describe_device(device), peak_device_bytes=peak_device_bytes(device))
    return replace(machine, kernels=tuple(observe_kernels(send)))


def _processor() -> str:
    if sys.platform == "darwin":  # Where ``platform`` calls every Apple chip "arm".
        with suppress(OSError, subprocess.CalledProcessError):
            return subprocess.check_output(["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
    return _proc_field("cpuinfo", "model name") or platform.processor() or platform.machine()


def _peak_host_bytes() -> int:
    """This process's largest resident size."""
    if sys.platform == "win32":
        return int(psutil.Process().memory_info().peak_wset)
    if peak := _proc_field("self/status", "VmHWM"):  # Linux's getrusage starts from the parent process's peak.
        return 1024 * int(peak.split()[0])
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _proc_field(file: str, name: str) -> str | None:
    try:
        text = Path("/proc", file).read_text(encoding="utf-8", errors="replace")
    except OSError:
        return None
    match = re.search(rf"^{name}[ \t]*:[ \t]*(.+)$", text, re.MULTILINE)
    return match[1].strip() if match else None
