"""Sparse derivatives of host functions, against finite differences."""

import numpy as np
import pytest
from support import assert_close, random

import adlir

SOURCE = """\
#include <cmath>
#include <utility>
#include <vector>
__global__ void relax(const double* u, double* v, double a, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) v[i] = i == 0 || i == n - 1 ? u[i] : a * u[i - 1] * u[i + 1] + fmax(u[i], 0.0);
}
double launched(double* u, double a, int steps, int n) {
    double *v, *w;
    cudaMalloc(&v, n * sizeof(double));
    cudaMalloc(&w, n * sizeof(double));
    cudaMemcpy(v, u, n * sizeof(double), cudaMemcpyDeviceToDevice);
    for (int k = 0; k < steps; k++) {
        relax<<<(n + 31) / 32, 32>>>(v, w, a, n);
        std::swap(v, w);
    }
    cudaMemcpy(u, v, n * sizeof(double), cudaMemcpyDeviceToDevice);
    std::vector<double> here(n);
    cudaMemcpy(here.data(), v, n * sizeof(double), cudaMemcpyDeviceToHost);
    cudaFree(v);
    cudaFree(w);
    double sum = 0;
    for (double x : here) sum += x * x * x;
    return sum;
}
double pairs(const double* x, const int* to, double* y, int n) {
    double sum = 0;
    for (int i = 0; i < n; i++) sum += y[i] = x[i] * std::sin(x[to[i]]);
    return sum;
}
void chooses(const double* x, double* y, int n) {
    for (int i = 0; i < n; i++) y[i] = x[i] > 0 ? x[i] * x[i] : x[(i + 1) % n];  // line 32
}
struct Body { double mass; int kind; float speed[2]; };
struct Rates { double drag; float lift; };
void bodies(const Body* b, Rates r, double* y, int n) {
    for (int i = 0; i < n; i++) y[i] = b[i].mass * r.drag + b[i].speed[b[i].kind] * r.lift;
}
double by_sign(const double* x) { return x[1 + (((const int*)x)[1] < 0)]; }
double by_union(const double* x, double a, int n) {
    union { double real; int words[2]; } both[2] = {{a}, {a}};
    return x[1 + (both[n].words[1] < 0)];
}
"""
N = 20


@pytest.fixture(scope="module")
def module():
    return adlir.compile(SOURCE)


def dense(matrix):
    found = matrix.toarray()
    return found.get() if hasattr(found, "get") else found


def slopes(function, x, step=1e-6):
    moves = step * np.eye(len(x))
    return np.array([function(x + move) - function(x - move) for move in moves]).T / (2 * step)


def relaxed(point, steps=2):
    """`u` and the sum, from `u` and `a`."""
    u, a = point[:-1], point[-1]
    for _ in range(steps):
        u = np.r_[u[0], a * u[:-2] * u[2:] + np.maximum(u[1:-1], 0), u[-1]]
    return np.r_[u, np.sum(u**3)]


def arguments(device, point, steps=2):
    return device.put({"u": point[:-1]})["u"], point[-1], steps, len(point) - 1


def test_a_pattern_that_is_found_at_zero_serves_other_points(device, module):
    jacobian = adlir.jacobian(module["launched"], ("u", "a"), ("u", "return"))
    zeros, point = np.zeros(N + 1), random(N + 1)
    first, found = (jacobian(*arguments(device, at)) for at in (zeros, point))
    assert first.nnz == found.nnz < 8 * N
    assert_close(dense(found), slopes(relaxed, point), 1e-7)
    assert "forward and 1 reverse" in jacobian.explain(*arguments(device, point))
    assert jacobian.slices(*arguments(device, point))[1]["a"] == slice(N, N + 1)
    longer = jacobian(*arguments(device, point, 3))
    assert_close(dense(longer), slopes(lambda at: relaxed(at, 3), point), 1e-7)


def test_a_pattern_through_launches_is_tight(device, module):
    point = random(301, 0.5, 1)
    found = adlir.sparsity(module["launched"], "u", "u")(*arguments(device, point))
    assert np.array_equal(dense(found), slopes(relaxed, point)[:-1, :-1] != 0)


