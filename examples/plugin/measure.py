"""Checks the gradient of gather.cu with and without skip-zeros, and times both."""

import statistics
import time
from pathlib import Path

import numpy as np

import adlir

try:
    import cupy as xp

    wait, n = xp.cuda.Device().synchronize, 2**26
except Exception:  # no CuPy, or no GPU
    xp, wait, n = np, int, 2**18

gather = adlir.load(Path(__file__).with_name("gather.cu"))["gather"]
random = xp.random.default_rng(0)
table, out, seed = (random.random(size, np.float32) for size in (n // 4, n, n))
keys = random.integers(0, len(table), n, np.int32)

for closed in (0.0, 0.5, 0.9):
    gates = random.random(n, np.float32) - np.float32(closed)
    wanted = xp.bincount(keys, seed * xp.maximum(gates, 0), len(table))
    medians = []
    for after in (None, {"round-derivatives": "skip-zeros"}):
        back, times = adlir.vjp(gather, "table", "out", after=after), []
        for _ in range(12):
            wait()
            start = time.perf_counter()
            grads = back(n // 256, 256, (table, keys, gates, out, n), seeds={"out": seed})
            wait()
            times.append(1e3 * (time.perf_counter() - start))
        assert xp.allclose(grads["table"], wanted, atol=1e-5)
        medians.append(statistics.median(times))
    print(f"{closed:.0%} zeros: {medians[0]:.2f} ms, and {medians[1]:.2f} ms with skip-zeros")
