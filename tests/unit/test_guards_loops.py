"""Loops that come close to what regrid, unroll, tabulate and split-loop may do."""

import numpy as np
import pytest
from support import assert_close, assert_directional, kernel_of, random, wrap

import adlir
from adlir import cli, opt

PARAMETERS = "const double* x, const double* w, double* y, int* at, int m, int n"
LOOP_PASSES = ("scatter-to-gather", "regrid", "unroll", "tabulate", "split-loop")


def cases(table):
    return pytest.mark.parametrize("case", table.values(), ids=table)


def arguments(m, n):
    arrays = {name: random(4000, seed=k) for k, name in enumerate("xwy")}
    return arrays | {"at": np.arange(4000, dtype=np.int32) * 7 % 5, "m": m, "n": n}


def assert_right(device, step, body, m, n, wrt="x", grid=2):
    """The other passes are left out, since they might take the loop first."""
    f, others = kernel_of(PARAMETERS, body), [p for p in LOOP_PASSES if p != step]
    seeds = {"y": random(4000, seed=3)}
    assert_directional(device, f, grid, 32, arguments(m, n), tuple(wrt), seeds, disable=others)


def product(term, before="", loop="int k = 0; k < n; k++", place="r = i / m, q = i % m"):
    return f"int {place}; double s = 0; {before} for ({loop}) {term}; y[i] = s;"


TERM = "s += x[r * n + k] * w[k * 16 + q]"
PRODUCTS = {
    "threadIdx beside the parts of a flat index": (True, product(f"{TERM} * (t + 2 * blockIdx.x)")),
    "a triangle": (False, product(TERM, loop="int k = 0; k < n - r; k++")),
    "a sum that decays": (False, product("s = 0.9 * s + x[r * n + k] * w[k * 16 + q]")),
    "a negative divisor": (False, product(TERM, place="r = -(i / (m - 32)), q = i % (m - 32)")),
    "rows from a table": (False, product("s += x[at[r] * n + k] * w[k * 16 + q]")),
    "a factor in shared memory": (
        False,
        product(
            "s += x[r * n + k] * tile[k + q]",
            "__shared__ double tile[32]; tile[t] = w[i]; __syncthreads();",
        ),
    ),
    "a row that a neighbour chooses": (
        False,
        product(
            "s += x[k * 16 + q] * row[k]",
            "const double* row = w + __shfl_xor_sync(~0u, i, 1);",
            place="q = i % (m - 8)",
        ),
    ),
    "an index of five parts, which might overshoot 32 bits": (
        False,
        product(
            "s += x[(k * 16 + q) * 2 + r] * w[k + i]",
            place="p = m - 14, q = i % p, r = i / p / p / p / p",
        ),
    ),
    "a factor from a taped loop": (
        False,
        product(
            f"{TERM} * v", "double v = x[99 + i]; while (v < 2) v += exp(v) * x[q] * x[q] + 0.1;"
        ),
    ),
}


@cases(PRODUCTS)
def test_regrid(device, remarks, case):
    fires, body = case
    assert_right(device, "regrid", body, 16, 12)
    assert ("a kernel of its own" in remarks()) == fires


EACH = "for (int c = t; c < n; c += 32)"
ROW = "const double* row = x + blockIdx.x * n; double s = 0, q = 0;"
SQUARES = f"{ROW} {EACH} s += row[c] * row[c];"
SCALED = f"{EACH} y[blockIdx.x * n + c] = row[c] * sin(s);"
ROWS = {
    "a row that is too long": (False, 1100, f"{SQUARES} {SCALED}"),
    "a row that is also read in a branch": (
        True,
        70,
        f"{SQUARES} {EACH} if (c % 3) q += sin(row[c] * s); s += q; {SCALED}",
    ),
    "a row that is also read by a shuffling loop": (
        True,
        64,
        f"{SQUARES} {EACH} q += __shfl_xor_sync(~0u, row[c] * s, 1); s += q; {SCALED}",
    ),
    "a row that is stored as integers and loaded as floats": (
        True,
        70,
        f"""{ROW} at += blockIdx.x * n;
            {EACH} s += row[c], at[c] = (1 << 30) + 9999 * c;
            {EACH} y[blockIdx.x * n + c] = row[c] * s * ((float*)at)[c];""",
    ),
    "a row with volatile weights": (
        False,
        70,
        f"{ROW} {EACH} s += row[c] * row[c] + ((volatile double*)w)[c]; y[i] = s * s;",
    ),
    "a value that is saved in a branch": (
        False,
        70,
        f"{ROW} {EACH} if (row[c] > 0) s = sin(s + row[c]); {SCALED}",
    ),
}


@cases(ROWS)
def test_unroll(device, remarks, case):
    fires, n, body = case
    assert_right(device, "unroll", body, 0, n)
    assert ("unrolled" in remarks()) == fires


def forced(factor, loop="int k = 0; k < n; k++"):
    return f"double s = 0; for ({loop}) s += sin(w[i] * exp({factor})); y[i] = x[i] * s;"


FORCED = {
    "a counter that spans more than an int": (
        True,
        forced("k * 1e-9", "int k = -2000000000; k < 2000000000; k += 100000000"),
    ),
    "a start for each thread": (False, forced("k * 0.01", "int k = t; k < t + n; k++")),
    "a length in memory": (False, forced("k * 0.01", "int k = 0; k < n + (at[1] & 7); k++")),
    "a step in memory": (
        False,
        "int d = 1 + (at[1] & 3);" + forced("k * 0.01", "int k = 0; k < n; k += d"),
    ),
    "a constant array": (False, "static const double u[] = {0.5, 0.2, 2, 1};" + forced("u[k % 4]")),
}


