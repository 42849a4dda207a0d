"""The state of a loop reaches the reverse sweep."""

import numpy as np
import pytest
from support import assert_close, assert_directional, assert_matches_differences, kernel_of, random


@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize("n", [0, 1, 5, 100])
@pytest.mark.fault(1)
def test_value_made_before_a_loop_and_used_after_it(device, n, is_constant):
    f = kernel_of(
        "const double* x, const double* s, double* out, int n",
        f"""double g = x[i] * x[i], sum = 0;
        for (int k = 0; k < {n if is_constant else "n"}; ++k) sum += s[k];
        out[i] = g * sum;""",
    )
    x, s, seed = random(8), random(100, seed=1), random(8, seed=2)
    args = {"x": x, "s": s, "out": np.zeros(8), "n": n}
    grads = device.gradient(f, 1, 8, args, ("x", "s"), {"out": seed})
    assert_close(grads["x"], 2 * x * s[:n].sum() * seed)
    assert_close(grads["s"], (np.arange(100) < n) * np.sum(x * x * seed))


@pytest.mark.fault(2)
def test_nonlinear_step_after_a_loop_sees_the_final_sum(device):
    f = kernel_of(
        "const double* x, double* out, int n",
        "out[i] = inverse(x + i * n, n);",
        """__device__ double inverse(const double* x, int n) {
            double acc = 0.7;
            for (int k = 0; k < n; ++k) acc += x[k];
            return 1 / acc;
        }""",
    )
    x, seed = random((4, 6), 0, 1), random(4, seed=1)
    grads = device.gradient(f, 1, 4, {"x": x, "out": np.zeros(4), "n": 6}, "x", {"out": seed})
    assert_close(grads["x"], np.outer(-seed / (0.7 + x.sum(1)) ** 2, np.ones(6)))


@pytest.mark.fault(3)
def test_nested_loops_with_bounds_from_arrays(device):
    f = kernel_of(
        "const double* angles, const int* outer, const int* inner, double* out",
        """double re = 1, im = 0.5;
        for (int a = outer[i]; a < outer[i + 1]; ++a) {
            for (int b = inner[a]; b < inner[a + 1]; ++b) {
                double c = cos(angles[b]), s = sin(angles[b]), next = re * c - im * s;
                im = re * s + im * c;
                re = next;
            }
            out[i] += re * im;
        }""",
    )
    outer, inner = np.int32([0, 3, 3, 4, 7]), np.int32([0, 2, 2, 5, 5, 6, 6, 10])
    args = {"angles": random(10), "outer": outer, "inner": inner, "out": np.zeros(4)}
    assert_matches_differences(device, f, 2, 2, args, ["angles"], {"out": random(4, seed=1)})


@pytest.mark.parametrize(
    "step",
    [
        "if (c[k] == 0) continue; if (x[i] * c[k] > best) best = x[i] * c[k];",
        "if (c[k] == 0) continue; best = fmax(best, x[i] * c[k]);",
        "if (c[k] != 0) { if (x[i] * c[k] > best) best = x[i] * c[k]; }",
    ],
    ids=["continue", "continue-fmax", "if"],
)
@pytest.mark.fault(4)
def test_running_maximum_credits_the_winner(device, step):
    f = kernel_of(
        "const double* x, const double* c, double* out, int n",
        f"double best = -1e30; for (int k = 0; k < n; ++k) {{ {step} }} out[i] = best;",
    )
    x, c = np.array([1.0, -1, 0.3, -2]), np.array([0, 2, 0, 5, 0.5, 0, 3, 0])
    seed = random(4)
    args = {"x": x, "c": c, "out": np.zeros(4), "n": len(c)}
    grads = device.gradient(f, 1, 4, args, "x", {"out": seed})
    assert_close(grads["x"], np.where(x > 0, 5, 0.5) * seed)


