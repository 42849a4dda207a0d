"""Additions at addresses that come from data, merged and dealt out over the warp."""

import numpy as np
import pytest
from support import assert_close, kernel_of, random

import adlir

COUNT, BLOCK = 150, 64


def meshes(corners):
    strip = np.arange(COUNT)[:, None] + [0, 1, 200, 201, 1, 0][:corners]
    rng = np.random.default_rng(0)
    return {"strip": strip, "degenerate": rng.integers(0, 3, strip.shape), "one node": 0 * strip}


@pytest.mark.parametrize("corners", [2, 6])
def test_neighbouring_elements_merge_their_shared_nodes(device, corners):
    f = kernel_of(
        "const double* x, const double* z, const int* nodes, double* y, int n",
        f"""if (i >= n) return;
            double sum = 0;
            for (int c = 0; c < {corners}; c++) {{
              int node = nodes[{corners} * i + c];
              sum += (c + 1) * x[node] * z[node];
            }}
            y[i] = sum;""",
    )
    x, z, seed = random(400), random(400, seed=1), random(COUNT, seed=2)
    for nodes in meshes(corners).values():
        args = {"x": x, "z": z, "nodes": nodes.astype(np.int32), "y": 0 * seed, "n": COUNT}
        text = adlir.vjp(f, ("x", "z"), "y").explain(3, BLOCK, tuple(args.values()))
        assert "merged between neighbouring lanes" in text
        terms = np.outer(seed, 1 + np.arange(corners))
        weights = np.bincount(nodes.ravel(), terms.ravel(), 400)
        grads = device.gradient(f, 3, BLOCK, args, ("x", "z"), {"y": seed})
        assert_close(grads["x"], weights * z)
        assert_close(grads["z"], weights * x)


@pytest.mark.parametrize(("real", "length"), [("double", 5), ("float", 7), ("float", 22)])
def test_rows_of_a_table_are_dealt_out(device, real, length):
    f = kernel_of(
        f"const {real}* table, const int* at, {real}* y, int n",
        f"""if (i >= n) return;
            const {real}* row = table + at[i] * {length};
            y[i] = {" + ".join(f"{c + 1} * row[{c}] * row[{c}]" for c in range(length))};""",
    )
    dtype = np.float32 if real == "float" else np.float64
    table, seed = random((90, length), dtype=dtype), random(COUNT, dtype=dtype, seed=1)
    at = np.random.default_rng(0).integers(0, 90, COUNT, np.int32)
    args = {"table": table, "at": at, "y": 0 * seed, "n": COUNT}
    assert "gets runs of" in adlir.vjp(f, "table", "y").explain(3, BLOCK, tuple(args.values()))
    wanted = 2 * np.outer(np.bincount(at, seed, 90), 1 + np.arange(length)) * table
    assert_close(device.gradient(f, 3, BLOCK, args, "table", {"y": seed})["table"], wanted)


@pytest.mark.parametrize("shift", [0, 1])
def test_the_fields_of_a_vector(device, shift):
    """The fourth gets nothing, and `into` may be aligned unlike the type."""
    f = kernel_of(
        "const float4* p, const int* at, float* y",
        "float4 v = p[at[i]]; y[i] = v.x + 2 * v.y + 3 * v.z;",
    )
    at, seed = np.arange(BLOCK, dtype=np.int32) % 5, random(BLOCK, dtype=np.float32)
    arrays = {"p": np.ones((5, 4), np.float32), "at": at, "y": 0 * seed}
    args, rest = device.put(arrays), device.put({"y": seed, "sum": np.ones(21, np.float32)})
    into = {"p": rest["sum"][shift : shift + 20].reshape(5, 4)}
    back = adlir.vjp(f, "p", "y")
    assert "add.v4.f32" in back.ptx(1, BLOCK, tuple(arrays.values()))
    back(1, BLOCK, tuple(args.values()), seeds={"y": rest["y"]}, into=into)
    assert_close(device.get(into)["p"], 1 + np.outer(np.bincount(at, seed), [1, 2, 3, 0]))


def test_a_run_starts_where_another_run_says(device, remarks):
    f = kernel_of(
        "const double* x, const double* w, const long long* table, double* y",
        """const long long* row = table + 4 * i;
        long long bytes = row[0], count = row[1] + row[2] + row[3];
        const double *p = (const double*)((const char*)x + bytes), *v = w + 4 * i;
        y[i] = (p[0] * p[1] + p[2] * p[3] + v[0] + v[1] + v[2] + v[3]) * count + w[count];""",
    )
    x, table = random((5, 4)), np.ones((32, 4), np.int64)
    table[:, 0] = 32 * (np.arange(32) % 5)
    args = {"x": x, "w": random(128), "table": table, "y": np.zeros(32)}
    found = device.gradient(f, 1, 32, args, ("x", "w"), {"y": np.ones(32)})["x"]
    assert "x gets runs of 4" in remarks()
    assert_close(found, 3 * x[:, [1, 0, 3, 2]] * np.bincount(np.arange(32) % 5)[:, None])
