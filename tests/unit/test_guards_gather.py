"""Stencils that `scatter-to-gather` must leave alone, or gather without one of its shortcuts."""

import re

import numpy as np
import pytest
from support import assert_close, assert_directional, kernel_of, random

import adlir

PARAMETERS = "const double* x, const double* w, const double* u, double* y, double* e, int m, int n"
ROW, LONG, PLANE = (2, 32), (8, 128), ((3, 3), (32, 4))
FUSED, FOLLOWS, SHARED = "a thread repeats", "a second kernel repeats", "the block shares out"
BORDER, LOST = "its border is not clamped", "depends on the loop's earlier iterations"


def without(pattern):
    return rf"(?s)\A(?!.*({pattern}))"


ATOMIC = without("is gathered|take turns")
NO_WEIGHTS = without("over all positions") + ".*x is gathered"
CELL = """int r = threadIdx.y + blockIdx.y * blockDim.y, p = r * m + i;
          if (i >= m - 2) return;"""
MARCH = "for (int z = 0; z < n; z++) if (int p = z * m + i; i < m - 2)"
TILES = """__shared__ double s[160], q[160];
           for (int k = t; k < 160; k += 32) s[k] = x[k], q[k] = 1;
           __syncthreads();
           double g = 0;"""
WINDOW = "for (int j = 0; j < n; j++)"

