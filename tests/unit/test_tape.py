"""Loops of any length need no setting, and save only what they must."""

import gc
import tracemalloc

import numpy as np
import pytest
from support import assert_close, kernel_of, random

import adlir


@pytest.fixture(autouse=True, params=[True, False], ids=["fused", "taped"])
def is_fused(request, monkeypatch):
    if not request.param:
        monkeypatch.setenv("ADLIR_DISABLE", "fuse-sweeps")
    return request.param


@pytest.mark.fault(12)
def test_long_fixed_point_loop_in_many_threads(device):
    f = kernel_of(
        "const double* x, double* out, int steps",
        "double y = 0; for (int k = 0; k < steps; ++k) y = cos(x[i] * y); out[i] = y;",
    )
    n = 2**20 if device.name == "gpu" else 2**11
    x, y, slope = random(n), 0, 0
    for _ in range(100):
        y, slope = np.cos(x * y), -np.sin(x * y) * (y + x * slope)
    args = {"x": x, "out": 0 * x, "steps": 100}
    assert_close(device.gradient(f, n // 256, 256, args, "x", {"out": np.ones(n)})["x"], slope)


def test_few_threads_stride_over_many_pairs(device):
    f = kernel_of(
        "const double* a, const double* b, double* out, int n",
        """for (int p = i; p < n * n; p += blockDim.x * gridDim.x) {
            double d = a[p / n] - b[p % n];
            out[p] = sqrt(d * d + 1);
        }""",
    )
    a, b, seed = random(500), random(500, seed=1), random((500, 500), seed=2)
    args = {"a": a, "b": b, "out": 0 * seed, "n": 500}
    grads = device.gradient(f, 1, 10, args, ("a", "b"), {"out": seed})
    terms = seed * (a[:, None] - b) / np.hypot(a[:, None] - b, 1)
    assert_close(grads["a"], terms.sum(1))
    assert_close(grads["b"], -terms.sum(0))


def decay():
    f = kernel_of(
        "const double* x, double* out", "double p = 1; while (p >= 0.1) p *= x[i]; out[i] = p;"
    )
    trips = np.array([2, 3, 10, 77, 500, 1025, 3000, 5000])
    return f, 0.1 ** (1 / (trips - 0.5)), trips


def test_trip_counts_that_depend_on_the_data(device):
    f, x, trips = decay()
    grads = device.gradient(f, 2, 4, {"x": x, "out": 0 * x}, "x", {"out": np.ones(8)})
    assert_close(grads["x"], trips * x ** (trips - 1))


@pytest.mark.fault(13)
def test_repeated_calls_keep_no_memory(device):
    def used():
        gc.collect()
        if device.name == "cpu":
            return tracemalloc.get_traced_memory()[0]
        return pytest.importorskip("cupy").get_default_memory_pool().used_bytes()

    f, x, trips = decay()
    back = adlir.vjp(f, "x", "out")
    x, out, seed = device.put({"x": x, "out": 0 * x, "seed": np.ones(8)}).values()
    back(2, 4, (x, out), seeds={"out": seed})
    tracemalloc.start()
    try:
        before = used()
        for _ in range(1000 if device.name == "gpu" else 200):
            grads = back(2, 4, (x, out), seeds={"out": seed})
        assert used() - before < 2**16
    finally:
        tracemalloc.stop()
    assert_close(device.get(grads)["x"], trips * device.get({"x": x})["x"] ** (trips - 1))


def test_a_tape_grows_when_a_later_call_runs_longer(device):
    f, _, _ = decay()
    back = adlir.vjp(f, "x", "out")
    for trips in (2, 5000, 3, 20_000):
        x = np.full(8, 0.1 ** (1 / (trips - 0.5)))
        given, out, seed = device.put({"x": x, "out": 0 * x, "seed": np.ones(8)}).values()
        grads = device.get(back(2, 4, (given, out), seeds={"out": seed}))
        assert_close(grads["x"], trips * x ** (trips - 1))


@pytest.mark.parametrize("n", [500, 100_000])
@pytest.mark.parametrize("is_linear", [True, False], ids=["sum", "nonlinear"])
@pytest.mark.fault(14)
def test_long_inner_loop(device, is_fused, is_linear, n):
    f = kernel_of(
        "const double* x, double* out, int n",
        f"""double y = 1;
        for (int a = 0; a < 2; ++a)
            for (int b = 0; b < n; ++b) y {"+=" if is_linear else "*="} x[i];
        out[i] = y;""",
    )
    x = 1 + random(4) / n
    args = {"x": x, "out": 0 * x, "n": n}
    grads = device.gradient(f, 1, 4, args, "x", {"out": np.ones(4)})
    assert_close(grads["x"], 2 * n * (1 if is_linear else x ** (2 * n - 1)), 1e-9)
    explanation = adlir.vjp(f, "x", "out").explain(1, 4, tuple(args.values()))
    assert is_fused or ("on tape" in explanation) != is_linear
    assert not (is_linear and "on tape" in explanation)
