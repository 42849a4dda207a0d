"""The calls of `jvp` and `hvp`, against closed forms."""

import numpy as np
import pytest
from support import SQUARE, assert_close, kernel, kernel_of, random, refusal

import adlir

N = 5
SCALED = "const double* x, double gain, double* out", "out[i] = gain * x[i] * x[i];"


def call(device, product, args, launch=(1, N), **dicts):
    """Also checks that the call leaves its inputs alone."""
    placed = {name: device.put(values) for name, values in {"args": args, **dicts}.items()}
    found = product(*launch, tuple(placed["args"].values()), **{k: placed[k] for k in dicts})
    for name, before in {"args": args, **dicts}.items():
        for key, value in device.get(placed[name]).items():
            if isinstance(value, np.ndarray):
                np.testing.assert_array_equal(value, before[key], f"{key} was changed")
    return device.get(found)


def scaled_args():
    return {"x": random(N), "gain": 1.5, "out": np.zeros(N)}


def test_tangents_of_arrays_and_scalars(device):
    push, args = adlir.jvp(kernel_of(*SCALED)), scaled_args()
    assert (push.wrt, push.of) == (("x", "gain"), ("out",))
    x = args["x"]
    for k, gain in enumerate((2.0, -3.0, np.array(0.5), 4)):  # later calls are warm
        dx = random(N, seed=k + 1)
        found = call(device, push, args, tangents={"x": dx, "gain": gain})
        assert_close(found["out"], 3 * x * dx + gain * x * x)


@pytest.mark.parametrize("count", [1, 3, 35])
def test_directions_lie_along_a_first_axis(device, count):
    """Rows of five doubles start off a 16-byte boundary, and 35 directions take three launches."""
    args, dx, gains = scaled_args(), random((count, N), seed=1), random(count, seed=2)
    push, x = adlir.jvp(kernel_of(*SCALED), directions=count), args["x"]
    found = call(device, push, args, tangents={"x": dx, "gain": gains})
    assert_close(found["out"], 3 * x * dx + np.outer(gains, x * x))


def test_hessian_products_in_several_directions(device):
    args, seed = scaled_args(), random(N, seed=3)
    dx, gains, x = random((2, N), seed=1), np.array([0.5, -2.0]), args["x"]
    curve = adlir.hvp(kernel_of(*SCALED), directions=2)
    found = call(device, curve, args, seeds={"out": seed}, tangents={"x": dx, "gain": gains})
    assert_close(found["x"], 3 * seed * dx + 2 * np.outer(gains, seed * x))
    assert_close(found["gain"], dx @ (2 * seed * x))


@pytest.mark.fault(30)
def test_the_hessian_of_a_chain_of_springs(device):
    body = "if (i + 1 < n) { double d = x[i + 1] - x[i]; atomicAdd(energy, d * d * d * d); }"
    curve = adlir.hvp(kernel_of("const double* x, double* energy, int n", body), "x", "energy")
    x, v = random(40), random(40, seed=1)
    steps = np.diff(np.eye(40), axis=0)
    args, seeds = {"x": x, "energy": np.zeros(1), "n": 40}, {"energy": np.array([2.0])}
    found = call(device, curve, args, (2, 32), seeds=seeds, tangents={"x": v})
    assert_close(found["x"], steps.T @ (24 * np.diff(x) ** 2 * (steps @ v)))


def test_a_linear_kernel_has_no_curvature(cpu):
    curve = adlir.hvp(kernel_of("double* x", "x[i] = 3 * x[i];"))
    found = call(cpu, curve, {"x": random(N)}, seeds={"x": np.ones(N)}, tangents={"x": np.ones(N)})
    assert_close(found["x"], np.zeros(N))


def test_what_is_not_written_keeps_its_tangent(device):
    f = kernel_of("double* a, double* b, double* c", "if (i < 3) a[i] *= a[i], b[i] = a[i];")
    a, da = random(N), random(N, seed=1)
    args = {"a": a, "b": random(N, seed=2), "c": random(N)}
    found = call(device, adlir.jvp(f, "a", ("a", "b", "c")), args, tangents={"a": da})
    assert_close(found["a"], np.where(np.arange(N) < 3, 2 * a * da, da))
    assert_close(found["b"], np.where(np.arange(N) < 3, 2 * a * da, 0))
    assert_close(found["c"], np.zeros(N))