@cases(FORCED)
def test_tabulate(device, remarks, case):
    fires, body = case
    assert_right(device, "tabulate", body, 3, 40)
    assert ("comes from a table" in remarks()) == fires


def long_sum(after, term="s += sin(w[k] * t)", loop="int k = 0; k < n; k++"):
    return f"double s = 1; for ({loop}) {term}; {after}"


SCALE = "y[i] = x[i] * s;"
SUMS = {
    "a factor": (True, 2, long_sum(SCALE)),
    "a grid with depth": (False, (1, 1, 2), long_sum("y[t + 32 * blockIdx.z] = x[i] * s;")),
    "a sum that decays": (False, 2, long_sum(SCALE, "s = 0.999 * s + sin(w[k] * t)")),
    "the sine of a sum": (False, 2, long_sum("y[i] = x[i] * sin(s);")),
    "a neighbour's sum": (
        False,
        2,
        long_sum("__shared__ double u[32]; u[t] = s; __syncthreads(); y[i] = x[i] * u[t ^ 1];"),
    ),
    "a step for each thread": (False, 2, long_sum(SCALE, loop="int k = 0; k < n; k += 1 + t % 2")),
    "a tile that is filled now and then": (
        False,
        2,
        "__shared__ double u[32];"
        + long_sum(SCALE, "{ if (k % 500 == 0) u[t] = w[k + t]; s += sin(u[t] * k); }"),
    ),
    "a taped loop in each term": (
        False,
        2,
        long_sum(
            "y[i] = s;",
            "{ double v = x[i]; for (int j = 0; j < at[k]; j++) v = sin(v + x[j]); s += v; }",
        ),
    ),
    "volatile terms": (False, 2, long_sum(SCALE, "s += sin(((volatile double*)w)[k] * t)")),
    "a factor that passes through global memory": (
        False,
        2,
        "at[i] = t + 9; __syncthreads(); int u = at[i ^ 1];"
        + long_sum(SCALE, "s += sin(w[k] * u)"),
    ),
}


@cases(SUMS)
def test_split_loop(device, remarks, case):
    fires, grid, body = case
    assert_right(device, "split-loop", body, 0, 1200, grid=grid)
    assert ("share this loop out" in remarks()) == fires


def test_a_long_loop_beside_a_load_from_either_input(device):
    after = "const double* both[] = {x, w}; y[i] = s + both[t % 2][t / 3];"
    assert_right(device, "split-loop", long_sum(after, "s += sin(x[k] * t)"), 0, 1200, "xw")


def test_a_loop_that_constants_end_too_late_to_unroll(device):
    """The powers of 11 take 1008 steps to come round."""
    f = kernel_of(
        PARAMETERS,
        """double r[2] = {0, 0};
           for (int k = 11; k != 1; k = k * 11 % 1009) r[k % 2] += x[i];
           y[i] = r[0] + r[1];""",
    )
    assert_close(device.gradient(f, 1, 2, arguments(0, 0), "x", {"y": np.ones(4000)})["x"][0], 1007)


RESULTS = {
    "a sum over old contents": long_sum(SCALE),
    "the last of many stores": long_sum(
        "y[i] = x[i] * x[i];", "if (sin(w[k] * t) > 0.5) at[i] = k"
    ),
}


@cases(RESULTS)
def test_the_results_of_a_long_loop(device, case):
    f, args = kernel_of(PARAMETERS, case), arguments(0, 1200)
    placed, seeds = device.put(args), device.put({"y": random(4000, seed=3)})
    adlir.vjp(f, "x", "y")(2, 32, tuple(placed.values()), seeds=seeds, primal=True)
    found, wanted = device.get(placed), device.forward(f, 2, 32, args)
    assert_close(found["y"], wanted["y"])
    np.testing.assert_array_equal(found["at"], wanted["at"])


@pytest.mark.parametrize("value", [200, 4_000_000_000])
def test_modes_that_are_unsigned_or_compared_with_an_index(device, value):
    f = kernel_of(
        "const double* x, double* y, unsigned a, unsigned b, unsigned char c, int d",
        "y[i] = x[i] * ((a > 9u) + 2 * (b == 4000000000u) + 4 * (c == 200) + 8 * (d > t));",
    )
    args = {"x": random(32), "y": np.zeros(32), "a": value, "b": value, "c": value % 256, "d": 7}
    wanted = (value > 9) + 2 * (value == 4e9) + 4 * (value == 200) + 8 * (np.arange(32) < 7)
    assert_close(device.gradient(f, 1, 32, args, "x", {"y": np.ones(32)})["x"], wanted)


def test_a_stride_stays_where_the_block_is_unknown(tmp_path, capsys):
    source, imported = tmp_path / "k.cu", str(tmp_path / "k.mlir")
    source.write_text(wrap(PARAMETERS, "for (int c = t; c < n; c += m) y[c] = x[c];"))
    assert not cli.main(["import", str(source), "--entry", "k", "-o", imported])
    assert not opt.main([imported, "-p", "simplify,fold-arguments"])
    assert "step %m" in capsys.readouterr().out