@pytest.mark.parametrize(
    "pragma",
    ["", pytest.param("#pragma unroll", marks=pytest.mark.thorough)],
    ids=["rolled", "unrolled"],
)
@pytest.mark.fault(5)
def test_perceptron_in_local_arrays(device, pragma):
    f = kernel_of(
        "const float* x, const float* w1, const float* w2, const float* w3, float3* out",
        "out[i] = network(x + 2 * i, w1, w2, w3);",
        f"""template <int In, int Out>
        __device__ void layer(const float* w, const float* in, float* out) {{
            {pragma}
            for (int r = 0; r < Out; ++r) {{
                float sum = 0;
                {pragma}
                for (int c = 0; c < In; ++c) sum += w[r * In + c] * in[c];
                out[r] = tanhf(sum);
            }}
        }}
        __device__ float3 network(const float* x, const float* a, const float* b, const float* c) {{
            float h1[32], h2[32], y[3];
            layer<2, 32>(a, x, h1);
            layer<32, 32>(b, h1, h2);
            layer<32, 3>(c, h2, y);
            return make_float3(y[0], y[1], y[2]);
        }}""",
    )
    shapes = {"x": (5, 2), "w1": (32, 2), "w2": (32, 32), "w3": (3, 32), "out": (5, 3)}
    args = {
        name: random(shape, -0.5, 0.5, np.float32, k)
        for k, (name, shape) in enumerate(shapes.items())
    }
    seed = random((5, 3), dtype=np.float32, seed=9)
    grads = device.gradient(f, 1, 5, args, ("x", "w1", "w2", "w3"), {"out": seed})

    layers = [args["x"].astype(np.float64)]
    for name in ("w1", "w2", "w3"):
        layers.append(np.tanh(layers[-1] @ args[name].T))
    adjoint = seed
    for name in ("w3", "w2", "w1"):
        adjoint = adjoint * (1 - layers.pop() ** 2)
        assert_close(grads[name], adjoint.T @ layers[-1])
        adjoint = adjoint @ args[name]
    assert_close(grads["x"], adjoint)


@pytest.mark.parametrize("bound", ["3", "n"])
@pytest.mark.fault(6)
def test_indices_built_in_a_loop(device, bound):
    f = kernel_of(
        "const double* x, double* out, int n",
        f"""int idx[3];
        for (int k = 0; k < {bound}; ++k) idx[k] = i >> k & 1;
        for (int k = 0; k < {bound}; ++k) {{
            idx[2] = k;
            int at = (idx[0] * 2 + idx[1]) * 3 + idx[2];
            out[at] = x[at] * x[at] * (k + 1);
        }}""",
    )
    x, seed = random((4, 3)), random((4, 3), seed=1)
    grads = device.gradient(f, 1, 4, {"x": x, "out": 0 * x, "n": 3}, "x", {"out": seed})
    assert_close(grads["x"], 2 * x * [1, 2, 3] * seed)


def test_a_loop_that_counts_down_from_the_lowest_integer_does_not_run(device):
    f = kernel_of(
        "const double* x, const int* ends, double* out",
        "for (int k = ends[2 * i]; k >= ends[2 * i + 1]; --k) out[i] += x[k] * x[k];",
    )
    x, ends = random(4), np.int32([3, 1, -(2**31), 2**31 - 1])
    args = {"x": x, "ends": ends, "out": np.zeros(2)}
    assert_close(device.forward(f, 1, 2, args)["out"], [x[1:] @ x[1:], 0])
    assert_close(device.gradient(f, 1, 2, args, "x", {"out": np.ones(2)})["x"], [0, *2 * x[1:]])


def test_a_loop_that_does_not_run_may_have_a_negative_step(device):
    f = kernel_of(
        "const double* x, double* out",
        """double v = x[0];
        for (int s = -1; s < 2; s += 2)
            for (int k = 4 - 2 * s; k < 4; k += s) v *= x[k];
        out[0] = v;""",
    )
    args = {"x": np.arange(1.0, 9), "out": np.zeros(1)}
    found = device.gradient(f, 1, 1, args, "x", {"out": np.ones(1)})["x"]
    assert_close(found, [12, 0, 4, 3, 0, 0, 0, 0])


@pytest.mark.parametrize(
    "step",
    [
        "s[t] = v; __syncthreads(); v += s[3]; __syncthreads();",
        "v += __shfl_sync(15, v, 3);",
    ],
    ids=["barrier", "shuffle"],
)
def test_a_threads_last_iteration_meets_those_that_go_on(device, step):
    f = kernel_of(
        "const double* x, double* out",
        f"""__shared__ double s[4];
        double v = x[t];
        int k = 0;
        do {{ {step} }} while (k++ < t);
        out[t] = v;""",
    )
    x, seed, shares = random(4), random(4, seed=1), np.array([1, 3, 7, 15])
    args = {"x": x, "out": 0 * x}
    assert_close(device.forward(f, 1, 4, args)["out"], x + shares * x[3])
    found = device.gradient(f, 1, 4, args, "x", {"out": seed})["x"]
    assert_close(found, [*seed[:3], seed[3] + seed @ shares])


def test_lanes_that_leave_a_loop_of_shuffles_apart(device):
    f = kernel_of(
        "const double* x, double* out, int n",
        """double a = x[t];
        for (int j = t; j < n; j += 32) a = sin(a) * __shfl_xor_sync(~0u, x[j] * a, 1);
        out[t] = a;""",
    )
    args = {"x": random(306), "out": np.zeros(32), "n": 306}
    assert_directional(device, f, 1, 32, args, "x", {"out": random(32, seed=1)})
    assert_directional(device, f, 1, 32, args | {"n": 50}, "x", {"out": random(32, seed=1)})
