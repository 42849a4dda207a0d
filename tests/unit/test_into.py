"""`into` adds each gradient once to the caller's array, and `primal` also runs the kernel."""

import numpy as np
import pytest
from support import SQUARE, assert_close, kernel, kernel_differences, kernel_of, random, refusal

import adlir
from adlir.pipeline import OPTIONAL_PASSES

N = 64
PARAMETERS = "double* x, double* y, double c, const int* steps"
BODIES = {
    "elementwise": "y[i] = c * sin(x[i]) + x[i] * x[i];",
    "stencil": "if (i > 0 && i < 63) y[i] = c * x[i - 1] * x[i] + x[i + 1];",
    "gather": "y[i] = c * x[steps[i]] * x[i];",
    "in place": "x[i] = c * x[i] * x[i] + 1; y[i] += x[i];",
    "atomic": "atomicAdd(&y[steps[i]], c * x[i]);",
    "shared": "__shared__ double s[32]; s[t] = x[i] * c; __syncthreads(); y[i] = s[t] * s[31 - t];",
    "long tape": "double v = x[i]; for (int k = 0; k < steps[i]; k++) v = c * sin(v); y[i] += v;",
}


def arguments():
    """The sums of the "atomic" kernel are exact, so that their order does not show."""
    x, y = (np.round(64 * random(N, seed=seed)) / 64 for seed in (0, 1))
    return {"x": x, "y": y, "c": 1.25, "steps": np.arange(N, dtype=np.int32) * 7 % 50}


def run(device, back, args, seeds, into, **options):
    """The gradients and the arguments after the call. Arrays of `into` must be the results."""
    placed = device.put({"args": args, "seeds": seeds, "into": into})
    values = tuple(placed["args"].values())
    grads = back(2, 32, values, seeds=placed["seeds"], into=placed["into"], **options)
    assert all(grads[name] is array for name, array in placed["into"].items())
    return device.get(grads), device.get(placed["args"])


def assert_adds_and_runs(device, f, args, of, disable=()):
    seeds = {name: random(N, seed=2 + k) for k, name in enumerate(of)}
    into = {"x": random(N, seed=9), "c": np.array(3.0)}
    wanted = {name: kernel_differences(f, 2, 32, args, name, seeds) for name in into}
    forward = device.forward(f, 2, 32, args)
    back = adlir.vjp(f, ("x", "c"), of, disable=disable)
    for primal in (True, False, True):
        grads, after = run(device, back, args, seeds, into, primal=primal)
        for name in into:
            assert_close(grads[name], into[name] + wanted[name], 1e-6)
        for name in ("x", "y"):
            assert after[name].tobytes() == (forward if primal else args)[name].tobytes()


@pytest.mark.parametrize("name", BODIES)
def test_with_every_pass(device, name):
    assert_adds_and_runs(device, kernel_of(PARAMETERS, BODIES[name]), arguments(), ("y",))


@pytest.mark.parametrize("name", ["stencil", "in place"])
def test_with_no_pass(device, name):
    f = kernel_of(PARAMETERS, BODIES[name])
    assert_adds_and_runs(device, f, arguments(), ("y",), OPTIONAL_PASSES)


@pytest.mark.parametrize("name", ["elementwise", "in place"])
def test_a_name_in_both_wrt_and_of(device, name):
    assert_adds_and_runs(device, kernel_of(PARAMETERS, BODIES[name]), arguments(), ("x", "y"))


def test_one_array_for_two_names(device):
    args = arguments()
    f = kernel_of(PARAMETERS, BODIES["in place"])
    assert_adds_and_runs(device, f, args | {"y": args["x"]}, ("x", "y"))


def test_tied_weights_add_to_one_array(device):
    f = kernel_of("const double* a, const double* b, double* y", "y[i] = a[i] * b[63 - i];")
    w, seed, start = (random(N, seed=k) for k in range(3))
    args = {"a": w, "b": w, "y": 0 * w}
    grads, _ = run(device, adlir.vjp(f), args, {"y": seed}, {"a": start, "b": start})
    assert_close(grads["a"], start + (seed + seed[::-1]) * w[::-1])


def test_structs_keep_their_integers(device):
    f = kernel_of(
        "S* s, S scale",
        "s[i].v[0] *= s[i].v[1] * scale.w;",
        "struct S { float v[2]; int n; double w; };",
    )
    kind = np.dtype([("v", "f4", 2), ("n", "i4"), ("w", "f8")], align=True)
    s, seed, start = (
        np.array([entry] * N, kind) for entry in [((2, 3), 5, 0), ((1, 2), 7, 4), ((10, 20), 9, 30)]
    )
    scale = np.array(((0, 0), 1, 0.5), kind)
    into = {"s": start, "scale": start[:1].reshape(())}
    grads, _ = run(device, adlir.vjp(f), {"s": s, "scale": scale[()]}, {"s": seed}, into)
    assert grads["s"]["v"].tolist() == [[10 + 3 * 0.5, 20 + 2 + 2 * 0.5]] * N
    assert (set(grads["s"]["n"]), set(grads["s"]["w"])) == ({9}, {34})
    assert (grads["scale"]["n"], grads["scale"]["w"]) == (9, 30 + 6 * N)


