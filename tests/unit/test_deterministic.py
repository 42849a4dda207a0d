"""`deterministic=True`. A CPU has few schedules, so these also shuffle the work among threads."""

from fractions import Fraction

import numpy as np
import pytest
from support import assert_close, kernel, kernel_of, marked_line, random, refusal, wrap

import adlir
from adlir.pipeline import OPTIONAL_PASSES
from adlir.runtime.cpu import CpuRunner

GATHER = wrap("const REAL* x, const int* at, REAL* y, int n", "if (i < n) y[i] = x[at[i]];")
SMALL, LARGE = 2**13, 330_000
"""Elements in a gradient that is summed exactly, and in one that is too large for that."""
TYPES = {np.float32: "-DREAL=float", np.float64: "-DREAL=double"}


def repeat(device, f, grid, block, args, wrt, seeds, runs=None, disable=None, **options):
    """The gradients, which every run must give bit for bit."""
    back = adlir.vjp(f, wrt=wrt, of=tuple(seeds), deterministic=True, disable=disable)
    args, seeds = tuple(device.put(args).values()), device.put(seeds)
    first, *others = (
        device.get(back(grid, block, args, seeds=seeds, **options))
        for _ in range(runs or (20 if device.name == "gpu" else 2))
    )
    for other in others:
        assert_same_bits(first, other)
    return first


def assert_same_bits(first, second):
    for name, array in first.items():
        assert array.tobytes() == second[name].tobytes(), f"the gradient of {name} has changed"


