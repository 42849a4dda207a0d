"""How Thrust programs are called, their edges against NumPy, and what they are refused for."""

import numpy as np
import pytest
from hosts import assert_gradient, derive, forward, function, gradient, module_on
from support import assert_close, marked_line, random, refusal

import adlir

HEAD = """
#include <thrust/device_vector.h>
using namespace thrust::placeholders;
using Vector = thrust::device_vector<double>;
#define ALL(v) v.begin(), v.end()
"""
SIZES = (0, 1, 33, 129, 4097)


def test_sums_at_every_size(device):
    f = function(
        device,
        HEAD
        + """double f(Vector& d_x, double a) {
            double total = thrust::reduce(ALL(d_x), a);
            thrust::exclusive_scan(ALL(d_x), d_x.begin(), a);
            return total;
        }""",
    )
    for n in SIZES:
        x, seed = random(n), random(n, seed=1)
        after = forward(device, f, {"d_x": x, "a": 0.5})
        assert_close(after["d_x"], 0.5 + np.cumsum(x) - x)
        assert_close(after["return"], 0.5 + x.sum())
        grads = gradient(
            device, f, {"d_x": x, "a": 0.5}, ("d_x", "a"), {"d_x": seed, "return": 2.0}
        )
        assert_close(grads["d_x"], seed.sum() - np.cumsum(seed) + 2)
        assert_close(grads["a"], seed.sum() + 2)