# The launch, the inputs, what the remarks say, and the kernel. `m` is 70 and `n` is 5.
ADDRESSES = {
    "a border that leads to the thread's own choice": (
        *(ROW, "x", BORDER),
        "y[i] = x[i] * x[i + 1 < 64 ? i + 1 : 2 * t];",
    ),
    "two borders in one index": (
        *(ROW, "x", "two borders"),
        "y[i] = x[i] * x[min(i + 1, 63) + max(i + 1, 4) - i];",
    ),
    "a border along an axis that is summed over": (
        *(((8, 2), 32), "x", BORDER),
        "int o = blockIdx.y; y[o * 256 + i] = x[i] * x[i + 1 + max(o, 1) - o];",
    ),
    "a window in a loop whose length differs": (
        *(ROW, "x", ATOMIC),
        f"""double g = 0;
            for (int k = 0; k < t + 1; k++) {WINDOW} g += sin(x[i + j] + j);
            y[i] = g;""",
    ),
    "windows in whole and in half steps": (
        *(ROW, "x", ATOMIC),
        f"""double g = 0;
            {WINDOW} g += sin(x[2 * i + 2 * j]);
            for (int j = 0; j < n + 3; j++) g += sin(x[2 * i + j]);
            for (int j = 0; j < n + 1; j++) g += cos(x[2 * i + 2 * j]);
            y[i] = g;""",
    ),
    "elements at two strides": (ROW, "x", ATOMIC, "y[i] = x[2 * i] * x[2 * i + 2] * x[3 * i + 1];"),
    "a march whose length is not linear": (
        *(ROW, "x", "not linear"),
        "for (int z = 0; z < t % n; z++) y[z * m + i] = x[z * m + i] * x[z * m + i + 1];",
    ),
    "a window in a loop with a tape": (
        *(ROW, "xw", "has a tape"),
        f"double s = w[i], g = 0; {WINDOW} s = sin(s), g += x[i + j] * u[j]; y[i] = s + g;",
    ),
    "the same elements in every block": (
        *(ROW, "x", without("take turns|" + SHARED)),
        """__shared__ double s[32];
           s[t] = x[t] * x[t + 1];
           __syncthreads();
           y[i] = cos(s[31 - t]);""",
    ),
}
WEIGHTS = {
    "weights that a loop finds": (
        *(ROW, "xw", NO_WEIGHTS),
        f"""const double* v = w;
            for (int k = 0; k < t % 4; k++) v += u[k] > 0 ? 1 : 2;
            double g = 0;
            {WINDOW} g += sin(x[i + j]) + v[j];
            y[i] = g;""",
    ),
    "weights in a loop whose length differs": (
        *(ROW, "xw", NO_WEIGHTS),
        f"""double g = 0;
            {WINDOW} g += sin(x[i + j]);
            for (int k = 0; k < t; k++) {WINDOW} g += sin(w[j]);
            y[i] = g;""",
    ),
    "weights outside the march": (
        *(ROW, "xw", NO_WEIGHTS),
        f"""double g = 0;
            for (int j = 0; j < n + 1; j++) g += sin(w[j]);
            y[900 + i] = g;
            {MARCH} y[p] = x[p] * x[p + 1];""",
    ),
    "more weights than shared memory has room for": (
        *(ROW, "xu", NO_WEIGHTS),
        f"double g = 0; {WINDOW} g += x[i + j] * u[j]; y[i] = g;",
    ),
}
OTHER_WRITES = {
    "one that each position makes": (ROW, "xw", FUSED, "y[i] = x[i] * x[i + 1] * w[i];"),
    "one outside the march": (
        *(ROW, "xw", FOLLOWS),
        f"y[900 + i] = sin(w[i % n]); {MARCH} y[p] = x[p] * x[p + 1];",
    ),
    "one in the window": (
        *(ROW, "xw", FOLLOWS),
        f"double g = 0; {WINDOW} g += x[i + j] * w[(i * 7 + j * j) % 50]; y[i] = g;",
    ),
    "one after a shuffle": (
        *(ROW, "xw", FOLLOWS),
        "y[i] = x[i] * x[i + 1] + __shfl_xor_sync(~0u, sin(w[i]), 1);",
    ),
    "one after a volatile load": (
        *(ROW, "xw", FOLLOWS),
        "y[i] = x[i] * x[i + 1] + w[i] * ((const volatile double*)u)[i];",
    ),
    "one that needs a loop's sum": (
        *(ROW, "xw", FOLLOWS),
        f"double g = 0; {WINDOW} g += u[i + j]; y[i] = x[i] * x[i + 1] + w[i] * g;",
    ),
    "one that needs an adjoint that the march carries": (
        *(ROW, "xu", FOLLOWS),
        """double g = 0;
           for (int z = 0, p = i; z < n; z++, p += m) y[p] = x[p] * x[p + 1], g = 0.9 * g + u[p];
           y[900 + i] = g;""",
    ),
    "one that the steps of a march share": (
        *(ROW, "xw", FOLLOWS),
        f"{MARCH} y[p] = x[p] * x[p + 1] + sin(w[2 * i + z % 2]);",
    ),
}
TERMS = {
    "coefficients whose index wraps or is chosen": (
        *(LONG, "x", FUSED),
        """y[i] = x[i] * u[(unsigned char)(i + 230)] + x[i + 1] * u[t < m ? i : i + 1]
                + x[i + 2] * u[min(i + t, 1000)] + x[i + 3] * u[i % 3 == 1 ? i : 0]
                + x[i + 4] * (long long)(int)(i + 2147483000u) * 1e-9;""",
    ),
    "a test that wraps": (
        *(LONG, "x", FUSED),
        "y[i] = (int)(i + 2147483000u) > n ? x[i] : 2 * x[i + 1] * u[i];",
    ),
    "a coefficient that is clamped in the window": (
        *(LONG, "x", FUSED),
        f"""double g = 0;
            {WINDOW} g += x[i + j] * u[i + min(j, 3)] * u[i + max(j - 1, 0)];
            y[i] = g;""",
    ),
    "a load that only its guard keeps in bounds": (
        *(PLANE, "x", FUSED),
        CELL + "y[p] = x[p] + (i > 0 ? u[(i - 1) * (r + 1)] * x[p + 1] : 0);",
    ),
    "a sum that is left for the neighbours": (
        *(PLANE, "x", FOLLOWS),
        CELL + f"double g = 0; {WINDOW} g += u[p + j]; y[p] = g * (x[p] - x[p + 1] + x[p + 2]);",
    ),
    "an adjoint that the march carries": (
        *(ROW, "x", FOLLOWS),
        """double g = 0;
           if (i == 0) return;
           for (int z = 0; z < n; z++)
             g = 0.9 * g + x[z * m + i - 1] + 2 * x[z * m + i] + 3 * x[z * m + i + 1];
           y[i] = g;""",
    ),
    "a sum from before the march": (
        *(ROW, "x", FOLLOWS),
        f"""double g = 0;
            for (int j = 0; j < m; j++) g += u[i + j];
            {MARCH} y[p] = sin(g * x[p]) + sin(g * x[p + 1]) + sin(g * x[p + 2]);""",
    ),
    "a pointer that a loop finds": (
        *(ROW, "x", LOST),
        """const double* v = u;
           for (int j = 0; j < t % 4; j++) v += 1 + (*v > 0);
           y[i] = v[0] * x[i] + v[1] * x[i + 1] + v[2] * x[i + 2];""",
    ),
}
IN_SHARED = {
    "a clamped tile": (ROW, "x", SHARED, TILES + "y[i] = s[max(t - 1, 0)] * s[min(t + 1, 31)];"),
    "a tile at a guarded quotient": (
        *(ROW, "x", SHARED),
        TILES + "y[i] = t % 3 ? s[t + 140 / m] * s[t + 140 / m + 1] : 0;",
    ),
    "a tile that two rows of threads read": (
        *((1, (256, 2)), "x", ATOMIC),
        """__shared__ double s[256];
           if (!threadIdx.y) s[t] = x[t];
           __syncthreads();
           if (t < 255) y[threadIdx.y * 256 + t] = s[t] * s[t + 1];""",
    ),
    "a window weighted by the block's index": (
        *(((1, 2), 32), "x", SHARED),
        TILES + f"if (t % 3) {WINDOW} g += sin(s[t + j] * (blockIdx.y + t)); atomicAdd(y + t, g);",
    ),
    "a sum for each stride": (
        *((1, 32), "x", "no room"),
        TILES
        + f"for (int k = t; k < m; k += 32) {{ g = 0; {WINDOW} g += s[k + j]; y[k] = sin(g); }}",
    ),
    "a factor that is overwritten later": (
        *(ROW, "x", SHARED),
        TILES
        + f"""__shared__ int h[32];
              h[t] = t; __syncthreads();
              int a = h[31 - t]; __syncthreads();
              h[t] = 3; __syncthreads();
              {WINDOW} g += s[t + j] * (a ^ j);
              y[i] = g * h[t ^ 1];""",
    ),
    "an adjoint that is cleared among the additions": (
        *(ROW, "x", SHARED),
        TILES
        + f"""{WINDOW} {{
                if (t % 5) q[t] = sin(s[max(t - 1, 0)]) + sin(s[t]) + sin(s[min(t + 1, 31)]);
                __syncthreads();
                g += q[31 - t] * j;
                __syncthreads();
              }}
              y[i] = g;""",
    ),
    "a loop that stays at two elements": (
        *(ROW, "x", SHARED),
        TILES + f"{WINDOW} g += sin(s[t] * j) * s[t + 1]; y[i] = g;",
    ),
    "weights in one of two tiles": (
        *(ROW, "x", LOST),
        TILES
        + f"""__shared__ int h[32], l[32];
              h[t] = t, l[t] = 2 * t; __syncthreads();
              const int* v = h;
              for (int k = 0; k < t % 4; k++) v = v[k] % 2 ? h : l;
              {WINDOW} g += s[t + j] * v[j];
              y[i] = g;""",
    ),
}
CASES = ADDRESSES | WEIGHTS | OTHER_WRITES | TERMS | IN_SHARED


