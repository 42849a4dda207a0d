"""Custom derivatives and stop_gradient. Most rules are untrue, so that their use shows."""

import shutil
import subprocess

import numpy as np
import pytest
from support import assert_close, differences, kernel_of, marked_line, random, refusal, wrap

import adlir
from adlir.pipeline import OPTIONAL_PASSES

ARRAYS = "const double* x, double* out, int n"
CUBE = """
#include <adlir.h>
namespace space {
template <class T> __device__ T cube(T x, int k) { return k * x * x * x; }
}
template <class T> __device__ void cube_vjp(T x, int k, T d, T& dx) { dx = d * space::cube(x, k); }
__device__ double cube_jvp(double x, int k, double dx) { return dx * space::cube(x, k); }
using space::cube;
"""
REVERSE = "ADLIR_VJP(space::cube, cube_vjp<double>);"
FORWARD = "ADLIR_JVP(space::cube<double>, cube_jvp);"
CLIP = """
#include <adlir.h>
__device__ double clip(double x, double limit) { return x; }
__device__ void clip_vjp(double x, double limit, double d, double& dx, double&) {
    dx = fmin(fmax(d, -limit), limit);
}
ADLIR_VJP(clip, clip_vjp);
"""


def products(device, f, args, tangent, seed):
    """vjp, jvp and hvp for `out` by `x`, with a thread for each element of `out`."""
    launch = (1, len(seed), tuple(device.put(args).values()))
    seeds, tangents = device.put({"out": seed}), device.put({"x": tangent})
    return (
        device.get(adlir.vjp(f, "x", "out")(*launch, seeds=seeds))["x"],
        device.get(adlir.jvp(f, "x", "out")(*launch, tangents=tangents))["out"],
        device.get(adlir.hvp(f, "x", "out")(*launch, seeds=seeds, tangents=tangents))["x"],
    )


@pytest.mark.parametrize("rules", [REVERSE, FORWARD], ids=["reverse", "forward"])
def test_either_rule_serves_every_mode(device, rules):
    """By the rule, which calls the original, `cube` is its own derivative."""
    body = "out[i] = sin(cube(x[i], n)) * adlir::stop_gradient(x[i]);"
    f, x = kernel_of(ARRAYS, body, CUBE + rules), random(4)
    args, y = {"x": x, "out": np.zeros(4), "n": 2}, 2 * x**3
    tangent, seed = random(4, seed=1), random(4, seed=2)
    first, second = np.cos(y) * y * x, (np.cos(y) * y - np.sin(y) * y * y) * x
    assert_close(device.forward(f, 1, 4, args)["out"], np.sin(y) * x)
    wanted = first * seed, first * tangent, second * seed * tangent
    assert_close(products(device, f, args, tangent, seed), wanted)
    if device.name == "cpu" and rules == REVERSE:
        assert_close(
            adlir.jacobian(f, "x", "out")(1, 4, [*args.values()]).toarray(), np.diag(first)
        )
        assert_close(
            adlir.hessian(f, "x", "out")(1, 4, [*args.values()]).toarray(), np.diag(second)
        )


SHAPES = """
#include <adlir.h>
struct Particle {
    double2 at; int kind; double mass;
    __device__ Particle moved(double dt) const {
        return {make_double2(at.x + dt, at.y * mass), kind + 1, mass};
    }
};
__device__ void moved_vjp(const Particle& p, double dt, Particle d, Particle& dp, double& ddt) {
    dp.at = make_double2(2 * d.at.x, 2 * d.at.y * p.mass);
    dp.mass = 2 * (d.at.y * p.at.y + d.mass);
    ddt = 2 * d.at.x;
}
ADLIR_VJP(&Particle::moved, moved_vjp);

__device__ void polar(double a, double* c, double& s) { *c = cos(a); s = sin(a); }
__device__ void polar_vjp(double a, double& c, double& s, double& da, double dc, const double& ds) {
    polar(a, &c, s);
    da = 2 * (c * ds - s * dc);
}
ADLIR_VJP(polar, polar_vjp);

__device__ void scale(double* v, double by) { for (int k = 0; k < 2; ++k) v[k] *= by; }
__device__ void scale_vjp(double (&v)[2], double by, double (&dv)[2], double& dby) {
    for (int k = 0; k < 2; ++k) { dby += 2 * dv[k] * v[k]; dv[k] *= 2 * by; }
}
ADLIR_VJP(scale, scale_vjp);

__device__ float norm(float x) { return x * x; }
__device__ double norm(const double* v, int n) {
    double sum = 0;
    for (int k = 0; k < n; ++k) sum += v[k] * v[k];
    return sum;
}
__device__ void norm_vjp(const double* v, int n, double d, double* dv) {
    for (int k = 0; k < n; ++k) dv[k] += 4 * d * v[k];
}
__device__ double norm_jvp(const double* v, int n, const double* dv) {
    double sum = 0;
    for (int k = 0; k < n; ++k) sum += 4 * v[k] * dv[k];
    return sum;
}
ADLIR_VJP(norm, norm_vjp);
ADLIR_JVP(norm, norm_jvp);
"""
EVERY_SHAPE = """
    const double* v = x + 4 * i;
    Particle p = Particle{make_double2(v[0], v[1]), n, v[2]}.moved(v[3]);
    double c, s, pair[2] = {v[0], v[1]}, local[2] = {v[2], v[3]}, loop = 0;
    for (int k = 0; k < n; ++k) { polar(v[k], &c, s); loop += c * s; }
    scale(pair, v[2]);
    double norms = norm(v, n) * norm(local, 2);
    local[0] = 0;
    out[i] = p.at.x * p.at.y * p.mass * p.kind + loop + pair[0] * pair[1] + norms + local[0];
"""


