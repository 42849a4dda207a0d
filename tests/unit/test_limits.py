"""Past a stated limit comes a refusal that names it."""

import numpy as np
from support import SQUARE, assert_close, assert_squares, kernel, kernel_of, refusal

import adlir

PARAMETERS = "const double* x, double* y, int m"


def nested_loops(count):
    loops = "".join(f"for (int j{k} = 0; j{k} < m; j{k}++) {{\n" for k in range(count))
    return f"{loops} y[i] += x[i]; {'}' * count}"


def test_nested_loops():
    x = np.ones(1)
    f = kernel_of(PARAMETERS, nested_loops(8))
    assert_close(adlir.vjp(f, "x")(1, 1, (x, x + 0, 2), seeds={"y": x})["x"], [256])
    with refusal("more than 32 loops are nested", "<source>:36"):
        kernel_of(PARAMETERS, nested_loops(33))


def test_nested_branches():
    with refusal("more than 1024 branches"):
        kernel_of(
            PARAMETERS, "".join(f"if (m == {k}) y[i] = {k}; else " for k in range(1100)) + ";"
        )


def test_calls_that_double_at_each_level():
    calls = "".join(
        f"__device__ double f{k + 1}(double s) {{ return f{k}(f{k}(s)); }}" for k in range(40)
    )
    with refusal("more than 300000 instructions"):
        kernel_of(PARAMETERS, "y[i] = f40(x[i]);", f"__device__ double f0(double s); {calls}")


def test_unrolling_stops_short_of_a_huge_kernel():
    loops = "".join(f"\n#pragma unroll\nfor (int j{k} = 0; j{k} < 8; j{k}++)" for k in range(6))
    f, x = kernel_of(PARAMETERS, f"double s = 0; {loops} s += x[0] * x[0]; y[0] = s;"), np.ones(1)
    assert_close(adlir.vjp(f)(1, 1, (x, x + 0, 0), seeds={"y": x})["x"], [2 * 8**6])


def test_compile_time(cpu, monkeypatch, empty_cache):
    f = kernel(SQUARE)
    for seconds, cause in (
        ("1e-9", "compiling has taken more than"),
        ("soon", "a positive number"),
    ):
        monkeypatch.setenv("ADLIR_COMPILE_SECONDS", seconds)
        with refusal(cause):
            assert_squares(cpu, f)
    monkeypatch.delenv("ADLIR_COMPILE_SECONDS")
    assert_squares(cpu, f)
