"""Faults that a gradient across launches, copies and host loops is prone to."""

import numpy as np
import pytest
from hosts import assert_gradient, forward, function, gradient
from support import assert_close, random

import adlir

LAUNCHES = """
#include <utility>
__global__ void product(const double* x, const double* b, double* out) {
    out[threadIdx.x] = x[threadIdx.x] * b[threadIdx.x];
}
__global__ void raise(double* b) { b[threadIdx.x] += 100; }
__global__ void scale(const double* a, double* y, double by) {
    y[threadIdx.x] = by * a[threadIdx.x];
}
__global__ void spelled(double3* v, const double* t) {
    double3 local = v[threadIdx.x];
    for (int k = 0; k < 4; ++k) local.x = local.x + t[threadIdx.x];
    v[threadIdx.x].x = local.x;
    v[threadIdx.x].y += t[threadIdx.x];
    v[threadIdx.x].z = t[threadIdx.x];
}
__global__ void react(const double* u, double* next, double dt, int n) {
    int i = threadIdx.x;
    next[i] = u[i] + dt * (u[(i + 1) % n] - 2 * u[i] + u[(i + n - 1) % n] + 0.01 * sin(u[i]));
}

void read_then_change(const double* d_x, double* d_b, double* d_out, int n) {
    product<<<1, n>>>(d_x, d_b, d_out);
    raise<<<1, n>>>(d_b);
}
void overwrite(const double* d_a, const double* d_b, double* d_y, int n, int covered) {
    scale<<<1, n>>>(d_a, d_y, 2);
    scale<<<1, covered>>>(d_b, d_y, 3);
}
void chain(double3* d_v, const double* d_t, int n, int launches) {
    for (int k = 0; k < launches; ++k) spelled<<<1, n>>>(d_v, d_t);
}
void evolve(double* d_u, double dt, int n, int steps) {
    double *d_spare, *now = d_u;
    cudaMalloc(&d_spare, n * sizeof(double));
    double* next = d_spare;
    for (int s = 0; s < steps; ++s, std::swap(now, next)) react<<<1, n>>>(now, next, dt, n);
    if (now != d_u) cudaMemcpy(d_u, now, n * sizeof(double), cudaMemcpyDeviceToDevice);
    cudaFree(d_spare);
}
double round_trip(const double* x, const double* patch, double* y) {
    double *a, *b, sum = 0;
    cudaMalloc(&a, 8 * sizeof(double));
    cudaMalloc(&b, 8 * sizeof(double));
    cudaMemcpy(a, x, 8 * sizeof(double), cudaMemcpyHostToDevice);
    scale<<<1, 8>>>(a, b, 2);
    cudaMemcpy(b + 2, patch, 3 * sizeof(double), cudaMemcpyHostToDevice);
    cudaMemset(b + 7, 0, sizeof(double));
    product<<<1, 8>>>(a, b, a);
    cudaMemcpy(y, a, 8 * sizeof(double), cudaMemcpyDeviceToHost);
    for (int i = 0; i < 8; ++i) sum += y[i];
    cudaFree(a);
    cudaFree(b);
    return sum;
}
"""


@pytest.mark.fault(7)
def test_input_is_read_by_one_launch_and_changed_by_the_next(device):
    f, x, b, seed = function(device, LAUNCHES, "read_then_change"), *random((3, 8))
    args = {"d_x": x, "d_b": b, "d_out": 0 * x, "n": 8}
    assert_close(gradient(device, f, args, "d_x", {"d_out": seed})["d_x"], b * seed)


@pytest.mark.parametrize("covered", [8, 4])
@pytest.mark.fault(9)
def test_later_launch_clears_the_adjoint_of_what_it_replaces(device, covered):
    f, a, b, y, seed = function(device, LAUNCHES, "overwrite"), *random((4, 8))
    args = {"d_a": a, "d_b": b, "d_y": y, "n": 8, "covered": covered}
    grads = gradient(device, f, args, ("d_a", "d_b", "d_y"), {"d_y": seed})
    is_covered = np.arange(8) < covered
    assert_close(grads["d_a"], 2 * seed * ~is_covered)
    assert_close(grads["d_b"], 3 * seed * is_covered)
    assert not grads["d_y"].any()


@pytest.mark.fault(10)
def test_component_updates_do_not_grow_over_launches(device):
    f, seed = function(device, LAUNCHES, "chain"), random((5, 3), seed=1)
    args = {"d_v": random((5, 3)), "d_t": random(5), "n": 5, "launches": 20}
    grads = gradient(device, f, args, ("d_v", "d_t"), {"d_v": seed})
    assert_close(grads["d_t"], seed @ [80, 20, 1])
    assert_close(grads["d_v"], seed * [1, 1, 0])


