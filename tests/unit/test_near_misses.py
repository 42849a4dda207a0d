"""Kernels that come close to what a pass may do, and that it must get right or leave alone."""

import numpy as np
import pytest
from support import assert_close, assert_directional, kernel_of, random

import adlir

PARAMETERS = "const double* x, const double* w, double* y, int m, int n"
HASH = "(" * 12 + "t" + "".join(f" * {k + 3} + n) % 128" for k in range(12))
CASES = {
    "rows of two lengths in turn": (
        "unrolled",
        """double s = 0, q = 0;
           for (int c = t; c < n; c += 32) s += sin(w[c]);
           for (int c = t; c < m; c += 32) q += sin(x[200 + blockIdx.x * m + c] * s);
           for (int c = t; c < n; c += 32) s += sin(x[blockIdx.x * n + c] * q);
           y[i] = s * s;""",
    ),
    "lanes in different rounds of an outer loop": (
        "passing it round the warp",
        """double s = 0;
           for (int r = 0; r < 4; r++)
             if ((t + r) % 2) for (int k = 0; k < n; k++) s += sin(x[i] * w[r * n + k]);
           y[i] = s;""",
    ),
    "a column that a branch chooses": (
        "summed in registers over many blocks",
        f"int u = t * n, j = t; if (t % 3) j = ({HASH} + u) % 128; y[i] = w[j] * x[i];",
    ),
    "rows of its own, of which every other is aligned": (
        "16 bytes at a time",
        """const double* row = x + i * 5;
           double s = 0, q = 0;
           for (int c = 0; c < n - 95; c++) s += row[c] * row[c];
           for (int c = 0; c < m + t % 3; c++) q += sin(w[i * 5 + c] * s);
           y[i] = s * q;""",
    ),
    "rows that grow": (
        "iterations at once",
        """double s = 0;
           for (int c = t; c < (blockIdx.x + m) % 3 * n; c += 32) s += sin(x[blockIdx.x * n + c]);
           y[i] = s * w[i];""",
    ),
    "runs behind a chosen pointer, in loops of different lengths": (
        "runs of 5 elements",
        """double s = 0;
           for (int k = 0; k < t % 7; k++) {
               const double* row = x[i] > 0 ? w + (t * k + n) % 300 : w + k * m % 90;
               for (int c = 0; c < 5; c++) s += sin(row[c] * x[i] + c);
           }
           y[i] = s;""",
    ),
    "an index from a division": ("", "y[i] = w[(int)(fabs(x[i]) / 0.07)] * x[i];"),
}


@pytest.mark.parametrize("name", CASES)
def test_against_differences(device, name):
    outcome, body = CASES[name]
    f = kernel_of(PARAMETERS, body)
    args = {"x": random(400), "w": random(400, seed=1), "y": np.zeros(64), "m": 70, "n": 100}
    earlier, seeds = ("scatter-to-gather", "regrid"), {"y": random(64, seed=2)}
    back = adlir.vjp(f, ("x", "w"), "y", disable=earlier)
    assert outcome in back.explain(2, 32, tuple(args.values()))
    for disable in (earlier, ()):
        assert_directional(device, f, 2, 32, args, ("x", "w"), seeds, disable=disable)


def test_a_row_that_is_stored_as_one_type_and_loaded_as_another(device):
    f = kernel_of(
        "const double* x, double* y, long long* bits, int n",
        """double s = 0;
           for (int c = t; c < n; c += 32) s += x[c], bits[c] = c + (1023ll << 52);
           for (int c = t; c < n; c += 32) y[c] = s * x[c] * ((double*)bits)[c];""",
    )
    args = {"x": random(70), "y": np.zeros(70), "bits": np.zeros(70, np.int64), "n": 70}
    assert_directional(device, f, 1, 32, args, "x", {"y": random(70, seed=1)})


