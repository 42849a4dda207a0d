"""Bad and unsupported sources are refused with their file, line and cause."""

import numpy as np
import pytest
from support import SQUARE, kernel, marked_line, refusal, wrap

import adlir

ARRAYS = "const float* x, float* out"


def in_body(statement, before=""):
    return wrap(ARRAYS, f"{statement} // here", before)


def in_parameters(parameters, before=""):
    return f"{before}\n__global__ void k({parameters}) {{}} // here\n"


BAD = {
    "syntax": (in_body("out[i] = x[i]"), "expected ';'"),
    "undeclared": (in_body("out[i] = y;"), "undeclared identifier 'y'"),
    "constant": (in_body("x[i] = 1;"), "read-only"),
    "header": ("\n#include <absent.h> // here", "'absent.h' file not found"),
    "directive": ("\n\n#error not like this // here", "not like this"),
    "host-call": (in_body("out[i] = f();", "float f() { return 1; }"), "'f'"),
    "in-our-header": (in_body("atomicAdd(x, 1.f);"), "atomicAdd"),
}
UNSUPPORTED = {
    "no-definition": (in_body("out[i] = f();", "__device__ float f();"), "'f'.* no definition"),
    "malloc": (in_body("out[i] = *(float*)malloc(4);"), "malloc"),
    "made-pointer": (in_body("out[i] = *(float*)(size_t)i;"), "pointer made from an integer"),
    "global": (in_body("out[i] = *p;", "__device__ float a, *p = &a;"), "'p' holds pointers"),
    "grid-sync": (
        in_body("cooperative_groups::this_grid().sync();", "#include <cooperative_groups.h>"),
        "grid.sync",
    ),
    "linked-list": (in_parameters("S* s", "struct S { S* next; };"), "of its own type"),
    "undefined": ("\n\nfloat k(float x); // here", "'k' is not a function that this file defines"),
    "device-function": ("\n__device__ float k(float x) { return x; } // here", "not a kernel"),
}
NO_DERIVATIVE = {
    "bits": (in_body("out[i] = __int_as_float(__float_as_int(x[i]) + 1);"), "integer's bits"),
    "atomic-result": (in_body("out[i + 1] = atomicAdd(out, x[i]);"), "atomic returns"),
    "two-types": (in_body("((double*)out)[i] = x[i];"), "'out'.* two types"),
    "across-blocks": (
        in_body("out[i] = x[i]; __threadfence(); out[i + 2] = out[1 - i];"),
        "blocks that hand over",
    ),
}


@pytest.mark.parametrize("name", BAD | UNSUPPORTED | NO_DERIVATIVE)
def test_refusal_names_the_line_and_the_cause(name, tmp_path):
    source, cause = (BAD | UNSUPPORTED | NO_DERIVATIVE)[name]
    (path := tmp_path / "bad.cu").write_text(source)
    x, out = np.ones(4, np.float32), np.zeros(4, np.float32)
    with refusal(cause, f"{path}:{marked_line(source)}") as caught:
        adlir.vjp(adlir.load(path)["k"], "x", "out")(2, 1, (x, out), seeds={"out": x})
    assert "// here" in str(caught.value)
    assert "__adlir" not in str(caught.value)
    assert (x.tolist(), out.tolist()) == ([1] * 4, [0] * 4)


@pytest.mark.parametrize("statement", ["return y;", 'asm("exit;"); return 0;'])
def test_refusal_in_a_header_names_the_header(statement, tmp_path):
    (header := tmp_path / "f.h").write_text(f"\n\n__device__ float f() {{ {statement} }}")
    (tmp_path / "k.cu").write_text(wrap(ARRAYS, "out[i] = f();", '#include "f.h"'))
    with refusal("'y'|inline PTX", f"{header}:3"):
        adlir.load(tmp_path / "k.cu")["k"]


def test_unsupported_code_that_is_not_reached_does_no_harm(cpu):
    f = kernel(SQUARE + '__global__ void other(float** p) { printf("%f", **p); }')
    assert cpu.forward(f, 1, 1, {"x": np.array([3.0]), "out": np.zeros(1), "n": 1})["out"] == 9


def test_a_kernel_may_share_its_name_with_functions_that_return_a_value(cpu):
    source = """__device__ double norm(double2 v) { return v.x * v.x + v.y * v.y; }
    __global__ void norm(const double* x, double* norm) { *norm = ::norm(double2{x[0], x[1]}); }"""
    args = {"x": np.array([3.0, 4.0]), "norm": np.zeros(1)}
    found = cpu.gradient(kernel(source, "norm"), 1, 1, args, "x", {"norm": np.ones(1)})
    assert found["x"].tolist() == [6, 8]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("absent", r"no function 'absent'[\s\S]*its kernels are: k, generic, twice"),
        ("on_host", "exactly one function"),
        ("generic", r"[\s\S]*generic<float>"),
        ("twice", "exactly one function"),
        ("k; int x", "not the name of a function"),
        ("", "not the name of a function"),
        (3, "must be a string"),
    ],
)
def test_wrong_entry(name, cause):
    source = f"""{SQUARE}
    template <class T> __global__ void generic(T* x) {{}}
    __global__ void twice(float* x) {{}}
    __global__ void twice(double* x) {{}}
    void on_host(float* x) {{}}
    float on_host(float x) {{ return x; }}"""
    with refusal(cause):
        kernel(source, name)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-DN=1", "sequence of strings"),
        (None, "sequence of strings"),
        ([1], "sequence of strings"),
        (["-fplugin=x"], "unknown option '-fplugin=x'"),
        (["-I"], "needs a value"),
        (["-std=c++99"], r"c\+\+99"),
        (["-D1=2"], "macro"),
    ],
)
def test_wrong_options(options, cause):
    with refusal(cause):
        adlir.compile(SQUARE, options)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: adlir.compile(SQUARE.encode()), "must be a string, not bytes"),
        (lambda: adlir.compile(SQUARE, device="tpu"), "'tpu'"),
        (lambda: adlir.load(3), "must be a string, not int"),
        (lambda: adlir.load(SQUARE), r"[\s\S]*adlir.compile takes source text"),
        (lambda: adlir.vjp(adlir.compile(SQUARE)), "expected a kernel"),
    ],
)
def test_wrong_call_of_the_api(call, cause):
    with refusal(cause):
        call()
