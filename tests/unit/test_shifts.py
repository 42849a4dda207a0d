"""Indices with shifts and masks, whose amounts change between calls or reach the sign."""

import numpy as np
from support import assert_close, kernel_of, random

import adlir
from adlir.dialects import formula


def test_a_warm_gradient_notices_a_mask_that_is_no_remainder(device):
    f = kernel_of("const double* x, double* y, int mask, int by", "y[i] = x[(i << by) & mask];")
    back, seed = adlir.vjp(f, "x", "y"), random(8)
    placed = device.put({"x": random(16), "y": seed})
    for mask, by in [(15, 1), (13, 1), (7, 1), (15, 30)]:
        grads = back(1, 8, (*placed.values(), mask, by), seeds={"y": placed["y"]})
        assert_close(device.get(grads)["x"], np.bincount((np.arange(8) << by) & mask, seed, 16))


def test_an_unsigned_loop_that_starts_in_the_sign_bit_does_not_run(device):
    f = kernel_of(
        "double* y",
        """for (unsigned k = 1u << t; k < 64; k += 1 << 20) y[t] += 1;
           for (unsigned k = threadIdx.x << 27; k < 64; k += 1 << 20) y[t] += 2;
           for (unsigned k = threadIdx.x * 0x8000000u; k < 64; k += 1 << 20) y[t] += 4;""",
    )
    t = np.arange(32)
    assert_close(device.forward(f, 1, 32, {"y": np.zeros(32)})["y"], (t < 6) + 6 * (t == 0))


def test_a_stored_formula_may_call_an_argument_power():
    assert formula.variables("min(power, n)") == ["power", "n"]
    assert formula.variables("power(n)") == ["n"]
    assert formula.evaluate("min(power, n)", {"power": 3, "n": 5}) == 3


def test_a_shift_by_a_block_of_32_threads_shifts_every_bit_out(device):
    f = kernel_of("unsigned* bits", "bits[i] = (bits[i] << blockDim.x) + 1;")
    assert (device.forward(f, 1, 32, {"bits": np.full(32, 5, "u4")})["bits"] == 1).all()
