"""The arrays of NumPy, CuPy, PyTorch and other DLPack libraries, seen alike."""

from __future__ import annotations

import ctypes
import sys
import weakref
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import Any, NamedTuple

import numpy as np

from adlir.errors import AdlirError
from adlir.runtime import dlpack
from adlir.runtime.dtypes import BFLOAT16, is_bfloat16

CPU = -1
_DLPACK_CPU, _DLPACK_GPUS = 1, (2, 13)


Allocator = Callable[[], tuple[Any, int]]
"""Gives a new array, or some other owner of memory, and its address. May raise MemoryError."""


class Library:
    """How to make arrays of one kind. This one is NumPy."""

    is_foreign = False
    is_immutable = False
    serves_graphs = False
    """Whether its pool keeps for a CUDA graph what is freed during the capture."""
    address = "ctypes.data"
    facts: tuple[str, ...] = ("shape", "dtype", "flags.c_contiguous", "flags.writeable")
    """How a warm call gets an array's address, and what decides all else in `view`."""

    def allocator(self, shape: tuple[int, ...], dtype: np.dtype[Any], device: int) -> Allocator:
        # Kernels may read 16 bytes at a time, and NumPy's allocator aligns to at least that.
        return lambda: (x := np.empty(shape, dtype), x.ctypes.data)

    def scratch(self, nbytes: int, device: int) -> Allocator:
        return self.allocator((nbytes,), np.dtype(np.uint8), device)

    def part_maker(self) -> Callable[[tuple[int, ...], np.dtype[Any], Any, int], Any] | None:
        """Makes an array at an offset in `scratch` memory, if it can pass for one of its own."""
        return None

    def view(self, x: Any) -> Array:
        flags = x.flags
        address = x.__array_interface__["data"][0]
        return Array(
            x, self, address, x.nbytes, x.shape, x.dtype, CPU, flags.c_contiguous, flags.writeable
        )

    def export(self, x: Any) -> Any:
        """What the caller gets for a new array."""
        return x

    def stream_finder(self) -> Callable[[int], int]:
        """From a device to the handle of the caller's current stream there."""
        current = cupy().cuda.get_current_stream
        return lambda device: current(device).ptr

    def wants_determinism(self) -> bool:
        return False


class Array(NamedTuple):
    owner: Any
    library: Library
    address: int
    nbytes: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    device: int
    is_contiguous: bool
    is_writable: bool

    @property
    def is_mutable(self) -> bool:
        return self.is_writable and not self.library.is_immutable

    def overlaps(self, other: Array) -> bool:
        end = min(self.address + self.nbytes, other.address + other.nbytes)
        return max(self.address, other.address) < end


def place_name(device: int) -> str:
    return "the CPU" if device == CPU else f"GPU {device}"


def cupy() -> Any:
    try:
        import cupy
    except ImportError as problem:
        hint = "install adlir's 'cuda' extra"
        raise AdlirError(f"arrays on a GPU need CuPy: {problem}", hint=hint) from None
    return cupy


class _CuPy(Library):
    """Allocates on the current device."""

    address = "data.ptr"
    facts = ("shape", "dtype", "_c_contiguous", "data.device_id")

    def allocator(self, shape: tuple[int, ...], dtype: np.dtype[Any], device: int) -> Allocator:
        new = cupy().ndarray
        return lambda: (x := new(shape, dtype), x.data.ptr)

    def scratch(self, nbytes: int, device: int) -> Allocator:
        new = cupy().cuda.alloc
        return lambda: (memory := new(nbytes), memory.ptr)

    def part_maker(self) -> Callable[[tuple[int, ...], np.dtype[Any], Any, int], Any]:
        new = cupy().ndarray
        return lambda shape, dtype, memory, offset: new(shape, dtype, memory + offset)

    def view(self, x: Any) -> Array:
        data, is_contiguous = x.data, x.flags.c_contiguous
        return Array(
            x, self, data.ptr, x.nbytes, x.shape, x.dtype, data.device_id, is_contiguous, True
        )


class _Torch(Library):
    serves_graphs = True
    address = "data_ptr()"  # which raises unless the tensor is dense
    facts = ("shape", "dtype", "device", "is_contiguous()", "is_neg()", "is_conj()")

    def allocator(self, shape: tuple[int, ...], dtype: np.dtype[Any], device: int) -> Allocator:
        if dtype.names:
            return (NUMPY if device == CPU else CUPY).allocator(shape, dtype, device)
        torch = sys.modules["torch"]
        kind = torch.bfloat16 if is_bfloat16(dtype) else getattr(torch, dtype.name)
        where = torch.device("cpu" if device == CPU else f"cuda:{device}")
        strides = torch.empty(shape, device="meta").stride()
        quick = None
        if device != CPU:
            with suppress(AttributeError):  # what torch.compile allocates with, in half the time
                current = torch._C._cuda_getDevice
                quick = torch._C._dynamo.guards._empty_strided_cuda

        def allocate() -> tuple[Any, int]:
            try:
                if quick and current() == device:
                    x = quick(shape, strides, kind)
                else:
                    x = torch.empty(shape, dtype=kind, device=where)
            except torch.cuda.OutOfMemoryError:
                raise MemoryError from None
            return x, x.data_ptr()

        return allocate

    def view(self, x: Any) -> Array:
        if x.device.type not in ("cpu", "cuda") or str(x.layout) != "torch.strided":
            raise TypeError("it is not a dense tensor on the CPU or a CUDA device")
        name = str(x.dtype).removeprefix("torch.")
        dtype = BFLOAT16 if name == "bfloat16" else np.dtype(name)
        is_plain = x.is_contiguous() and not x.is_neg() and not x.is_conj()
        device = x.device.index if x.is_cuda else CPU
        return Array(x, self, x.data_ptr(), x.nbytes, tuple(x.shape), dtype, device, is_plain, True)

    def stream_finder(self) -> Callable[[int], int]:
        torch = sys.modules["torch"]
        quick = getattr(torch._C, "_cuda_getCurrentRawStream", None)
        return quick or (lambda device: torch.cuda.current_stream(device).cuda_stream)

    def wants_determinism(self) -> bool:
        return bool(sys.modules["torch"].are_deterministic_algorithms_enabled())


