"""Runs programs on a GPU, through CuPy."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from adlir.errors import AdlirError, Place
from adlir.runtime.arrays import Array, Library, cupy
from adlir.runtime.program import KernelLaunch, Program
from adlir.runtime.runner import Runner, Shapes

_WORDS = {1: np.uint8, 2: np.uint16, 4: np.uint32, 8: np.uint64}
_DEFAULT_SHARED = 48 * 1024
_MAX_DYNAMIC_SHARED = 8  # CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES


@cache
def _attributes(device: int) -> dict[str, int]:
    return dict(cupy().cuda.Device(device).attributes)


@cache
def _target(device: int) -> str:
    return f"sm_{cupy().cuda.Device(device).compute_capability}"


class CudaRunner(Runner):
    def __init__(self, device: int, library: Library, place: Place) -> None:
        super().__init__(device, library, place)
        self.cuda = cupy().cuda
        self.stream = library.stream(device)

    @property
    def target(self) -> str:
        return _target(self.device)

    def limit(self, key: str) -> int:
        if key == "threads":
            found = _attributes(self.device)
            return found["MultiProcessorCount"] * found["MaxThreadsPerMultiProcessor"]
        return int(self.cuda.runtime.getDeviceProperties(self.device)["totalGlobalMem"]) // 8

    def run(
        self, program: Program, numbers: Sequence[int], inputs: Sequence[int], shapes: Shapes
    ) -> dict[str, Array]:
        try:
            with self.cuda.Device(self.device):
                return super().run(program, numbers, inputs, shapes)
        except (self.cuda.driver.CUDADriverError, self.cuda.runtime.CUDARuntimeError) as problem:
            hint = "adlir.check finds accesses out of bounds and races"
            raise AdlirError(f"CUDA reports {problem}", self.place, hint) from None

    def fill(self, array: Array) -> None:
        self.cuda.runtime.memsetAsync(array.address, 0, array.nbytes, self.stream.ptr)

    def copy(self, target: Array, source: int) -> None:
        runtime = self.cuda.runtime
        runtime.memcpyAsync(
            target.address, source, target.nbytes, runtime.memcpyDeviceToDevice, self.stream.ptr
        )

    def _load(self, program: Program) -> dict[str, Any]:
        self.cuda.runtime.setDevice(self.device)  # which makes its context current on this thread
        module = self.cuda.Module()
        module.load(program.data["code"].encode())
        return {
            name: module.get_function(k["symbol"]) for name, k in program.data["kernels"].items()
        }

    def launch(self, program: Program, launch: KernelLaunch, values: list[int]) -> None:
        if self.device not in program.loaded:
            program.loaded.setdefault(self.device, self._load(program))
        function, dynamic = program.loaded[self.device][launch.kernel], launch.geometry[6]
        static = program.data["kernels"][launch.kernel]["shared"]
        if static + dynamic > _DEFAULT_SHARED:
            most = _attributes(self.device)["MaxSharedMemoryPerBlockOptin"]
            if static + dynamic > most:
                cause = f"a block needs {static + dynamic} bytes of shared memory, of {most}"
                raise AdlirError(cause, self.place, "a gradient needs twice the kernel's own")
            self.cuda.driver.funcSetAttribute(function.ptr, _MAX_DYNAMIC_SHARED, most - static)
        arguments = tuple(
            _WORDS[size](v) for v, (_, size) in zip(values, launch.arguments, strict=True)
        )
        function(launch.geometry[:3], launch.geometry[3:6], arguments, dynamic, self.stream)
