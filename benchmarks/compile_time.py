"""Times the way from source to a gradient's PTX, as kernels of several kinds grow."""

import argparse
import multiprocessing
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from isolate import empty_caches
from workloads import KERNELS

import adlir

Launch = tuple[str, tuple[int, ...], tuple[int, ...], tuple[object, ...]]
N = 2**16


def lattices(scale: int) -> Launch:
    """lbm's whole body, once for each of several lattices in the same two arrays."""
    step = (KERNELS / "lbm.cu").read_text().replace('extern "C" __global__', "__device__")
    calls = (
        f"lbm(src + {19 * k} * cells, solid, dst + {19 * k} * cells, omega, nx, ny, nz);"
        for k in range(scale)
    )
    source = f"""{step}
    __global__ void k(const float* src, const unsigned char* solid, float* dst, float omega,
                      int nx, int ny, int nz) {{ int cells = nx * ny * nz; {" ".join(calls)} }}"""
    src, dst = (np.empty(scale * 19 * 64**3, "f4") for _ in range(2))
    return source, (1, 32, 64), (64, 2), (src, np.empty(64**3, "u1"), dst, 1.6, 64, 64, 64)


def repeated(count: int, statement: str, around: str = "{}") -> Callable[[int], Launch]:
    """`K` in the statement is its number."""

    def make(scale: int) -> Launch:
        body = "\n".join(statement.replace("K", str(k)) for k in range(count * scale))
        source = f"""__global__ void k(const float* x, const int* keys, float* y, int n, int m) {{
            __shared__ float tile[256];
            int t = threadIdx.x, i = blockIdx.x * 256 + t;
            float s = x[i], r = 1;
            {around.format(body)}
            y[i] = s * r;
        }}"""
        x = np.empty(N * (count * scale + 1), "f4")
        return source, (N // 256,), (256,), (x, np.empty(N, "i4"), np.empty(N, "f4"), N, 40)

    return make


KINDS = {
    "lbm": lattices,
    "Arithmetic": repeated(100, "s = s * r + K.5f; r = r / (1 + s * s) - s;"),
    "Branches": repeated(40, "if (s > K.5f) s = s * r; else r += s * s;"),
    "Cases of a switch": repeated(
        30, "case K: s = s * s + K.5f; break;", "switch (keys[i]) {{ {} }}"
    ),
    "Loops": repeated(8, "for (int j = 0; j < m; j++) s = sinf(s) * x[j + K] + r;"),
    "Loops that fuse": repeated(8, "for (int j = 0; j < m; j++) r += sinf(s * x[j + K]);"),
    "Barriers": repeated(
        8, "tile[t] = s; __syncthreads(); s *= tile[(t + K) % 256]; __syncthreads();"
    ),
    "Rows": repeated(40, "r += s * x[K * n + i];"),
    "Neighbours": repeated(20, "r += s * x[i + K];"),
    "Gathers": repeated(20, "r += s * x[keys[(i + K) % n]];"),
}


def gradient(launch: Launch) -> None:
    adlir.vjp(adlir.compile(launch[0])["k"]).ptx(*launch[1:])


def measure(kind: str, scale: int) -> tuple[float, float]:
    """Seconds, and the MiB by which the process grew. Imports are over by then."""
    gradient(repeated(1, "s = sinf(s);")(1))
    launch, start = KINDS[kind](scale), time.perf_counter()
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    gradient(launch)
    grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return time.perf_counter() - start, grown / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(KINDS), default=list(KINDS))
    print("| Kernel | Seconds | At ten times the size | Ratio | MiB then |")
    print("| --- |" + " ---: |" * 4)
    context = multiprocessing.get_context("spawn")
    for kind in parser.parse_args().only:
        with empty_caches(), ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
            (small, _), (large, grown) = pool.map(measure, (kind, kind), (1, 10))
        print(
            f"| {kind} | {small:.2f} | {large:.1f} | {large / small:.1f} | {grown:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
