"""Buffers of more than 2^31 elements. Inputs repeat with a period, and so must the gradient."""

import numpy as np
import pytest
from support import assert_close, has_gpu, kernel, random

import adlir

PERIOD = 1000
N = (2**31 // PERIOD + 5000) * PERIOD
INDEX = "size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;"
X, SEED = random(PERIOD, 1, 2, np.float32), random(PERIOD, 1, 2, np.float32, seed=1)
CASES = {
    "map": (-(-N // 256), f"{INDEX} if (i < n) y[i] = x[i] * x[i];", 2 * X * SEED),
    "stride": (
        4096,
        f"{INDEX} for (; i < n; i += (size_t)gridDim.x * blockDim.x) y[i] = x[i] * x[i];",
        2 * X * SEED,
    ),
    "ring": (
        -(-N // 256),
        f"{INDEX} if (i < n) y[i] = x[i] * x[i + 1 < n ? i + 1 : 0];",
        SEED * np.roll(X, -1) + np.roll(SEED * X, 1),
    ),
    "unsigned": (
        -(-N // 256),
        "unsigned i = blockIdx.x * 256 + threadIdx.x; if (i < n) y[i] = x[i] * x[i ^ 1];",
        (SEED + SEED[np.arange(PERIOD) ^ 1]) * X[np.arange(PERIOD) ^ 1],
    ),
    "rows": (
        N // PERIOD,
        "size_t row = blockIdx.x * 1000ull;"
        "for (int c = threadIdx.x; c < 1000; c += 256) y[row + c] = x[row + c] * x[row + 999 - c];",
        (SEED + SEED[::-1]) * X[::-1],
    ),
}


@pytest.mark.thorough
@pytest.mark.skipif(not has_gpu(), reason="no GPU")
def test_more_than_two_to_the_31_elements():
    import cupy as cp

    if cp.cuda.Device().mem_info[0] < 22 * N:
        pytest.skip("needs 48 GB on the GPU")
    x, seed = (cp.tile(cp.asarray(period), N // PERIOD) for period in (X, SEED))
    y = cp.empty_like(x)
    for grid, body, wanted in CASES.values():
        f = kernel(f"__global__ void k(const float* x, float* y, size_t n) {{ {body} }}")
        rows = adlir.vjp(f)(grid, 256, (x, y, N), seeds={"y": seed})["x"].reshape(-1, PERIOD)
        assert_close(rows.min(0).get(), wanted)
        assert_close(rows.max(0).get(), wanted)
        del rows
    del x, y, seed
    cp.get_default_memory_pool().free_all_blocks()