class _Foreign(Library):
    """Works on NumPy's or CuPy's view, and hands results back through DLPack."""

    is_foreign = True

    def __init__(self, inner: Library, namespace: Any, has_bfloat16: bool) -> None:
        self.inner = inner
        self.has_bfloat16 = has_bfloat16
        self.namespace = namespace
        self.is_immutable = getattr(namespace, "__name__", "") == "jax.numpy"

    def allocator(self, shape: tuple[int, ...], dtype: np.dtype[Any], device: int) -> Allocator:
        return self.inner.allocator(shape, dtype, device)

    def export(self, x: Any) -> Any:
        if not self.namespace or x.dtype.names:
            return x
        is_bits = x.dtype == BFLOAT16 and (self.has_bfloat16 or is_bfloat16(x.dtype))
        return self.namespace.from_dlpack(
            dlpack.Recoded(x, dlpack.UNSIGNED, dlpack.BFLOAT) if is_bits else x
        )


NUMPY, CUPY, TORCH = Library(), _CuPy(), _Torch()
_TYPES = (("numpy", "ndarray", NUMPY), ("cupy", "ndarray", CUPY), ("torch", "Tensor", TORCH))


def as_array(x: Any) -> Array:
    """Raises TypeError, with a reason, for what is no array that we can use."""
    for name, base, library in _TYPES:
        if (module := sys.modules.get(name)) and isinstance(x, getattr(module, base)):
            return library.view(x)
    if not hasattr(x, "__dlpack_device__"):
        raise TypeError(f"it is of type {type(x).__name__}")
    try:
        kind = int(x.__dlpack_device__()[0])
        if kind not in (_DLPACK_CPU, *_DLPACK_GPUS):
            raise TypeError("it is on a device that is neither the CPU nor a CUDA GPU")
        inner, module = (NUMPY, np) if kind == _DLPACK_CPU else (CUPY, cupy())
        shared = dlpack.Recoded(x, dlpack.BFLOAT, dlpack.UNSIGNED)
        array = inner.view(module.from_dlpack(shared))
    except (BufferError, RuntimeError, ValueError) as problem:
        raise TypeError(f"DLPack cannot share it: {problem}") from None
    if array.device != CPU:
        stream = module.cuda.get_current_stream(array.device)
        weakref.finalize(array.owner, _give_back, x, stream).atexit = False
    namespace = x.__array_namespace__() if hasattr(x, "__array_namespace__") else None
    dtype = BFLOAT16 if shared.is_changed else array.dtype
    return array._replace(library=_Foreign(inner, namespace, shared.is_changed), dtype=dtype)


def _give_back(lent: Any, stream: Any) -> None:
    """Its library knows nothing of our stream, and may reuse the memory once `lent` is dropped."""
    with suppress(cupy().cuda.runtime.CUDARuntimeError):  # which the stream's next use reports
        if not (stream.ptr and stream.is_capturing()):
            stream.synchronize()


def assign(target: Array, source: Array) -> None:
    """Copies the bytes on a GPU's current stream, and waits if one side is on the host."""
    gpu = source if target.device == CPU else target
    if gpu.device == CPU:
        ctypes.memmove(target.address, source.address, source.nbytes)
    elif source.nbytes:
        runtime, stream = cupy().cuda.runtime, gpu.library.stream_finder()(gpu.device)
        with cupy().cuda.Device(gpu.device):
            kind = runtime.memcpyDefault
            runtime.memcpyAsync(target.address, source.address, source.nbytes, kind, stream)
            if CPU in (target.device, source.device):
                runtime.streamSynchronize(stream)


def clear(array: Array) -> None:
    if array.device == CPU:
        ctypes.memset(array.address, 0, array.nbytes)
    elif array.nbytes:
        with cupy().cuda.Device(array.device):
            stream = array.library.stream_finder()(array.device)
            cupy().cuda.runtime.memsetAsync(array.address, 0, array.nbytes, stream)


def empty(like: Array, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    """From the library of `like`, on its device."""
    with nullcontext() if like.device == CPU else cupy().cuda.Device(like.device):
        return like.library.allocator(shape, dtype, like.device)()[0]


def to_numpy(array: Array) -> np.ndarray:
    """A copy in host memory."""
    assign(NUMPY.view(copy := np.empty(array.shape, array.dtype)), array)
    return copy


def from_numpy(values: np.ndarray, like: Array) -> Any:
    """A copy on the GPU of `like`, from its pool."""
    copy = empty(like, values.shape, values.dtype)
    assign(as_array(copy)._replace(library=like.library), NUMPY.view(values))
    return copy
