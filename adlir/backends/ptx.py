"""From NVVM IR to PTX."""

from __future__ import annotations

import importlib.util
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite.binding as llvm

from adlir.backends.optimize import OLDEST, nvptx_machine, optimize, parse
from adlir.errors import AdlirError


def _toolkits() -> Iterator[Path]:
    with suppress(ImportError, ValueError):
        spec = importlib.util.find_spec("nvidia")
        for folder in (spec and spec.submodule_search_locations) or ():
            yield from sorted(Path(folder).glob("cu*"), reverse=True)
    yield from (Path(os.environ[name]) for name in ("CUDA_HOME", "CUDA_PATH") if name in os.environ)
    if nvcc := shutil.which("nvcc"):
        yield Path(nvcc).resolve().parents[1]
    yield from sorted(Path("/usr/local").glob("cuda*"), reverse=True)


def find_libdevice() -> Path | None:
    paths = (toolkit / "nvvm/libdevice/libdevice.10.bc" for toolkit in _toolkits())
    return next((path for path in paths if os.access(path, os.R_OK)), None)


@cache
def _libdevice() -> bytes:
    if path := find_libdevice():
        return path.read_bytes()
    hint = "install adlir's 'cuda' extra, or set CUDA_HOME to a CUDA toolkit"
    raise AdlirError("the kernel calls CUDA's math library, and libdevice was not found", hint=hint)


def compile_ptx(text: str, capability: int) -> str:
    if capability < OLDEST:
        raise AdlirError(f"the GPU's compute capability, {capability / 10}, is below {OLDEST / 10}")
    machine, context = nvptx_machine(capability), llvm.create_context()
    module = parse(text, machine, context)
    if "@__nv_" in text:
        ours = {function.name for function in module.functions if not function.is_declaration}
        library = llvm.parse_bitcode(_libdevice(), context)
        library.triple, library.data_layout = module.triple, module.data_layout
        module.link_in(library)
        for symbol in (*module.functions, *module.global_variables):
            if not symbol.is_declaration and symbol.name not in ours:
                symbol.linkage = "internal"
    optimize(module, machine, 3, vectorize=False)
    for function in module.functions:  # LLVM would end the process
        if function.is_declaration and not function.name.startswith(
            ("llvm.", "vprintf", "__assertfail")
        ):
            raise AdlirError(f"CUDA's math library has no '{function.name.removeprefix('__nv_')}'")
    return str(machine.emit_assembly(module))
