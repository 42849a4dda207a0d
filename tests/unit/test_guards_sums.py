"""Kernels whose atomic additions look as if they could be merged, but for one thing."""

import numpy as np
import pytest
from support import assert_close, assert_directional, kernel_of, random

import adlir
from adlir.runtime.cpu import CpuRunner
from adlir.runtime.cuda import CudaRunner

PARAMETERS = "const double* x, const double* w, const int* at, double* y, int m, int n"
EARLIER = ("scatter-to-gather", "regrid", "unroll", "tabulate", "split-loop")
EDGES = "y[i] = x[at[2 * i]] * sin(x[at[2 * i + 1]]);"
ROW = "const double* row = x + i * n; double s = 0, q = 0;"
TILE = "__shared__ double tile[32]; tile[t] = x[i]; __syncthreads(); double s = 0;"


def cases(table):
    return [pytest.param(*row, id=name) for name, row in table.items()]


def arguments():
    at = np.random.default_rng(0).permutation(512).astype(np.int32) % 32
    at[:32] = (np.arange(32) * 5 + 3) % 32
    x, w, y = (random(2048, seed=k) for k in range(3))
    return {"x": x, "w": w, "at": at, "y": y, "m": 5, "n": 14}


def check(device, block, body):
    f, seeds = kernel_of(PARAMETERS, body), {"y": random(2048, seed=3)}
    assert_directional(device, f, 2, block, arguments(), "x", seeds, disable=EARLIER)


LOOP_PAIRS = {
    "the first is under a branch": (
        """if (at[i] % 2) for (int c = 0; c < n; c++) s += row[c] * w[c];
           for (int c = 0; c < n; c++) q += row[c] * row[c];""",
    ),
    "their elements are one apart": (
        """for (int c = 0; c < n; c++) s += row[c + 1] * w[c];
           for (int c = 0; c < n; c++) q += row[c] * row[c];""",
    ),
    "the first has an index that may wrap": (
        """long count = at[i] % 9;
           for (long c = 0; c < count; c++) s += x[(unsigned char)(c + 250)] * w[c];
           for (long c = 0; c < count; c++) q += (x + 250)[c] * w[c + 1];""",
    ),
    "the second has an index that may wrap": (
        """long count = at[i] % 9;
           for (long c = 0; c < count; c++) s += (x + 250)[c] * w[c];
           for (long c = 0; c < count; c++) q += x[(unsigned char)(c + 250)] * w[c + 1];""",
    ),
    "the first has a shift from data that cancels": (
        """long j = at[i] / 2;
           for (int c = 0; c < n; c++) s += (row + j)[c - j] * w[c];
           for (int c = 0; c < n; c++) q += row[c] * w[c + 1];""",
    ),
    "the second has a shift from data that cancels": (
        """long j = at[i] / 2;
           for (int c = 0; c < n; c++) s += row[c] * w[c];
           for (int c = 0; c < n; c++) q += (row + j)[c - j] * w[c + 1];""",
    ),
    "the second is a recurrence": (
        """for (int c = 0; c < n; c++) s += row[c] * w[c];
           for (int c = 0; c < n; c++) q = 0.5 * q + row[c];""",
    ),
    "the second reads weights that the first left": (
        """double* own = y + 64 + i * n;
           for (int c = 0; c < n; c++) s += row[c] * w[c];
           for (int c = 0; c < n; c++) own[at[c] % n] = row[c];""",
    ),
}


@pytest.mark.parametrize("body", cases(LOOP_PAIRS))
def test_two_loops_over_a_row(device, body):
    check(device, 32, f"{ROW} {body} y[i] = sin(s) + q * s + q;")