@pytest.mark.fault(27)
def test_copies_into_active_data_and_a_fill(device):
    f, x, seed = function(device, LAUNCHES, "round_trip"), *random((2, 8))
    patch = random(3, seed=1)
    args = {"x": x, "patch": patch, "y": 0 * x}
    grads = gradient(device, f, args, ("x", "patch"), {"y": seed, "return": 0.5})
    slopes = np.concatenate([4 * x[:2], patch, 4 * x[5:7], [0]])
    assert_close(grads["x"], (seed + 0.5) * slopes)
    assert_close(grads["patch"], ((seed + 0.5) * x)[2:5])


@pytest.mark.fault(15)
def test_long_time_loop_under_a_budget_far_below_its_history(device):
    f, n, steps, dt = function(device, LAUNCHES, "evolve"), 256, 4000, 0.05
    u, seed = random((2, n), 0, 3)
    states, wanted = [u], seed
    for _ in range(steps):
        v = states[-1]
        states.append(v + dt * (np.roll(v, 1) - 2 * v + np.roll(v, -1) + 0.01 * np.sin(v)))
    for v in states[-2::-1]:
        w = wanted
        wanted = w + dt * (np.roll(w, 1) - 2 * w + np.roll(w, -1) + 0.01 * np.cos(v) * w)

    budget = adlir.Budget(device=steps * u.nbytes // 20, host=0)
    back = adlir.vjp(f, "d_u", "d_u", memory=budget)
    given = device.put({"u": u, "seed": seed})
    grads = back(given["u"], dt, n, steps, seeds={"d_u": given["seed"]})
    assert_close(device.get(grads)["d_u"], wanted, 1e-9)
    assert 0 < back.stats.peak_device_bytes <= budget.device
    assert back.stats.peak_host_bytes == back.stats.peak_disk_bytes == 0
    assert 0 < back.stats.recomputed_steps < 3 * steps


LOOPS = """
double decay(double x) {
    double p = 1;
    while (p >= 0.1) p *= x;
    return p;
}
double inner(double x, int n, bool is_linear) {
    double y = 1;
    for (int a = 0; a < 2; ++a) {
        if (is_linear) for (int b = 0; b < n; ++b) y += x;
        else for (int b = 0; b < n; ++b) y *= x;
    }
    return y;
}
"""


@pytest.mark.parametrize("disable", [(), "fuse-sweeps"])
def test_host_tape_grows_with_the_data_and_is_given_back(cpu, disable):
    slope, peaks = adlir.grad(function(cpu, LOOPS, "decay"), disable=disable), []
    for trips in (2, 20_000, 3, 20_000, 20_000):
        x = 0.1 ** (1 / (trips - 0.5))
        assert_close(slope(x)["x"], trips * x ** (trips - 1), 1e-9)
        peaks.append(slope.stats.peak_device_bytes)
    assert peaks[0] == peaks[2]
    assert peaks[1] == peaks[3] == peaks[4]


@pytest.mark.parametrize("n", [500, 100_000])
def test_long_inner_host_loop_is_taped_only_if_nonlinear(cpu, n):
    slope, x = adlir.grad(function(cpu, LOOPS, "inner"), disable="fuse-sweeps"), 1 + 0.5 / n
    assert_close(slope(x, n, True)["x"], 2 * n)
    assert slope.stats.peak_device_bytes < 1000
    assert_close(slope(x, n, False)["x"], 2 * n * x ** (2 * n - 1), 1e-9)


def test_void_function_with_both_pointers_at_one_element_on_each_kind_of_host_memory(cpu):
    source = """
    void add(const double* p, double* q) { *q += *p; }
    double f(double* x) {
        double local = x[1], *heap = new double(x[2]);
        add(x, x), add(&local, &local), add(heap, heap);
        double sum = x[0] + 10 * local + 100 * *heap;
        delete heap;
        return sum;
    }"""
    f, x = function(cpu, source), random(3)
    assert_close(forward(cpu, f, {"x": x})["return"], x @ [2, 20, 200])
    assert_close(gradient(cpu, f, {"x": x}, "x", {"return": 1.0})["x"], [2, 20, 200])
    assert_gradient(cpu, f, {"x": x}, "x", {"x": random(3, seed=1), "return": 1.0})


def test_dead_loads_stay_within_a_launchs_window_whatever_is_disabled(device):
    f = function(
        device,
        """__global__ void last(const double* x, double* y) {
            double s = 0;
            for (int k = 0; k < 3; k++) s = x[k * 400 + threadIdx.x];
            y[threadIdx.x] = s * s;
        }
        void f(const double* d_x, double* d_y) { last<<<1, 4>>>(d_x, d_y); }""",
    )
    args, seed = {"d_x": random(804), "d_y": np.zeros(4)}, random(4, seed=1)
    found = gradient(device, f, args, "d_x", {"d_y": seed}, disable="scalarize")["d_x"]
    assert_close(found, [0] * 800 + list(2 * args["d_x"][800:] * seed))
