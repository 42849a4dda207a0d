"""Calls each kind of gradient 10,000 times, and says how far the memory in use has grown."""

import argparse
import gc
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import adlir

SOURCE = """
__global__ void decay(const double* x, double rate, double* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    double v = x[i];
    while (v > 0.1) v *= rate * cos(v);
    y[i] = v * x[(i + 1) % n];
}
double twice(const double* x, double rate, int n) {
    double *y, *z, first;
    cudaMalloc(&y, 8 * n), cudaMalloc(&z, 8 * n);
    decay<<<n / 64 + 1, 64>>>(x, rate, y, n);
    decay<<<n / 64 + 1, 64>>>(y, rate, z, n);
    cudaMemcpy(&first, z, 8, cudaMemcpyDeviceToHost);
    cudaFree(y), cudaFree(z);
    return first;
}
"""
SIZES = 2000


def jobs(xp: Any) -> dict[str, Callable[[int], object]]:
    """Each gets the number of its call."""
    module = adlir.compile(SOURCE)
    back, grad = adlir.vjp(module["decay"], disable="fuse-sweeps"), adlir.grad(module["twice"])
    x, y = xp.asarray(np.linspace(0, 1, 100 + SIZES)), xp.empty(100 + SIZES)

    def kernel(n: int, call: int) -> object:
        return back(n // 64 + 1, 64, (x[:n], 0.5 + 1e-6 * call, y[:n], n), seeds={"y": x[:n]})

    return {
        "A kernel with a tape": lambda call: kernel(200, call),
        "The same, with another size in each call": lambda call: kernel(100 + call % SIZES, call),
        "A host function": lambda call: grad(x[:200], 0.5 + 1e-6 * call, 200),
    }


def in_use(xp: Any) -> np.ndarray:
    """KiB of the process's resident memory, and of the device's."""
    gc.collect()
    host = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    free, total = (0, 0) if xp is np else xp.cuda.Device().mem_info
    return np.array([host, total - free]) // 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true")
    try:
        xp = np if parser.parse_args().cpu else __import__("cupy")
    except ImportError:
        parser.error("CuPy is not installed: use --cpu")
    print("| Gradient | Host, KiB | Device, KiB |\n| --- | ---: | ---: |")
    for name, job in jobs(xp).items():
        for call in range(SIZES):
            job(call)
        before = in_use(xp)
        for call in range(SIZES, SIZES + 10_000):
            job(call)
        print("| {} | {} | {} |".format(name, *(in_use(xp) - before)), flush=True)


if __name__ == "__main__":
    main()