SUMS = {
    "a choice between an element and a pointer that has walked": (
        32,
        """const double* p = x + 1;
           for (int k = 0; k < t % 4; k++) p += at[k];
           p = at[i] % 2 ? x + m : p;
           y[i] = sin(p[0]) * p[1];""",
    ),
    "a choice within a shared tile": (
        32,
        TILE + "const double* p = at[i] % 2 ? tile + at[i] : tile + m; y[i] = sin(*p);",
    ),
    "columns of a warp and a half": (48, "y[i] = x[t % 32] * w[i];"),
    "a list that a warp and a half skips through": (
        48,
        """double s = 0;
           for (int k = 0; k < t % 7 + m; k++)
             if (w[i + k] > 0) s += sin(x[k] * w[i] + x[k + 40]);
           y[i] = s;""",
    ),
    "a list in a list": (
        32,
        """double s = 0;
           for (int r = 0; r < t % 3 + 1; r++) {
               s += sin(x[at[r] + 40] * w[i]);
               for (int k = 0; k < t % 7; k++) s += sin(x[at[k + r]] * w[i]);
               s += sin(x[at[r] + 80] * w[i]);
           }
           y[i] = s;""",
    ),
    "lists of different rounds": (
        32,
        """double s = 0;
           for (int r = 0; r < m; r++)
             if ((t + r) % 2)
               for (int k = 0; k < m; k++) if (w[i + k] > 0) s += sin(x[r * n + at[k]] * w[i]);
           y[i] = s;""",
    ),
    "edges in a warp and a half": (48, EDGES),
    "runs in a warp and a half": (
        48,
        "const double* p = x + at[i] * 5; y[i] = p[0] * p[1] + p[2] * p[3] * p[4];",
    ),
    "loops of different lengths": (
        32,
        "double s = 0; for (int k = 0; k < n + t; k++) s += sin(x[k] * w[i]); y[i] = s;",
    ),
    "a window for each lane": (
        32,
        "double s = 0; for (int k = 0; k < n; k++) s += sin(x[k + t] * w[i]); y[i] = s;",
    ),
    "a loop that overwrites its result": (
        32,
        "for (int k = 0; k < n; k++) y[i * 4 + k / 4] = sin(x[k] * w[i]);",
    ),
    "a loop with shuffles": (
        32,
        """double s = 0, u = w[i];
           for (int k = 0; k < n; k++) s += sin(x[k] * __shfl_sync(~0u, u + k * w[t], k));
           y[i] = s;""",
    ),
    "owners that need no barrier": (
        32,
        """__shared__ double tile[32];
           double s = 0;
           tile[at[t]] = x[i];
           for (int k = 0; k < n + 18; k++) if (k == at[t + m - 5]) s += sin(tile[k] * w[i]);
           y[i] = s;""",
    ),
    "a tile with shared weights that change": (
        32,
        TILE
        + """__shared__ double u[32]; u[t] = w[i];
           for (int k = 0; k < 32; k++) { u[t] += w[k]; s += tile[k] * u[t]; }
           y[i] = s;""",
    ),
    "a tile with a weight that is read before it changes": (
        32,
        """__shared__ double u[32]; u[t] = w[i];"""
        + TILE
        + """double v = u[0]; __syncthreads(); u[t] = 2; __syncthreads();
           for (int k = 0; k < 32; k++) s += tile[k] * v; y[i] = s * u[at[t]];""",
    ),
    "a tile with weights behind a chosen pointer": (
        32,
        TILE
        + """const double* u = at[i] % 2 ? w + i : x + i;
           for (int k = 0; k < 32; k++) s += tile[k] * u[k]; y[i] = s;""",
    ),
    "a tile under a recurrence": (
        32,
        TILE + "for (int k = 0; k < 32; k++) s = s * w[i] + tile[k]; y[i] = s;",
    ),
    "one of two tiles": (
        32,
        """__shared__ double other[32]; other[t] = x[i + 64];"""
        + TILE
        + """const double* p = blockIdx.x ? tile : other;
           for (int k = 0; k < 32; k++) s += p[k] * w[i + k]; y[i] = s;""",
    ),
    "one element of a tile throughout": (
        32,
        TILE + "for (int k = 0; k < 32; k++) s += sin(tile[m] * w[i + k]); y[i] = s;",
    ),
    "an element that one lane chooses": (
        32,
        """__shared__ double tile[32];
           tile[at[t]] = x[i];
           y[i] = at[t] == m ? tile[m] : w[i];""",
    ),
    "a tile with weights from one of two others": (
        32,
        "__shared__ double u[32], v[32]; u[t] = w[i]; v[t] = w[i + 1];"
        + TILE
        + """const double* p = at[i] % 2 ? u : v;
           for (int k = 0; k < 32; k++) s += tile[k] * p[k]; y[i] = s;""",
    ),
    "tiles with more elements than the block has threads": (
        (8, 8),
        """__shared__ double a[64][8], b[8][64];
           int r = threadIdx.y;
           for (int k = r; k < 64; k += 8) a[k][t] = x[k * 16 + i], b[t][k] = w[k * 16 + i];
           __syncthreads();
           double s = 0;
           for (int k = 0; k < 64; k++) s += a[k][t] * b[r][k];
           y[r * 16 + i] = s;""",
    ),
    "a tile of which each block reads its own half": (
        32,
        """__shared__ double tile[64];
           tile[t] = x[t], tile[t + 32] = x[t + 32];
           __syncthreads();
           y[i] = sin(tile[i]);""",
    ),
    "one address in half a warp": (16, "y[i] = sin(x[blockIdx.x] * w[i]);"),
}