def arguments():
    sizes = {"x": 1100, "w": 200, "u": 2000, "y": 1100, "e": 420}
    return {name: random(n, seed=k) for k, (name, n) in enumerate(sizes.items())} | {
        "m": 70,
        "n": 5,
    }


@pytest.mark.parametrize(("launch", "wrt", "outcome", "body"), CASES.values(), ids=CASES)
def test_against_differences(device, remarks, launch, wrt, outcome, body):
    f, seeds = kernel_of(PARAMETERS, body), {"y": random(1100, seed=9)}
    assert_directional(device, f, *launch, arguments(), tuple(wrt), seeds)
    assert re.search(outcome, remarks()), remarks()


PLACES = {
    "an index that wraps": "e[(unsigned char)(i + z * (m + 186))]",
    "a chosen pointer": "(z % 3 ? z % 2 ? e - z * m : e + m - z * m : (double*)u)[p]",
    "one place that moves and one that stays": "e[5 * m + i] = e[p]",
}


@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_the_last_step_of_a_march_stores_last(device, place):
    f = kernel_of(PARAMETERS, f"{MARCH} y[p] = x[p] * x[p + 1], {place} = z;")
    args, seeds = arguments(), device.put({"y": random(1100)})
    placed = device.put(args)
    adlir.vjp(f, "x", "y")(*ROW, tuple(placed.values()), seeds=seeds, primal=True)
    assert_close(device.get(placed)["e"], device.forward(f, *ROW, args)["e"])


