"""The arrays of NumPy, CuPy, PyTorch and other DLPack libraries, seen alike."""

from __future__ import annotations

import ctypes
import sys
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from adlir.errors import AdlirError

CPU = -1
_DLPACK_CPU, _DLPACK_GPUS = 1, (2, 13)


class Library:
    """How to make arrays of one kind. This one is NumPy."""

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any], device: int) -> Array:
        # Kernels may read 16 bytes at a time, and NumPy's allocator aligns to at least that.
        return self.view(np.empty(shape, dtype))

    def view(self, x: Any) -> Array:
        flags = x.flags
        address = x.__array_interface__["data"][0]
        return Array(
            x, self, address, x.nbytes, x.shape, x.dtype, CPU, flags.c_contiguous, flags.writeable
        )

    def export(self, array: Array) -> Any:
        return array.owner

    def stream(self, device: int) -> Any:
        """The caller's current stream, as CuPy knows it."""
        return cupy().cuda.get_current_stream(device)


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


def cupy() -> Any:
    try:
        import cupy
    except ImportError as problem:
        hint = "install adlir's 'cuda' extra"
        raise AdlirError(f"arrays on a GPU need CuPy: {problem}", hint=hint) from None
    return cupy


class _CuPy(Library):
    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any], device: int) -> Array:
        return self.view(cupy().empty(shape, dtype))

    def view(self, x: Any) -> Array:
        data = x.data
        return Array(
            x,
            self,
            data.ptr,
            x.nbytes,
            x.shape,
            x.dtype,
            data.device_id,
            x.flags.c_contiguous,
            True,
        )


class _Torch(Library):
    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any], device: int) -> Array:
        if dtype.names:
            return (NUMPY if device == CPU else CUPY).empty(shape, dtype, device)
        torch, where = sys.modules["torch"], "cpu" if device == CPU else f"cuda:{device}"
        return self.view(torch.empty(shape, dtype=getattr(torch, dtype.name), device=where))

    def view(self, x: Any) -> Array:
        if x.device.type not in ("cpu", "cuda") or str(x.layout) != "torch.strided":
            raise TypeError("it is not a dense tensor on the CPU or a CUDA device")
        name = str(x.dtype).removeprefix("torch.")
        dtype = np.dtype("uint16" if name == "bfloat16" else name)
        is_plain = x.is_contiguous() and not x.is_neg() and not x.is_conj()
        device = x.device.index if x.is_cuda else CPU
        return Array(x, self, x.data_ptr(), x.nbytes, tuple(x.shape), dtype, device, is_plain, True)

    def stream(self, device: int) -> Any:
        handle = sys.modules["torch"].cuda.current_stream(device).cuda_stream
        return cupy().cuda.Stream.from_external(
            SimpleNamespace(__cuda_stream__=lambda: (0, handle))
        )


class _Foreign(Library):
    """Works on NumPy's or CuPy's view, and hands results back through DLPack."""

    def __init__(self, inner: Library, namespace: Any) -> None:
        self.inner = inner
        self.namespace = namespace

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any], device: int) -> Array:
        return self.inner.empty(shape, dtype, device)._replace(library=self)

    def export(self, array: Array) -> Any:
        is_portable = self.namespace and not array.dtype.names
        return self.namespace.from_dlpack(array.owner) if is_portable else array.owner


NUMPY, CUPY, TORCH = Library(), _CuPy(), _Torch()


def as_array(x: Any) -> Array:
    """Raises TypeError, with a reason, for what is no array that we can use."""
    if isinstance(x, np.ndarray):
        return NUMPY.view(x)
    if (module := sys.modules.get("cupy")) and isinstance(x, module.ndarray):
        return CUPY.view(x)
    if (module := sys.modules.get("torch")) and isinstance(x, module.Tensor):
        return TORCH.view(x)
    if not hasattr(x, "__dlpack_device__"):
        raise TypeError(f"it is of type {type(x).__name__}")
    try:
        kind = int(x.__dlpack_device__()[0])
        if kind not in (_DLPACK_CPU, *_DLPACK_GPUS):
            raise TypeError("it is on a device that is neither the CPU nor a CUDA GPU")
        inner, module = (NUMPY, np) if kind == _DLPACK_CPU else (CUPY, cupy())
        array = inner.view(module.from_dlpack(x))
    except (BufferError, RuntimeError, ValueError) as problem:
        raise TypeError(f"DLPack cannot share it: {problem}") from None
    namespace = x.__array_namespace__() if hasattr(x, "__array_namespace__") else None
    return array._replace(library=_Foreign(inner, namespace))


def to_numpy(array: Array) -> np.ndarray:
    """A copy in host memory."""
    copy = np.empty(array.shape, array.dtype)
    if array.device == CPU:
        ctypes.memmove(copy.ctypes.data, array.address, array.nbytes)
    elif array.nbytes:
        runtime = cupy().cuda.runtime
        with cupy().cuda.Device(array.device):
            array.library.stream(array.device).synchronize()
            runtime.memcpy(
                copy.ctypes.data, array.address, array.nbytes, runtime.memcpyDeviceToHost
            )
    return copy


def from_numpy(values: np.ndarray, like: Array) -> Array:
    """A copy of the same kind as `like`, on the same device."""
    if like.device == CPU:
        copy = like.library.empty(values.shape, values.dtype, CPU)
        ctypes.memmove(copy.address, values.ctypes.data, copy.nbytes)
        return copy
    runtime = cupy().cuda.runtime
    with cupy().cuda.Device(like.device):
        copy, stream = (
            like.library.empty(values.shape, values.dtype, like.device),
            like.library.stream(like.device),
        )
        if copy.nbytes:
            runtime.memcpyAsync(
                copy.address,
                values.ctypes.data,
                copy.nbytes,
                runtime.memcpyHostToDevice,
                stream.ptr,
            )
            stream.synchronize()
    return copy