def test_structs_references_arrays_and_overloads(device):
    """Every rule is twice the truth, and every path passes one."""
    f, x = kernel_of(ARRAYS, EVERY_SHAPE, SHAPES), random(8)
    args, tangent, seed = {"x": x, "out": np.zeros(2), "n": 3}, random(8, seed=1), random(2, seed=2)

    def closed_form(x):
        a, b, c, d = x.reshape(2, 4).T
        loop = sum(np.cos(v) * np.sin(v) for v in (a, b, c))
        return (
            (a + d) * b * c * c * 4
            + loop
            + a * b * c * c
            + (a * a + b * b + c * c) * (c * c + d * d)
        )

    assert_close(device.forward(f, 1, 2, args)["out"], closed_form(x))
    jacobian = 2 * np.array([differences(lambda x: closed_form(x)[k], x) for k in range(2)])
    launch = (1, 2, tuple(device.put(args).values()))
    found = device.get(adlir.jvp(f, "x", "out")(*launch, tangents=device.put({"x": tangent})))
    assert_close(found["out"], jacobian @ tangent, 1e-7)
    assert_close(device.gradient(f, 1, 2, args, "x", {"out": seed})["x"], seed @ jacobian, 1e-7)


def test_an_output_in_global_memory(device):
    body = "polar(x[i], out + 2 * i, out[2 * i + 1]);"
    f, x, seed = kernel_of(ARRAYS, body, SHAPES), random(3), random(6, seed=1)
    grads = device.gradient(f, 1, 3, {"x": x, "out": np.zeros(6), "n": 0}, "x", {"out": seed})
    assert_close(grads["x"], 2 * (np.cos(x) * seed[1::2] - np.sin(x) * seed[::2]))


def test_the_rules_of_a_linear_function_may_call_it_on_derivatives(device):
    """Its barrier, under a branch, parts its results from its rules."""
    rules = """#include <adlir.h>
        __device__ double2 swap(double2 v, bool waits) {
            if (waits) __syncthreads();
            return make_double2(2 * v.y, 2 * v.x);
        }
        __device__ void back(double2, bool, double2 d, double2& dv) { dv = swap(d, false); }
        __device__ double2 forth(double2, bool, double2 dv) { return swap(dv, false); }
        ADLIR_VJP(swap, back); ADLIR_JVP(swap, forth);"""
    body = "if (t < n) { double2 v = swap(make_double2(x[i], 3), 1); out[i] = v.y * v.y * v.x; }"
    f, x, ones = kernel_of(ARRAYS, body, rules), random(2), np.ones(2)
    found = products(device, f, {"x": x, "out": np.zeros(2), "n": 2}, ones, ones)
    assert_close(found, (48 * x, 48 * x, 48 * ones))


