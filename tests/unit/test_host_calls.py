"""The API on host functions: arguments, results, aliases, options and the cache."""

import numpy as np
import pytest
from support import (
    SQUARE,
    assert_close,
    assert_host_derivatives,
    has_gpu,
    kernel,
    random,
    refusal,
    run_python,
)

import adlir
from adlir.cli import main

SOURCE = """\
#include <cmath>
#include <cstring>
double energy(const double* x, double a, int n) {
    double sum = 0;
    for (int i = 0; i < n; i++) sum += std::sin(a * x[i]) * x[i];
    return sum;
}
void multiply(double* a, const double* b, int n) { for (int i = 0; i < n; i++) a[i] *= b[i]; }
void shift(double* to, const double* from, int n) { memmove(to, from, n * sizeof(double)); }
unsigned count(unsigned n) { return n + 1; }
struct Fit { const double* x; double* out; double scale; int n; };
void fit(Fit p) { for (int i = 0; i < p.n; i++) p.out[i] = p.scale * p.x[i] * p.x[i]; }
struct Cell { double mass; int kind; float heat; };
void mirror(Cell* to, const Cell* from, int n) { memcpy(to, from, n * sizeof(Cell)); }
double optional(const double* x, const double* weight) { return weight ? *x * *weight : *x * *x; }

__constant__ double gain = 2;
__global__ void amplify(double* x, const double* y) { x[threadIdx.x] *= gain * y[threadIdx.x]; }
void launch(double* x, const double* y, int n) { amplify<<<1, n>>>(x, y); }
void launch_with(double* x, const double* y, double g, int n) {
    cudaMemcpyToSymbol(gain, &g, sizeof g);
    amplify<<<1, n>>>(x, y);
}
"""


@pytest.fixture(scope="module")
def module():
    return adlir.compile(SOURCE)


def test_value_and_grad_agree_with_the_closed_form(module):
    f, x = module["energy"], random(5)
    value, grads = adlir.value_and_grad(f)(x, 0.5, 5)
    assert type(value) is float and value == f(x, 0.5, 5)
    assert_close(value, np.sum(np.sin(0.5 * x) * x))
    assert list(grads) == ["x", "a"] and grads["a"].shape == ()
    assert_close(grads["x"], np.sin(0.5 * x) + 0.5 * x * np.cos(0.5 * x))
    assert_close(adlir.grad(f, "a")(x, 0.5, 5)["a"], np.sum(x * x * np.cos(0.5 * x)))


def test_every_product_agrees_with_differences(module):
    args = {"x": random(5), "a": 0.5, "n": 5}
    assert_host_derivatives(module["energy"], args, ("x", "a"), ("return",))


def test_what_is_returned_is_a_python_number(module):
    assert module["count"](2**32 - 2) == 2**32 - 1
    assert module["multiply"](np.ones(1), np.ones(1), 1) is None


def test_one_array_under_two_names(module):
    x, seed = random(4), random(4, seed=1)
    grads = adlir.vjp(module["multiply"], ("b", "a"), "a")(x, x, 4, seeds={"a": seed})
    assert_close(grads["b"], 2 * x * seed)
    assert not grads["a"].any()


def test_one_device_array_under_two_names(module, device):
    x, seed = random(4), random(4, seed=1)
    there = device.put({"x": x, "seed": seed})
    back = adlir.vjp(module["launch"], ("x", "y"), "x")
    grads = device.get(back(there["x"], there["x"], 4, seeds={"x": there["seed"]}))
    assert_close(grads["x"], 4 * x * seed)
    assert not grads["y"].any()


def test_arrays_that_overlap_in_part_run_but_have_no_derivative(module):
    x = np.arange(5.0)
    module["shift"](x[1:], x[:4], 4)
    assert x.tolist() == [0, 0, 1, 2, 3]
    with refusal("'to' and 'from' overlap in part, and the function writes there"):
        adlir.vjp(module["shift"], "from", "to")(x[1:], x[:4], 4, seeds={"to": np.ones(4)})


def test_a_struct_of_pointers_is_a_dict(module):
    x, seed = random(3), random(3, seed=1)
    p = {"x": x, "out": np.zeros(3), "scale": 1.5, "n": 3}
    grads = adlir.vjp(module["fit"], ("p.x", "p"), "p.out")(p, seeds={"p.out": seed})
    assert_close(grads["p.x"], 3 * x * seed)
    assert_close(grads["p"]["scale"], np.vdot(x * x, seed))
    assert not p["out"].any()