def test_other_names_get_fresh_arrays():
    back = adlir.vjp(
        kernel_of("const double* x, const double* z, double c, double* y", "y[i] = c * x[i];"),
        ("x", "z", "c"),
    )
    x, dc = random(4), np.array(1.0)
    for calls in (1, 2):
        grads = back(
            1, 4, (x, None, 2, 0 * x), seeds={"y": x}, into={"c": dc, "x": None, "z": None}
        )
        assert list(grads) == ["x", "z", "c"]
        assert grads["z"] is None
        assert_close(grads["x"], 2 * x)
        assert_close(dc, 1 + calls * x @ x)


def test_the_kernel_adds_to_the_array_itself():
    x = random(N)
    explained = adlir.vjp(kernel(SQUARE)).explain(2, 32, (x, 0 * x, N), into={"x": 0 * x})
    assert "gradient of x is a plain add" in explained


def test_memory_that_runs_out_adds_nothing_twice(monkeypatch):
    from adlir.runtime.arrays import Library

    failures, scratch = [MemoryError] * 3, Library.scratch

    def scarce(*request):
        def allocate():
            if failures:
                raise failures.pop()
            return scratch(*request)()

        return allocate

    monkeypatch.setattr(Library, "scratch", scarce)
    x, dx = random(N), np.ones(N)
    adlir.vjp(kernel(SQUARE))(2, 32, (x, 0 * x, N), seeds={"out": x}, into={"x": dx})
    assert not failures
    assert_close(dx, 1 + 2 * x * x)


def test_a_fault_leaves_the_arrays_intact():
    back, args, dx = (
        adlir.vjp(kernel_of(PARAMETERS, BODIES["gather"]), "x"),
        arguments(),
        np.ones(N),
    )
    args["steps"][-1] = N
    with refusal("out of bounds"):
        back(2, 32, [*args.values()], seeds={"y": np.ones(N)}, into={"x": dx}, primal=True)
    assert (dx.tolist(), args["y"].tolist()) == ([1] * N, arguments()["y"].tolist())


def frozen(array):
    array.flags.writeable = False
    return array


WRONG = {
    "must be a dict": lambda a: {"into": [a["dx"]]},
    "'out', which is not in wrt": lambda a: {"into": {"out": a["dx"]}},
    "must be an array": lambda a: {"into": {"x": 0.0}},
    "holds float32": lambda a: {"into": {"x": np.zeros(N, "f4")}},
    r"is float64\[2, 32\]": lambda a: {"into": {"x": a["dx"].reshape(2, 32)}},
    "not contiguous": lambda a: {"into": {"x": a["dx"][::-1]}},
    r"into\[.x.\] is read-only": lambda a: {"into": {"x": frozen(a["dx"].view())}},
    "overlaps 'x'": lambda a: {"into": {"x": a["x"]}},
    "overlaps 'out'": lambda a: {"into": {"x": a["pool"][N + 8 : 2 * N + 8]}},
    "overlaps the seed of 'out'": lambda a: {"into": {"x": a["seed"]}},
    r"overlaps into\['x'\]": lambda a: {"into": {"x": a["dx"], "c": a["dx"][2:3].reshape(())}},
    r"is float64\[1\], and 'c' is float64\[\]": lambda a: {"into": {"c": np.zeros(1)}},
    "primal must be True or False": lambda a: {"primal": "no"},
    "'out' overlaps the seed": lambda a: {"primal": True, "seeds": {"out": a["out"]}},
    "'out' is read-only": lambda a: {
        "primal": True,
        "args": (a["x"], frozen(a["out"].view()), 2.0),
    },
}


@pytest.mark.parametrize("cause", WRONG)
def test_refusal(cause):
    """Also after a call that is right, and so has left a shortcut."""
    back = adlir.vjp(kernel_of("const double* x, double* out, double c", "out[i] = c * x[i];"))
    pool = np.ones(8 * N)
    named = dict(zip(("x", "out", "spare", "seed", "dx"), pool.reshape(8, N), strict=False))
    right = {"args": (named["x"], named["out"], 2.0), "seeds": {"out": named["seed"]}}
    right["into"] = (
        {"x": named["dx"], "c": np.zeros(())} if "overlaps into" in cause else {"x": named["dx"]}
    )
    wrong = WRONG[cause](named | {"pool": pool})
    back(2, 32, **right, primal="primal" in wrong)
    before = pool.copy()
    with refusal(cause, "<source>:2"):
        back(2, 32, **right | wrong)
    np.testing.assert_array_equal(pool, before)