@pytest.mark.parametrize("count", [None, 2])
def test_names_for_one_array(device, count):
    """The first's tangent is the array's, and each output gets its own copy."""
    f = kernel_of("double* a, double* b", "a[i] *= b[i];")
    x, dx = random(N), random((count, N) if count else N, seed=1)
    push = adlir.jvp(f, ("b", "a"), ("a", "b"), directions=count)
    found = call(device, push, {"a": x, "b": x}, tangents={"a": 7 * dx, "b": dx})
    assert_close(found["a"], 2 * x * dx)
    assert_close(found["b"], 2 * x * dx)
    assert not np.shares_memory(found["a"], found["b"])


def test_null_pointers(device):
    f = kernel_of(
        "const double* x, const double* b, double* y, double* z", "y[i] = b ? b[i] : x[i];"
    )
    dx, args = random(N), {"x": random(N), "b": None, "y": np.zeros(N), "z": None}
    push = adlir.jvp(f, ("x", "b"), ("y", "z"))
    for tangents in ({"x": dx}, {"x": dx, "b": None}):
        found = call(device, push, args, tangents=tangents)
        assert found["z"] is None
        assert_close(found["y"], dx)


def test_structs(device):
    before = "struct P { int id; double v; }; struct S { double k; int n; const double* w; };"
    f = kernel_of("P* p, S s", "if (i < s.n) p[i].v *= s.k * s.w[i];", before)
    kind = np.dtype([("id", "i4"), ("v", "f8")], align=True)
    p, dp = (np.array([(7, v) for v in random(N, seed=k)], kind) for k in (1, 2))
    w, dw, is_in = random(N, seed=3), random(N, seed=4), np.arange(N) < 3
    args = {"p": p, "s": {"k": 2.0, "n": 3, "w": w}}
    push = adlir.jvp(f, ("p", "s", "s.w"), "p")
    wanted = np.where(is_in, 2 * w * dp["v"] + p["v"] * (0.5 * w + 2 * dw), dp["v"])
    for ds in ({"k": 0.5}, (0.5, 0)):
        found = call(device, push, args, tangents={"p": dp, "s": ds, "s.w": dw})["p"]
        assert_close(found["v"], wanted)
        assert not found["id"].any()


@pytest.mark.parametrize(
    ("tangents", "count", "cause"),
    [
        (None, None, "tangents must be a dict"),
        ({"x": np.ones(N)}, None, "the tangent of 'gain' is missing"),
        ({"x": np.ones(N), "gain": 1, "out": 1}, None, "tangent for 'out', which is not in wrt"),
        ({"x": np.ones(N + 1), "gain": 1}, None, r"float64\[6\], and 'x' is float64\[5\]"),
        ({"x": np.ones(N, "f4"), "gain": 1}, None, "the tangent of 'x' holds float32"),
        ({"x": np.ones(2 * N)[::2], "gain": 1}, None, "not contiguous"),
        ({"x": np.ones(N), "gain": "1"}, None, "the tangent of 'gain' must be a number"),
        ({"x": np.ones(N), "gain": [1, 2]}, 2, r"must be float64\[2, 5\]"),
        ({"x": np.ones((2, N)), "gain": 1}, 2, "one for each of 2 directions"),
    ],
)
def test_bad_tangents_are_refused_after_a_good_call(tangents, count, cause):
    push, args = adlir.jvp(kernel_of(*SCALED), directions=count), tuple(scaled_args().values())
    if count is None:
        push(1, N, args, tangents={"x": np.ones(N), "gain": 1})
    with refusal(cause, "<source>:2"):
        push(1, N, args, tangents=tangents)


@pytest.mark.parametrize("count", [0, -1, 1.5, True, "2"])
def test_bad_directions_are_refused(count):
    with refusal("directions must be a positive integer"):
        adlir.hvp(kernel(SQUARE), directions=count)


def test_what_has_no_gradient_has_no_tangent():
    body = "y[i] = __int_as_float(__float_as_int(x[i]) >> 1);"
    x = np.ones(N, "f4")
    with refusal("passes through an integer's bits", "<source>:4"):
        adlir.jvp(kernel_of("const float* x, float* y", body))(1, N, (x, x + 1), tangents={"x": x})


def test_explain_and_ptx_need_no_tangents():
    args = (np.ones(N), np.ones(N), N)
    assert "tangent of gradient of x" in adlir.hvp(kernel(SQUARE)).explain(1, 32, args)
    assert ".entry adlir_k_jvp" in adlir.jvp(kernel(SQUARE), directions=2).ptx(1, 32, args)
