"""Near misses of the passes that shrink tapes: to-be-recorded, fuse-sweeps and checkpoint-loops."""

from functools import partial

import numpy as np
import pytest
from support import (
    assert_close,
    assert_directional,
    assert_host_derivatives,
    assert_matches_differences,
    kernel_of,
    random,
    wrap,
)

import adlir
from adlir import cli, opt

PARAMETERS = "double* x, const double* w, double* y, int* at, int m, int n"
LATER = ("scatter-to-gather", "regrid", "unroll", "reduce-atomics", "hoist-guards", "hoist-loads")
"""Passes that would only make these tests slower."""
SEEDS = {"y": random(128, seed=3)}


def cases(table):
    return pytest.mark.parametrize(("outcome", "body"), table.values(), ids=list(table))


def arguments():
    arrays = {name: random(128, seed=k) for k, name in enumerate("xwy")}
    return arrays | {"at": np.zeros(128, np.int32), "m": 3, "n": 32}


def assert_right(device, body, *disable):
    f, disable = kernel_of(PARAMETERS, body), (*disable, *LATER)
    assert_directional(device, f, 1, 32, arguments(), ("x", "w"), SEEDS, disable=disable)


def tiled(fill, read="tile[k]", after="", tiles="tile[64]"):
    return f"""__shared__ double {tiles};
        double s = 0, v = x[i];
        for (int r = 0; r < m; r++) {{
          {fill};
          __syncthreads();
          for (int k = 0; k < n; k++) s += sin(v * {read});
          __syncthreads();
        }}
        {after};
        y[i] = s;"""


FILL, STALE = "tile[t] = w[r * n + t]", "if (t >= r) tile[t] = w[r * n + t]"
WHOLE, TAPED = "tile is saved whole", "on tape: a value"
TILES = {
    "filled when a counter in memory says so": (WHOLE, tiled(f"if (at[t]++ % 2 == 0) {FILL}")),
    "filled whole only in the first round of an outer loop": (
        WHOLE,
        tiled("if (t >= o) tile[t] = w[r * n + t]")
        .replace("for (int r", "for (int o = 0; o < m; o++) for (int r")
        .replace("r * n", "r * n + o"),
    ),
    "filled by a loop that carries its test": (
        WHOLE,
        tiled("for (int c = t, j = r; c < n; c += 32, j *= 3) if (j % 2 == 0) tile[c] = w[r + c]"),
    ),
    "halves filled in turn": (WHOLE, tiled("tile[r % 2 * 32 + t] = w[r * n + t]")),
    "filled by a loop from memory that changes": (
        WHOLE,
        tiled("for (int c = t; c < n; c += 32) tile[c] = x[c] * w[c]; x[t] += 0.3"),
    ),
    "filled twice": (
        TAPED,
        tiled(f"{FILL}; __syncthreads(); s += sin(tile[31 - t]); __syncthreads(); tile[t] = w[r]"),
    ),
    "read by the loop that fills it": (
        TAPED,
        tiled("for (int c = 0; c < m; c++) tile[c % 2 * 32 + t] = w[r + c], s += sin(tile[t])"),
    ),
    "added to by atomics": (
        TAPED,
        tiled(f"{FILL}; __syncthreads(); atomicAdd(&tile[t / 2], v / 8)"),
    ),
    "one of two that trade places": (
        TAPED,
        "__shared__ double next[32];"
        + tiled(f"{FILL}; next[t] = w[r]; double* old = p; p = q; q = old", "p[k]").replace(
            "double s", "double *p = tile, *q = next, s"
        ),
    ),
    "read after the loop": (TAPED, tiled(FILL, after="s += sin(tile[31 - t])")),
    "stale, with integers beside its reals": (
        TAPED,
        tiled(f"{STALE}, ((int*)tile)[64 + t] = r", "tile[k] * ((int*)tile)[64 + k]"),
    ),
    "filled in part by an inner loop with a barrier": (
        TAPED,
        tiled(
            f"{FILL}; for (int c = 0; c < m; c++) {{ __syncthreads(); tile[32 + t] = w[t + c]; }}",
            "tile[2 * k]",
        ),
    ),
    "too large for a second copy": (TAPED, tiled(FILL, tiles="tile[4000]")),
    "filled from a tile that is saved whole": (
        WHOLE,
        tiled(
            f"{STALE}; __syncthreads(); next[t] = sin(tile[31 - t])",
            "tile[k] * next[k]",
            tiles="tile[32], next[32]",
        ),
    ),
    "only searched, in a loop with no derivative": (
        "gradient of w",
        tiled(FILL, after="s = v * w[count]")
        .replace("s += sin(v * tile[k])", "count += tile[k] < v")
        .replace("double s", "int count = 0; double s"),
    ),
}