@pytest.mark.parametrize(("block", "body"), cases(SUMS))
def test_sums(device, block, body):
    check(device, block, body)


ADDITIONS = {
    "a list with an end mark": (
        "for (int k = 0; at[k] != t; k++) atomicAdd(y + at[k], x[i] * w[k]);",
    ),
    "a running total that one lane keeps": (
        """double* totals = y + blockIdx.x * 32;
           for (int k = 0; k < n; k++)
             if (at[t] == m) atomicAdd(totals + k + 1, totals[k] * w[k] + x[k]);""",
    ),
    "loops of different lengths": (
        "for (int k = 0; k < n + t; k++) atomicAdd(y + k, x[i] * w[k]);",
    ),
    "lists of different rounds": (
        """for (int r = 0; r < m; r++)
             if ((t + r) % 2)
               for (int k = 0; k < m; k++) if (w[i + k] > 0) atomicAdd(y + r * n + at[k], x[i]);""",
    ),
    "local weights after a barrier": (
        "double u[32]; for (int k = 0; k < n + 18; k++) u[k] = w[i + k];"
        + TILE
        + "for (int k = 0; k < 32; k++) atomicAdd(y + k, tile[31 - t] * u[at[k]]);",
    ),
    "a pointer that has walked to one of two tiles": (
        "__shared__ double other[32]; other[t] = x[i + 64];"
        + TILE
        + """double *p = tile, *q = other;
           for (int k = 0; k < at[i] % 5; k++) { double* old = p; p = q; q = old; }
           for (int k = 0; k < 32; k++) atomicAdd(y + k, p[k] * w[i]);""",
    ),
    "a pointer that has walked to its weights": (
        TILE
        + """const double* p = w;
           for (int k = 0; k < t % 4; k++) p += at[k];
           for (int k = 0; k < 32; k++) atomicAdd(y + k, tile[k] * p[k]);""",
    ),
    "sums in one of two tiles": (
        "__shared__ double other[32]; other[t] = x[i + 64];"
        + TILE
        + """double *p = tile, *q = other;
           for (int k = 0; k < m + blockIdx.x; k++) { double* old = p; p = q; q = old; }
           for (int k = 0; k < 32; k++) atomicAdd(p + k, x[i + k] * w[i]);
           __syncthreads();
           y[i] = tile[t] + 2 * other[t];""",
    ),
    "a tile that is filled from what the last round left": (
        """__shared__ double tile[32];
           for (int r = 0; r < m; r++) {
             tile[t] = y[64 + i] + x[i];
             __syncthreads();
             for (int k = 0; k < 32; k++) atomicAdd(y + k, tile[k] * w[i + k]);
             y[64 + i] = tile[31 - t];
             __syncthreads();
           }""",
    ),
    "totals that their owners read": (
        """double* totals = y + 64 + blockIdx.x * 32;
           for (int k = 0; k < n + 18; k++) if (k == at[t + m - 5]) atomicAdd(totals + k, x[i]);
           y[i] = totals[at[t]];""",
    ),
}


@pytest.mark.parametrize("body", cases(ADDITIONS))
def test_tangents_of_atomics(device, body):
    """The kernels are linear in `x`."""
    f, args, tangent = kernel_of(PARAMETERS, body), arguments(), random(2048, seed=3)
    ends = [device.forward(f, 2, 32, args | {"x": x})["y"] for x in (tangent, 0 * tangent)]
    placed = device.put({"args": args, "x": tangent})
    found = adlir.jvp(f, "x", "y", disable="scalarize")(
        2, 32, tuple(placed["args"].values()), tangents={"x": placed["x"]}
    )
    assert_close(device.get(found)["y"], ends[0] - ends[1])