def test_clipping_at_every_step_of_a_loop(device):
    """Were the rule linear, this loop would carry its Jacobian."""
    body = "double v = x[i]; for (int k = 0; k < n; ++k) v = 1.5 * clip(v, 4) + sin(v); out[i] = v;"
    f, x = kernel_of(ARRAYS, body, CLIP), random(4)
    states, adjoint = [x], np.ones(4)
    for _ in range(19):
        states.append(1.5 * states[-1] + np.sin(states[-1]))
    for v in reversed(states):
        adjoint = np.clip(1.5 * adjoint, -4, 4) + adjoint * np.cos(v)
    args = {"x": x, "out": np.zeros(4), "n": 20}
    for disable in ((), OPTIONAL_PASSES):
        grads = device.gradient(f, 1, 4, args, "x", {"out": np.ones(4)}, disable=disable)
        assert_close(grads["x"], adjoint, 1e-8)


def test_a_discarded_infinity_is_not_clipped_to_the_limit(device):
    body = """double v = x[i], sum = 0;
        for (int k = 0; k < n; ++k) sum += fmax(log(clip(v, 4) * k), -9.0);
        out[i] = sum;"""
    f, x = kernel_of(ARRAYS, body, CLIP), random(4, 1, 2)
    args = {"x": x, "out": np.zeros(4), "n": 5}
    assert_close(device.gradient(f, 1, 4, args, "x", {"out": np.ones(4)})["x"], 4 / x)


def test_a_rule_that_is_not_linear_serves_only_vjp():
    source = wrap(ARRAYS, "out[i] = x[i] + clip(x[i], 1); // here", CLIP)
    f, args = adlir.compile(source)["k"], (random(2), np.zeros(2), 0)
    ones, place = np.ones(2), f"<source>:{marked_line(source)}"
    with refusal("'clip' has no forward rule, and its reverse rule is not linear", place):
        adlir.jvp(f, "x", "out")(1, 2, args, tangents={"x": ones})
    with refusal("'clip' has no forward rule", place):
        adlir.hvp(f, "x", "out")(1, 2, args, seeds={"out": ones}, tangents={"x": ones})
    with refusal("'clip' is not linear", place):
        adlir.jacobian(f, "x", "out")(1, 2, args)


def test_a_straight_through_estimator_costs_nothing():
    rule = """#include <adlir.h>
        __device__ float quantise(float x) { return __int_as_float(__float_as_int(x) & -65536); }
        __device__ void through(float x, float d, float& dx) { dx = fabsf(x) < 0.5f ? d : 0; }
        ADLIR_VJP(quantise, through);"""
    body = "if (i < n) out[i] = 3 * quantise(x[i]);"
    f, x = kernel_of("const float* x, float* out, int n", body, rule), random(4096, dtype="f4")
    launch, back = (16, 256, (x, np.zeros_like(x), 4096)), adlir.vjp(f, "x", "out")
    assert_close(back(*launch, seeds={"out": np.ones_like(x)})["x"], 3 * (abs(x) < 0.5))
    ptx = back.ptx(*launch)
    assert "st.global.v4" in ptx and "red." not in ptx and "atom." not in ptx
    report = repr(adlir.check(f, 1, 4, (x[:4] / 4, np.zeros(4, "f4"), 4)))
    assert "custom derivative of 'quantise'" in report


def test_stop_gradient_of_a_struct_hides_what_has_no_derivative():
    body = """Pair p = adlir::stop_gradient(Pair{make_double2(x[i], x[0]), bits(x[i])});
        out[i] = x[i] * p.v.x * p.v.y * (p.odd + 1);"""
    before = """#include <adlir.h>
        struct Pair { double2 v; long long odd; };
        __device__ long long bits(double v) { return __double_as_longlong(v) & 1; }"""
    f, x = kernel_of(ARRAYS, body, before), random(3)
    found = adlir.jacobian(f, "x", "out")(1, 3, (x, np.zeros(3), 0))
    assert found.nnz == 3
    assert_close(found.diagonal(), x * x[0] * (x.view("i8") % 2 + 1))


def test_rules_in_a_file_of_their_own(tmp_path):
    original = "__device__ double f(double x) { return x; }\n" + wrap(ARRAYS, "out[i] = f(x[i]);")
    rule = "__device__ void g(double, double d, double& dx) { dx = 5 * d; }\nADLIR_VJP(f, g);\n"
    (tmp_path / "k.cu").write_text(original)
    (tmp_path / "after.cu").write_text(f'#include <adlir.h>\n#include "k.cu"\n{rule}')
    (tmp_path / "before.h").write_text(f"#include <adlir.h>\n__device__ double f(double);\n{rule}")
    for file, options in (("after.cu", ()), ("k.cu", ("-include", str(tmp_path / "before.h")))):
        back = adlir.vjp(adlir.load(tmp_path / file, options)["k"], "x", "out")
        assert back(1, 1, (np.ones(1), np.zeros(1), 0), seeds={"out": np.ones(1)})["x"] == 5


