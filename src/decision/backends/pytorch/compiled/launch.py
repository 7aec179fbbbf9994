"""Compiling a kernel for this processor at its first use, and running its tasks on PyTorch's own threads."""

import ctypes
import mmap
import struct
import sys
import threading
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from decision.backends.pytorch.compiled.code import Array, Code, Value

KINDS = {torch.float32: "float", torch.bfloat16: "bf16", torch.uint8: "i8", torch.int32: "i32", torch.int64: "i64"}
WIDTH_STEP = 16  # Kernels take rows whose widths are multiples of this.

# For each instruction set: LLVM's name for it and for what it adds, and the floats in a vector.
_TARGETS = {
    "AVX2": ("x86-64-v3", "", 8),
    "AVX512": ("x86-64-v4", "-prefer-256-bit", 16),
    "AVX512 VNNI": ("x86-64-v4", "-prefer-256-bit,+avx512vnni", 16),
}

# Each thread takes the next task until none is left. The block starts with their counter and their number.
_MODULE = """
define internal void @task(ptr noalias %block, i64 %task) noinline nounwind "min-legal-vector-width"="512" {{
{code}
ret void
}}
define void @work(ptr %block) nounwind {{
  %place = getelementptr i64, ptr %block, i64 1
  %tasks = load i64, ptr %place
  br label %next
next:
  %task = atomicrmw add ptr %block, i64 1 monotonic
  %any = icmp slt i64 %task, %tasks
  br i1 %any, label %run, label %done
run:
  call void @task(ptr %block, i64 %task)
  br label %next
done:
  ret void
}}
{declarations}
"""

_COMPILING = threading.Lock()


@cache
def instruction_set() -> str | None:
    """What kernels are compiled for here, or None where there are none. It follows ``ATEN_CPU_CAPABILITY``."""
    name = torch.backends.cpu.get_cpu_capability()
    name += " VNNI" * (name == "AVX512" and torch.cpu._is_vnni_supported())
    if sys.platform != "linux" or name not in _TARGETS or not find_spec("llvmlite"):
        return None
    try:
        _parallel()
        mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE, mmap.PROT_WRITE | mmap.PROT_EXEC).close()
    except (AttributeError, PermissionError):  # A torch without OpenMP, or a system that forbids making code.
        return None
    return name


def takes(x: Tensor) -> bool:
    """Whether the kernels can work on the rows of this tensor."""
    plain = type(x) is Tensor and x.is_cpu and not x.requires_grad and x.dtype in (torch.float32, torch.bfloat16)
    return plain and x.shape[-1] % WIDTH_STEP == 0 and instruction_set() is not None


def vector_lanes() -> int:
    return _TARGETS[instruction_set() or ""][2]


def launch(kernel: Callable[..., None], tasks: int, *arguments: Tensor | float | None, **constants: object) -> None:
    """Run ``kernel(code, task, *arguments, **constants)`` for each task.

    The kernel sees a tensor as an Array and a number as a Value. It is compiled once for each set of constants and of
    its arguments' types. Nothing checks its addresses, so the caller answers for the tensors' shapes and strides.
    """
    types: tuple[Any, ...] = tuple([each.dtype if isinstance(each, Tensor) else type(each) for each in arguments])
    work, layout, _ = _compiled(kernel, types, tuple(constants.items()), instruction_set())
    numbers = [each.data_ptr() if isinstance(each, Tensor) else each or 0 for each in arguments]
    block = ctypes.create_string_buffer(layout.pack(0, tasks, *numbers))
    # All threads or one: OpenMP ends those that a smaller team leaves out.
    _parallel()(work, block, torch.get_num_threads() if tasks > 1 else 1, 0)


@cache
def _parallel() -> Any:
    """The entry to the OpenMP library that PyTorch loaded. Other threads would compete with its idle, spinning ones."""
    parallel = ctypes.CDLL(torch._C.__file__).GOMP_parallel
    parallel.argtypes, parallel.restype = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint], None
    return parallel


@cache
def _compiled(
    kernel: Callable[..., None], types: tuple[Any, ...], constants: tuple[tuple[str, object], ...], target: str
) -> tuple[int, struct.Struct, object]:
    """The machine code's address, the layout of its block of arguments, and what keeps that code in memory."""
    processor, features, lanes = _TARGETS[target]
    code = Code(lanes)
    arguments = [_argument(code, slot, each) for slot, each in enumerate(types, 2)]
    kernel(code, Value(code, "i64", 1, "%task"), *arguments, **dict(constants))
    with _COMPILING:
        engine = _engine(_MODULE.format(code=code, declarations="\n".join(code.declarations)), processor, features)
        address = engine.get_function_address("work")
    return address, struct.Struct("qq" + "".join("d" if each is float else "q" for each in types)), engine


def _argument(code: Code, slot: int, its_type: Any) -> Array | Value | None:
    place = Array(code, "double" if its_type is float else "i64", "%block") + slot
    if its_type is float:
        return place.load().cast("fptrunc", "float")
    if its_type is int:
        return place.load()
    return None if its_type is type(None) else code.array_at(place.load(), KINDS[its_type])


def _engine(text: str, processor: str, features: str) -> Any:
    from llvmlite import binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    machine = target.create_target_machine(processor, features, opt=2, jit=True)
    module = llvm.parse_assembly(text)
    module.verify()
    # Kernels are vectorised and unrolled as written, so LLVM's full pipeline would only take longer.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_loop_rotate_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return engine
