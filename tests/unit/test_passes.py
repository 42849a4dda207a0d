"""Each pass leaves the gradient right, on kernels where it fires and beside them."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, reduce

import numpy as np
import pytest
from support import Device, differences, kernel, random

import adlir
from adlir.passes import reverse_diff
from adlir.passes.simplify import SimplifyPass
from adlir.pipeline import OPTIONAL_PASSES

BLOCK = 64
SIZES = (1, 127, 261)
"""Less than a vector, and ragged ends after an even and an odd number of blocks."""


@dataclass(frozen=True)
class Case:
    """A kernel of `x`, `w`, `y` and `n`, and the same function in NumPy.

    `fires` maps a pass to a pattern that shows in `explain` or in the PTX only with that pass, or,
    after a "!", only without it.
    """

    body: str
    function: Callable
    fires: dict[str, str]
    real: str = "double"

    @property
    def kernel(self):
        return compiled(f"""
            typedef {self.real} real;
            __global__ void k(const real* x, const real* w, real* y, int n) {{
              int i = blockIdx.x * blockDim.x + threadIdx.x;
              {self.body}
            }}""")

    def data(self, n):
        """The arguments and the seed."""
        dtype = np.float32 if self.real == "float" else np.float64
        x, w, y, seed = (random(size, dtype=dtype, seed=k) for k, size in enumerate((n, 8, n, n)))
        return {"x": x, "w": w, "y": y, "n": n}, seed


compiled = cache(kernel)


def blocks(n):
    return -(-n // BLOCK)


def recurrence(x, w):
    steps = np.arange(len(x)) ** 2 % 7
    for k in range(6):
        x = np.where(k < steps, np.sin(x) * np.exp(w[k]), x)
    return x


def pair_products(x, w):
    near = [x[(np.arange(len(x)) + j) % len(x)] * w[j % 8] for j in range(14)]
    return np.prod([1 + 0.1 * (near[j] + near[k]) for j in range(14) for k in range(j)], axis=0)


CASES = {
    "many-live-values": Case(
        """if (i >= n) return;
           real near[14], product = 1;
           _Pragma("unroll") for (int j = 0; j < 14; ++j) near[j] = x[(i + j) % n] * w[j % 8];
           _Pragma("unroll") for (int j = 0; j < 14; ++j)
             _Pragma("unroll") for (int k = 0; k < j; ++k) product *= 1 + 0.1 * (near[j] + near[k]);
           y[i] = product;""",
        pair_products,
        {"rematerialize": "values are computed again"},
    ),
    "elementwise": Case(
        "if (i < n) y[i] = sin(x[i]) * x[i];",
        lambda x, w: np.sin(x) * x,
        {"atomic-to-plain": "x is a plain store.*needs no fill", "coarsen": r"ld\.global\S*\.v4"},
        real="float",
    ),
    "scaled": Case(
        "if (i < n) y[i] = exp(x[i] * w[0]) + w[1];",
        lambda x, w: np.exp(x * w[0]) + w[1],
        {"reduce-atomics": "one atomic a block", "coarsen": "each thread handles 2 elements"},
    ),
    "grid-stride": Case(
        "for (; i < n; i += gridDim.x * blockDim.x) y[i] = sin(x[i]) * w[2];",
        lambda x, w: np.sin(x) * w[2],
        {"to-be-recorded": "!the tape's length", "atomic-to-plain": "x is a plain"},
    ),
    "stencil": Case(
        "if (i < n) y[i] = x[i] * x[i ? i - 1 : 0] * w[i / 48];",
        lambda x, w: x * np.r_[x[0], x[:-1]] * w[np.arange(len(x)) // 48],
        {"reduce-atomics": "w is summed over the warp", "atomic-to-plain": "y is a plain load"},
    ),
    "recurrence": Case(
        """if (i >= n) return;
           real v = x[i];
           for (int k = 0; k < i * i % 7; k++) v = sin(v) * exp(w[k]);
           y[i] = v;""",
        recurrence,
        {"to-be-recorded": "saves 8 bytes an iteration"},
    ),
    "local-array": Case(
        """if (i >= n) return;
           real powers[40] = {1}, sum = 0;
           for (int k = 1; k < 40; k++) powers[k] = powers[k - 1] * x[i];
           for (int k = 0; k < 40; k += 5) sum += powers[k] * w[k / 5];
           y[i] = sum;""",
        lambda x, w: np.polyval(w[::-1], x**5),
        {"scalarize": r"!st\.local"},
    ),
    "shifted": Case(
        "if (i < n) y[i] = i > 0 ? x[i] * x[i - 1] * w[1] : x[i];",
        lambda x, w: np.r_[x[0], x[1:] * x[:-1] * w[1]],
        {"scatter-to-gather": "x is gathered"},
    ),
    "run-of-elements": Case(
        """if (i >= n) return;
           const real* p = w + (x[i] > 0 ? i % 5 : 0);
           y[i] = x[i] * (p[0] * p[1] + p[2] * p[3]);""",
        lambda x, w: x * (w[:5] * w[1:6] + w[2:7] * w[3:])[(x > 0) * np.arange(len(x)) % 5],
        {"reduce-atomics": "w gets runs of 4"},
    ),
    "all-pairs-tile": Case(
        """__shared__ real tile[64];
           real mine = i < n ? x[i] : 0, sum = 0;
           for (int base = 0; base < n; base += 64) {
             int j = base + threadIdx.x;
             tile[threadIdx.x] = j < n ? x[j] * w[0] : 0;
             __syncthreads();
             for (int k = 0; k < 64; k++) sum += sin(tile[k] * mine);
             __syncthreads();
           }
           if (i < n) y[i] = sum / n;""",
        lambda x, w: np.sin(np.outer(x, x * w[0])).mean(1),
        {
            "to-be-recorded": "tile is filled again",
            "reduce-atomics": "tile is summed by passing it round",
            "hoist-guards": "looked for once",
        },
    ),
    "forced": Case(
        """if (i >= n) return;
           real v = x[i];
           for (int k = 0; k < 40; k++) v = sin(v) + cos(w[0] * k) / 8;
           y[i] = v;""",
        lambda x, w: reduce(lambda v, k: np.sin(v) + np.cos(w[0] * k) / 8, range(40), x),
        {"fuse-sweeps": "carries its Jacobian", "tabulate": "comes from a table"},
    ),
    "row": Case(
        """if (blockIdx.x) return;
           real sum = 0;
           x += blockIdx.x * n;
           for (int c = threadIdx.x; c < n; c += 64) sum += sin(x[c]);
           for (int c = threadIdx.x; c < n; c += 64) y[c] = sum * sum * x[c] * w[0];""",
        lambda x, w: np.bincount(c := np.arange(len(x)) % 64, np.sin(x))[c] ** 2 * x * w[0],
        {"unroll": "unrolled"},
    ),
    "long-sum": Case(
        """if (i >= n) return;
           real sum = 0, v = x[i];
           for (int k = 0; k < 999; k++) sum += sin(v * w[k % 8]) / 999;
           y[i] = sum;""",
        lambda x, w: np.sin(np.outer(x, w[np.arange(999) % 8])).mean(1),
        {"split-loop": "share this loop out"},
    ),
    "product": Case(
        """if (i >= n) return;
           real sum = 0;
           for (int k = 0; k < n; k++) sum += x[k] * (i + 1) / 64;
           y[i] = sum * w[0];""",
        lambda x, w: x.sum() * w[0] * (1 + np.arange(len(x))) / 64,
        {"regrid": "a kernel of its own"},
    ),
    "late-load": Case(
        "if (i < n) { real e = exp(x[i]); y[i] = e * w[i % 8]; }",
        lambda x, w: np.exp(x) * w[np.arange(len(x)) % 8],
        {"hoist-loads": "loaded early"},
    ),
    "column": Case(
        "if (i < n) y[i] = x[threadIdx.x] * w[0];",
        lambda x, w: x[np.arange(len(x)) % BLOCK] * w[0],
        {"reduce-atomics": "summed in registers over many blocks"},
    ),
    "unused-infinite-sum": Case(
        """if (i >= n) return;
           real sum = 0, scale = 1.0 / (i % 3);
           for (int k = 0; k < n % 8; k++) sum += x[i] * (scale * (k + 1));
           y[i] = (i % 3 ? sum : x[i]) * w[0];""",
        lambda x, w: w[0] * x * np.resize([1, (s := sum(range(len(x) % 8 + 1))), s / 2], len(x)),
        {"hoist-guards": "looked for once"},
    ),
    "tile-only-compared": Case(
        """__shared__ real tile[64];
           tile[threadIdx.x] = i < n ? x[i] : 0;
           __syncthreads();
           if (i < n) y[i] = x[i] * w[3] * (tile[threadIdx.x & ~1] > 0 ? 2 : 3);""",
        lambda x, w: x * w[3] * np.where(x[np.arange(len(x)) & ~1] > 0, 2, 3),
        {"activity-analysis": "!gradient of tile"},
    ),
}


class Shifted(Device):
    """Puts each named array one element past an aligned address, between two NaNs."""

    def __init__(self, device, *names):
        super().__init__(device.name)
        self.names = names

    def put(self, values):
        names = values.keys() & self.names
        padded = {name: np.pad(values[name], 1, constant_values=np.nan) for name in names}
        placed = super().put(values | padded)
        return placed | {name: placed[name][1:-1] for name in names}


@cache
def expected(name, n):
    case = CASES[name]
    args, seed = case.data(n)
    x, w = (args[k].astype(np.float64) for k in "xw")
    return {
        "x": differences(lambda x: seed @ case.function(x, w), x),
        "w": differences(lambda w: seed @ case.function(x, w), w),
    }


def check(device, name, n, disable=(), grid=None):
    case = CASES[name]
    args, seed = case.data(n)
    found = device.gradient(
        case.kernel, grid or blocks(n), BLOCK, args, ("x", "w"), {"y": seed}, disable=disable
    )
    tolerance = 1e-5 if case.real == "float" else 1e-6
    for key, wanted in expected(name, n).items():
        np.testing.assert_allclose(
            found[key], wanted, tolerance, tolerance, err_msg=f"{key}, n={n}, without {disable}"
        )


def shows(pattern, name, disable):
    case, n = CASES[name], SIZES[-1]
    back = adlir.vjp(case.kernel, ("x", "w"), "y", disable=disable)
    inspect = back.ptx if r"\." in pattern else back.explain
    text = inspect(blocks(n), BLOCK, tuple(case.data(n)[0].values()))
    return bool(re.search(pattern.removeprefix("!"), text)) != pattern.startswith("!")


FIRINGS = [(name, step) for name, case in CASES.items() for step in case.fires]


def test_every_optional_pass_has_a_case():
    """The others are in test_forward_mode, _halves, _modes, _checkpoints and _thrust_calls."""
    elsewhere = {"detect-sparsity", "narrow-buffers", "fold-arguments", "checkpoint-loops"}
    elsewhere.add("hoist-divisions")
    assert {step for _, step in FIRINGS} == set(OPTIONAL_PASSES) - elsewhere


@pytest.mark.parametrize(("name", "step"), FIRINGS)
def test_the_pass_fires_unless_disabled(name, step):
    pattern = CASES[name].fires[step]
    assert shows(pattern, name, ())
    assert not shows(pattern, name, (step,))


@pytest.mark.parametrize("name", CASES)
def test_with_all_passes(device, name):
    for n in SIZES:
        check(device, name, n)


@pytest.mark.parametrize(("name", "step"), FIRINGS)
def test_without_a_pass_that_fires(device, name, step):
    check(device, name, SIZES[-1], (step,))


@pytest.mark.parametrize("name", CASES)
def test_without_any_pass_and_with_random_subsets(device, name):
    rng = np.random.default_rng(list(name.encode()))
    subsets = [tuple(step for step in OPTIONAL_PASSES if rng.random() < 0.5) for _ in range(2)]
    for disable in (OPTIONAL_PASSES, *subsets):
        check(device, name, SIZES[-1], disable)


@pytest.mark.parametrize("name", ["elementwise", "scaled"])
@pytest.mark.parametrize("shifted", ["x", "y", "xwy"])
def test_misaligned_views(device, name, shifted):
    for n in SIZES:
        check(Shifted(device, *shifted), name, n)


@pytest.mark.parametrize(("name", "grid"), [("grid-stride", 2), ("elementwise", 11)])
def test_a_grid_that_does_not_match_the_data(device, name, grid):
    check(device, name, SIZES[-1], grid=grid)


def test_a_proof_is_not_reused_for_a_call_that_breaks_it(device):
    """Threads own all of `x`; then a part, which needs the fill; then they share one element."""
    f = kernel("""__global__ void k(const double* x, double* y, int stride) {
        int i = threadIdx.x;
        y[i] = x[i * stride];
    }""")
    seed = random(BLOCK)
    for stride, size, outcome in [(1, 64, "no fill"), (2, 128, "x is a plain"), (0, 64, "atomic:")]:
        args = {"x": random(size), "y": np.zeros(BLOCK), "stride": stride}
        assert outcome in adlir.vjp(f, "x", "y").explain(1, BLOCK, tuple(args.values()))
        found = device.gradient(f, 1, BLOCK, args, "x", {"y": seed})
        np.testing.assert_allclose(found["x"], np.bincount(np.arange(BLOCK) * stride, seed, size))


def test_a_crowded_float32_gradient_is_summed_accurately(device):
    f = kernel("""__global__ void k(const float* w, float* y) {
        y[blockIdx.x * blockDim.x + threadIdx.x] = w[threadIdx.x % 2];
    }""")
    grid, tenth = 4096, np.float32(0.1)
    args = {"w": np.ones(2, np.float32), "y": np.zeros(grid * BLOCK, np.float32)}
    assert "summed in float64" in adlir.vjp(f, "w", "y").explain(grid, BLOCK, tuple(args.values()))
    found = device.gradient(f, grid, BLOCK, args, "w", {"y": np.full(grid * BLOCK, tenth)})
    np.testing.assert_allclose(found["w"], float(tenth) * grid * BLOCK / 2, rtol=1e-6)


@pytest.fixture
def own_cache(monkeypatch, tmp_path):
    """A patched compiler must share no compiled code with other tests."""
    monkeypatch.setenv("ADLIR_CACHE_DIR", str(tmp_path))
    compiled.cache_clear()
    yield
    compiled.cache_clear()


@pytest.mark.usefixtures("own_cache")
@pytest.mark.parametrize("step", ["converge", "fix_rounding", "simplify"])
def test_ordinary_code_does_not_depend_on_a_mandatory_pass(device, monkeypatch, step):
    """`simplify` is left out as a step of the pipeline; the passes that call it still do."""
    skipped = []
    target = (SimplifyPass, "run") if step == "simplify" else (reverse_diff, step)
    monkeypatch.setattr(*target, lambda *_: skipped.append(step))
    check(device, "recurrence", SIZES[-1], ("scalarize",))
    assert skipped


# converge

BARRIER = """__global__ void k(const double* x, double* y, int n) {
    __shared__ double s[64];
    int t = threadIdx.x;
    if (t >= n) return;
    s[t] = x[t];
    __syncthreads();
    y[t] = s[t] * sin(s[n - 1 - t]);
}"""
SHUFFLE = """__global__ void k(const double* x, double* y, int n) {
    int t = threadIdx.x;
    if (t >= n) return;
    y[t] = x[t] * sin(__shfl_xor_sync(0xffffffff, x[t], 1));
}"""
LOCKSTEP = """__global__ void k(const double* x, double* y, int n) {
    __shared__ volatile double s[64];
    int t = threadIdx.x;
    s[t] = t < n ? x[t] * x[t] : 0;
    __syncthreads();
    if (t < 32)
        for (int d = 32; d > 0; d /= 2) s[t] += s[t + d];
    if (t == 0) y[0] = s[0];
}"""
CONVERGING = {
    "barrier": (BARRIER, lambda x: x * np.sin(x[::-1])),
    "shuffle": (SHUFFLE, lambda x: x * np.sin(x[np.arange(len(x)) ^ 1])),
    "lockstep": (LOCKSTEP, lambda x: np.eye(len(x))[0] * (x @ x)),
}


def check_converging(device, source, function, n):
    x, seed = random(n), random(n, seed=1)
    args = {"x": x, "y": np.zeros(n), "n": n}
    found = device.gradient(compiled(source), 1, BLOCK, args, "x", {"y": seed})
    np.testing.assert_allclose(found["x"], differences(lambda x: seed @ function(x), x), atol=1e-7)


@pytest.mark.parametrize("name", CONVERGING)
def test_threads_that_return_early_or_count_on_lockstep(device, name):
    for n in (2, 38, BLOCK):
        check_converging(device, *CONVERGING[name], n)


@pytest.mark.usefixtures("own_cache")
def test_lockstep_goes_wrong_without_converge(monkeypatch):
    monkeypatch.setattr(reverse_diff, "converge", lambda launch: None)
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        check_converging(Device("cpu"), *CONVERGING["lockstep"], 38)


# simplify


def test_a_guarded_division_and_load_are_never_reached(device):
    f = kernel("""__global__ void k(const double* x, double* y, const double* w, int d, int n) {
        for (int k = 0; k < n; k++) y[k] = d ? x[k] * (6 / d) * *w : sin(x[k]);
    }""")
    x, seed = random(5), random(5, seed=1)
    for w, d, slope in [(None, 0, np.cos(x)), (np.array([0.5]), 2, 1.5)]:
        args = {"x": x, "y": np.zeros(5), "w": w, "d": d, "n": 5}
        found = device.gradient(f, 1, 1, args, "x", {"y": seed})
        np.testing.assert_allclose(found["x"], seed * slope)


def test_a_neighbours_store_is_seen_after_a_barrier(device):
    f = kernel("""__global__ void k(const double* x, double* y) {
        __shared__ double s[64];
        int t = threadIdx.x;
        s[t] = x[t];
        __syncthreads();
        s[t ^ 1] *= x[t];
        __syncthreads();
        y[t] = s[t];
    }""")
    x, seed, other = random(BLOCK), random(BLOCK, seed=1), np.arange(BLOCK) ^ 1
    found = device.gradient(f, 1, BLOCK, {"x": x, "y": np.zeros(BLOCK)}, "x", {"y": seed})
    np.testing.assert_allclose(found["x"], (seed + seed[other]) * x[other])


# fix-rounding

KNIFE_EDGE = """__global__ void k(const float* x, float* y, const float* a, const float* c, int n) {
    for (int k = 0; k < n; k++) {
        float residue = a[k] * a[k] - c[k];
        if (residue > 0) y[k] = 2 * x[k]; else y[k] = 3 * x[k];
    }
}"""


def test_both_sweeps_take_one_arm_of_a_branch_on_a_fused_product(device):
    """`c` is the rounded product, so the branch sees zero unless the product is fused."""
    a = random(50, 1, 2, np.float32)
    ones = np.ones_like(a)
    args = {"x": ones, "y": np.zeros_like(a), "a": a, "c": a * a, "n": len(a)}
    slope = np.where(a.astype(np.float64) ** 2 > args["c"], 2, 3)
    assert set(slope) == {2, 3}
    f = kernel(KNIFE_EDGE)
    np.testing.assert_array_equal(device.forward(f, 1, 1, args)["y"], slope)
    for disable in ((), ("to-be-recorded",)):
        found = device.gradient(f, 1, 1, args, "x", {"y": ones}, disable=disable)
        np.testing.assert_array_equal(found["x"], slope)


@pytest.mark.parametrize(
    ("index", "outcome"), [("i % 4", "in shared memory"), ("blockIdx.x % 4", "in float64")]
)
@pytest.mark.parametrize("disable", [(), ("reduce-atomics",)])
def test_a_crowded_table(device, index, outcome, disable):
    f = kernel(f"""__global__ void k(const float* w, float* y, int n) {{
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < n) y[i] = 3 * w[{index}];
    }}""")
    n = 20_001
    args = {"w": np.ones(4, np.float32), "y": np.zeros(n, np.float32), "n": n}
    report = adlir.vjp(f, disable=disable).explain(blocks(n), BLOCK, tuple(args.values()))
    assert (outcome in report) != bool(disable)
    seed = random(n, 0, 1, np.float32)
    found = device.gradient(f, blocks(n), BLOCK, args, "w", {"y": seed}, disable=disable)["w"]
    slots = np.arange(n) // (BLOCK if "block" in index else 1) % 4
    np.testing.assert_allclose(found, 3 * np.bincount(slots, seed), 2e-5)
