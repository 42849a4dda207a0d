"""Lets compiled XLA programs call Python with their own buffers, on their own stream."""

from __future__ import annotations

import atexit
import base64
import ctypes
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from adlir import cache as disk
from adlir.backends import native, zig
from adlir.backends.optimize import host_processor
from adlir.errors import AdlirError
from adlir.runtime.arrays import CPU, cupy
from adlir.runtime.dtypes import DType

TARGET = "adlir"
_MESSAGE = 4096
_WORD = ctypes.c_void_p
_Callback = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_uint64, ctypes.POINTER(_WORD), ctypes.c_int32, _WORD, _WORD
)

Buffer = tuple[tuple[int, ...], DType]


class _Site(NamedTuple):
    run: Callable[[list[Any]], None]
    buffers: Sequence[Buffer]


_SITES: dict[int, _Site] = {}


def register(key: Any, run: Callable[[list[Any]], None], buffers: Sequence[Buffer]) -> np.uint64:
    """Gives the attribute `site` of a call of `TARGET`. `run` gets an array for each buffer."""
    _install()
    number = int(disk.digest(repr(key))[:15], 16)
    _SITES[number] = _Site(run, buffers)
    return np.uint64(number)


class _Stream(NamedTuple):
    handle: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


def _view(address: int, buffer: Buffer, device: int) -> Any:
    shape, dtype = buffer
    nbytes = prod(shape) * dtype.itemsize
    if not nbytes:
        return (np if device == CPU else cupy()).empty(shape, dtype)
    if device == CPU:
        return np.ndarray(shape, dtype, memoryview((ctypes.c_char * nbytes).from_address(address)))
    cuda = cupy().cuda
    memory = cuda.MemoryPointer(cuda.UnownedMemory(address, nbytes, None, device), 0)
    return cupy().ndarray(shape, dtype, memory)


@_Callback
def _serve(number: int, addresses: Any, device: int, stream: int | None, message: int) -> int:
    try:
        if (site := _SITES.get(number)) is None:
            raise AdlirError("this program was lowered in another process")
        with ExitStack() as held:
            if device != CPU:
                held.enter_context(cupy().cuda.Device(device))
                held.enter_context(cupy().cuda.Stream.from_external(_Stream(stream or 0)))
            site.run([_view(addresses[k], b, device) for k, b in enumerate(site.buffers)])
    except BaseException as problem:
        text = f"{type(problem).__name__}: {problem}".encode(errors="replace")[: _MESSAGE - 1]
        text = text.decode(errors="ignore").encode() + b"\0"
        ctypes.memmove(message, text, len(text))
        return 1
    return 0


@cache
def _install() -> native.Library:
    source, headers = Path(__file__).with_suffix(".c"), Path(jax.ffi.include_dir())

    def build() -> str:
        paths = [f"-I{headers}", f"-I{zig.home() / 'lib/include'}"]
        return base64.b64encode(native.compile_c([source], paths)).decode()

    key = ["xla", disk.file_digest(str(headers / "xla/ffi/api/c_api.h")), host_processor()]
    library = native.Library(base64.b64decode(disk.remembered(key, build)))
    callback = _WORD.from_address(library.variable("adlir_callback"))
    calls = ctypes.c_int64.from_address(library.variable("adlir_calls"))
    callback.value = ctypes.cast(_serve, _WORD).value
    for symbol, platform in (("adlir_on_cpu", "cpu"), ("adlir_on_cuda", "CUDA")):
        handler = ctypes.CFUNCTYPE(None)(library.address(symbol))
        jax.ffi.register_ffi_target(TARGET, jax.ffi.pycapsule(handler), platform)

    @atexit.register
    def close() -> None:
        """XLA's threads may go on with a program that nobody waits for."""
        callback.value = None
        while calls.value:
            time.sleep(0.001)

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(library))  # they may call it to the very end
    return library