def test_a_table_is_filled_without_trust_in_alignment():
    """The table's kernel runs whatever the branch says."""
    f = kernel_of(
        "const float* x, const float* w, float* y, int first, int n",
        """float s = x[i];
           if (first % 4 == 0)
             for (int k = 0; k < n; k++) {
               float4 v = *(const float4*)(w + first + 4 * k);
               s = sinf(s * expf(v.x * v.y + v.z * v.w));
             }
           y[i] = s;""",
    )
    x, w, y = (np.zeros(500, np.float32) for _ in range(3))
    tables = adlir.vjp(f, "x", "y").ptx(2, 32, (x, w, y, 5, 100)).partition("_table")[2]
    assert "ld.global" in tables and "ld.global.nc.v4" not in tables


@pytest.mark.parametrize("threads", [64, 2**15])
def test_into_keeps_the_integers_of_a_struct(device, threads):
    """As floats they are a denormal, minus zero and NaNs, which adding zero would change."""
    f = kernel_of(
        "const Point* p, const int* at, float* y",
        "Point q = p[at[i]]; y[i] = q.x * q.y * q.z;",
        "struct __align__(16) Point { float x, y, z; int id; };",
    )
    kind = np.dtype([*((name, "f4") for name in "xyz"), ("id", "i4")])
    sums, ones = np.zeros(4, kind), np.ones(threads, np.float32)
    sums["id"] = [5, -(2**31), -5000000, -1]
    args = {"p": np.ones(4, kind), "at": np.arange(threads, dtype=np.int32) % 4, "y": 0 * ones}
    back, placed = adlir.vjp(f, "p", "y"), device.put({"args": args, "y": ones, "p": sums})
    assert "add.v4" not in back.ptx(threads // 64, 64, tuple(args.values()), into={"p": sums})
    values, into = tuple(placed["args"].values()), {"p": placed["p"]}
    found = device.get(back(threads // 64, 64, values, seeds={"y": placed["y"]}, into=into))["p"]
    assert_close(found["z"], threads / 4)
    np.testing.assert_array_equal(found["id"], sums["id"])


def test_a_gather_keeps_the_integer_after_a_row(device, remarks):
    f = kernel_of(
        "const Row* p, float* y",
        "const Row& r = p[blockIdx.x]; y[i] = r.v[t] + (t + 1 < r.n ? r.v[t + 1] : 0);",
        "struct Row { float v[4]; int n; };",
    )
    rows, sums = np.zeros((2, 3), [("v", "f4", 4), ("n", "i4")])
    rows["n"], sums["n"] = 3, [-(2**31), -5000000, -1]
    placed = device.put({"p": rows, "y": np.zeros(12, "f4"), "dy": np.ones(12, "f4"), "dp": sums})
    p, y, dy, dp = placed.values()
    found = device.get(adlir.vjp(f, "p", "y")(3, 4, (p, y), seeds={"y": dy}, into={"p": dp}))["p"]
    assert "p is gathered" in remarks()
    assert_close(found["v"], [[1, 2, 2, 1]] * 3)
    np.testing.assert_array_equal(found["n"], sums["n"])


def test_primal_keeps_the_order_of_a_sum(device):
    f = kernel_of(
        PARAMETERS, "double s = 0; for (int k = 0; k < n; k++) s += sin(x[i] * w[k]); y[i] = s;"
    )
    args = {"x": random(64), "w": random(100, seed=1), "y": np.zeros(64), "m": 0, "n": 100}
    placed, seeds = device.put(args), device.put({"y": random(64, seed=2)})
    adlir.vjp(f, ("x", "w"), "y")(2, 32, tuple(placed.values()), seeds=seeds, primal=True)
    np.testing.assert_array_equal(device.get(placed)["y"], device.forward(f, 2, 32, args)["y"])


def test_halves_are_summed_by_shuffles(tmp_path):
    (tmp_path / "k.mlir").write_text(
        """gpu.module @kernels {
             gpu.func @k(%w: memref<f16>, %y: memref<?xf16>) kernel {
               %i = gpu.global_id x
               %v = memref.load %w[] : memref<f16>
               memref.store %v, %y[%i] : memref<?xf16>
               gpu.return
             }
           }"""
    )
    back = adlir.vjp(adlir.load(tmp_path / "k.mlir")["k"], "w", "y")
    assert "shfl.sync" in back.ptx(2, 32, (np.zeros((), np.float16), np.zeros(64, np.float16)))