@cases(TILES)
def test_a_tile_that_cannot_just_be_filled_again(device, remarks, outcome, body):
    assert_right(device, body)
    assert outcome in remarks() and "tile is filled again" not in remarks()


SEARCH = "int k = 0; while (k < 3 && w[k] < x[c]) k++;"
ROW = "for (int c = i; c < m * n; c += gridDim.x * blockDim.x)"
LOOPS = {
    "volatile weights": (
        TAPED,
        """double s = x[i];
           for (int k = 0; k < n; k++) s += w[k] * ((volatile int*)at)[k];
           y[i] = s * s;""",
    ),
    "weights that a fence hands over": (
        TAPED,
        """at[t] = t % 3;
           __syncthreads();
           double s = x[i];
           for (int k = 0; k < n; k++) s += w[k] * at[k];
           __threadfence();
           y[i] = s * s;""",
    ),
    "an output that a second loop scales": (
        "is also used after it",
        f"{ROW} {{ {SEARCH} y[c] = sin(x[c]) * w[k]; }} {ROW} y[c] *= 3;",
    ),
    "a counter for each element": (
        "needs no tape",
        f"{ROW} y[c] = w[c] * x[c] * (atomicAdd(at + c, 1) + 1);",
    ),
    "a recurrence with a loop in each step": (
        "carries too much",
        """double v = x[i], a = w[0];
           for (int k = 0; k < n; k++) {
             double u = v;
             for (int j = 0; j < m; j++) u = sin(u);
             v += 0.1 * u * a;
           }
           y[i] = v;""",
    ),
    "a recurrence in two precisions": (
        "carries too much",
        """double v = x[i], a = w[0];
           float f = 0;
           for (int k = 0; k < n; k++) { f = f / 2 + (float)v; v += 0.1 * a * sin(v); }
           y[i] = v + 1e-7 * f;""",
    ),
    "a tile that is searched before a barrier": (
        "is also used after it",
        f"""__shared__ double tile[32];
            tile[t] = w[t];
            __syncthreads();
            double s = 0;
            for (int c = 0; c < n; c++) {{ {SEARCH} s += sin(x[i] * tile[k + c % 8]); }}
            __syncthreads();
            y[i] = s;""",
    ),
}


@cases(LOOPS)
def test_a_loop_that_keeps_its_tape_or_its_mirror_image(device, remarks, outcome, body):
    assert_right(device, body, *(["fuse-sweeps"] if outcome == TAPED else []))
    assert outcome in remarks()


def test_primal_gets_an_update_in_place(device):
    f = kernel_of(
        "double* x, int n", "for (; i < n; i += gridDim.x * blockDim.x) x[i] = sin(x[i]);"
    )
    x, seed = random(100), random(100, seed=1)
    placed = device.put({"x": x, "seed": seed})
    back = adlir.vjp(f, "x", "x")
    grads = back(1, 32, (placed["x"], 100), seeds={"x": placed["seed"]}, primal=True)
    assert_close(device.get(grads)["x"], seed * np.cos(x))
    assert_close(device.get(placed)["x"], np.sin(x))


def test_primal_leaves_a_sum_of_its_own_apart(remarks):
    f = kernel_of(PARAMETERS, "double s = 0; for (int k = 0; k < n; k++) s += x[k]; y[i] = s;")
    adlir.vjp(f, "x", "y", disable=LATER)(1, 32, (*arguments().values(),), seeds=SEEDS, primal=True)
    assert "sums must keep their order" in remarks()


HOST = {
    "a copy over what a loop has read": """
        for (int k = 0; k < n; k++) a[k] = x[k];
        for (int k = 0; k < n; k++) s += sin(a[k]);
        memcpy(a, x + 1, (n - 1) * sizeof(double));
        s += a[0] * a[1];""",
    "copies that hand a value along": """
        a[0] = x[0] * x[1];
        for (int k = 1; k < n; k++) memcpy(a + k, a + k - 1, (n - k) * sizeof(double));
        s = a[n - 1];""",
    "a copy of what a loop has written": """
        double* b = (double*)malloc(n * sizeof(double));
        for (int k = 0; k < n; k++) a[k] = x[k];
        for (int k = 0; k < n; k++) s += sin(a[k]);
        memcpy(b, a, n * sizeof(double));
        memset(a, 0, n * sizeof(double));
        s += b[n - 1] * b[n / 2];
        free(b);""",
}


@pytest.mark.parametrize("body", HOST.values(), ids=list(HOST))
def test_host_loops_beside_copies(body):
    source = f"""#include <cstdlib>
        #include <cstring>
        double f(const double* x, int n) {{
          double s = 0, *a = (double*)malloc(n * sizeof(double));
          {body}
          free(a);
          return s;
        }}"""
    f = adlir.compile(source)["f"]
    assert_host_derivatives(f, {"x": random(5), "n": 5}, ("x",), ("return",), second=False)


