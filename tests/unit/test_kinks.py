"""Slopes where there is no derivative, and values that the executed path does not use."""

import numpy as np
import pytest
from support import assert_close, kernel_of

import adlir
from adlir.pipeline import OPTIONAL_PASSES

INF, NAN = np.inf, np.nan


def slopes(device, body, x, y, seed=1, disable=None):
    """`body` sets `r` from the floats `x` and `y`. Forward mode must find the same."""
    f = kernel_of(
        "const float* xs, const float* ys, float* out",
        f"float x = xs[i], y = ys[i], r = 0; {body}; out[i] = r;",
    )
    x, y, seed = (np.array(a, np.float32) for a in np.broadcast_arrays(x, y, seed))
    args = {"xs": x, "ys": y, "out": np.zeros_like(x)}
    grads = device.gradient(f, 1, len(x), args, ("xs", "ys"), {"out": seed}, disable=disable)
    if not disable:
        units = np.eye(2, dtype=np.float32)[:, :, None] * seed
        push, tangents = adlir.jvp(f, ("xs", "ys"), directions=2), {"xs": units[0], "ys": units[1]}
        found = push(1, len(x), tuple(device.put(args).values()), tangents=device.put(tangents))
        assert_close(device.get(found)["out"], [grads["xs"], grads["ys"]], 1e-6)
    return grads["xs"], grads["ys"]


@pytest.mark.parametrize("disable", [(), OPTIONAL_PASSES], ids=["optimised", "naive"])
@pytest.mark.parametrize(
    ("body", "y", "dx", "dy"),
    [
        ("r = y != 0 ? x / y : 0", [0, 2], [0, 0.5], [0, -0.75]),
        ("if (y != 0) r = x / y", [0, 2], [0, 0.5], [0, -0.75]),
        ("float q = x / y; r = y != 0 ? q : 0", [0, 2], [0, 0.5], [0, -0.75]),
        ("r = x; if (isfinite(y)) r += y * r", [INF, NAN, 2], [1, 1, 3], [0, 0, 3]),
        ("r = isfinite(y) ? x + y * x : x", [INF, NAN, 2], [1, 1, 3], [0, 0, 3]),
        ("r = x * sqrtf(y); if (y <= 0) r = x", [-1, 0, 4], [1, 1, 2], [0, 0, 0.75]),
        ("r = fminf(x, x * y * y)", [INF, NAN, 0.5], [1, 1, 0.25], [0, 0, 3]),
    ],
    ids=["ternary", "if", "select", "finite-if", "finite-ternary", "overwritten", "minimum"],
)
@pytest.mark.fault(25)
def test_unused_value_contributes_zero(device, body, y, dx, dy, disable):
    assert_close(slopes(device, body, 3, y, disable=disable), [dx, dy], 1e-6)


@pytest.mark.parametrize(
    ("expression", "x", "y", "dx", "dy"),
    [
        ("fabsf(x)", [0.0, -0.0, -2, 2], 0, [0, 0, -1, 1], 0),
        ("fmaxf(x, y)", [1, NAN, 1, 0], [1, 1, NAN, 1], [1, 0, 1, 0], [0, 1, 0, 1]),
        ("fminf(x, y)", [1, NAN, 1, 2], [1, 1, NAN, 1], [1, 0, 1, 0], [0, 1, 0, 1]),
        ("fmaxf(y, x)", [1], 1, 0, 1),
        ("fmaxf(x, 0) + fminf(0, y)", [0], 0, 1, 0),
        ("hypotf(x, y)", [0], 0, 0, 0),
        ("copysignf(x, y)", [0, -2, 2], -1, [0, 1, -1], 0),
        ("powf(x, y)", [0, 0], [0, 2], 0, 0),
        ("pow(x, int(y))", [0, 0, -2], [0, 1, 3], [0, 1, 12], 0),
        ("j1f(x)", [0], 0, 0.5, 0),
        ("floorf(x) + ceilf(y)", [1], 1, 0, 0),
    ],
)
def test_slope_at_a_kink(device, expression, x, y, dx, dy):
    found = slopes(device, f"r = {expression}", x, y)
    assert_close(found[0], dx)
    assert_close(found[1], dy)


def test_root_of_zero_is_steep_only_under_a_seed(device):
    dx, _ = slopes(device, "r = sqrtf(x)", 0, 0, seed=[0, 1])
    assert dx.tolist() == [0, INF]


@pytest.mark.fault(26)
def test_square_of_a_norm_at_the_origin(device):
    found = slopes(device, "r = sqrtf(x * x + y * y); r *= r", [0, 3], [0, 4])
    assert_close(found, [[0, 6], [0, 8]], 1e-6)


def test_a_saturated_sigmoid_is_flat(device):
    found = slopes(device, "r = y / (1 + expf(-x))", [-200, 0, 200], 4)
    assert_close(found, [[0, 1, 0], [0, 0.5, 1]], 1e-6)


def test_a_pole_spoils_no_other_slope(device):
    dx, dy = slopes(device, "r = sqrtf(x) + 2 * y", [0], 1)
    assert (dx.tolist(), dy.tolist()) == ([INF], [2])