def test_integer_fields_have_zero_derivatives(module):
    kind = np.dtype([("mass", "f8"), ("kind", "i4"), ("heat", "f4")])
    cells, f = np.array([(1, 2, 3), (4, 5, 6)], kind), module["mirror"]
    args, wanted = (np.zeros_like(cells), cells, 2), [(1, 0, 3), (4, 0, 6)]
    assert adlir.vjp(f, "from", "to")(*args, seeds={"to": cells})["from"].tolist() == wanted
    assert adlir.jvp(f, "from", "to")(*args, tangents={"from": cells})["to"].tolist() == wanted


def test_none_is_a_null_pointer(module):
    grad, x = adlir.grad(module["optional"], ("x", "weight")), np.array([3.0])
    assert grad(x, None) == {"x": [6.0], "weight": None}
    assert grad(x, np.array([5.0])) == {"x": [5.0], "weight": [3.0]}


def test_variables_are_shared_with_the_module(device):
    module = adlir.compile(SOURCE)
    x, y = device.put({"x": np.ones(2), "y": np.ones(2)}).values()
    module.set_global("gain", 3.0)
    module["launch"](x, y, 2)
    module["amplify"](1, 2, (x, y))
    module["launch_with"](x, y, 5.0, 2)
    module["amplify"](1, 2, (x, y))
    assert x.tolist() == [225, 225]
    grads = adlir.vjp(module["launch_with"], "g", "x")(x, y, 7.0, 2, seeds={"x": y})
    assert grads["g"] == 450
    assert module.get_global("gain") == 5


def _frozen(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("name", "args", "cause"),
    [
        ("energy", (np.ones(2), 1.0), r"takes 3 arguments \(x, a, n\), and got 2"),
        ("energy", (np.ones(2, "f4"), 1.0, 2), "'x' holds float32, and must hold float64"),
        ("energy", (np.ones(4)[::2], 1.0, 2), "'x' is not contiguous"),
        ("energy", (np.ones(2), 1.0, 2.5), "'n' must be an integer"),
        ("energy", (np.ones(2), 1.0, 3), "'x' out of bounds"),
        ("energy", (None, 1.0, 3), "'x' out of bounds"),
        ("multiply", (_frozen(np.ones(2)), np.ones(2), 2), "'a' is read-only"),
        ("shift", (_frozen(np.ones(2)), np.zeros(2), 2), "'to' is read-only"),
        ("launch", (_frozen(np.ones(2)), np.zeros(2), 2), "'x' is read-only"),
    ],
)
def test_bad_arguments(module, name, args, cause):
    with refusal(cause):
        module[name](*args)


def test_bad_requests(module):
    f, args = module["energy"], (np.ones(2), 1.0, 2)
    for cause, action in {
        "the function has no parameter 'y'": lambda: adlir.vjp(f, "y"),
        "'return' is an output": lambda: adlir.vjp(f, "return"),
        "has no 'return' value": lambda: adlir.vjp(module["multiply"], "a", "return"),
        "'count' returns no floating-point number": lambda: adlir.grad(module["count"]),
        "'k' returns no floating-point number": lambda: adlir.grad(kernel(SQUARE)),
        "tune is for kernels": lambda: adlir.vjp(f, tune=True),
        "memory must be an adlir.Budget": lambda: adlir.grad(f, memory=100),
        "progress is for host functions": lambda: adlir.vjp(kernel(SQUARE), progress=True),
        "seeds must be a dict": lambda: adlir.vjp(f)(*args),
        "the seed of 'return' must be a number": lambda: adlir.vjp(f)(*args, seeds={"return": "1"}),
        "the tangent of 'a' is missing": lambda: adlir.jvp(f)(*args, tangents={"x": args[0]}),
    }.items():
        with refusal(cause):
            action()


def test_cuda_never_falls_back_to_the_cpu():
    f = adlir.compile(SOURCE, device="cuda")["launch"]
    with refusal("gets host memory for 'x'" if has_gpu() else "CuPy|needs a GPU"):
        f(np.ones(2), np.ones(2), 2)


def test_check_takes_a_host_function(module, device):
    x, y = device.put({"x": random(4), "y": random(4, seed=1)}).values()
    assert adlir.check(module["launch_with"], x, y, 1.5, 4, wrt=("x", "y", "g"), of="x")
    assert "FAILED in the function" in str(adlir.check(module["energy"], random(2), 1.0, 3))


