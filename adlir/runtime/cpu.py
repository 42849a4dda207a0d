"""Runs programs on the CPU."""

from __future__ import annotations

import base64
import ctypes
import os
import threading
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from math import prod
from typing import Any

import numpy as np

from adlir import cache as disk
from adlir.backends import native
from adlir.backends.optimize import host_processor
from adlir.dialects.signature import Layout, is_real
from adlir.errors import Place
from adlir.runtime import dtypes
from adlir.runtime.arrays import CPU, Library
from adlir.runtime.program import KernelLaunch, Program
from adlir.runtime.runner import KernelFault, Runner, Step

TAPE_BYTES = 2**30
_THREADS_A_CORE = 1024
_SMALL_LAUNCH = 256
_STOPPED = 7
_FAULTS = {  # by the numbers of cpu_runtime/threads.h
    1: "{thread} accesses '{subject}' out of bounds",
    2: "{subject} in {thread}",
    3: "{thread} waits at this barrier or warp operation, while others wait at {other}",
    4: "{thread} waits here for lanes that never come",
    5: "{thread} races on '{subject}' with another thread's access at {other}",
    6: "out of memory",
}


class _Launch(ctypes.Structure):
    _fields_ = (
        *(("kernel", ctypes.c_void_p), ("arguments", ctypes.c_void_p)),
        *(("next_block", ctypes.c_uint64), ("shared_bytes", ctypes.c_uint64)),
        *(("grid", ctypes.c_uint32 * 3), ("block", ctypes.c_uint32 * 3)),
        *((name, ctypes.c_uint32) for name in ("check", "fault", "site", "other_site")),
        *(("fault_thread", ctypes.c_uint32 * 3), ("fault_block", ctypes.c_uint32 * 3)),
    )


@cache
def runtime_object(build: Callable[[], bytes] = native.compile_runtime) -> bytes:
    key = [build.__name__, host_processor()]
    return base64.b64decode(disk.remembered(key, lambda: base64.b64encode(build()).decode()))


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _is_checking() -> bool:
    return os.environ.get("ADLIR_CHECK", "0") not in ("", "0")


def add_reals(target: int, source: int, nbytes: int, layout: Layout) -> None:
    """Adds the floating-point fields of one buffer to those of another."""
    if not nbytes:
        return
    buffers = [memoryview((ctypes.c_char * nbytes).from_address(at)) for at in (target, source)]
    for offset, scalar in layout.scalars():
        if not is_real(scalar):
            continue
        count, kind = nbytes // layout.size, dtypes.dtype_of(scalar)
        total, term = (np.ndarray(count, kind, buffer, offset, layout.size) for buffer in buffers)
        with np.errstate(all="ignore"):
            if scalar == "bf16":
                total[:] = dtypes.to_bfloat16(sum(map(dtypes.from_bfloat16, (total, term))))
            else:
                total += term


class CpuRunner(Runner):
    finds_faults = True

    def __init__(self, library: Library, place: Place, check: bool) -> None:
        super().__init__(CPU, library, place)
        self.check = check or _is_checking()

    def settings(self) -> Hashable:
        return super().settings(), _is_checking()

    @property
    def target(self) -> str:
        return "cpu-check" if self.check else "cpu"

    @property
    def model(self) -> Any:
        return host_processor()

    def limit(self, key: str) -> int:
        if key == "memory":
            return TAPE_BYTES
        # Blocks that share a thread could hide a race.
        return 2**40 if self.check else _THREADS_A_CORE * _cores()

    def fill(self, buffers: Sequence[tuple[int, int]]) -> list[Step]:
        def step(words: list[int], _: int) -> None:
            for position, nbytes in buffers:
                ctypes.memset(words[position], 0, nbytes)

        return [step]

    def copy(self, target: int, source: int, nbytes: int) -> Step:
        def step(words: list[int], _: int) -> None:
            ctypes.memmove(words[target], words[source], nbytes)

        return step

    def add(self, target: int, source: int, nbytes: int, layout: Layout) -> list[Step]:
        return [lambda words, _: add_reals(words[target], words[source], nbytes, layout)]

    def read(self, address: int, stream: int) -> int:
        return ctypes.c_int64.from_address(address).value

    def launch(self, program: Program, launch: KernelLaunch, arguments: Sequence[int]) -> Step:
        return lambda words, _: self._run(program, launch, [words[k] for k in arguments])

    def _run(self, program: Program, launch: KernelLaunch, values: list[int]) -> None:
        if CPU not in program.loaded:
            program.loaded.setdefault(
                CPU, native.Library(runtime_object(), base64.b64decode(program.data["code"]))
            )
        library, kernel = program.loaded[CPU], program.data["kernels"][launch.kernel]
        arguments = (ctypes.c_uint64 * len(values))(*values)
        grid, block, shared = launch.geometry[:3], launch.geometry[3:6], launch.geometry[6]
        state = _Launch(library.address(kernel["symbol"]), ctypes.addressof(arguments), 0)
        state.shared_bytes, state.check = kernel["shared"] + shared, self.check
        state.grid[:], state.block[:] = grid, block
        run = ctypes.CFUNCTYPE(None, ctypes.POINTER(_Launch))(library.address("adlir_run"))

        count = 1 if self.check else min(_cores(), prod(grid))
        if prod(grid) * prod(block) <= _SMALL_LAUNCH:
            run(state)
        else:
            workers = [threading.Thread(target=run, args=(state,)) for _ in range(count)]
            try:
                for worker in workers:
                    worker.start()
                for worker in workers:
                    worker.join()
            except BaseException:  # the workers must be gone before their memory is
                state.fault = _STOPPED
                for worker in workers:
                    while worker.is_alive():
                        worker.join()
                raise
        if state.fault:
            sites = kernel["sites"] or [[*self.place, ""]]
            (*place, subject), other = sites[state.site], Place(*sites[state.other_site][:3])
            thread = f"thread {tuple(state.fault_thread)} of block {tuple(state.fault_block)}"
            cause = _FAULTS[state.fault].format(thread=thread, subject=subject, other=other)
            raise KernelFault(cause, Place(*place))
