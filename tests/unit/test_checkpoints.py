"""Loops inside a kernel whose tapes do not fit, with and without `checkpoint-loops`."""

from functools import cache

import numpy as np
import pytest
from support import assert_close, kernel, random, refusal, wrap

import adlir

THREADS, BLOCK, STEPS = 64, 32, 2000
TIGHT = adlir.Budget(device=2**17)
"""One block's whole tape has at least four times as many bytes."""
PARAMETERS = "const double* x, const double* w, double* y, int steps"
SWING = "v -= h * w[k % 4] * sin(u); u += h * v;"
START = "double u = x[i], v = 0.5, h = 2.0 / steps;"
BODIES = {
    "counted": f"for (int k = 0; k < steps; ++k) {{ {SWING} }} y[i] = u * v;",
    "uneven": f"for (int k = 3; k < steps * (t % 3); k += 2) {{ {SWING} }} y[i] = u * v;",
    "ended-by-data": f"int k = 0; while (u < 3) {{ {SWING} u += 3 * h; ++k; }} y[i] = u * v;",
    "nested": f"""for (int j = 0; j < steps / 100; ++j) {{
                      for (int k = j; k < 100 + j; ++k) {{ {SWING} }}
                      v = tanh(v);
                  }}
                  y[i] = u * v;""",
    "branching": f"""for (int k = 0; k < steps; ++k) {{
                         if (k % 7 == t % 7) {{ {SWING} }} else v += h * cos(u * v);
                         if (k == steps - t) break;
                     }}
                     y[i] = u * v;""",
    "local-array": """double a[5] = {u, v, u * u, 1, 2};
                      for (int k = 0; k < steps; ++k) a[k % 5] += h * w[1] * sin(a[(k + t) % 5]);
                      y[i] = a[0] * a[3] + a[t % 5];""",
    "global-element": """y[i] = u;
                         for (int k = 0; k < steps; ++k) y[i] += h * w[k % 4] * sin(y[i]);""",
    "shared-tile": """__shared__ double tile[32];
                      tile[t] = u;
                      __syncthreads();
                      for (int k = 0; k < steps; ++k) {
                          double next = tile[t] + h * w[2] * sin(tile[(t + 1) % 32] * tile[t]);
                          __syncthreads();
                          tile[t] = next;
                          __syncthreads();
                      }
                      y[i] = tile[31 - t];""",
    "shuffle": """for (int k = 0; k < steps; ++k)
                      u += h * w[0] * sin(u * __shfl_xor_sync(~0u, u, 1 + k % 3));
                  y[i] = u;""",
}
ARGS = {"x": random(THREADS), "w": random(4, 0.5, 1), "y": np.zeros(THREADS), "steps": STEPS}
SEED = random(THREADS, seed=1)


@cache
def kernel_named(name):
    return kernel(wrap(PARAMETERS, START + BODIES[name]))


def gradient(name, memory, disable=(), **options):
    """With fused sweeps some of these loops have no tape."""
    disable = ("fuse-sweeps", *disable)
    return adlir.vjp(kernel_named(name), ("x", "w"), "y", memory=memory, disable=disable, **options)


def call(device, back, args=ARGS):
    placed, seeds = tuple(device.put(args).values()), device.put({"y": SEED})
    return device.get(back(THREADS // BLOCK, BLOCK, placed, seeds=seeds))


def assert_right(device, name, found, args=ARGS):
    for key, slope in found.items():
        direction = random(slope.shape, seed=2)
        up, down = (
            device.forward(kernel_named(name), 2, BLOCK, args | {key: args[key] + h * direction})
            for h in (1e-7, -1e-7)
        )
        assert_close(slope @ direction, SEED @ (up["y"] - down["y"]) / 2e-7, 1e-5)


@pytest.mark.parametrize("name", BODIES)
def test_a_long_loop_keeps_to_its_budget(device, name):
    cut, whole = gradient(name, TIGHT), gradient(name, None)
    found = call(device, cut)
    assert_right(device, name, found)
    assert 0 < cut.stats.peak_device_bytes <= TIGHT.device
    for key, slope in call(device, whole).items():
        assert_close(found[key], slope, 1e-9)
    assert whole.stats.peak_device_bytes > 4 * TIGHT.device


@pytest.mark.parametrize("steps", [1, 65, 257, 30_000])
def test_any_length_fits(device, steps):
    back, args = gradient("counted", adlir.Budget(device=20_000)), ARGS | {"steps": steps}
    assert_right(device, "counted", call(device, back, args), args)
    assert back.stats.peak_device_bytes <= 20_000


def test_only_a_tape_that_does_not_fit_is_cut():
    for memory, is_cut in ((TIGHT, True), (None, False)):
        text = gradient("counted", memory).explain(2, BLOCK, tuple(ARGS.values()))
        assert ("run again from checkpoints of 16 bytes" in text) == is_cut


def test_a_budget_that_is_too_small_says_what_is_needed(device):
    for back in (
        gradient("counted", TIGHT, ["checkpoint-loops"]),
        gradient("counted", adlir.Budget(device=100)),
    ):
        with refusal(r"too small: the call needs \d+ bytes") as caught:
            call(device, back)
    needed = int(str(caught.value).split("needs ")[1].split()[0])
    assert_right(device, "counted", call(device, gradient("counted", adlir.Budget(device=needed))))


def test_the_budget_does_not_change_deterministic_bits(device):
    budgets = (adlir.Budget(device=2**18), None)
    cut, whole = (call(device, gradient("counted", b, deterministic=True)) for b in budgets)
    assert all(np.array_equal(cut[key], whole[key]) for key in cut)


def test_a_host_programs_budget_reaches_into_its_kernels(device):
    source = wrap(PARAMETERS, START + BODIES["counted"])
    source += f"void f({PARAMETERS}) {{ k<<<2, {BLOCK}>>>(x, w, y, steps); }}"
    f, budget = adlir.compile(source)["f"], adlir.Budget(device=2**19, host=0)
    back = adlir.vjp(f, ("x", "w"), "y", memory=budget, disable="fuse-sweeps")
    found = back(*device.put(ARGS).values(), seeds=device.put({"y": SEED}))
    assert_right(device, "counted", device.get(found))
    assert back.stats.peak_device_bytes <= budget.device