def test_the_commands_take_a_host_function(tmp_path, capsys):
    (file := tmp_path / "h.cu").write_text("double f(double x) { return x * x; }")
    assert main(["grad", str(file), "--entry", "f", "--emit", "llvm"]) == 0
    assert "define ptr @adlir_f" in capsys.readouterr().out
    assert main(["grad", str(file), "--entry", "f", "--emit", "ptx"]) != 0
    assert "host function, so it has no PTX" in capsys.readouterr().err


def test_a_cached_call_imports_no_xdsl(module):
    x = np.ones(2)
    adlir.vjp(module["launch"], ("x", "y"), "x")(x, x.copy(), 2, seeds={"x": x})
    script = f"""
import sys, adlir, numpy as np
x = np.ones(2)
back = adlir.vjp(adlir.compile({SOURCE!r})["launch"], ("x", "y"), "x")
print(back(x, x.copy(), 2, seeds={{"x": x}})["y"], "xdsl" in sys.modules)
"""
    assert run_python("-c", script).stdout == "[2. 2.] False\n"


@pytest.mark.parametrize(
    "body",
    [
        "auto p = std::make_shared<double>(a); auto q = p; return *q * a;",
        "std::complex<double> z(a, 0); return (z * z).real();",
        'char text[32]; snprintf(text, 32, "%g", a); puts(text); return a * a;',
        """std::vector<cudaStream_t> s(2); cudaEvent_t e[2];
           for (int k = 0; k < 2; k++) cudaStreamCreate(&s[k]), cudaEventCreate(&e[k]);
           return s[0] != s[1] && e[a > 0] ? a * a : 0;""",
        "std::map<int, double> m; m[2] = a, m[1] = a * a; return m.begin()->second;",
    ],
    ids=["shared_ptr", "complex", "snprintf", "handles", "map"],
)
def test_library_code(body):
    headers = "complex", "cstdio", "map", "memory", "vector"
    source = "".join(f"#include <{header}>\n" for header in headers)
    f = adlir.compile(f"{source}double f(double a) {{ {body} }}")["f"]
    assert adlir.value_and_grad(f)(3.0) == (9, {"a": 6})


def test_addresses_that_would_not_be_the_callers_are_refused():
    module = adlir.compile("""#include <cstring>
        double same(const double* x, const double* y, int n) {
            double* t = new double[n];
            memmove(t, x, n * sizeof(double));
            return x == y ? t[0] : 7 * t[0];
        }
        void twice(double* y, const double* x) { y[0] = 2 * x[0], y[1] = 2 * x[1]; }""")
    x = np.arange(1.0, 4)
    assert module["same"](x, x.copy(), 3) == 7
    with refusal("may compare their addresses"):
        module["same"](x, x, 3)
    with refusal("overlap in part"):
        module["twice"](x[:2], x[1:])
    assert x.tolist() == [1, 2, 3]


def test_the_ends_of_a_kernels_range_must_come_from_one_argument(device):
    source = """
        __global__ void k(double* y, const double* b, const double* e) { *y = *b * (e - b); }
        void f(double* y, const double* b, const double* e, int n) {
            k<<<1, 1>>>(y, b, e);
        }
        void g(double* y, const double* b, const double* e, int n) {
            for (int j = 0; j < n; j++) k<<<1, 1>>>(y, j ? b : e, (j ? b : e) + n);
        }"""
    module = adlir.compile(source, device=device.kind)
    x, y = device.put({"x": np.arange(1.0, 7), "y": np.zeros(1)}).values()
    with refusal("'b' and 'e' lie in one piece of memory"):
        module["f"](y, x[:3], x[3:], 3)
    module["g"](y, x[:3], x[3:], 3)
    assert device.get({"y": y})["y"] == 3


def test_a_global_that_another_call_has_set_is_refused():
    module = adlir.compile("""double gain = 1;
        void set(double g) { gain = g; }
        double use(double x) { return gain * x; }
        double both(double x) { set(5); return use(x); }""")
    assert module["use"](2.0) == 2
    module["set"](5.0)
    assert adlir.grad(module["both"])(2.0) == {"x": 5}
    with refusal("'set' has set 'gain'"):
        adlir.grad(module["use"])(2.0)