def stepped(step, before="", after="y[i] += u"):
    return f"""double u = x[i];
        {before};
        for (int k = 0; k < m * n; k++) {{ double h = w[k % 4] / 20; {step}; }}
        {after};"""


KEPT = "keeps its whole tape"
ARRAYS = """double a[40], b[40], *p = a, *q = b;
            for (int c = 0; c < n; c++) a[c] = u + c, b[c] = u - c"""
SWAP = "double* old = p; p = q; q = old"
SHARED = "__shared__ double tile[32]; tile[t] = u; __syncthreads()"
SPREAD = "u += h * sin(tile[31 - t]); __syncthreads(); tile[t] = u; __syncthreads()"
STATES = {
    "one of two arrays is read": (
        KEPT,
        stepped(f"u += h * sin(p[k % n]); a[k % n] = u; {SWAP}", ARRAYS),
    ),
    "one of two arrays is written": (
        KEPT,
        stepped(f"u += h * sin(a[k % n]); p[k % 7] = u; {SWAP}", ARRAYS),
    ),
    "an element behind a fence": (
        KEPT,
        stepped("u += h * sin(u + at[t]++)", after="__threadfence(); y[i] = u"),
    ),
    "an element that an atomic adds to": (KEPT, stepped("atomicAdd(y + i, h * sin(y[i] * u))")),
    "an element that is written under two names": (
        KEPT,
        stepped("u += h * sin(y[i]); y[k % 2 * 32 + i] = u"),
    ),
    "an element that moves": (
        KEPT,
        stepped("double* p = y + k % 2 * 32 + i; *p += h * sin(*p * u)"),
    ),
    "an element that another thread writes": (
        KEPT,
        stepped("u += h * sin(y[99]); __syncthreads(); if (n == t + 1) y[99] = u; __syncthreads()"),
    ),
    "an element that only some steps touch": (
        KEPT,
        stepped("if (k % 2) *p += h * sin(*p * u)", "double* p = y + i"),
    ),
    "an element that some steps touch, and all steps of some threads": (
        KEPT,
        stepped(
            "if (t % 2) *p += h * cos(*p); if (k % 2) *p += h * sin(*p * u)", "double* p = y + i"
        ),
    ),
    "an array of pointers": (
        KEPT,
        stepped(
            "u += h * sin(u * *p[k % m]); p[k % m] = w + k",
            "const double* p[40]; for (int c = 0; c < m; c++) p[c] = w + c",
        ),
    ),
    "a tile that only some threads step": (
        KEPT,
        stepped("tile[t] += h * sin(tile[t])", f"{SHARED}; if (t % 2) {{", "} y[i] = tile[t]"),
    ),
    "a tile too large for a second copy": (
        KEPT,
        stepped(SPREAD, SHARED.replace("[32]", "[4000]")),
    ),
    "halves of a warp that shuffle for different times": (
        "trip counts may differ",
        stepped("u += h * sin(__shfl_xor_sync(0xffffu << (t & 16), u, 1))", "m += t / 16"),
    ),
}


@pytest.fixture
def checkpoints(monkeypatch):
    """Whether or not the whole tape fits."""
    monkeypatch.setattr(adlir, "vjp", partial(adlir.vjp, after={"fuse-sweeps": "checkpoint-loops"}))


@cases(STATES)
def test_a_state_that_no_checkpoint_holds(device, checkpoints, remarks, outcome, body):
    assert_right(device, body)
    assert outcome in remarks()


def test_a_checkpoint_holds_no_dynamic_shared_memory(device, checkpoints, remarks):
    f = kernel_of(PARAMETERS, stepped(SPREAD, "extern " + SHARED.replace("[32]", "[]")))
    args = arguments() | {"w": random(4)}
    assert_matches_differences(device, f, 1, 32, args, ("w",), SEEDS, shared_mem=256)
    assert KEPT in remarks()


@cases(
    {
        "a snapshot": (WHOLE, tiled(STALE, tiles="tile[32]")),
        "a checkpoint": ("run again from checkpoints", stepped(SPREAD, SHARED)),
    }
)
def test_a_tile_is_shared_out_only_in_a_block_of_known_size(tmp_path, capsys, outcome, body):
    source, imported = tmp_path / "k.cu", str(tmp_path / "k.mlir")
    source.write_text(wrap(PARAMETERS, body))
    assert not cli.main(["import", str(source), "--entry", "k", "-o", imported])
    steps = "simplify,reverse-diff{wrt=x,w of=y},to-be-recorded,checkpoint-loops"
    for first in ("specialize{block=32},", ""):
        assert not opt.main([imported, "-p", first + steps])
        assert (outcome in capsys.readouterr().out) == bool(first)
