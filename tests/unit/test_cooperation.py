"""Gradients through shuffles, shared memory and forward atomics."""

import numpy as np
import pytest
from support import (
    assert_close,
    assert_matches_differences,
    kernel,
    kernel_of,
    marked_line,
    random,
    refusal,
    wrap,
)

ARRAYS = "const double* x, double* out, int n"


@pytest.mark.parametrize("width", [32, 16])
@pytest.mark.parametrize("mode", ["down", "xor", "up"])
@pytest.mark.fault(16)
def test_sum_of_squares_by_shuffles(device, mode, width):
    f = kernel_of(
        ARRAYS,
        f"""double v = i < n ? x[i] * x[i] : 0;
        for (int d = {width} / 2; d; d /= 2) v += __shfl_{mode}_sync(~0u, v, d, {width});
        if (i % {width} == {width - 1 if mode == "up" else 0}) out[i / {width}] = v;""",
    )
    x, seed = random(107), random(128 // width, seed=1)
    grads = device.gradient(f, 2, 64, {"x": x, "out": 0 * seed, "n": 107}, "x", {"out": seed})
    assert_close(grads["x"], 2 * x * seed.repeat(width)[:107])


@pytest.mark.parametrize("width", [32, 16])
def test_broadcast_gathers_the_seeds_of_its_readers(device, width):
    f = kernel_of(
        ARRAYS,
        f"double v = __shfl_sync(~0u, i < n ? x[i] : 0, 3, {width}); if (i < n) out[i] = v;",
    )
    x, seed = random(53), random(53, seed=1)
    grads = device.gradient(f, 1, 64, {"x": x, "out": 0 * x, "n": 53}, "x", {"out": seed})
    assert_close(grads["x"], np.bincount(np.arange(53) // width * width + 3, seed, 53))


def test_maximum_by_shuffles_credits_the_winner(device):
    f = kernel_of(
        ARRAYS,
        """double v = i < n ? x[i] : -INFINITY;
        for (int d = 16; d; d /= 2) v = fmax(v, __shfl_down_sync(~0u, v, d));
        if (i % 32 == 0) out[i / 32] = v;""",
    )
    x, seed = random(45), random(2, seed=1)
    grads = device.gradient(f, 1, 64, {"x": x, "out": 0 * seed, "n": 45}, "x", {"out": seed})
    assert_close(grads["x"], np.bincount([x[:32].argmax(), 32 + x[32:].argmax()], seed, 45))


@pytest.mark.parametrize(
    ("declaration", "shared_mem", "rounds"),
    [("__shared__ double s[1];", 0, 1), ("extern __shared__ double s[];", 8, 3)],
    ids=["static", "dynamic-reused"],
)
@pytest.mark.fault(17)
def test_broadcast_through_shared_memory(device, declaration, shared_mem, rounds):
    f = kernel_of(
        ARRAYS,
        f"""{declaration}
        for (int k = 0; k < n; ++k) {{
            if (t == 5 + k) s[0] = x[t];
            __syncthreads();
            out[k * 128 + t] = s[0];
            __syncthreads();
        }}""",
    )
    seed = random((rounds, 128), seed=1)
    args = {"x": random(128), "out": 0 * seed, "n": rounds}
    grads = device.gradient(f, 1, 128, args, "x", {"out": seed}, shared_mem)
    assert_close(grads["x"], np.bincount(5 + np.arange(rounds), seed.sum(1), 128))


@pytest.mark.parametrize(
    ("store", "copies"),
    [
        ("if (t == 0) out[blockIdx.x] = s[0];", 1),
        ("out[i] = s[0];", 64),
        ("out[i / 64] = s[0];", 1),
    ],
    ids=["one-writer", "own-copies", "all-write-one-element"],
)
@pytest.mark.fault(18)
def test_dot_product_of_a_block(device, store, copies):
    f = kernel_of(
        "const double* a, const double* b, double* out",
        f"""__shared__ double s[64];
        s[t] = t < 16 ? a[blockIdx.x * 16 + t] * b[blockIdx.x * 16 + t] : 0;
        __syncthreads();
        for (int d = 32; d; d /= 2) {{
            if (t < d) s[t] += s[t + d];
            __syncthreads();
        }}
        {store}""",
    )
    a, b, seed = random((3, 16)), random((3, 16), seed=1), random((3, copies), seed=2)
    grads = device.gradient(f, 3, 64, {"a": a, "b": b, "out": 0 * seed}, ("a", "b"), {"out": seed})
    assert_close(grads["a"], b * seed.sum(1, keepdims=True))
    assert_close(grads["b"], a * seed.sum(1, keepdims=True))


@pytest.mark.parametrize("guard", ["if (i < n)", "if (i >= n) return;"])
@pytest.mark.fault(19)
def test_stencil_with_guarded_loads_and_an_unguarded_barrier(device, guard):
    f = kernel_of(
        ARRAYS,
        f"""__shared__ double s[34];
        s[t + 1] = i < n ? x[i] : 0;
        if (t == 0) s[0] = i > 0 ? x[i - 1] : 0;
        if (t == 31) s[33] = i + 1 < n ? x[i + 1] : 0;
        __syncthreads();
        {guard} out[i] = s[t] * s[t + 2] - sin(s[t + 1]);""",
    )
    args = {"x": random(75), "out": np.zeros(75), "n": 75}
    assert_matches_differences(device, f, 3, 32, args, ["x"], {"out": random(75, seed=1)})


@pytest.mark.parametrize(
    ("declaration", "shared_mem"),
    [("__shared__ double s[5120];", 0), ("extern __shared__ double s[];", 40 * 1024)],
    ids=["static", "dynamic"],
)
@pytest.mark.fault(20)
def test_shadow_of_shared_memory_may_pass_48_kib(device, declaration, shared_mem):
    f = kernel_of(
        ARRAYS,
        f"""{declaration}
        for (int k = t; k < n; k += blockDim.x) s[k] = x[k] * x[k];
        __syncthreads();
        for (int k = t; k < n; k += blockDim.x) out[k] = s[n - 1 - k];""",
    )
    x, seed = random(5120), random(5120, seed=1)
    args = {"x": x, "out": 0 * x, "n": 5120}
    grads = device.gradient(f, 1, 128, args, "x", {"out": seed}, shared_mem)
    assert_close(grads["x"], 2 * x * seed[::-1])


@pytest.mark.parametrize(("real", "dtype"), [("float", np.float32), ("double", np.float64)])
@pytest.mark.fault(21)
def test_atomic_scatter_becomes_a_gather(device, real, dtype):
    f = kernel_of(f"const {real}* x, const int* to, {real}* out", "atomicAdd(out + to[i], x[i]);")
    to = np.random.default_rng(0).integers(0, 5, 128, np.int32)
    seed = random(5, dtype=dtype)
    args = {"x": random(128, dtype=dtype), "to": to, "out": 0 * seed}
    grads = device.gradient(f, 2, 64, args, ("x", "out"), {"out": seed})
    assert_close(grads["x"], seed[to])
    assert_close(grads["out"], seed)


def test_compare_and_swap_loop_runs_and_its_gradient_is_refused(device):
    source = wrap(
        "const float* x, float* out",
        "int seen = 0, assumed; do { assumed = seen; float old = __int_as_float(assumed); "
        "seen = atomicCAS((int*)out, assumed, __float_as_int(fmaxf(old, x[i]))); "
        "} while (seen != assumed); // here",
    )
    args = {"x": random(8, dtype=np.float32), "out": np.zeros(1, np.float32)}
    assert_close(device.forward(kernel(source), 1, 8, args)["out"], max(args["x"]))
    with refusal("cannot differentiate", f"<source>:{marked_line(source)}"):
        device.gradient(kernel(source), 1, 8, args, "x", {"out": np.ones(1, np.float32)})


def test_slot_from_an_atomic_counter_is_taken_once(device):
    """The order of the slots is not fixed, so each thread must get the seed of exactly one."""
    f = kernel_of(
        "const double* x, double* out, int* count",
        "if (x[i] > 0) out[atomicAdd(count, 1)] = x[i] * x[i];",
    )
    x, seed = random(64), random(64, seed=1)
    args = {"x": x, "out": 0 * x, "count": np.zeros(1, np.int32)}
    dx = device.gradient(f, 2, 32, args, "x", {"out": seed})["x"]
    assert_close(np.sort((dx / (2 * x))[x > 0]), np.sort(seed[: np.sum(x > 0)]))
    assert_close(dx[x <= 0], 0)
