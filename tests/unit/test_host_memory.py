"""The arena: what it catches, and derivatives through its copies and its reused blocks."""

import numpy as np
import pytest
from support import assert_close, assert_host_derivatives, random, refusal

import adlir
from adlir.dialects.signature import Layout
from adlir.hosted import tags
from adlir.machine.kinds import Reals

FAULTS = """\
#include <cstdlib>
#include <cstring>
__global__ void touch(double* p) { *p = 1; }
double bad(double* x, int which, long k) {
    double *p = (double*)malloc(32), *d, *q = which % 2 ? p : nullptr;
    cudaMalloc(&d, 32);
    switch (which) {
    case 0: return q[k];
    case 1: return p[k];
    case 2: p[k] = 1; break;
    case 3: free(p); return p[k];
    case 4: free(p); free(p); break;
    case 5: free(p + k); break;
    case 6: free(d); break;
    case 7: cudaFree(p); break;
    case 8: return d[k];
    case 9: memcpy(p, x, k); break;
    case 10: memset(p, 0, k); break;
    case 11: cudaMemcpy(p, d, k, cudaMemcpyDeviceToHost); break;
    case 12: return *(double*)malloc(k);
    case 13: return which / k;
    case 14: touch<<<1, 1>>>(p); break;
    case 15: abort();
    }
    return *x;
}
"""
STRAY = "out of bounds, or after it is freed"


@pytest.fixture(scope="module")
def bad():
    return adlir.compile(FAULTS)["bad"]


@pytest.mark.parametrize(
    ("which", "k", "cause"),
    [
        (0, 1, "null pointer"),
        *((1, k, STRAY) for k in (4, -1, 2**40, -(2**40))),
        (2, 4, STRAY),
        (3, 0, STRAY),
        *((which, 1, "malloc or new did not give, or frees it twice") for which in (4, 5, 6)),
        (7, 0, "cudaMalloc did not give"),
        (8, 0, "host code accesses device memory"),
        *((which, k, STRAY) for which in (9, 10, 11) for k in (33, -1)),
        (12, 2**50, "out of host memory"),
        (13, 0, "divided by zero"),
        (14, 0, "'touch' gets host memory for 'p'"),
        (15, 0, "abort"),
    ],
)
def test_bad_host_code_is_refused_at_its_line(bad, which, k, cause):
    x = np.ones(8)
    with refusal(cause) as caught:
        bad(x, which, k)
    assert f"case {which}:" in FAULTS.split("\n")[caught.value.place.line - 1]
    assert bad(x, 99, 0) == 1


SOURCE = """\
#include <cmath>
#include <cstdlib>
#include <cstring>
struct Pair { float low; int tag; double high; };
double shuffle(double* x, int n) {
    double sum = 0;
    for (int round = 1; round < 4; round++) {
        double* t = (double*)malloc(n * sizeof(double));
        for (int i = 0; i < n; i++) t[i] = std::sin(x[i] * round);
        memmove(t + 1, t, (n - 1) * sizeof(double));
        memmove(t, t + 2, (n - 2) * sizeof(double));
        memset(t + round, 0, sizeof(double));
        memcpy(x + round, t, 3 * sizeof(double));
        for (int i = 0; i < n; i++) sum += t[i] * t[i];
        free(t);
        int* marks = (int*)malloc(n * sizeof(double));
        for (int i = 0; i < 2 * n; i++) marks[i] = i;
        sum *= 1 + 0.1 * marks[round];
        free(marks);
    }
    return sum;
}

__global__ void twist(Pair* p) { p[threadIdx.x].high *= p[threadIdx.x].low * p[threadIdx.x].tag; }
double pairs(const double* x, int n) {
    Pair *h = new Pair[n], *d;
    for (int i = 0; i < n; i++) h[i].low = x[i], h[i].tag = i, h[i].high = x[i];
    cudaMalloc(&d, n * sizeof(Pair));
    cudaMemcpy(d, h, n * sizeof(Pair), cudaMemcpyHostToDevice);
    twist<<<1, n>>>(d);
    cudaMemcpy(h, d, n * sizeof(Pair), cudaMemcpyDeviceToHost);
    double sum = 0;
    for (int i = 0; i < n; i++) sum += h[i].high + h[i].low;
    return sum;
}

__global__ void bend(double* v, const double* w, double a) {
    v[threadIdx.x] *= sin(a * w[threadIdx.x]);
}
double managed(const double* x, double a, int n) {
    double *m, sum = 0;
    cudaMallocManaged(&m, 2 * n * sizeof(double));
    for (int i = 0; i < n; i++) m[i] = x[i], m[n + i] = 1 + x[i] * x[i];
    for (int round = 0; round < 2; round++) {
        bend<<<1, n>>>(m + n, m, a);
        cudaDeviceSynchronize();
        m[round] += m[n + 1];
    }
    for (int i = 0; i < 2 * n; i++) sum += m[i] * m[i];
    cudaFree(m);
    return sum;
}

double large(double x, int n) {
    double table[200000], sum = 0;
    for (int i = 0; i < 200000; i++) table[i] = x * i;
    for (int i = 0; i < n; i++) sum += table[i * 1000] * table[i];
    return sum;
}

double torn(const double* x, int bytes) {
    double* t = (double*)calloc(2, sizeof(double));
    memcpy(t, x, bytes);
    return t[0] + t[1];
}
"""


