"""Atomics go where one thread owns an element, and stay where threads share one."""

import re

import numpy as np
import pytest
from support import SQUARE, assert_close, assert_squares, kernel, kernel_of, random, refusal

import adlir
from adlir.pipeline import OPTIONAL_PASSES


def has_atomics(ptx):
    assert ".entry" in ptx
    return re.search(r"\b(atom|red)\.", ptx) is not None


def gather(index):
    return kernel_of("const float* in, float* out, int n", f"out[i] = in[{index}];")


def copy_ptx(f, grid, block, **options):
    args = np.zeros(1024, np.float32), np.zeros(1024, np.float32), 1000
    return adlir.vjp(f, "in", "out", **options).ptx(grid, block, args)


@pytest.mark.parametrize(
    ("body", "grid"),
    [
        ("out[i] = in[i];", 4),
        ("out[t] = in[t];", 1),
        ("out[i] = in[2 * i + 1];", 4),
        ("for (; i < n; i += blockDim.x * gridDim.x) out[i] = in[i];", 4),
    ],
)
@pytest.mark.fault(23)
def test_private_index_needs_no_atomic(body, grid):
    assert not has_atomics(
        copy_ptx(kernel_of("const float* in, float* out, int n", body), grid, 64)
    )


def test_shared_index_keeps_its_atomic():
    f = gather("t")
    assert not has_atomics(copy_ptx(f, 1, 64))
    assert has_atomics(copy_ptx(f, 4, 64))


@pytest.mark.parametrize("index", ["0", "i // 2", "t", "i", "2 * i + 1", "i % 7", "255 - i"])
@pytest.mark.fault(23)
def test_sums_are_right_for_any_index(device, index):
    f, i, seed = gather(index.replace("//", "/")), np.arange(256), random(256, dtype=np.float32)
    read = np.broadcast_to(eval(index, {"i": i, "t": i % 64}), 256)
    args = {"in": np.zeros(512, np.float32), "out": 0 * seed, "n": 0}
    for grid in (1, 4):  # What is proved for one block must not be used for several.
        grads = device.gradient(f, grid, 64, args, "in", {"out": seed})
        assert_close(grads["in"], np.bincount(read[: grid * 64], seed[: grid * 64], 512))


@pytest.mark.parametrize(("grid", "block"), [(2, (32, 3)), ((2, 3), 32), (2, (32, 1, 3))])
@pytest.mark.parametrize(
    ("store", "times"), [("out[i] = x[i] * x[i];", 1), ("atomicAdd(out + i, x[i] * x[i]);", 3)]
)
def test_one_dimensional_index_under_a_wider_launch(device, store, times, grid, block):
    f = kernel_of("const double* x, double* out", store)
    x, seed = random(64), random(64, seed=1)
    grads = device.gradient(f, grid, block, {"x": x, "out": 0 * x}, "x", {"out": seed})
    assert_close(grads["x"], times * 2 * x * seed)


def test_two_private_indices_still_race(device):
    f = kernel_of("const double* x, double* out", "out[i] = x[i] * x[i + 1];")
    x, seed = random(129), random(128, seed=1)
    grads = device.gradient(f, 2, 64, {"x": x, "out": 0 * seed}, "x", {"out": seed})
    assert_close(grads["x"], np.r_[seed * x[1:], 0] + np.r_[0, seed * x[:-1]])


def test_stride_argument_may_turn_to_zero(device):
    f, seed = gather("i * n"), random(128, dtype=np.float32)
    for stride in (2, 0, 1):
        args = {"in": np.zeros(256, np.float32), "out": 0 * seed, "n": stride}
        grads = device.gradient(f, 2, 64, args, "in", {"out": seed})
        assert_close(grads["in"], np.bincount(np.arange(128) * stride, seed, 256))


def test_only_the_gradients_asked_for_are_stored(device):
    f = kernel_of(
        "const double* a, const double* b, const double* c, const double* d, double* out",
        "out[i] = a[i] * b[i] + c[i] * d[i];",
    )
    args = {name: random(32, seed=k) for k, name in enumerate([*"abcd", "out"])}
    grads = device.gradient(f, 1, 32, args, "a", {"out": np.ones(32)})
    assert list(grads) == ["a"]
    assert_close(grads["a"], args["b"])
    ptx = adlir.vjp(f, "a", "out", disable="coarsen").ptx(1, 32, tuple(args.values()))
    assert len(re.findall(r"\b(?:st|atom|red)\.", ptx)) == 1


@pytest.mark.usefixtures("empty_cache")
def test_nothing_is_built_before_a_call_or_for_a_new_size(device, builds):
    f = kernel(SQUARE)
    adlir.vjp(f)
    assert not builds
    for n in (100, 1000, 4096, 70_001, 65):
        assert_squares(device, f, n)
    assert len(builds) == 1


def test_explain_gives_each_line_its_outcome():
    f = kernel_of(
        "const double* x, const double* table, const int* at, double* out, int n",
        """double y = x[i];
        double c = table[at[i]];
        for (int k = 0; k < n; ++k) y = sin(y * c + table[k % 4]);
        out[i] = y;""",
    )
    args = np.ones(64), np.ones(4), np.zeros(64, np.int32), np.ones(64), 99
    text = adlir.vjp(f).explain(2, 32, args)
    parts = re.split(r"^<source>:(\d+): ", text, flags=re.MULTILINE)
    lines = dict(zip(map(int, parts[1::2]), parts[2::2], strict=True))
    assert lines[4].startswith("double y = x[i];")
    assert re.search("gradient of x is a plain .*: one thread", lines[4])
    assert re.search("gradient of table stays atomic: .+", lines[5])
    assert "on tape" in lines[6]


@pytest.mark.parametrize("disable", [(), *OPTIONAL_PASSES, OPTIONAL_PASSES], ids=str)
def test_gradient_is_the_same_without_a_pass(device, disable):
    f = kernel_of(
        "const double* x, const double* w, double* out, int n",
        """double y[2] = {x[i], 1};
        for (int k = 0; k < n; ++k) y[0] *= x[i];
        out[i] = y[0] * w[0] + y[1];""",
    )
    x, seed = random(128), random(128, seed=1)
    args = {"x": x, "w": np.array([1.5]), "out": 0 * x, "n": 3}
    grads = device.gradient(f, 2, 64, args, ("x", "w"), {"out": seed}, disable=disable)
    assert_close(grads["x"], 6 * x**3 * seed)
    assert_close(grads["w"], np.sum(x**4 * seed))


def test_environment_sets_the_default_for_disable(monkeypatch):
    f = gather("i")
    assert has_atomics(copy_ptx(f, 4, 64, disable=("atomic-to-plain",)))
    monkeypatch.setenv("ADLIR_DISABLE", "coarsen,atomic-to-plain")
    assert has_atomics(copy_ptx(f, 4, 64))
    assert not has_atomics(copy_ptx(f, 4, 64, disable=()))


@pytest.mark.parametrize("name", ["reverse-diff", "atomic_to_plain"])
def test_only_optimising_passes_can_be_disabled(name, monkeypatch):
    with refusal(f"'{name}' is not a pass that can be disabled"):
        adlir.vjp(kernel(SQUARE), disable=[name])
    monkeypatch.setenv("ADLIR_DISABLE", name)
    with refusal(f"'{name}' is not a pass that can be disabled"):
        adlir.vjp(kernel(SQUARE))
