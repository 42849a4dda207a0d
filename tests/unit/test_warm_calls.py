"""A call like an earlier one skips the long path, with the same results and the same refusals."""

from collections import UserDict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import SQUARE, assert_close, has_gpu, kernel, kernel_of, random, refusal

import adlir
from adlir.runtime.arguments import Signature
from adlir.runtime.arrays import Library

needs_gpu = pytest.mark.skipif(not has_gpu(), reason="no GPU")
PARAMETERS = "const double* x, double* y, float c, int n, short shift"
BODY = "if (i < n) y[i] = c * x[i] * x[i] * shift;"


@pytest.fixture
def long_calls(monkeypatch):
    calls, bind = [], Signature.bind
    monkeypatch.setattr(Signature, "bind", lambda *call: calls.append(1) or bind(*call))
    return calls


@pytest.mark.parametrize("kind", [float, np.float32, int])
def test_new_arrays_and_numbers_take_the_short_path(device, long_calls, kind):
    back = adlir.vjp(f := kernel_of(PARAMETERS, BODY), ("x", "c"))
    results = []
    for k, c in enumerate(map(kind, [1.5, -2, 3, 2.25])):
        x, seed, shift = random(40, seed=k), random(40, seed=9 + k), 2 - 3 * k
        put = device.put({"x": x, "y": 0 * x, "seed": seed})
        args = (put["x"], put["y"], c, 40, shift)
        results.append(
            (
                back(2, 32, args, seeds={"y": put["seed"]}),
                2 * c * x * seed * shift,
                x * x @ seed * shift,
            )
        )
        f(2, 32, args)
        assert_close(device.get(put)["y"], c * x * x * shift)
    for grads, dx, dc in results:
        assert_close(device.get(grads)["x"], dx)
        assert_close(device.get(grads)["c"], dc)
    assert len(long_calls) == 2


@pytest.mark.parametrize(
    ("kind", "values", "wrong"),
    [
        ("bool", (1, 0, 1), 2),
        ("signed char", (1, -128, 127), 128),
        ("unsigned char", (1, 255), 256),
        ("int", (1, -(2**31), 2**31 - 1), 2**31),
        ("unsigned", (1, 2**32 - 1), -1),
        ("long long", (1, -(2**63)), 2**63),
        ("size_t", (1, 2**63 + 2**20), 2**64),
    ],
)
def test_each_kind_of_integer(device, kind, values, wrong):
    f, y = kernel_of(f"{kind} n, double* y", "*y = n;"), device.put({"y": np.zeros(1)})["y"]
    for n in values:
        f(1, 1, (n, y))
        assert y.tolist() == [n]
    with refusal("'n' is out of range"):
        f(1, 1, (wrong, y))


def test_alignment_is_checked_anew(device):
    f, x = kernel_of("float4* x", "x[0].y += 1;"), device.put({"x": np.zeros(8, "f4")})["x"]
    f(1, 1, (x[:4],))
    f(1, 1, (x[4:],))
    with refusal("not aligned to 16"):
        f(1, 1, (x[1:5],))
    assert x.tolist() == [0, 1, 0, 0] * 2


def test_null_pointers_are_told_apart(device):
    back = adlir.vjp(
        kernel_of("const double* a, const double* b, double* y", "y[i] = a ? a[i] : 2 * b[i];")
    )
    x, y = device.put({"x": np.ones(4), "y": np.ones(4)}).values()
    for _ in range(2):
        assert back(1, 4, (x, None, y), seeds={"y": y})["a"].tolist() == [1] * 4
        assert back(1, 4, (None, x, y), seeds={"y": y})["b"].tolist() == [2] * 4


@pytest.mark.parametrize("mapping", [dict, UserDict])
def test_the_names_of_seeds_and_into_are_told_apart(mapping):
    f = kernel_of("const double* a, const double* b, double* y, double* z", "*y = *a; *z = *b;")
    back, args = adlir.vjp(f), [np.ones(1) for _ in range(4)]
    for order in ("yz", "zy") * 2:
        for names in ("", "a", "b", "ba"):
            seeds = mapping({name: np.array([{"y": 2.0, "z": 3.0}[name]]) for name in order})
            grads = back(
                1, 1, args, seeds=seeds, into=mapping({k: np.full(1, 10.0) for k in names})
            )
            assert (grads["a"], grads["b"]) == (2 + 10 * ("a" in names), 3 + 10 * ("b" in names))