@pytest.fixture(scope="module")
def module():
    return adlir.compile(SOURCE)


def test_copies_that_overlap_in_blocks_that_are_reused(module):
    assert_host_derivatives(module["shuffle"], {"x": random(7), "n": 7}, ("x",), ("x", "return"))


@pytest.mark.parametrize("n", [3, 100])
def test_structs_of_mixed_types_cross_to_the_device(device, n):
    f, x = adlir.compile(SOURCE, device=device.kind)["pairs"], random(n)
    assert_close(adlir.grad(f)(x, n)["x"], 2 * x * np.arange(n) + 1, 1e-5)


def test_managed_memory_visits_the_device(device):
    f = adlir.compile(SOURCE, device=device.kind)["managed"]
    assert_host_derivatives(f, {"x": random(4), "a": 0.7, "n": 4}, ("x", "a"), ("return",))


def test_a_copy_on_the_device_has_an_address_of_its_own(device):
    source = """
        __global__ void k(double* y, const double* p, const double* q) {
            *y = p == q ? *p : *p * *q;
        }
        void f(const double* x, double* y) {
            double* c;
            cudaMalloc(&c, 8);
            cudaMemcpy(c, x, 8, cudaMemcpyDeviceToDevice);
            k<<<1, 1>>>(y, x, c);
        }"""
    f, args = adlir.compile(source, device=device.kind)["f"], {"x": random(1), "y": np.zeros(1)}
    assert_host_derivatives(f, args, ("x",), ("y",), device, ("x", "y"), second=False)


def test_reals_that_a_kernel_stores_as_integers_take_no_adjoint(device):
    source = """
        __global__ void pack(long long* top, const double* x) { *top = __double_as_longlong(*x); }
        __global__ void scale(double* y, const double* x, const double* by) { *y = *x * *by; }
        void f(const double* x, double* y, int use) {
            double *top, *spare, found;
            cudaMalloc(&top, 8), cudaMalloc(&spare, 8);
            pack<<<1, 1>>>((long long*)top, x);
            cudaMemcpy(&found, top, 8, cudaMemcpyDeviceToHost);
            scale<<<1, 1>>>(use == 1 ? y : spare, x, top);
            cudaMemcpy(use == 2 ? y : spare, top, 8, cudaMemcpyDeviceToDevice);
            found *= 2;
            cudaMemcpy(use == 3 ? y : spare, &found, 8, cudaMemcpyHostToDevice);
            if (use == 0 && found < 9) scale<<<1, 1>>>(y, x, x + 1);
        }"""
    back = adlir.vjp(adlir.compile(source, device=device.kind)["f"], "x", "y")
    x, y, seed = device.put({"x": np.array([2.0, 3]), "y": np.zeros(1), "s": np.ones(1)}).values()
    assert_close(device.get(back(x, y, 0, seeds={"y": seed}))["x"], [3, 2])
    for use in (1, 2, 3):
        with refusal("cannot differentiate"):
            back(x, y, use, seeds={"y": seed})


def test_a_variable_may_be_larger_than_a_stack(module):
    assert_close(adlir.grad(module["large"])(0.5, 4)["x"], 1000 * (1 + 4 + 9))


def test_a_copy_of_half_a_number_is_refused(module):
    grad = adlir.grad(module["torn"])
    assert grad(np.ones(2), 8)["x"].tolist() == [1, 0]
    with refusal("cannot differentiate"):
        grad(np.ones(2), 12)


@pytest.mark.parametrize(
    "reals",
    [
        [],
        [Reals(0, 100, 8, "f64")],
        [Reals(8, 50, 16, "f64"), Reals(0, 50, 16, "f32")],
        [Reals(0, 60, 12, "f32"), Reals(4, 60, 12, "f32")],
        [Reals(2, 3, 2, "bf16"), Reals(100, 7, 2, "bf16"), Reals(16, 1, 2, "f16")],
    ],
)
def test_tags_give_back_the_reals_that_marked_them(reals):
    marked = tags.mark(np.ones(800, np.uint8), reals)
    found = tags.find(marked)
    assert len(found) == len(reals)
    assert (tags.mark(np.ones(800, np.uint8), found) == marked).all()


def test_tags_show_part_of_a_real():
    marked = tags.mark(np.ones(32, np.uint8), tags.in_layout(Layout.of("f64"), 32))
    assert tags.find(marked[4:]) is None and tags.find(marked[:20]) is None