def scatter(device, size, at, terms, runs=None):
    """Has the gradient of a gather add each of the `terms` to its element."""
    f, n = kernel(GATHER, options=[TYPES[terms.dtype.type]]), len(terms)
    args = {"x": np.zeros(size, terms.dtype), "at": np.int32(at), "y": np.zeros_like(terms), "n": n}
    return repeat(device, f, -(-n // 256), 256, args, "x", {"y": terms}, runs)["x"]


def wild(shape, dtype=np.float64, seed=0):
    """Of either sign, and over six orders of magnitude."""
    return (random(shape, seed=seed) * 10 ** random(shape, -3, 3, seed=seed + 1)).astype(dtype)


def indices(n, size, seed=0):
    return np.random.default_rng(seed).integers(0, size, n, dtype=np.int32)


@pytest.mark.fault(31)
def test_a_million_values_gathered_from_256_slots(device, monkeypatch):
    monkeypatch.delenv("ADLIR_CHECK")  # so that the CPU's blocks run side by side
    at, terms = indices(2**20, 256), wild(2**20, np.float32)
    found = scatter(device, 256, at, terms, runs=20)
    assert (abs(found - np.bincount(at, terms)) <= 1e-7 * np.bincount(at, abs(terms))).all()


@pytest.mark.parametrize("size", [SMALL, LARGE])
@pytest.mark.parametrize("dtype", TYPES)
class TestIntegerSums:
    @pytest.fixture(autouse=True)
    def quickly(self, monkeypatch):
        monkeypatch.delenv("ADLIR_CHECK")

    def test_no_order_of_the_terms_changes_a_bit(self, device, dtype, size):
        at, terms = indices(3000, 40), wild(3000, dtype)
        order = np.random.default_rng(0).permutation(3000)
        found = scatter(device, size, at, terms, runs=1)
        assert_same_bits({"x": found}, {"x": scatter(device, size, at[order], terms[order], 1)})
        assert_close(found, np.bincount(at, terms, size), 1e-4 if dtype == np.float32 else 1e-11)

    def test_each_element_is_accurate_at_its_own_scale(self, device, dtype, size):
        info, at = np.finfo(dtype), np.arange(3000) % 600
        scales = np.linspace(info.minexp - info.nmant, info.maxexp - 4, 600).astype(int)
        terms = np.ldexp(random(3000), scales[at]).astype(dtype)
        found = scatter(device, size, at, terms, runs=1)
        for k in range(600):
            total = sum(Fraction(float(term)) for term in terms[k::600])
            slack = 0 if size == SMALL else 5 * float(abs(terms[k::600]).max()) * info.eps / 128
            error = abs(Fraction(float(found[k])) - total)
            assert error <= abs(np.spacing(found[k])) + slack

    def test_single_terms_and_those_that_are_not_finite(self, device, dtype, size):
        info, inf, nan = np.finfo(dtype), np.inf, np.nan
        cases = [
            *([term] for term in (info.max, info.smallest_subnormal, -info.tiny, 1 / 3, 0, -inf)),
            *([1, inf], [inf, inf], [inf, -inf], [nan, 1], [inf, -nan], [info.max, info.max]),
        ]
        at = [k for k, terms in enumerate(cases) for _ in terms]
        found = scatter(device, size, at, np.concatenate(cases).astype(dtype), runs=1)
        wanted = [*(terms[0] for terms in cases[:6]), inf, inf, nan, nan, nan, inf]
        np.testing.assert_array_equal(found[: len(cases)], np.array(wanted, dtype))


@pytest.mark.parametrize("dtype", TYPES)
def test_exact_sums_keep_what_cancellation_leaves(device, dtype):
    terms = np.array([1e30, 1e-30, -1e30], dtype)
    assert scatter(device, SMALL, [7, 7, 7], terms)[7] == terms[1]


class Case:
    """Blocks of 64 threads, over arrays `x`, `y` and `at` that have an element for each thread."""

    def __init__(self, device, body, spread=None):
        self.device = device
        self.blocks = 512 if device.name == "gpu" else 3
        self.n = n = 64 * self.blocks
        self.f = kernel_of("double* x, double* y, int* at, int* count, int n", body)
        self.x, self.seed, self.at = random(n, 0.5, 1), wild(n), indices(n, spread or n)
        self.i = np.arange(n)
        self.base = self.i - self.i % 64

    @property
    def args(self):
        count = np.zeros(1, np.int32)
        return {"x": self.x, "y": np.zeros(self.n), "at": self.at, "count": count, "n": self.n}

    def gradient(self, of="y", **options):
        seeds = {of: self.seed}
        return repeat(self.device, self.f, self.blocks, 64, self.args, "x", seeds, **options)["x"]

    def sums(self, at, terms):
        return np.bincount(at, terms, self.n)


@pytest.mark.parametrize("disable", [(), OPTIONAL_PASSES], ids=["optimised", "plain"])
class TestOrder:
    def test_shared_memory_in_both_arms_and_in_uneven_loops(self, device, disable):
        body = """
            __shared__ double s[64];
            s[t] = x[i] * x[i];
            __syncthreads();
            double sum = 0;
            if (t % 3) for (int k = 0; k < at[i]; k++) sum += s[k];
            else sum = 2 * s[at[i]];
            y[i] = sum;"""
        c = Case(device, body, spread=5)
        is_loop = c.i % 64 % 3 != 0
        wanted = c.sums(c.base + c.at, 2 * c.seed * ~is_loop)
        wanted += sum(c.sums(c.base + k, c.seed * is_loop * (k < c.at)) for k in range(5))
        assert_close(c.gradient(disable=disable), 2 * c.x * wanted, 1e-9)

    def test_a_forward_sum_that_is_read(self, device, disable):
        body = """
            __shared__ double s[4];
            if (t < 4) s[t] = 0;
            __syncthreads();
            atomicAdd(s + at[i], x[i]);
            __syncthreads();
            y[i] = sin(s[t % 4]);"""
        c = Case(device, body, spread=4)
        bins, mine = c.base + c.at, c.base + c.i % 4
        wanted = (np.cos(c.sums(bins, c.x)) * c.sums(mine, c.seed))[bins]
        assert_close(c.gradient(disable=disable), wanted, 1e-9)

    def test_the_last_of_equal_stores_takes_the_adjoint(self, device, disable):
        c = Case(device, "y[at[i]] = x[i];", spread=50)
        c.x[:] = 1
        last = np.array([c.i[c.at == k].max(initial=-1) for k in range(50)])
        wanted = np.where(last[c.at] == c.i, c.seed[c.at], 0)
        np.testing.assert_array_equal(c.gradient(disable=disable), wanted)

    def test_a_store_after_a_barrier_beats_a_later_thread(self, device, disable):
        body = "y[i - t + at[i]] = x[i]; __syncthreads(); if (t < 9) y[i - t + at[i]] = x[i];"
        c = Case(device, body, spread=1)
        c.x[:] = 1
        wanted = np.where(c.i % 64 == 8, c.seed[c.base], 0)
        np.testing.assert_array_equal(c.gradient(disable=disable), wanted)

    def test_an_array_that_is_half_updated_and_half_gathered_from(self, device, disable):
        c = Case(device, "if (i % 2) x[i] *= x[2 * at[i]];", spread=7)
        odd = c.i % 2 == 1
        wanted = c.seed * np.where(odd, c.x[2 * c.at], 1) + c.sums(2 * c.at, odd * c.seed * c.x)
        assert_close(c.gradient(of="x", disable=disable), wanted, 1e-9)

    def test_a_block_that_gathers_from_what_it_then_overwrites(self, device, disable):
        c = Case(device, "double v = x[i - t + at[i]]; __syncthreads(); x[i] = 3 * v;", spread=9)
        assert_close(c.gradient(of="x", disable=disable), c.sums(c.base + c.at, 3 * c.seed), 1e-9)

    def test_a_pointer_into_any_kind_of_memory(self, device, disable):
        body = """
            __shared__ double s[64];
            double own[2] = {x[i], 2 * x[i]};
            s[t] = 3 * x[i];
            __syncthreads();
            double* p = t % 3 == 0 ? x : t % 3 == 1 ? s : own;
            for (int k = 0; k < at[i]; k++) p++;
            y[i] = *p;"""
        c = Case(device, body, spread=2)
        kind = c.i % 64 % 3
        sources = np.choose(kind, [c.at, c.base + c.at, c.i])
        wanted = c.sums(sources, c.seed * np.choose(kind, [1, 3, 1 + c.at]))
        assert_close(c.gradient(disable=disable), wanted, 1e-9)

    def test_tickets_go_out_in_the_order_of_the_threads(self, device, disable):
        c = Case(device, "if (at[i]) y[atomicAdd(count, at[i])] = x[i];", spread=2)
        wanted = np.where(c.at, c.seed[np.cumsum(c.at) - c.at], 0)
        np.testing.assert_array_equal(c.gradient(disable=disable), wanted)

    def test_slots_in_shared_memory(self, device, disable):
        body = """
            __shared__ int used[2];
            if (t < 2) used[t] = 0;
            __syncthreads();
            int slot = atomicInc((unsigned*)used + at[i], 99);
            y[i - t + (at[i] ? slot : 63 - slot)] = x[i];"""
        c = Case(device, body, spread=2)
        ones = c.at.reshape(-1, 64)
        slots = np.where(ones, np.cumsum(ones, 1) - 1, 64 - np.cumsum(1 - ones, 1)).ravel()
        np.testing.assert_array_equal(c.gradient(disable=disable), c.seed[c.base + slots])


@pytest.mark.parametrize("size", [SMALL, LARGE])
def test_into_and_primal_get_each_term_once(device, size):
    body = "double v = x[at[i]]; atomicAdd(y + i % 5, v * v); z[i] += v;"
    f = kernel_of("const double* x, const int* at, double* y, double* z", body)
    x, at, seed, start = wild(size), indices(256, 9), wild(5), random(size)
    back = adlir.vjp(f, wrt="x", of="y", deterministic=True)
    args = device.put({"x": x, "at": at, "y": np.ones(5), "z": np.ones(256)})
    into = device.put({"x": start})
    back(4, 64, tuple(args.values()), seeds=device.put({"y": seed}), into=into, primal=True)
    bins = np.arange(256) % 5
    assert_close(device.get(into)["x"], start + np.bincount(at, 2 * x[at] * seed[bins], size))
    assert_close(device.get(args)["y"], 1 + np.bincount(bins, x[at] ** 2))
    assert_close(device.get(args)["z"], 1 + x[at])


def test_fields_of_other_types_stay_as_they_are(device):
    before = "struct P { float a; int tag; double b; };"
    f = kernel_of("const P* p, const int* at, double* y", "y[i] = p[at[i]].a * p[at[i]].b;", before)
    p = np.zeros(SMALL, np.dtype([("a", "f4"), ("tag", "i4"), ("b", "f8")], align=True))
    p["a"], p["tag"], p["b"] = 2, -1, 3
    at, seed = indices(64, 5), random(64)
    found = repeat(device, f, 2, 32, {"p": p, "at": at, "y": np.zeros(64)}, "p", {"y": seed})["p"]
    assert_close(found["a"], 3 * np.bincount(at, seed, SMALL))
    assert_close(found["b"], 2 * np.bincount(at, seed, SMALL))
    assert not found["tag"].any()


def test_the_memory_for_tapes_does_not_change_a_sum(cpu, monkeypatch):
    body = "double v = x[i]; for (int k = 0; k < at[i]; k++) v = sin(v * w) + v * v / 9; y[i] = v;"
    source = wrap("const double* x, double w, const int* at, double* y", body)
    args = {"x": random(4096), "w": 0.7, "at": indices(4096, 9), "y": np.zeros(4096)}
    limit, found = CpuRunner.limit, []
    for room in (2**30, 2**14):
        monkeypatch.setattr(
            CpuRunner, "limit", lambda self, key: room if key == "memory" else limit(self, key)
        )
        seeds = {"y": wild(4096)}
        found.append(repeat(cpu, kernel(source), 64, 64, args, "w", seeds, disable="fuse-sweeps"))
    assert_same_bits(*found)


def test_code_for_other_sizes_does_not_change_a_sum(cpu, monkeypatch, tmp_path):
    monkeypatch.delenv("ADLIR_CHECK")
    found = []
    for counts in ([1000], [2**17, 1000]):
        monkeypatch.setenv("ADLIR_CACHE_DIR", str(tmp_path / str(len(counts))))
        *_, last = (scatter(cpu, 8, indices(n, 8), wild(n), runs=1) for n in counts)
        found.append({"x": last})
    assert_same_bits(*found)


LOCK = """
    int slot;
    while (atomicCAS(count, 0, 1)) {}  // here
    slot = atomicAdd(at, 1);
    atomicExch(count, 0);
    y[slot] = x[i];"""


def test_a_lock_is_refused(cpu):
    source = wrap("const double* x, double* y, int* at, int* count", LOCK)
    back = adlir.vjp(kernel(source), wrt="x", of="y", deterministic=True)
    args = (np.ones(2), np.ones(2), np.zeros(1, np.int32), np.zeros(1, np.int32))
    with refusal("wait for each other|hand over") as caught:
        back(2, 1, args, seeds={"y": np.ones(2)})
    assert caught.value.place.line == marked_line(source)


def test_a_race_on_an_element_is_an_error(cpu, monkeypatch):
    monkeypatch.delenv("ADLIR_CHECK")
    with refusal("threads race on 'gradient of x'"):
        Case(cpu, "x[i] *= x[at[i]];").gradient(of="x")


@pytest.mark.parametrize("table", ["x", "s"])
def test_lanes_that_shuffle_in_a_loop_and_leave_it_apart(device, table):
    f = kernel_of(
        "const double* x, const int* at, double* y, int n",
        f"""__shared__ double s[32];
        s[t] = x[t];
        __syncthreads();
        unsigned mask = ~0u;
        for (int k = t; k < n; k += 32) {{
            y[k] = {table}[k / 32] * __shfl_sync(mask, {table}[at[k]], 0);
            mask = __ballot_sync(mask, k + 32 < n);
        }}""",
    )
    x, at, seed, rounds = random(32), indices(50, 32), random(50, seed=1), np.arange(50) // 32
    args, shared = {"x": x, "at": at, "y": np.zeros(50), "n": 50}, at[32 * rounds]
    wanted = np.bincount(rounds, seed * x[shared], 32) + np.bincount(shared, seed * x[rounds], 32)
    found = repeat(device, f, 1, 32, args, "x", {"y": seed}, disable=("fuse-sweeps", "hoist-loads"))
    assert_close(found["x"], wanted)
