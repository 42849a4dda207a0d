"""Runs programs on a GPU, through CuPy's bindings of the driver."""

from __future__ import annotations

import ctypes
import struct
import threading
from collections.abc import Callable, Sequence
from functools import cache, partial
from math import gcd
from typing import Any

from adlir.dialects.signature import SCALAR_BYTES, SHARED_BYTES, Layout, is_real
from adlir.errors import AdlirError, Place
from adlir.runtime import chores
from adlir.runtime.arrays import Library, cupy
from adlir.runtime.program import KernelLaunch, Program
from adlir.runtime.runner import At, Runner, Step, described, picker

_INVALID_PTX = 218
_MAX_DYNAMIC_SHARED = 8  # CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
_SMALL_FILL = 2**25
"""Up to this many bytes, much of a fill's time is its start, so fills share a launch."""


@cache
def _properties(device: int) -> dict[str, Any]:
    return dict(cupy().cuda.runtime.getDeviceProperties(device))


@cache
def driver_function(name: str) -> int:
    """Its address, for compiled code to call."""
    return ctypes.cast(ctypes.CDLL("libcuda.so.1")[name], ctypes.c_void_p).value or 0


def _load(code: str) -> Any:
    """For the current device."""
    module = cupy().cuda.Module()
    module.load(code.encode())
    return module


@cache
def _chore(device: int, write: Callable[..., str], *details: str) -> Any:
    return _load(write(*details)).get_function(chores.SYMBOL)