def test_a_counter_that_starts_at_the_thread_is_left_for_its_neighbours(device, remarks):
    """The kernel is quadratic in `x`, so second differences are exact."""
    f = kernel_of(
        PARAMETERS,
        TILES
        + f"""for (int k = t; k < t + n; k++) {{
                {WINDOW} atomicAdd(q + t + j, x[i] * (k ^ j));
                __syncthreads();
              }}
              y[i] = q[t] * q[t];""",
    )
    args, (seed, u, v) = arguments(), random((3, 1100), seed=9)
    placed = device.put({"args": args, "seeds": {"y": seed}, "tangents": {"x": v}})
    values = tuple(placed.pop("args").values())
    found = device.get(adlir.hvp(f, "x", "y")(*ROW, values, **placed))["x"]
    corners = (u + v, u - v, v - u, -u - v)
    losses = [seed @ device.forward(f, *ROW, args | {"x": x})["y"] for x in corners]
    assert_close(found @ u, np.dot(losses, [1, -1, -1, 1]) / 4, 1e-9)
    assert SHARED in remarks()


def test_more_rows_than_a_grid_has():
    f = kernel_of(
        "const float* x, float* y, int m",
        "int p = blockIdx.x * m + t; y[p] = x[p] * x[p + 1];",
    )
    x, y = np.zeros(420_000, np.float32), np.zeros(420_000, np.float32)
    assert "than a grid has room for" in adlir.vjp(f, "x", "y").explain(140_000, 2, (x, y, 3))


@pytest.mark.parametrize(("pitch", "is_wide"), [("m", False), ("2 * m", True)])
def test_a_load_ahead_of_its_guard_is_wide_only_if_it_is_always_aligned(pitch, is_wide):
    f = kernel_of(
        "const double* x, const double* u, double* y, int m",
        f"""int r = blockIdx.y;
            double a = 1;
            if (m % 2 == 0) {{
                double2 v = *(const double2*)(u + r * {pitch} + 2 * i);
                a = v.x * v.y;
            }}
            y[r * m + i] = a * x[r * m + i] + x[r * m + i + 1];""",
    )
    ptx = adlir.vjp(f, "x", "y").ptx((2, 20), 32, (*(np.zeros(6000) for _ in range(3)), 131))
    interior = ptx.partition("st.global")[0]
    assert "ld.global" in interior and (".v2." in interior) == is_wide


def test_into_keeps_the_integers_among_the_weights(device, remarks):
    """As floats they are a denormal, minus zero and NaNs, which adding zero would change."""
    f = kernel_of(
        "const float* x, const Tap* w, float* y, int n",
        f"float g = 0; {WINDOW} g += x[i + j] * w[j].weight; y[i] = g;",
        "struct Tap { float weight; int id; };",
    )
    sums, ones = np.zeros(4, [("weight", "f4"), ("id", "i4")]), np.ones(70, np.float32)
    sums["id"] = [5, -(2**31), -5000000, -1]
    args = {"x": ones.copy(), "w": sums.copy(), "y": 0 * ones, "n": 4}
    placed = device.put({"args": args, "seeds": {"y": ones}, "into": {"w": sums}})
    back, values = adlir.vjp(f, ("x", "w"), "y"), tuple(placed["args"].values())
    found = device.get(back(*ROW, values, seeds=placed["seeds"], into=placed["into"]))["w"]
    assert "a kernel of its own" in remarks()
    assert_close(found["weight"], 64)
    np.testing.assert_array_equal(found["id"], sums["id"])


def test_weights_of_two_types(device):
    f = kernel_of(
        "const double* x, const Tap* w, double* y, int n",
        f"double g = 0; {WINDOW} g += x[i + j] * w[j].scale + w[j].bias; y[i] = g;",
        "struct Tap { double scale; float bias; };",
    )
    w = np.ones(4, np.dtype([("scale", "f8"), ("bias", "f4")], align=True))
    args = {"x": np.full(70, 3.0), "w": w, "y": np.zeros(64), "n": 4}
    found = device.gradient(f, *ROW, args, ("x", "w"), {"y": np.ones(64)})["w"]
    assert_close(found["scale"], 192)
    assert_close(found["bias"], 64)
