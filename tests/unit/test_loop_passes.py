"""The passes that fuse, unroll, rotate, split and tabulate loops, against finite differences."""

from functools import cache, reduce

import numpy as np
import pytest
from support import assert_close, assert_directional, kernel_of, random

import adlir

PARAMETERS = "double* x, const double* w, double* y, int rows, int n"
STRIDE = "for (; i < rows * n; i += gridDim.x * blockDim.x)"
ROW = """int row = i / 32, lane = t % 32;
         if (row >= rows) return;
         double *in = x + row * n, *out = y + row * n, sum = 0;"""
WARP_SUM = "for (int d = 16; d; d /= 2) sum += __shfl_xor_sync(~0u, sum, d);"
SEARCH = "int k = 0; while (k < 3 && w[k] < x[i]) k++;"
GRID, BLOCK = 2, 64

FUSED, JACOBIAN, APART = "reverses each iteration at once", "carries its Jacobian", "reversed apart"
CASES = {
    "a search in each iteration": (
        "fuse-sweeps",
        FUSED,
        f"{STRIDE} {{ {SEARCH} y[i] = sin(x[i]) * w[k]; }}",
    ),
    "a search in a branch": (
        "fuse-sweeps",
        FUSED,
        f"{STRIDE} if (i % 3) {{ {SEARCH} y[i] = sin(x[i]) * w[k]; }}",
    ),
    "a taped loop in each iteration": (
        "fuse-sweeps",
        FUSED,
        f"""{STRIDE} {{
              double v = x[i];
              for (int k = 0; k < i % 5; k++) v = sin(v) * w[k];
              y[i] = v;
            }}""",
    ),
    "a loop that data ends": (
        "fuse-sweeps",
        FUSED,
        """double sum = 0, v = x[i % n];
           for (int k = i % 7; k < n && w[k] < 0.8; k += 1 + k % 3) sum += sin(v * w[k]);
           if (i < rows * n) y[i] = sum;""",
    ),
    "iterations that share an output": (
        "fuse-sweeps",
        APART,
        f"""for (int r = 0; r < rows && i < n; r++) {{
              {SEARCH.replace("x[i]", "x[r]")}
              y[i] = y[i] * w[k] + x[r];
            }}""",
    ),
    "a recurrence": (
        "fuse-sweeps",
        JACOBIAN,
        """if (i >= n) return;
           double p = x[i], q = x[n + i], a = w[0], b = w[1];
           for (int k = 0; k < n; k++) { p += 0.1 * q; q -= 0.1 * (a * sin(p) + b * b * q); }
           y[i] = exp(p) * q;""",
    ),
    "a recurrence that writes its states": (
        "fuse-sweeps",
        JACOBIAN,
        """if (i >= rows) return;
           double v = x[i], a = w[0];
           for (int k = 0; k < n; k++) {
             v = k % 3 ? sin(v) + a : fmax(v * v, 0.2) / 2;
             if (k != 5) y[k * rows + i] = v * a;
           }""",
    ),
    "a recurrence that data ends": (
        "fuse-sweeps",
        JACOBIAN,
        """if (i >= rows * n) return;
           double v = x[i] + 3, a = w[0] / 8 + 0.5;
           while (v > 0.1) v = a * v + 0.01 * sin(v);
           y[i] = v;""",
    ),
    "a recurrence with an input in each step": (
        "fuse-sweeps",
        APART,
        "double v = 1; for (int k = 0; k < n; k++) v = sin(v + w[k]); if (i < n) y[i] = v * x[i];",
    ),
    "a forced recurrence": (
        "tabulate",
        "comes from a table",
        """if (i >= rows * n) return;
           double v = x[i], a = w[2];
           for (int k = 3; k < n; k += 2) v = 0.9 * v + 0.1 * sin(v) * cos(a * k);
           y[i] = v;""",
    ),
    "a forced recurrence on tape": (
        "tabulate",
        "comes from a table",
        """if (i >= rows * n) return;
           double v = x[i];
           for (int k = 0; k < n; k++) v = 0.9 * v + 0.1 * sin(v) * exp(w[k]);
           y[i] = v;""",
    ),
    "a row's norm": (
        "unroll",
        "w is summed in registers over many blocks",
        f"""{ROW}
            for (int c = lane; c < n; c += 32) sum += in[c] * in[c];
            {WARP_SUM}
            for (int c = lane; c < n; c += 32) out[c] = in[c] * rsqrt(sum) * w[c];""",
    ),
    "a row's softmax": (
        "unroll",
        "unrolled",
        f"""{ROW}
            double most = -9;
            for (int c = lane; c < n; c += 32) most = fmax(most, in[c]);
            for (int c = lane; c < n; c += 32) sum += exp(in[c] - most);
            {WARP_SUM}
            for (int c = lane; c < n; c += 32) out[c] = exp(in[c] - most) / sum + w[0];""",
    ),
    "a block for each row": (
        "unroll",
        "w is summed in registers over many blocks",
        """for (int r = blockIdx.x; r < rows; r += gridDim.x)
             for (int c = t; c < n; c += blockDim.x)
               if (c % 5) y[r * n + c] = sin(x[r * n + c]) * w[c];
               else y[r * n + c] = w[c] / (c + 1);
           for (int c = t; c < n; c += blockDim.x) x[(rows + blockIdx.x) * n + c] *= w[c];""",
    ),
    "all pairs": (
        "reduce-atomics",
        "w is summed by passing it round the warp",
        """if (i >= rows * n) return;
           double sum = 0, v = x[i];
           for (int k = 1; k < n; k++) if (w[k] < v) sum += sin(v * w[k]) * w[k - 1];
           y[i] = sum;""",
    ),
}