@pytest.mark.skipif(not shutil.which("g++"), reason="needs a host compiler")
def test_other_compilers_take_the_header():
    source = CUBE.replace("__device__", "inline") + REVERSE + FORWARD
    source += "int main() { return adlir::stop_gradient(0); }"
    command = ["g++", "-std=c++11", "-Wall", "-Werror", "-fsyntax-only", "-xc++", "-"]
    subprocess.run([*command, "-I", adlir.get_include()], input=source, text=True, check=True)


F = "#include <adlir.h>\n__device__ double f(double x) { return x; }\n"
THROUGH = "__device__ void g(double x, double d, double& dx) { dx = d; }\nADLIR_VJP(f, g);"
REFUSED = {
    "signature": (
        F + "__device__ void g(double x, double d, double dx) {}\nADLIR_VJP(f, g); // here",
        "out[i] = f(x[i]);",
        "must take 'T&' for each derivative",
    ),
    "write past the declared output": (
        "#include <adlir.h>\n__device__ void f(double x, double* y) { y[0] = y[1] = x; } // here\n"
        "__device__ void g(double x, double& y, double& dx, double dy) { dx = dy; }\n"
        "ADLIR_VJP(f, g);",
        "double y[2]; f(x[i], y); out[i] = y[0] + y[1];",
        "of 'f' does not cover what it writes",
    ),
    "pointer in a struct": (
        "#include <adlir.h>\nstruct S { const double* p; };\n"
        "__device__ double f(S s) { return *s.p; }\n"
        "__device__ void g(S, double, S&) {}\nADLIR_VJP(f, g);",
        "out[i] = f({x}); // here",
        "'f' can read values that depend on wrt",
    ),
    "shared variable": (
        "#include <adlir.h>\n__shared__ double s;\n"
        f"__device__ double f(double x) {{ return x * s; }}\n{THROUGH}",
        "s = x[0]; out[i] = f(x[1]); // here",
        "'f' can read values that depend on wrt",
    ),
    "assignment through a pointer": (
        "#include <adlir.h>\n__device__ double f(const double* x) { return *x; }\n"
        "__device__ void g(const double*, double d, double* dx) { *dx = d; } // here\n"
        "ADLIR_VJP(f, g);",
        "out[i] = f(x);",
        "may only add",
    ),
    "overwritten input": (
        SHAPES.replace("4 * d * v[k];", "4 * d * v[k]; // here"),
        "out[0] = x[0]; out[0] = norm(out, n);",
        "'norm' reads 'out', which may have changed",
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refusals(case):
    before, body, cause = REFUSED[case]
    source = wrap(ARRAYS, body, before)
    with refusal(cause, f"<source>:{marked_line(source)}"):
        back = adlir.vjp(adlir.compile(source)["k"], "x", "out")
        back(1, 1, (np.ones(2), np.zeros(2), 1), seeds={"out": np.ones(2)})


def test_a_rule_takes_adjoints_from_other_lanes_where_its_own_is_zero(device):
    before = """#include <adlir.h>
    __device__ double pair(double v) { return v + __shfl_xor_sync(15, v, 1); }
    __device__ void pair_vjp(double, double d, double& dv) { dv = d + __shfl_xor_sync(15, d, 1); }
    ADLIR_VJP(pair, pair_vjp);"""
    f = kernel_of(ARRAYS, "double sum = pair(x[i]); if (i % 2) out[i] = sum;", before)
    args, seed = {"x": random(4), "out": np.zeros(4), "n": 4}, random(4, seed=1)
    assert_close(device.gradient(f, 1, 4, args, "x", {"out": seed})["x"], seed[[1, 1, 3, 3]])


def test_host_code_stops_gradients_and_warns_of_a_rule_that_it_goes_without():
    f = adlir.compile("""#include <adlir.h>
    __host__ __device__ double square(double a) { return a * a; }
    __device__ void through(double a, double d, double& da) { da = d; }
    ADLIR_VJP(square, through);
    double f(double a) { return square(a) * adlir::stop_gradient(a); }""")["f"]
    with pytest.warns(UserWarning, match="<source>:2: host code calls 'square'"):
        assert adlir.grad(f)(3.0)["a"] == 18
