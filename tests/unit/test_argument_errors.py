"""A wrong argument is refused before anything runs."""

import numpy as np
import pytest
from support import SQUARE, kernel, kernel_of, refusal

import adlir

PLACE = "<source>:1"
WRONG = [
    ({"grid": 0}, "the grid is"),
    ({"grid": (1, 65536)}, "the grid is"),
    ({"grid": 2**31}, "the grid is"),
    ({"grid": 1.0}, "grid must be one to three integers"),
    ({"grid": (1, 1, 1, 1)}, "grid must be one to three integers"),
    ({"block": ()}, "block must be one to three integers"),
    ({"block": -8}, "the block is"),
    ({"block": (1, 1, 65)}, "the block is"),
    ({"block": (64, 32)}, "2048 threads"),
    ({"shared_mem": -1}, "shared_mem"),
    ({"shared_mem": 2**20}, "shared_mem"),
    ({"shared_mem": "8"}, "shared_mem"),
    ({"args": ()}, r"takes 3 arguments \(x, out, n\), and got 0"),
    ({"args": None}, "must be a tuple"),
    ({"x": [1.0] * 8}, "'x' must be an array.* list"),
    ({"x": 1.0}, "'x' must be an array.* float"),
    ({"x": np.ones(8, np.float32)}, "'x' holds float32, and must hold float64"),
    ({"x": np.ones(8, np.int64)}, "'x' holds int64"),
    ({"n": 8.5}, "'n' must be an integer"),
    ({"n": None}, "'n' must be an integer"),
    ({"n": "8"}, "'n' must be an integer"),
    ({"n": np.ones(2, np.int32)}, "'n' must be an integer"),
    ({"n": 2**31}, "'n' is out of range for int32"),
]


@pytest.mark.parametrize(("change", "cause"), WRONG, ids=[str(change) for change, _ in WRONG])
def test_wrong_call(device, change, cause):
    call = {"grid": 1, "block": 8, "x": np.ones(8), "out": np.zeros(8), "n": 8, "shared_mem": 0}
    call = device.put(call | {"seed": np.ones(8)} | change)
    args = call.get("args", (call["x"], call["out"], call["n"]))
    f = kernel(SQUARE)
    back = adlir.vjp(f)
    for function, more in (
        *((f, {}), (back, {"seeds": {"out": call["seed"]}})),
        *((back.ptx, {}), (back.explain, {}), (lambda *a, **k: adlir.check(f, *a, **k), {})),
    ):
        with refusal(cause, PLACE):
            function(call["grid"], call["block"], args, shared_mem=call["shared_mem"], **more)
    assert not call["out"].any()


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (np.ones(16)[::2], "not contiguous"),
        (np.ones((2, 4)).T, "not contiguous"),
        (np.broadcast_to(1.0, 8), "not contiguous"),
        (np.ones(8, ">f8"), "holds >f8"),
        (np.ones(8, object), "holds object"),
        (np.zeros(65, np.uint8)[1:].view(np.float64), "not aligned"),
    ],
    ids=["strided", "transposed", "broadcast", "big-endian", "objects", "misaligned"],
)
def test_wrong_layout(x, cause):
    with refusal(f"'x' .*{cause}", PLACE):
        kernel(SQUARE)(1, 8, (x, np.zeros(8), 8))


def test_read_only_array_may_only_be_read():
    frozen, out = np.frombuffer(np.full(8, 3.0).tobytes()), np.zeros(8)
    kernel(SQUARE)(1, 8, (frozen, out, 8))
    assert (out == 9).all()
    with refusal("'out' is read-only", PLACE):
        kernel(SQUARE)(1, 8, (out, frozen, 8))


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ((np.ones(6, np.float32), (1, 2)), "'v' has 24 bytes"),
        ((np.ones(2, "f4,i4,f4,f4"), (1, 2)), "'v' holds"),
        ((np.ones(4, np.float32), (1, 2, 3)), "'c' is a struct"),
        ((np.ones(4, np.float32), np.ones((), "f8,f8")), "'c' is"),
        ((np.ones(4, np.float32), {"x": 1, "y": "2"}), "'c.y' must be a number"),
    ],
)
def test_wrong_struct(args, cause):
    with refusal(cause, "<source>:2"):
        kernel_of("float4* v, float2 c", "v[i].x = c.y;")(1, 1, args)


@pytest.mark.parametrize(
    ("seeds", "cause"),
    [
        (None, "seeds must be a dict"),
        ([np.ones(8)], "seeds must be a dict"),
        ({}, "seed of 'out' is missing"),
        ({"out": np.ones(8), "x": np.ones(8)}, "seed for 'x', which is not in of"),
        ({"out": 1.0}, "seed of 'out' must be an array"),
        ({"out": np.ones(7)}, r"seed of 'out' is float64\[7\]"),
        ({"out": np.ones((2, 4))}, r"seed of 'out' is float64\[2, 4\]"),
        ({"out": np.ones(8, np.float32)}, "seed of 'out' holds float32"),
    ],
)
def test_wrong_seeds(device, seeds, cause):
    call = device.put({"x": np.ones(8), "out": np.zeros(8), "seeds": seeds})
    with refusal(cause, PLACE):
        adlir.vjp(kernel(SQUARE))(1, 8, (call["x"], call["out"], 8), seeds=call["seeds"])
    assert not call["out"].any()


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ({"wrt": "y"}, "no parameter 'y'"),
        ({"of": ("out", "y")}, "no parameter 'y'"),
        ({"wrt": "n"}, "'n' holds no floating-point numbers"),
        ({"of": "c"}, "'c' is passed by value"),
        ({"of": "return"}, "no 'return' value"),
        ({"wrt": ()}, "wrt is empty"),
        ({"of": ()}, "of is empty"),
    ],
)
def test_wrong_names(names, cause):
    with refusal(cause, "<source>:2"):
        adlir.vjp(kernel_of("float c, int n, float* out", "out[i] = c * n;"), **names)


def test_names_must_be_strings():
    with refusal("wrt must be a name or a tuple of names"):
        adlir.vjp(kernel(SQUARE), wrt=(0,))


@pytest.mark.parametrize("statement", ["assert(x[i] > 0);", "if (x[i] <= 0) __trap();"])
def test_failed_assertion_is_an_error_with_its_line(statement):
    f = kernel_of("const double* x", statement, "#include <assert.h>")
    with refusal(r"thread \(2, 0, 0\)", "<source>:4"):
        f(1, 3, (np.array([1.0, 2, -1]),))
