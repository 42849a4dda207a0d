"""Arrays of other libraries come back as the same kind, from the caller's stream."""

from functools import partial

import numpy as np
import pytest
from support import SQUARE, assert_close, has_gpu, kernel, kernel_of, random, refusal

import adlir

needs_gpu = pytest.mark.skipif(not has_gpu(), reason="no GPU")
X, SEED = random(40), random(40, seed=1)


def square_gradient(convert):
    x, out, seed = map(convert, (X, 0 * X, SEED))
    return adlir.vjp(kernel(SQUARE))(2, 32, (x, out, 40), seeds={"out": seed})["x"]


class Capsule:
    """An array that offers nothing but DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_plain_dlpack_arrays(device):
    dx = square_gradient(lambda array: Capsule(device.put({"x": array})["x"]))
    assert_close(device.get({"x": dx})["x"], 2 * X * SEED)


def test_pytorch_tensors(device):
    torch = pytest.importorskip("torch")
    where = "cuda" if device.name == "gpu" else "cpu"
    dx = square_gradient(lambda array: torch.tensor(array, device=where, requires_grad=True))
    assert (type(dx), dx.device.type, dx.dtype) == (torch.Tensor, where, torch.float64)
    assert_close(dx.cpu().numpy(), 2 * X * SEED)
    with refusal("'x' is not contiguous"):
        kernel(SQUARE)(1, 32, (dx[::2], dx.clone(), 20))


def test_warm_calls_with_pytorch_tensors(device):
    torch = pytest.importorskip("torch")
    where = "cuda" if device.name == "gpu" else "cpu"
    back = adlir.vjp(kernel(SQUARE))
    x, out, seed = (torch.tensor(a.reshape(5, 8), device=where) for a in (X, 0 * X, SEED))
    for other in (out, out, device.put({"out": np.zeros((5, 8))})["out"]):
        for factor in (1, 2):
            dx = back(2, 32, (factor * x, other, 40), seeds={"out": seed})["x"]
            assert (dx.shape, dx.stride()) == ((5, 8), (8, 1))
            assert_close(dx.cpu().numpy().ravel(), 2 * factor * X * SEED)
    for wrong in (x.reshape(8, 5).T, torch._neg_view(x)):
        with refusal("'x' is not contiguous"):
            back(2, 32, (wrong, out, 40), seeds={"out": seed})


def test_jax_arrays(device, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    try:
        where = jax.devices(device.name)[0]
    except RuntimeError:
        pytest.skip("JAX has no such device")
    back = adlir.vjp(kernel(SQUARE.replace("double", "float")))
    x, out, seed = (jax.device_put(np.float32(a), where) for a in (X, 0 * X, SEED))
    dx = back(2, 32, (x, out, 40), seeds={"out": seed})["x"]
    assert isinstance(dx, jax.Array)
    assert dx.devices() == {where}
    assert_close(dx, 2 * X * SEED)


@needs_gpu
def test_a_foreign_array_on_a_gpu_is_not_reused_while_a_kernel_reads_it():
    """Its owner works on another stream, and overwrites it as soon as the call is over."""
    cupy = pytest.importorskip("cupy")
    body = "for (int k = 0; k < n; k++) out[i] = sin(out[i]) * 0 + x[k % 64];"
    f, theirs = (
        kernel_of("const volatile double* x, double* out, int n", body),
        cupy.cuda.Stream(True),
    )
    for value in (1, 2, 3):
        x, out = cupy.full(64, value, float), cupy.zeros(32)
        f(1, 32, (Capsule(x), out, 100_000))
        with theirs:
            x.fill(-1)
        assert out.tolist() == [value] * 32


@needs_gpu
@pytest.mark.parametrize("name", ["cupy", "torch"])
def test_work_is_ordered_on_the_current_stream(name):
    """On any other stream, the gradient would read `x` before the slow product has filled it."""
    library = pytest.importorskip(name)
    if name == "cupy":
        scope, where = library.cuda.Stream(non_blocking=True), {}
    else:
        scope, where = library.cuda.stream(library.cuda.Stream()), {"device": "cuda"}
    f = kernel_of("const double* x, double* out", "out[i] = x[i] * x[i];")
    back = adlir.vjp(f)
    with scope:
        x, out, seed = (library.ones(64, dtype=library.float64, **where) for _ in range(3))
        for value in (1, 2, 3):  # The first round compiles.
            slow = library.ones(2**26, dtype=library.float64, **where)
            for _ in range(50):
                slow *= slow
            x[:] = value * slow[:64]
            dx = back(2, 32, (x, out), seeds={"out": seed})["x"]
            f(2, 32, (x, out))
            assert (dx.tolist(), out.tolist()) == ([2 * value] * 64, [value**2] * 64)


@needs_gpu
def test_arrays_on_two_devices_are_refused():
    x = pytest.importorskip("cupy").asarray(X)
    with refusal("'out' is on the CPU", "<source>:1"):
        kernel(SQUARE)(2, 32, (x, 0 * X, 40))
    with refusal("the seed of 'out' is on the CPU", "<source>:1"):
        adlir.vjp(kernel(SQUARE))(2, 32, (x, 0 * x, 40), seeds={"out": SEED})


@pytest.mark.parametrize("name", ["torch", "dlpack"])
def test_products_in_other_libraries(device, name):
    """A scalar's gradient serves as its tangent, wherever that lies."""
    if name == "torch":
        torch = pytest.importorskip("torch")
        put = partial(torch.tensor, device="cuda" if device.name == "gpu" else "cpu")
    else:
        put = lambda array: Capsule(device.put({"x": array})["x"])  # noqa: E731
    f = kernel_of("const double* x, double c, double* y", "y[i] = c * x[i] * x[i];")
    args, dx, dc = (put(X), 2.0, put(0 * X)), random((3, 40), seed=2), random(3, seed=3)
    tangents, seeds = {"x": put(dx), "c": put(dc)}, {"y": put(SEED)}
    many = adlir.jvp(f, directions=3)(1, 40, args, tangents=tangents)["y"]
    assert_close(many.tolist(), 4 * X * dx + np.outer(dc, X * X))
    tangents = {"x": put(dx[0]), "c": put(dc[0, ...])}
    one = adlir.hvp(f)(1, 40, args, seeds=seeds, tangents=tangents)
    assert_close(one["x"].tolist(), SEED * (4 * dx[0] + 2 * dc[0] * X))
    assert_close(one["c"].tolist(), SEED @ (2 * X * dx[0]))


def test_pytorch_makes_products_deterministic(device):
    torch = pytest.importorskip("torch")
    put = partial(torch.tensor, device="cuda" if device.name == "gpu" else "cpu")
    f = kernel_of("const float* x, float* y", "atomicAdd(&y[i % 7], x[i % 999] * x[i % 13]);")
    x, dx = (put(random(999, 0.5, 1, np.float32, seed)) for seed in (0, 1))
    args, push, curve = (x, x[:7].clone()), adlir.jvp(f, "x"), adlir.hvp(f, "x")
    loose = push(64, 128, args, tangents={"x": dx})["y"]
    torch.use_deterministic_algorithms(True)
    try:
        assert "fix-order" in push.explain(64, 128, args)
        firsts = [push(64, 128, args, tangents={"x": dx})["y"] for _ in range(5)]
        seconds = [curve(64, 128, args, seeds={"y": loose}, tangents={"x": dx}) for _ in range(5)]
    finally:
        torch.use_deterministic_algorithms(False)
    assert all(torch.equal(found, firsts[0]) for found in firsts)
    assert all(torch.equal(found["x"], seconds[0]["x"]) for found in seconds)
    assert_close(firsts[0].tolist(), loose.tolist(), 1e-4)
