"""Memory, helper kernels and matrices, on the device and in the array library of a call."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from adlir.errors import AdlirError
from adlir.module import Module, load
from adlir.runtime.arrays import CPU, TORCH, Array, Library, cupy
from adlir.runtime.runner import Runner, on_device
from adlir.sparse.problem import Problem
from adlir.variants import quoting

BLOCK = 256
ENTRIES = 4
"""For each thread of the kernel `decompress`."""
BYTE = np.dtype(np.uint8)


@cache
def _kernels(halves: bool) -> Module:
    options = (f"-DENTRIES={ENTRIES}", f"-DHALVES={halves:d}")
    return load(Path(__file__).with_name("kernels.cu"), options)


@contextmanager
def working(problem: Problem) -> Iterator[None]:
    """Makes the call's device current, and turns a lack of memory into a refusal."""
    with quoting(problem.entry.source), on_device(problem.runner):
        try:
            yield
        except MemoryError:
            raise AdlirError("out of memory for a sparse derivative", problem.entry.place) from None


class Buffer(NamedTuple):
    """A flat array of the call's library, from its pool."""

    array: Any
    address: int
    nbytes: int


class Device:
    """Its work goes to the caller's current stream. The runner's device must be the current one."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.library: Library = getattr(runner.library, "inner", runner.library)
        self.is_gpu = runner.device != CPU
        self.xp: ModuleType = cupy() if self.is_gpu else np

    def empty(self, count: int, dtype: DTypeLike = BYTE) -> Buffer:
        kind = np.dtype(dtype)
        array, address = self.library.allocator((count,), kind, self.runner.device)()
        return Buffer(array, address, count * kind.itemsize)

    def zeros(self, nbytes: int) -> Buffer:
        buffer = self.empty(nbytes)
        for step in self.runner.fill([(0, nbytes)] if nbytes else []):
            step([buffer.address], self.runner.stream())
        return buffer

    def copy(self, target: int, source: int, nbytes: int) -> None:
        if nbytes:
            self.runner.copy(0, 1, nbytes)([target, source], self.runner.stream())

    def clone(self, source: Buffer | Array, dtype: DTypeLike = BYTE) -> Buffer:
        buffer = self.empty(source.nbytes // np.dtype(dtype).itemsize, dtype)
        self.copy(buffer.address, source.address, source.nbytes)
        return buffer

    def upload(self, values: np.ndarray) -> Buffer:
        """Waits for the stream. On the CPU, the result shares the memory of `values`."""
        values = np.ascontiguousarray(values).reshape(-1)
        if not self.is_gpu:
            return Buffer(values, values.ctypes.data, values.nbytes)
        buffer, runtime = self.empty(values.size, values.dtype), cupy().cuda.runtime
        if values.size:
            kind, stream = runtime.memcpyHostToDevice, self.runner.stream()
            runtime.memcpyAsync(buffer.address, values.ctypes.data, values.nbytes, kind, stream)
            self.wait()
        return buffer

    def wait(self) -> None:
        if self.is_gpu:
            cupy().cuda.runtime.streamSynchronize(self.runner.stream())

    def viewer(self, whole: Buffer | Array) -> Callable[..., Any]:
        """From an offset, a shape, a type and strides to a NumPy or CuPy array over that memory."""
        new = self.xp.ndarray
        if self.is_gpu:
            cuda = self.xp.cuda
            memory = cuda.UnownedMemory(whole.address, whole.nbytes, whole, self.runner.device)
            return lambda offset, shape, dtype=BYTE, strides=None: new(
                shape, dtype, cuda.MemoryPointer(memory, offset), strides
            )
        span: Any = (ctypes.c_char * whole.nbytes).from_address(whole.address)
        span.owner = whole
        return lambda offset, shape, dtype=BYTE, strides=None: new(
            shape, dtype, span, offset, strides
        )

    def launch(self, kernel: str, threads: int, *args: Any, halves: bool = False) -> None:
        """A kernel of kernels.cu. Its first argument is a buffer, and so decides the stream."""
        if threads:
            given = tuple(a.array if isinstance(a, Buffer) else a for a in args)
            _kernels(halves)[kernel](-(-threads // BLOCK), BLOCK, given)

    def sparse(self, submodule: str = "") -> Any:
        """SciPy's sparse package, or CuPy's."""
        return import_module(f"{'cupyx.' if self.is_gpu else ''}scipy.sparse{submodule}")

    def matrix(
        self, values: Buffer, indices: Buffer, indptr: Buffer, shape: tuple[int, int]
    ) -> Any:
        """From parts that are canonical. It neither copies them nor waits for them."""
        parts = values.array, indices.array, indptr.array
        if self.library is TORCH:
            make = sys.modules["torch"].sparse_csr_tensor
            return make(*parts[::-1], shape, device=parts[0].device, check_invariants=False)
        kind = self.sparse().csr_matrix
        if self.is_gpu and hasattr(kind, "_from_parts"):  # the constructor reads the indices back
            matrix = kind._from_parts(*parts, shape)
        else:
            matrix = kind(parts, shape=shape)
        matrix.has_canonical_format = True
        return matrix
