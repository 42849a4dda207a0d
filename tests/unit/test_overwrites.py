"""Memory that a kernel overwrites."""

import numpy as np
import pytest
from support import assert_close, assert_matches_differences, kernel_of, random


@pytest.mark.fault(7)
def test_input_is_read_and_then_changed(device):
    f = kernel_of("const double* x, double* b, double* out", "out[i] = x[i] * b[i]; b[i] += 100;")
    x, b, seed = (random(8, seed=k) for k in range(3))
    grads = device.gradient(f, 2, 4, {"x": x, "b": b, "out": 0 * x}, ("x", "b"), {"out": seed})
    assert_close(grads["x"], b * seed)
    assert_close(grads["b"], x * seed)


@pytest.mark.fault(8)
def test_array_updated_in_place(device):
    f = kernel_of("double* a", "a[i] = a[i] + 1; a[i] *= a[i];")
    a, seed = random(8), random(8, seed=1)
    assert_close(device.gradient(f, 2, 4, {"a": a}, "a", {"a": seed})["a"], 2 * (a + 1) * seed)


@pytest.mark.parametrize("qualifier", ["", "__restrict__"])
def test_one_array_as_input_and_output(device, qualifier):
    f = kernel_of(
        f"const double* {qualifier} a, double* {qualifier} b", "b[i] = a[i] + 1; b[i] *= a[i];"
    )
    a, seed = random(8), random(8, seed=1)
    args = {"a": a, "b": a}
    assert_close(device.forward(f, 2, 4, args)["b"], (a + 1) ** 2)
    assert_close(device.gradient(f, 2, 4, args, "a", {"b": seed})["a"], 2 * (a + 1) * seed)


@pytest.mark.parametrize("covered", [8, 4])
@pytest.mark.fault(9)
def test_store_clears_the_adjoint_of_what_it_replaces(device, covered):
    f = kernel_of(
        "const double* a, const double* b, double* y, int covered",
        "y[i] = 2 * a[i]; if (i < covered) y[i] = 3 * b[i];",
    )
    a, b, y, seed = (random(8, seed=k) for k in range(4))
    args = {"a": a, "b": b, "y": y, "covered": covered}
    grads = device.gradient(f, 1, 8, args, ("a", "b", "y"), {"y": seed})
    is_covered = np.arange(8) < covered
    assert_close(grads["a"], 2 * seed * ~is_covered)
    assert_close(grads["b"], 3 * seed * is_covered)
    assert_close(grads["y"], 0)


@pytest.mark.parametrize("covered", [8, 4])
def test_chained_gradients_pass_on_what_a_launch_leaves(device, covered):
    f = kernel_of("const double* x, double* y, double c", "y[i] = c * x[i];")
    a, b, y, seed = (random(8, seed=k) for k in range(4))
    second = device.gradient(f, 1, covered, {"x": b, "y": 2 * a, "c": 3}, ("x", "y"), {"y": seed})
    first = device.gradient(f, 1, 8, {"x": a, "y": y, "c": 2}, ("x", "y"), {"y": second["y"]})
    is_covered = np.arange(8) < covered
    assert_close(first["x"], 2 * seed * ~is_covered)
    assert_close(second["x"], 3 * seed * is_covered)
    assert_close(first["y"], 0)


@pytest.mark.parametrize("update", ["{0} = {0} + s;", "{0} += s;"])
@pytest.mark.parametrize("component", ["v.x", "m[1][i % 2]"])
@pytest.mark.fault(10)
def test_component_updates_count_once(device, component, update):
    f = kernel_of(
        "const float* x, float* out",
        f"""float s = x[i], m[2][2] = {{}};
        float3 v = make_float3(0, 0, 0);
        {update.format(component) * 4}
        out[i] = v.x + v.y + m[1][0] + m[1][1];""",
    )
    x, seed = random(4, dtype=np.float32), random(4, dtype=np.float32, seed=1)
    adjoint = seed
    for _ in range(20):
        adjoint = device.gradient(f, 1, 4, {"x": x, "out": 0 * x}, "x", {"out": adjoint})["x"] / 4
        assert_close(adjoint, seed)


def test_components_written_one_by_one(device):
    f = kernel_of(
        "const float* x, float3* y", "y[i].x = x[i]; y[i].y = 2 * x[i]; y[i].z = y[i].x * y[i].y;"
    )
    x, seed = random(5, dtype=np.float32), random((5, 3), dtype=np.float32, seed=1)
    grads = device.gradient(f, 1, 5, {"x": x, "y": seed + 1}, ("x", "y"), {"y": seed})
    assert_close(grads["x"], seed[:, 0] + 2 * seed[:, 1] + 4 * x * seed[:, 2])
    assert_close(grads["y"], 0)


@pytest.mark.fault(11)
def test_recurrence_through_global_memory(device):
    f = kernel_of(
        "const double* rain, double* state, double* out, double rate, int steps",
        """for (int k = 0; k < steps; ++k) {
            double level = state[k] * rate + rain[k];
            if (level > 1) { out[0] += (level - 1) * level; level = 0.5 * sqrt(level); }
            state[k + 1] = level;
        }""",
    )
    args = {"rain": random(60, 0, 0.4), "state": np.full(61, 0.2), "out": np.zeros(1)}
    args |= {"rate": np.float64(0.9), "steps": 60}
    levels = device.forward(f, 1, 1, args)["state"][:-1] * 0.9 + args["rain"]
    assert 5 < np.sum(levels > 1) < 55
    assert np.abs(levels - 1).min() > 1e-4
    assert_matches_differences(
        device, f, 1, 1, args, ["rain", "state", "rate"], {"out": np.ones(1)}
    )


@pytest.mark.parametrize("place", ["local", "shared[t]", "out[i]"])
@pytest.mark.fault(28)
def test_void_function_with_both_pointers_at_one_element(device, place):
    f = kernel_of(
        "const double* x, double* out",
        f"""__shared__ double shared[4];
        double local;
        {place} = x[i]; add(&{place}, &{place}); out[i] = {place};""",
        "__device__ void add(const double* p, double* q) { *q += *p; }",
    )
    x, seed = random(4), random(4, seed=1)
    assert_close(
        device.gradient(f, 1, 4, {"x": x, "out": x + 1}, "x", {"out": seed})["x"], 2 * seed
    )