class CudaRunner(Runner):
    def __init__(self, device: int, library: Library, place: Place) -> None:
        super().__init__(device, library, place)
        self.driver, self.runtime = cupy().cuda.driver, cupy().cuda.runtime
        self.errors = (self.driver.CUDADriverError, self.runtime.CUDARuntimeError)
        self.properties = _properties(device)
        self._stream = library.stream_finder()
        self._context: int | None = None

    @property
    def target(self) -> str:
        return f"sm_{self.properties['major']}{self.properties['minor']}"

    @property
    def model(self) -> Any:
        return str(self.properties["name"])

    def limit(self, key: str) -> int:
        found = self.properties
        if key == "threads":
            return int(found["multiProcessorCount"] * found["maxThreadsPerMultiProcessor"])
        return int(found["totalGlobalMem"]) // 8

    def enter(self) -> int:
        if self.driver.ctxGetCurrent() == self._context:
            return self.device
        previous: int = self.runtime.getDevice()
        self.runtime.setDevice(self.device)  # even if it is current: a new thread has no context
        self._context = self.driver.ctxGetCurrent() or None
        return previous

    def leave(self, previous: int) -> None:
        self.runtime.setDevice(previous)

    def stream(self) -> int:
        return self._stream(self.device)

    def is_capturing(self, stream: int) -> bool:
        return bool(stream and self.runtime.streamIsCapturing(stream))

    def read(self, address: int, stream: int) -> int:
        found, runtime = ctypes.c_int64(), self.runtime
        runtime.memcpyAsync(ctypes.addressof(found), address, 8, runtime.memcpyDeviceToHost, stream)
        runtime.streamSynchronize(stream)
        return found.value

    def time(self, action: Callable[[], Any]) -> float:
        """The seconds that the stream takes from the start of `action` to the end of its work."""
        runtime, stream = self.runtime, self.stream()
        start, end = cupy().cuda.Event(), cupy().cuda.Event()
        runtime.eventRecord(start.ptr, stream)
        action()
        runtime.eventRecord(end.ptr, stream)
        end.synchronize()
        return float(runtime.eventElapsedTime(start.ptr, end.ptr)) / 1000

    def fill(self, buffers: Sequence[tuple[int, int]]) -> list[Step]:
        small = [(at, n) for at, n in buffers if n <= _SMALL_FILL and not n % 4]
        small = small if len(small) > 1 else []
        steps = [self._memset(*buffer) for buffer in buffers if buffer not in small]
        for k in range(0, len(small), chores.FILLS):
            padded = (small[k:] + [(small[0][0], 0)] * chores.FILLS)[: chores.FILLS]
            positions, sizes = zip(*padded, strict=True)
            function = _chore(self.device, chores.fill)
            steps.append(
                self._launch(function, _line(-(-max(sizes) // chores.VECTOR)), positions, sizes)
            )
        return steps

    def _memset(self, position: int, nbytes: int) -> Step:
        memset = self.runtime.memsetAsync

        def step(words: list[int], stream: int) -> None:
            memset(words[position], 0, nbytes, stream)

        return described(step, "cuMemsetD8Async", At(position), 0, nbytes, None)

    def copy(self, target: int, source: int, nbytes: int) -> Step:
        memcpy, kind = self.runtime.memcpyAsync, self.runtime.memcpyDeviceToDevice

        def step(words: list[int], stream: int) -> None:
            memcpy(words[target], words[source], nbytes, kind, stream)

        return described(step, "cuMemcpyAsync", At(target), At(source), nbytes, None)

    def add(self, target: int, source: int, nbytes: int, layout: Layout) -> list[Step]:
        steps = []
        for scalar, offset, length in layout.fields:
            if is_real(scalar):
                if gcd(offset, layout.size * (nbytes > layout.size)) % SCALAR_BYTES[scalar]:
                    cause = "a GPU cannot add up the derivatives of a packed struct"
                    raise AdlirError(cause, self.place, "align its floating-point members")
                count = nbytes // layout.size * length
                is_dense = length * SCALAR_BYTES[scalar] == layout.size
                numbers = (count, count if is_dense else length, offset, layout.size)
                function = _chore(self.device, chores.add, scalar)
                steps.append(self._launch(function, _line(count), (target, source), numbers))
        return steps

    def _module(self, code: str) -> Any:
        try:
            return _load(code)
        except self.driver.CUDADriverError as problem:
            if problem.status != _INVALID_PTX:
                raise
            hint = "see what nvcc says of the kernel's inline PTX, for this GPU's architecture"
            raise AdlirError(
                "the GPU's driver rejects this kernel's PTX", self.place, hint
            ) from None

    def launch(self, program: Program, launch: KernelLaunch, arguments: Sequence[int]) -> Step:
        kernels = program.data["kernels"]
        if self.device not in program.loaded:
            module = self._module(program.data["code"])
            functions = {name: module.get_function(k["symbol"]) for name, k in kernels.items()}
            program.loaded.setdefault(self.device, functions)
        function = program.loaded[self.device][launch.kernel]
        static, dynamic = kernels[launch.kernel]["shared"], launch.geometry[6]
        if static + dynamic > SHARED_BYTES:
            most = self.properties["sharedMemPerBlockOptin"]
            if static + dynamic > most:
                cause = f"a block needs {static + dynamic} bytes of shared memory, of {most}"
                hint = "a first derivative needs twice the kernel's own, and a second four times"
                raise AdlirError(cause, self.place, hint)
            self.driver.funcSetAttribute(function.ptr, _MAX_DYNAMIC_SHARED, most - static)
        return self._launch(function, launch.geometry, arguments)

    def _launch(
        self,
        function: Any,
        geometry: Sequence[int],
        positions: Sequence[int],
        constants: Sequence[int] = (),
    ) -> Step:
        """The driver reads as many of a word's low bytes as its parameter has."""
        count = len(positions) + len(constants)
        values = (ctypes.c_uint64 * count)(*[0] * len(positions), *constants)
        start = ctypes.addressof(values)
        pointers = (ctypes.c_uint64 * count)(*range(start, start + 8 * count, 8))
        pack = struct.Struct(f"{len(positions)}Q").pack_into
        launch = partial(self.driver.launchKernel, function.ptr, *geometry)
        pick, lock, address = picker(positions), threading.Lock(), ctypes.addressof

        def step(words: list[int], stream: int) -> None:
            with lock:
                pack(values, 0, *pick(words))
                launch(stream, address(pointers), 0)

        parameters = (*map(At, positions), *constants)
        arguments = (function.ptr, *geometry, None, parameters, 0)
        return described(step, "cuLaunchKernel", *arguments, owner=function)


def _line(threads: int) -> tuple[int, ...]:
    """The geometry of a chore."""
    return (-(-threads // chores.BLOCK), 1, 1, chores.BLOCK, 1, 1, 0)