def test_structs_by_value_take_it_too(long_calls):
    back = adlir.vjp(
        kernel_of("P p, double* y", "y[i] = p.c * p.x[i];", "struct P { double* x; double c; };"),
        "p.x",
    )
    for c in (2.0, 3.0):
        grads = back(1, 4, ({"x": np.ones(4), "c": c}, np.ones(4)), seeds={"y": np.ones(4)})
        assert grads["p.x"].tolist() == [c] * 4
    assert len(long_calls) == 1


def test_sizes_shapes_and_aliases_are_told_apart(device):
    back = adlir.vjp(kernel(SQUARE))
    cases = [(40, (40,), False), (30, (40,), False), (40, (5, 8), False), (40, (40,), True)]
    for n, shape, is_in_place in cases * 2:
        x, seed = random(shape), random(shape, seed=1)
        put = device.put({"x": x, "out": x if is_in_place else 0 * x, "seed": seed})
        grads = back(2, 32, (put["x"], put["out"], n), seeds={"out": put["seed"]})
        assert_close(device.get(grads)["x"], 2 * x * seed * (np.arange(40) < n).reshape(shape))


WRONG = {
    "holds int64": lambda x: {"x": x.view("i8")},
    "not contiguous": lambda x: {"x": x[::-1]},
    "overlap in part": lambda x: {"y": x.base[2:42]},
    "'y' out of bounds|'x' out of bounds|too small|bytes": lambda x: {"n": 41},
    "must be an integer": lambda x: {"n": 40.0},
    "'shift' is out of range": lambda x: {"shift": 2**15},
    "'c' is out of range": lambda x: {"c": 1e39},
    "must be a number": lambda x: {"c": "1"},
    "grid must be": lambda x: {"grid": (2.0,)},
    "shared_mem must be": lambda x: {"shared_mem": 0.0},
    "is missing": lambda x: {"seeds": {"y": None}},
    "not in of": lambda x: {"seeds": {"x": x.copy()}},
}


@pytest.mark.parametrize("cause", WRONG)
def test_checks_keep_their_effect(device, cause):
    def call(grid, shared_mem, seeds, **args):
        back(grid, 32, tuple(args.values()), seeds=seeds, shared_mem=shared_mem)

    back = adlir.vjp(kernel_of(PARAMETERS, BODY))
    put = device.put({"x": random(80), "y": random(40), "seed": random(40)})
    right = {"x": put["x"][:40], "y": put["y"], "c": 1.0, "n": 40, "shift": 1}
    right |= {"grid": (2,), "shared_mem": 0, "seeds": {"y": put["seed"]}}
    call(**right)
    with refusal(cause):
        call(**right | WRONG[cause](right["x"]))


def test_a_fault_quotes_its_line(long_calls):
    f, x = kernel_of("double* x, const int* at", "x[at[i]] = 1;"), np.zeros(1)
    f(1, 1, (x, np.array([0], "i4")))
    with pytest.raises(adlir.AdlirError, match=r"out of bounds\n +4 \| x\[at"):
        f(1, 1, (x, np.array([1], "i4")))
    assert len(long_calls) == 1


def test_the_checking_mode_can_be_turned_on_later(monkeypatch):
    f, x = kernel_of("double* x", "x[0] = i;"), np.zeros(1)
    monkeypatch.setenv("ADLIR_CHECK", "0")
    f(1, 2, (x,))
    monkeypatch.setenv("ADLIR_CHECK", "1")
    with refusal("races on 'x'"):
        f(1, 2, (x,))