@cache
def compiled(name):
    return kernel_of(PARAMETERS, CASES[name][2])


def problem(rows, n):
    size = (rows + GRID) * n
    args = {"x": random(size), "w": random(n + 4, seed=1), "y": random(size, seed=2)}
    return args | {"rows": rows, "n": n}, {"x": random(size, seed=3), "y": random(size, seed=4)}


def assert_right(device, name, rows, n, disable=()):
    args, seeds = problem(rows, n)
    seeds = seeds if "*=" in CASES[name][2] else {"y": seeds["y"]}
    assert_directional(
        device, compiled(name), GRID, BLOCK, args, ("x", "w"), seeds, disable=disable
    )


@pytest.mark.parametrize("name", CASES)
def test_with_and_without_the_pass(device, name):
    step, outcome, _ = CASES[name]
    for disable in ((), (step,)):
        back = adlir.vjp(compiled(name), ("x", "w"), "y", disable=disable)
        assert (outcome in back.explain(GRID, BLOCK, tuple(problem(3, 70)[0].values()))) != bool(
            disable
        )
        assert_right(device, name, 3, 70, disable)
    assert_right(device, name, 4, 37)


@pytest.mark.parametrize("n", [1, 128, 129, 250])
def test_rows_at_the_ends_of_an_unrolled_length(device, n):
    assert_right(device, "a row's norm", 3, n)


PAIRS = "double sum = x[i] * 3, v = x[i];"
TILED = f"""__shared__ double tile[64];
            {PAIRS}
            for (int base = 0; base < n; base += 64) {{
              FILL;
              __syncthreads();
              for (int k = 0; k < 64; k++) sum += sin(v * tile[k]);
              __syncthreads();
            }}
            y[i] = 2 * sum + v * v;"""