def test_a_reduction_keeps_the_order_and_ties_go_to_the_first(device):
    f = function(
        device,
        HEAD
        + """struct Map { double scale, shift; };
        double f(const thrust::device_vector<Map>& d_maps, const Vector& d_x) {
            auto then = [] __device__(Map p, Map q) {
                return Map{p.scale * q.scale, q.scale * p.shift + q.shift};
            };
            return thrust::reduce(ALL(d_maps), Map{1, 3}, then).shift +
                   thrust::reduce(ALL(d_x), 0.0, thrust::maximum<double>());
        }""",
    )
    for n in SIZES[1:]:
        maps, x = random((n, 2), 0.99, 1.01), np.where(np.arange(n) % 7 == n // 2 % 7, 2.0, 1.0)
        later = np.append(np.cumprod(maps[:0:-1, 0])[::-1], 1)
        args = {"d_maps": maps, "d_x": x}
        wanted = 3 * maps[:, 0].prod() + later @ maps[:, 1] + 2
        assert_close(forward(device, f, args)["return"], wanted)
        grads = gradient(device, f, args, tuple(args), {"return": 1.0})
        assert_close(grads["d_maps"][:, 1], later)
        assert_close(grads["d_x"], np.arange(n) == x.argmax())


@pytest.mark.parametrize(
    ("name", "kind"),
    [("float", "f4"), pytest.param("signed char", "i1", marks=pytest.mark.thorough)],
)
def test_a_radix_sort_is_stable_at_every_size(device, name, kind):
    f = function(
        device,
        HEAD
        + f"""void f(thrust::device_vector<{name}>& d_keys, Vector& d_x) {{
            thrust::sort_by_key(ALL(d_keys), d_x.begin());
        }}""",
    )
    for n in SIZES:
        keys = np.round(random(n, -3, 3)).astype(kind)  # with zeros of both signs
        args, order = {"d_keys": keys, "d_x": random(n, seed=1)}, np.argsort(keys, kind="stable")
        after, seed = forward(device, f, args), random(n, seed=2)
        assert after["d_keys"].tobytes() == keys[order].tobytes()
        assert_close(after["d_x"], args["d_x"][order])
        assert_close(gradient(device, f, args, "d_x", {"d_x": seed})["d_x"][order], seed)


def test_a_vector_is_taken_and_returned_by_value(device):
    f = function(
        device,
        HEAD
        + """Vector f(Vector d_x, double a) {
            d_x.erase(thrust::remove_if(ALL(d_x), _1 < 0.0), d_x.end());
            thrust::transform(ALL(d_x), d_x.begin(), a * _1 * _1);
            return d_x;
        }""",
    )
    for x in (random(9), -np.ones(2)):
        args, kept = {"d_x": x, "a": 1.5}, x[x >= 0]
        after = forward(device, f, args)
        assert_close(device.get(after)["return"], 1.5 * kept**2)
        assert_close(after["d_x"], x)
        seeds = device.put({"return": np.ones(kept.size)})
        grads = device.get(adlir.vjp(f)(*device.put(args).values(), seeds=seeds))
        assert_close(grads["d_x"], 3 * x * (x >= 0))
        assert_close(grads["a"], kept @ kept)
        tangents = derive(device, adlir.jvp(f, "a"), args, tangents={"a": 2.0})
        assert_close(tangents["return"], 2 * kept**2)
    assert adlir.check(f, *device.put({"d_x": random(9)}).values(), 1.5)
    with refusal(r"the seed of 'return' has the shape \[3\], and the result \[0\]"):
        adlir.vjp(f)(*device.put(args).values(), seeds=device.put({"return": np.ones(3)}))
    with refusal("returns no floating-point number"):
        adlir.grad(f)
    with refusal("cannot be the rows of a matrix"):
        adlir.jacobian(f)(*device.put(args).values())


def test_host_vectors_and_a_launch_between_calls(device):
    f = function(
        device,
        HEAD
        + """#include <thrust/host_vector.h>
        using Host = thrust::host_vector<double>;
        __global__ void cube(thrust::device_ptr<double> p) {
            p[threadIdx.x] *= p[threadIdx.x] * p[threadIdx.x];
        }
        Host f(const Host& x, thrust::device_ptr<double> d_y) {
            Host sorted = x;
            thrust::sort(ALL(sorted));
            Vector there = sorted;
            cube<<<1, there.size()>>>(there.data());
            thrust::transform(ALL(there), d_y, there.begin(), _1 * _2);
            return there;
        }""",
    )
    args, seed = {"x": random(6), "d_y": random(6, seed=1)}, random(6, seed=2)
    assert_close(forward(device, f, args)["return"], np.sort(args["x"]) ** 3 * args["d_y"])
    assert_gradient(device, f, args, tuple(args), {"return": seed})


def test_the_callers_vector_keeps_its_size(device):
    f = function(device, HEAD + "void f(Vector& d_y, int n) { d_y.resize(n); d_y[0] = 7; }")
    assert forward(device, f, {"d_y": np.ones(2), "n": 2})["d_y"].tolist() == [7, 1]
    (y,) = device.put({"y": np.ones(2)}).values()
    with refusal("changes the size of 'd_y'"):
        f(y, 3)
    assert y.tolist() == [1, 1]


def test_a_vector_that_may_move_cannot_be_passed_twice(device):
    f = function(device, HEAD + "void f(Vector& d_x, const Vector& d_y) { d_x = d_y; }")
    with refusal("may resize or replace 'd_x'"):
        forward(device, f, dict.fromkeys(("d_x", "d_y"), np.ones(2)))


def test_a_functor_may_have_a_custom_derivative(device):
    f = function(
        device,
        HEAD
        + """#include <adlir.h>
        __device__ double rounded(double x) { return rint(x); }
        __device__ void through(double x, double d, double& dx) { dx = x * d; }
        ADLIR_VJP(rounded, through);
        double f(const Vector& d_x) {
            Vector whole(d_x.size());
            thrust::transform(ALL(d_x), whole.begin(),
                              [] __device__(double v) { return rounded(v); });
            return thrust::reduce(ALL(whole));
        }""",
    )
    args = {"d_x": random(40, -5, 5)}
    assert forward(device, f, args)["return"] == np.rint(args["d_x"]).sum()
    assert_close(gradient(device, f, args, "d_x", {"return": 1.0})["d_x"], args["d_x"])


def test_second_derivatives_and_a_budget(device):
    f = function(
        device,
        HEAD
        + """double f(Vector& d_x, int steps) {
            for (int k = 0; k < steps; ++k) {
                thrust::inclusive_scan(ALL(d_x), d_x.begin());
                thrust::transform(ALL(d_x), d_x.begin(),
                                  [] __device__(double v) { return sin(v) / 99; });
            }
            return thrust::inner_product(ALL(d_x), d_x.begin(), 0.0);
        }""",
    )
    x, v = random(50), random(50, seed=1)

    def slope(x, steps=2, **options):
        return derive(device, adlir.grad(f, "d_x", **options), {"d_x": x, "steps": steps})["d_x"]

    product = adlir.hvp(f, "d_x", "return")
    found = derive(
        device, product, {"d_x": x, "steps": 2}, seeds={"return": 1.0}, tangents={"d_x": v}
    )
    assert_close(found["d_x"], (slope(x + 1e-6 * v) - slope(x - 1e-6 * v)) / 2e-6, 1e-8)
    x = random(4000)
    cramped = adlir.grad(f, "d_x", memory=adlir.Budget(device=2**19, host=0))
    assert_close(derive(device, cramped, {"d_x": x, "steps": 30})["d_x"], slope(x, 30))
    assert cramped.stats.recomputed_steps


FUSED = (
    HEAD
    + """double f(Vector& d_x, double a, int spare) {
        Vector p(d_x.size() + spare), q(d_x.size());
        thrust::transform(ALL(d_x), p.begin(), _1 * _1 + a);
        thrust::transform(p.begin(), p.end() - spare, q.begin(), a * _1);
        BETWEEN
        return thrust::reduce(ALL(q));
    }"""
)


def test_transforms_that_are_only_reduced_take_no_memory(device):
    f, x = function(device, FUSED.replace("BETWEEN", "")), random(2**15)
    back, peaks = adlir.value_and_grad(f, ("d_x", "a")), []
    for spare in (0, 1):  # a vector that is not overwritten whole stays
        value, grads = back(*device.put({"x": x}).values(), 0.5, spare)
        assert_close(value, np.sum(0.5 * (x * x + 0.5)))
        assert_close(device.get(grads)["d_x"], x)
        assert_close(grads["a"], np.sum(x * x + 1))
        peaks.append(back.stats.peak_device_bytes)
    assert peaks[0] < 1.1 * x.nbytes < 2 * x.nbytes <= peaks[1]


@pytest.mark.parametrize("between", ["d_x[0] = 5;", "q[0] += 0.0;"])
def test_a_transform_is_not_moved_past_a_write(device, between):
    f, x = function(device, FUSED.replace("BETWEEN", between)), random(9)
    found = forward(device, f, {"d_x": x, "a": 0.5, "spare": 0})["return"]
    assert_close(found, np.sum(0.5 * (x * x + 0.5)))


def test_a_transform_is_not_moved_past_a_write_to_a_variable(device):
    source = """__device__ double table[4];
    double f(const double* x) {
        double *p, later[4] = {9, 9, 9, 9};
        cudaMemcpyToSymbol(table, x, 32);
        cudaGetSymbolAddress((void**)&p, table);
        Vector negated(4);
        thrust::transform(thrust::device, p, p + 4, negated.begin(), -_1);
        cudaMemcpyToSymbol(table, later, 32);
        return thrust::reduce(ALL(negated));
    }"""
    assert forward(device, function(device, HEAD + source), {"x": np.ones(4)})["return"] == -4


@pytest.mark.parametrize("disable", [None, "hoist-divisions", "hoist-loads"])
def test_divisions_by_any_number_are_exact(device, disable):
    f = function(
        device,
        HEAD
        + """double f(const Vector& d_x, const thrust::device_vector<int>& d_k, int d) {
            return thrust::inner_product(ALL(d_x), d_k.begin(), 0.0, thrust::plus<double>(),
                [=] __device__(double x, int k) {
                    unsigned u = k, e = d;
                    return x * (k / d + 0.5 * (k % d) + 0.25 * (u / e) + 0.125 * (u % e));
                });
        }""",
    )
    edges = [0, 1, -1, 6, 7, -7, 2**30, 2**31 - 1, 1 - 2**31]
    k = np.append(edges, np.random.default_rng(0).integers(1 - 2**31, 2**31, 99))
    for d in (*edges[1:], 2, 641, -(2**31)):
        u, e, rest = k % 2**32, d % 2**32, np.fmod(k, d)
        args = {"d_x": np.ones(k.size), "d_k": k.astype("i4"), "d": d}
        found = gradient(device, f, args, "d_x", {"return": 1.0}, disable=disable)["d_x"]
        assert (found == (k - rest) // d + rest / 2 + u // e / 4 + u % e / 8).all(), d


def test_tuples_are_assigned_on_the_device_under_cxx17(cpu):
    source = """#include <iostream>
        #define T 3
        #define Op 4
        #include <thrust/transform.h>
        void f(thrust::device_vector<double>& d_x) {
            auto both = thrust::make_zip_iterator(d_x.begin(), d_x.begin() + 1);
            thrust::fill_n(both, 1, thrust::make_tuple(T, Op));
        }"""
    f = adlir.compile(source, ("-std=c++17",))["f"]
    assert forward(cpu, f, {"d_x": np.zeros(3)})["d_x"].tolist() == [3, 4, 0]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("thrust::set_union(ALL(x), ALL(x), x.begin());", "set_union"),
        ("thrust::universal_vector<int> v;", "universal_vector"),
        ("thrust::device_vector<double*> p(3); thrust::reverse(ALL(p));", "hold no pointers"),
    ],
)
def test_what_is_not_covered_is_refused_by_name(cpu, line, cause):
    source = f"{HEAD}#include <thrust/set_operations.h>\nvoid f(Vector& x) {{\n{line} // here\n}}"
    with refusal(cause, f"<source>:{marked_line(source)}"):
        function(cpu, source)


def test_a_range_that_is_too_short_is_refused_at_its_line(device):
    source = f"""{HEAD}
    void f(const Vector& d_x, Vector& d_y) {{
        thrust::inclusive_scan(ALL(d_x), d_y.begin()); // here
    }}
    void g(const Vector& d_x, Vector& d_y) {{
        thrust::transform(ALL(d_x), d_y.begin(), -_1);
    }}"""
    module, args = module_on(device, source), {"d_x": np.ones(9), "d_y": np.ones(8)}
    for name, below in (("f", 0), ("g", 3)):
        with refusal(
            "a range of this Thrust call out of bounds", f"<source>:{marked_line(source) + below}"
        ):
            forward(device, module[name], args)


def test_a_lambda_that_captures_a_pack_is_refused(cpu):
    source = """
    template <class F> __global__ void call(F f) { f(); }
    template <class... A> void put(double* y, A... a) { call<<<1, 1>>>([=] { *y = (a + ...); }); }
    void f(double* y, double a) { put(y, a, 2 * a); }"""
    with refusal("captures a parameter pack"):
        function(cpu, source)
