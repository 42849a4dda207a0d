"""From LLVM IR to machine code for this CPU, and loading that code."""

from __future__ import annotations

import ctypes
import ctypes.util
import weakref
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

import llvmlite.binding as llvm

from adlir.backends import zig
from adlir.backends.optimize import host_machine, optimize, parse
from adlir.errors import AdlirError

RUNTIME = Path(__file__).resolve().parent / "cpu_runtime"


@cache
def _load_math_library() -> None:
    try:
        ctypes.CDLL(None).erfc  # noqa: B018
    except (AttributeError, OSError, TypeError):
        llvm.load_library_permanently(ctypes.util.find_library("m") or "ucrtbase")


def compile_object(text: str) -> bytes:
    machine = host_machine()
    module = parse(text, machine)
    optimize(module, machine, 2, vectorize=False)
    return bytes(machine.emit_object(module))


def compile_runtime() -> bytes:
    """The scheduler, the race detector and the missing math functions."""
    return compile_c(sorted(RUNTIME.glob("*.c")))


def compile_host_runtime() -> bytes:
    """The arena's allocator and its copies. They need the other runtime."""
    return compile_c(sorted(RUNTIME.with_name("host_runtime").glob("*.c")))


def compile_c(sources: Iterable[Path], options: Sequence[str] = ()) -> bytes:
    """Files of our own. They include no C library, and declare what they call of it."""
    machine, context = host_machine(), llvm.create_context()
    module = parse("", machine, context)
    flags = ["-O2", "-ffreestanding", "-fno-stack-protector", "-fPIC", "-w", "-S", "-emit-llvm"]
    for source in sources:
        run = zig.clang(
            [f"--target={machine.triple}", *flags, *options, "-o", "-", source.name], source.parent
        )
        if run.returncode:
            raise AdlirError(f"cannot build adlir's {source.name}: {run.stderr.strip()}")
        module.link_in(llvm.parse_assembly(run.stdout, context))
    return bytes(machine.emit_object(module))


class Library:
    """Object files, linked with each other and with the process. The code lives as long as this."""

    def __init__(self, *objects: bytes) -> None:
        machine = host_machine()
        _load_math_library()
        self._engine = llvm.create_mcjit_compiler(parse("", machine), machine)
        # In a cycle, the collector might free the engine's context before the engine.
        weakref.finalize(self, self._engine.close).atexit = False
        for code in objects:
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()

    def address(self, symbol: str) -> int:
        return int(self._engine.get_function_address(symbol))

    def variable(self, symbol: str) -> int:
        return int(self._engine.get_global_value_address(symbol))