def test_threads_share_a_gradient(device):
    back = adlir.vjp(kernel_of(PARAMETERS, BODY), "x")
    inputs = [device.put({"x": np.full(40, k + 1.0), "y": np.ones(40)}) for k in range(4)]

    def work(k):
        x, y = inputs[k].values()
        return [back(2, 32, (x, y, float(j), 40, k), seeds={"y": y}) for j in range(100)]

    with ThreadPoolExecutor(4) as pool:
        for k, results in enumerate(pool.map(work, range(4))):
            found = [device.get(grads)["x"].tolist() for grads in results]
            assert found == [[2 * j * (k + 1) * k] * 40 for j in range(100)]


def test_many_small_gradients_start_from_zero(device, monkeypatch):
    """They are more than one allocation or one fill takes. NumPy shares here as CuPy does."""
    monkeypatch.setattr(Library, "part_maker", lambda _: np.ndarray)
    names = [f"c{k}" for k in range(26)]
    terms = " + ".join(f"{k} * {name}" for k, name in enumerate(names, 1))
    parameters = ", ".join(f"float {name}" for name in names)
    back = adlir.vjp(
        kernel_of(f"{parameters}, const float* x, float* y", f"y[i] = {terms} + x[i / 2];")
    )
    x, y = device.put({"x": np.ones(1000, "f4"), "y": np.ones(32, "f4")}).values()
    for _ in range(3):
        grads = device.get(back(1, 32, (*[1.0] * 26, x, y), seeds={"y": y}))
        assert grads.pop("x").tolist() == [2] * 16 + [0] * 984
        assert [float(g) for g in grads.values()] == [32 * k for k in range(1, 27)]


class Graph:
    """Captures what `action` does on the GPU."""

    def __init__(self, library, action):
        if library.__name__ == "torch":
            with library.cuda.graph(graph := library.cuda.CUDAGraph()):
                self.result = action()
            self.replay = graph.replay
            return
        stream = library.cuda.get_current_stream()
        stream.begin_capture()
        try:
            self.result = action()
        finally:
            self.replay = stream.end_capture().launch


@pytest.fixture(params=["cupy", "torch"])
def on_stream(request):
    """An array library, and a function that gives its arrays on the GPU."""
    library = pytest.importorskip(request.param)
    if request.param == "torch":
        yield library, lambda x: library.tensor(x, device="cuda")
        return
    with library.cuda.Stream(non_blocking=True):
        yield library, library.asarray


@needs_gpu
def test_a_graph_captures_a_call(on_stream):
    """The call has a tape and a copy of `x`, which later allocations must not be given."""
    library, put = on_stream
    body = "for (int k = 0; k < n; k++) x[i] = c * sin(x[i]); y[i] = x[i];"
    back = adlir.vjp(f := kernel_of("double* x, double* y, double c, int n", body), ("x", "c"), "y")
    x, y, seed, dc = put(np.ones(64)), put(np.ones(64)), put(np.ones(64)), put(np.zeros(()))

    def action():
        grads = back(2, 32, (x, y, 1.5, 100), seeds={"y": seed}, into={"c": dc})
        f(2, 32, (x, y, 1.0, 1))
        return grads

    action()
    graph = Graph(library, action)
    bystanders = [put(np.full(n, 7.0)) for n in (8, 64, 128, 6400, 6500, 6600) for _ in range(4)]
    for start in (0.001, 0.002):
        value, slope, by_c = start, 1.0, 0.0
        for _ in range(100):
            factor = 1.5 * np.cos(value)
            value, slope, by_c = 1.5 * np.sin(value), factor * slope, np.sin(value) + factor * by_c
        x[:], dc[...] = start, 1
        graph.replay()
        np.testing.assert_allclose(graph.result["x"].tolist(), slope, 1e-6)
        assert_close([float(dc), *y.tolist()], [1 + 64 * by_c, *[np.sin(start)] * 64])
    assert all(set(array.tolist()) == {7} for array in bystanders)


@needs_gpu
@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_a_graph_cannot_capture_a_tape_of_unknown_length(on_stream):
    library, put = on_stream
    back = adlir.vjp(kernel_of("double* x", "while (x[i] > 0.1) x[i] *= x[i];"))
    x = put(np.full(32, 0.9))
    back(1, 32, (x,), seeds={"x": x})
    with refusal("cannot capture.*depends on data"):
        Graph(library, lambda: back(1, 32, (x,), seeds={"x": x}))