LONG = {
    "direct": (
        True,
        f"{PAIRS} for (int k = 3; k < n; k += 2) sum += sin(v * w[k]); y[i] = sum - v;",
    ),
    "in a branch": (
        True,
        f"""{PAIRS}
            if (i % 3) for (int k = 0; k < n; k++) sum += sin(v * w[k]);
            y[i] = sum + x[i + 128] * w[0];""",
    ),
    "tiled": (True, TILED.replace("FILL", "tile[t] = base + t < n ? w[base + t] : 0")),
    "a stale tile": (False, TILED.replace("FILL", "if (base + t < n) tile[t] = w[base + t]")),
}


@pytest.mark.parametrize("name", LONG)
def test_a_long_loop_of_few_threads_is_split(device, name):
    is_split, body = LONG[name]
    f, (args, seeds) = kernel_of(PARAMETERS, body), problem(1, 1201)
    text = adlir.vjp(f, ("x", "w"), "y").explain(GRID, BLOCK, tuple(args.values()))
    assert ("split-loop" in text) == is_split
    assert_directional(device, f, GRID, BLOCK, args, ("x", "w"), {"y": seeds["y"]})


def test_an_update_in_place_needs_no_tape_and_no_copy(device):
    f = kernel_of("double* x, double y, int n", "for (; i < n; i += 64) x[i] = sin(x[i]) + y;")
    args, seed = {"x": random(200), "y": 0.5, "n": 200}, random(200, seed=1)
    back = adlir.vjp(f, ("x", "y"), "x", disable="fuse-sweeps")
    assert "on tape" not in back.explain(1, 64, tuple(args.values()))
    grads = device.gradient(f, 1, 64, args, ("x", "y"), {"x": seed}, disable="fuse-sweeps")
    assert_close(grads["x"], seed * np.cos(args["x"]))
    assert_close(grads["y"], seed.sum())


def test_fusing_a_loop_that_saves_an_invariant_value(device):
    f = kernel_of(
        "const double* x, double* y",
        """double v = 1, d;
           int k = 0;
           do v -= d = (v - sin(v) * x[i] - 1) / (1 - x[i] * cos(v));
           while (fabs(d) > 1e-13 && ++k < 50);
           y[i] = v;""",
    )
    x, disable = random(32, 0.1, 0.7), "to-be-recorded"
    assert JACOBIAN in adlir.vjp(f, "x", "y", disable=disable).explain(1, 32, (x, 0 * x))
    found = device.gradient(f, 1, 32, {"x": x, "y": 0 * x}, "x", {"y": 1 + 0 * x}, disable=disable)
    root = reduce(lambda v, _: 1 + x * np.sin(v), range(200), x)
    assert_close(found["x"], np.sin(root) / (1 - x * np.cos(root)))


def test_a_jacobian_keeps_discarded_infinities_out(device):
    """The root's slope at 0 is infinite, and the clamp before it discards that."""
    f = kernel_of(
        "const double* x, double* y, int n",
        """double p = x[i], q = x[i];
           for (int k = 0; k < n; k++) { q = sin(q); p = sqrt(p > 9 ? p : 0); }
           y[i] = p + q;""",
    )
    args = {"x": random(32, 0.5, 1), "y": np.zeros(32), "n": 3}
    assert JACOBIAN in adlir.vjp(f, "x", "y").explain(1, 32, tuple(args.values()))
    states = [x := args["x"], np.sin(x), np.sin(np.sin(x))]
    found = device.gradient(f, 1, 32, args, "x", {"y": np.ones(32)})
    assert_close(found["x"], np.prod(np.cos(states), axis=0))


def test_no_table_is_filled_from_memory_that_no_thread_reads(device):
    f = kernel_of(
        "const double* x, const double* w, double* y, int rows, int n",
        """if (x[i] > 1) for (int k = 0; k < n; k++) y[i] += sin(x[i] * exp(w[k]));
           else y[i] = x[i];""",
    )
    args = {"x": random(32), "w": None, "y": np.zeros(32), "rows": 0, "n": 100}
    assert_close(device.gradient(f, 1, 32, args, "x", {"y": args["x"]})["x"], args["x"])