def test_a_hessian_through_launches_and_a_read_back(device, module):
    hessian = adlir.hessian(module["launched"], ("u", "a"), "return")
    point = random(N + 1, 0.5, 1)
    hessian(*arguments(device, 0 * point))
    found = dense(hessian(*arguments(device, point)))
    wanted = slopes(lambda at: slopes(lambda x: relaxed(x)[-1], at, 1e-4), point, 1e-4)
    assert_close(found, wanted, 1e-4)
    assert np.array_equal(found, found.T) and np.count_nonzero(found) < 12 * N
    vector = random(N + 1, seed=1)
    operator = hessian.operator(*arguments(device, point))
    product = device.get({"v": operator @ device.put({"v": vector})["v"]})["v"]
    assert_close(product, found @ vector)


@pytest.mark.parametrize("n", [0, 1, 5, 2000])
def test_other_indices_give_another_pattern(module, n):
    jacobian, x = adlir.jacobian(module["pairs"], "x", ("y", "return")), random(n)
    for seed in range(2):
        to, wanted = np.random.default_rng(seed).permutation(n).astype(np.int32), np.diag(0 * x)
        wanted[np.arange(n), np.arange(n)] += np.sin(x[to])
        wanted[np.arange(n), to] += x * np.cos(x[to])
        found = jacobian(x, to, np.zeros(n), n)
        assert_close(found.toarray(), np.vstack([wanted, wanted.sum(0)]))
        assert found.nnz <= 3 * n


def test_a_hessian_takes_seeds_and_an_operator_both_sides(module):
    x, to, seed = random(N), np.roll(np.arange(N, dtype=np.int32), 3), random(N, seed=1)
    args = x, to, np.zeros(N), N
    found = adlir.hessian(module["pairs"], "x", "y")(*args, seeds={"y": seed})
    wanted = slopes(lambda at: slopes(lambda x: seed @ (x * np.sin(x[to])), at, 1e-4), x, 1e-4)
    assert_close(found.toarray(), wanted, 1e-6)
    assert found.nnz == 3 * N
    operator = adlir.jacobian(module["pairs"], "x", "y").operator(*args)
    first = slopes(lambda x: x * np.sin(x[to]), x)
    assert_close(operator @ seed, first @ seed, 1e-7)
    assert_close(operator.T @ seed, seed @ first, 1e-7)


def test_where_values_decide_each_call_finds_its_pattern(module):
    f, x = module["chooses"], random(N)
    jacobian = adlir.jacobian(f, "x", "y")
    for at in (x, -x):
        wanted = slopes(lambda x: np.where(x > 0, x * x, np.roll(x, -1)), at)
        assert_close(jacobian(at, np.zeros(N), N).toarray(), wanted, 1e-7)
    with pytest.warns(UserWarning, match="<source>:32:.*the pattern is that of this call"):
        assert adlir.sparsity(f, "x", "y")(x, np.zeros(N), N).nnz == N


def test_the_bits_of_a_float_decide_too(module):
    by_sign, by_union = (adlir.jacobian(module[name], "x") for name in ("by_sign", "by_union"))
    for a, wanted in ((1.0, [[0, 1, 0]]), (-1.0, [[0, 0, 1]])):
        assert by_sign(np.full(3, a)).toarray().tolist() == wanted
        assert by_union(np.ones(3), a, 1).toarray().tolist() == wanted


def test_structs_count_their_reals_in_order(module):
    kind = np.dtype([("mass", "f8"), ("kind", "i4"), ("speed", "f4", 2)], align=True)
    bodies = np.array([(2, 0, (3, 4)), (5, 1, (6, 7))], kind)
    args = bodies, {"drag": 0.5, "lift": 0.25}, np.zeros(2), 2
    jacobian = adlir.jacobian(module["bodies"], ("b", "r"), "y")
    wanted = [[0.5, 0.25, 0, 0, 0, 0, 2, 3], [0, 0, 0, 0.5, 0, 0.25, 5, 7]]
    assert jacobian(*args).toarray().tolist() == wanted
    bodies["kind"] = 1, 0
    assert jacobian(*args)[0, 2] == 0.25 and "Jacobian of bodies" in jacobian.picture(*args)
