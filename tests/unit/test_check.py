"""`adlir.check` passes what is right, and says where a kernel goes wrong."""

import re

import numpy as np
import pytest
from support import SQUARE, kernel, kernel_of, marked_line, random, wrap

import adlir
from adlir.passes.rules.scalar_rules import RULES


@pytest.mark.parametrize(("real", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_right_gradient_is_ok_and_the_arguments_stay(device, real, dtype):
    f = kernel_of(
        f"{real}* x, {real} c",
        f"""extern __shared__ {real} s[];
        s[t] = sin(c * x[i]);
        __syncthreads();
        x[i] = s[t] * s[31 - t];""",
    )
    x = random(64, dtype=dtype)
    args = device.put({"x": x, "c": 0.7})
    report = adlir.check(f, 2, 32, tuple(args.values()), shared_mem=256)
    assert report.ok, report
    assert report
    assert re.search(r"x: (\d\d) of \1 probes agree", str(report))
    assert "c: 1 of 1 probes agree" in str(report)
    np.testing.assert_array_equal(device.get(args)["x"], x)


def test_one_array_under_two_names_is_ok():
    x = random(8)
    assert adlir.check(kernel(SQUARE), 1, 8, (x, x, 8), wrt="x", of="out").ok


def test_a_call_without_its_arguments_is_refused():
    with pytest.raises(adlir.AdlirError, match=r"cannot take this call: missing .*'args'"):
        adlir.check(kernel(SQUARE), 1, 8)


def test_kink_is_no_failure():
    f = kernel_of("const double* x, double* out", "out[i] = fmax(x[i], 0.0);")
    report = adlir.check(f, 1, 3, (np.array([-1.0, 0, 1]), np.zeros(3)))
    assert report.ok, report
    assert "kink" in str(report)


@pytest.mark.usefixtures("empty_cache")
def test_wrong_gradient_is_found(monkeypatch):
    monkeypatch.setitem(RULES, "sin", (lambda d, out, x: 1.01 * d * x("cos"),))
    report = adlir.check(kernel_of("double* x", "x[i] = sin(x[i]);"), 1, 8, (random(8),))
    assert not report.ok
    assert not report
    assert "finite differences" in str(report)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("out[0] += x[i];", "races on 'out'"),
        ("out[t] += x[i];", "races on 'out'"),
        ("__shared__ double s[64]; s[t] = x[i]; out[i] = s[63 - t];", "races on 's'"),
        ("if (t < 9) { __syncthreads(); out[i] = x[i]; } else __syncthreads();", "barrier"),
        ("out[i] = x[i + 1];", "'x' out of bounds"),
        ("out[i - 1] = x[i];", "'out' out of bounds"),
        ("__shared__ double s[63]; s[t] = x[i]; __syncthreads(); out[i] = s[0];", "out of bounds"),
        ("double a[2] = {x[i], 1}; out[i] = a[t % 3];", "'a' out of bounds"),
    ],
    ids=[
        *("race-in-block", "race-across-blocks", "race-in-shared", "divergent-barrier"),
        *("read-past-end", "write-before-start", "shared-past-end", "local-past-end"),
    ],
)
def test_faulty_kernel_is_not_ok(device, body, cause, monkeypatch):
    monkeypatch.delenv("ADLIR_CHECK")
    source = wrap("const double* x, double* out", f"{body} // here")
    args = device.put({"x": random(128), "out": np.zeros(128)})
    report = adlir.check(kernel(source), 2, 64, tuple(args.values()))
    assert not report.ok
    assert f"<source>:{marked_line(source)}:" in str(report)
    assert cause in str(report)