@pytest.mark.parametrize("threads", [64, 2**15])
def test_fields_of_two_types(device, threads):
    f = kernel_of(
        "const Node* p, const int* at, double* y",
        "Node u = p[at[2 * i]], v = p[at[2 * i + 1]]; y[i] = u.a * v.b + v.a * u.b;",
        "struct Node { double a; float b; };",
    )
    p = np.array([(1, 2), (3, 5)], np.dtype([("a", "f8"), ("b", "f4")], align=True))
    args = {"p": p, "at": np.arange(2 * threads, dtype=np.int32) % 2, "y": np.zeros(threads)}
    found = device.gradient(f, threads // 64, 64, args, "p", {"y": np.ones(threads)})["p"]
    assert_close(found["a"], [5 * threads, 2 * threads])
    assert_close(found["b"], [3 * threads, threads])


def test_lanes_that_shuffle_in_a_loop_are_not_put_in_step(device, remarks):
    check(
        device,
        32,
        """double s = 0;
           for (int k = 0; k < m; k++) {
               double v = w[i + k] > 0 ? sin(x[at[k]] * w[i]) : 0;
               s += w[i] * __shfl_xor_sync(~0u, v, 1);
           }
           y[i] = s;""",
    )
    assert "take this loop in step" not in remarks()


NODES = "y[i] = " + " * ".join(f"x[at[8 * i + {k}]]" for k in range(8)) + ";"
TOO_LARGE = {
    "offsets past 32 bits": ("neighbouring lanes", EDGES, 32, 2**29 + 1),
    "nodes past shared memory": ("neighbouring lanes", NODES, 1024, 2048),
    "nodes beside a full shared memory": (
        "neighbouring lanes",
        "__shared__ int all[12200]; all[at[i]] = m; __syncthreads();" + EDGES + "y[i] *= all[t];",
        32,
        2048,
    ),
    "weights past shared memory": (
        "gathered",
        """__shared__ double tile[1024]; tile[t] = x[i]; __syncthreads();
           double s = 0, a = w[i], b = w[i + 1], c = w[i + 2], d = w[i + 3], e = w[i + 4];
           for (int k = 0; k < 1024; k++) s += tile[k] * ((((a * k + b) * k + c) * k + d) * k + e);
           y[i] = s;""",
        1024,
        2048,
    ),
}


@pytest.mark.parametrize(("outcome", "body", "block", "size"), cases(TOO_LARGE))
def test_what_does_not_fit_stays_atomic(outcome, body, block, size):
    back = adlir.vjp(kernel_of(PARAMETERS, body), "x", "y", disable=EARLIER)
    text = back.explain(1, block, tuple((arguments() | {"x": np.empty(size)}).values()))
    assert "stays atomic" in text and outcome not in text


def test_a_barrier_stays_after_a_fence():
    """It orders nothing in the block, but another block that sees the flag may read the marks."""

    def barriers(fence):
        f = kernel_of(
            "const double* x, const double* w, double* y, int* marks, int* flags, int n",
            f"""__shared__ double tile[32]; tile[t] = x[i]; __syncthreads();
                double s = 0;
                for (int k = 0; k < 32; k++) s += tile[k] * w[i + k];
                y[i] = s;
                for (int r = 0; r < n; r++) {{
                    marks[r * 64 + i] = r; {fence} __syncthreads();
                    if (t == 0) atomicAdd(flags + r, 1);
                    __syncthreads();
                }}""",
        )
        args = (
            *(np.zeros(100) for _ in range(3)),
            np.zeros(640, np.int32),
            np.zeros(10, np.int32),
            10,
        )
        back = adlir.vjp(f, "x", "y", disable=EARLIER)
        return back.ptx(2, 32, args, primal=True).count("bar.sync")

    assert barriers("__threadfence();") > barriers("")


def test_lanes_that_have_gone_on_to_another_block_do_not_share_its_address(
    device, remarks, monkeypatch
):
    """Few blocks are launched, for the tape's sake. Half of block 0 has a second round to do."""
    f = kernel_of(
        "const double* x, const int* at, double* y, int n",
        """for (; i < n; i += 32 * gridDim.x) {
             double r = 0.25;
             for (int e = 0; e < 5 + at[i] % 3; e++) r += x[blockIdx.x + e] * cos(r);
             y[i] = r;
           }""",
    )
    args = {"x": random(16), "at": arguments()["at"], "y": np.zeros(143), "n": 143}
    for runner in (CpuRunner, CudaRunner):
        monkeypatch.setattr(runner, "limit", lambda _, key: {"threads": 64, "memory": 2**12}[key])
    assert_directional(device, f, 4, 32, args, "x", {"y": random(143, seed=1)})
    assert "take this loop in step" in remarks()
