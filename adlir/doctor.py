"""`adlir doctor`: what this machine has, and what to install for the rest."""

from __future__ import annotations

import ctypes
import os
import platform
from collections.abc import Callable
from importlib import import_module, metadata
from typing import NamedTuple

import numpy as np

from adlir import __version__, cache
from adlir.errors import AdlirError
from adlir.gradient import vjp
from adlir.module import compile
from adlir.runtime.arrays import as_array, cupy, from_numpy, to_numpy

_KERNEL = "__global__ void k(const float* x, float* y) { y[threadIdx.x] = sinf(x[threadIdx.x]); }"
_EXTRA = 'in a clone of adlir, run: pip install ".[{}]"'
_DRIVER = "a GPU needs NVIDIA's driver, of version 580 or later for CUDA 13"


class Finding(NamedTuple):
    name: str
    text: str
    remedy: str = ""
    is_fine: bool = True


def _find(name: str, look: Callable[[], str], remedy: str) -> Finding:
    try:
        return Finding(name, look())
    except Exception as problem:  # whatever a broken library raises
        cause = problem.cause if isinstance(problem, AdlirError) else str(problem).strip()
        return Finding(name, (cause.splitlines() or [type(problem).__name__])[0], remedy, False)


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        raise AdlirError("not installed") from None


def _ask_driver(function: str, *arguments: object) -> None:
    try:
        status = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")[function](
            *arguments
        )
    except OSError:
        raise AdlirError("not found") from None
    if status:
        raise AdlirError("none found" if status == 100 else f"{function} gives error {status}")


def _driver() -> str:
    _ask_driver("cuDriverGetVersion", ctypes.byref(version := ctypes.c_int()))
    return f"for CUDA {version.value // 1000}.{version.value % 1000 // 10}"


def _gpus() -> str:
    _ask_driver("cuInit", 0)
    _ask_driver("cuDeviceGetCount", ctypes.byref(count := ctypes.c_int()))
    found, name, digits = [], ctypes.create_string_buffer(256), (ctypes.c_int(), ctypes.c_int())
    for device in range(count.value):
        _ask_driver("cuDeviceGetName", name, len(name), device)
        _ask_driver("cuDeviceComputeCapability", *map(ctypes.byref, digits), device)
        found.append(f"{name.value.decode()} (sm_{digits[0].value}{digits[1].value})")
    return ", ".join(found)


def _libdevice() -> str:
    from adlir.backends.ptx import find_libdevice  # which loads LLVM

    if (path := find_libdevice()) is None:
        raise AdlirError("not found")
    return str(path)


def _cache() -> str:
    cache.put("doctor", True)
    if not cache.get("doctor"):
        raise AdlirError(f"{cache.directory()} cannot be written, so every start compiles")
    return str(cache.directory())


def _gradient(on_gpu: bool) -> str:
    x = np.linspace(0, 1, 32, dtype=np.float32)
    arrays = [x, np.zeros_like(x), np.ones_like(x)]
    if on_gpu:
        arrays = [from_numpy(array, as_array(cupy().empty(1))) for array in arrays]
    found = vjp(compile(_KERNEL)["k"])(1, 32, arrays[:2], seeds={"y": arrays[2]})["x"]
    if not np.allclose(to_numpy(as_array(found)), np.cos(x), atol=1e-5):
        raise AdlirError("the gradient of a sine is wrong")
    return "a gradient was compiled, and is right"


def examine() -> tuple[str, bool]:
    """The report, and whether adlir works on the CPU and on any GPU that is there."""
    versions = ", ".join(
        f"{name} {_find(name, lambda: _version(name), '').text}"
        for name in ("xdsl", "llvmlite", "ziglang", "numpy")
    )
    cuda = _EXTRA.format("cuda")
    driver, gpus = _find("driver", _driver, _DRIVER), _find("GPU", _gpus, "")
    if driver.text.startswith("for CUDA 12"):
        cuda = "run: pip install cupy-cuda12x nvidia-nvvm"
    findings = [
        Finding("adlir", f"{__version__} on Python {platform.python_version()}; {versions}"),
        _find("cache", _cache, "set ADLIR_CACHE_DIR to a folder of your own"),
        driver,
        gpus,
        _find("CuPy", lambda: str(import_module("cupy").__version__), cuda),
        _find("libdevice", _libdevice, cuda),
        _find("PyTorch", lambda: _version("torch"), f"for adlir.torch, {_EXTRA.format('torch')}"),
        _find("JAX", lambda: _version("jax"), f"for adlir.jax, {_EXTRA.format('jax')}"),
    ]
    trials = [_find("on the CPU", lambda: _gradient(False), "install adlir again")]
    if gpus.is_fine:
        trials.append(_find("on the GPU", lambda: _gradient(True), cuda))
    lines = [
        f"{name:<11} {text}" + f"\n{'':<11} -> {remedy}" * bool(remedy)
        for name, text, remedy, _ in (*findings, *trials)
    ]
    return "\n".join(lines), all(trial.is_fine for trial in trials)
