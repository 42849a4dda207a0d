"""A gradient does no work and takes no memory that it can do without."""

import re
import tracemalloc

import numpy as np
import pytest
from support import (
    assert_close,
    assert_matches_differences,
    kernel,
    kernel_of,
    random,
    wrap,
)

import adlir

RENDERER = """
if (i >= rays) return;
int count = first[i + 1] - first[i];
density += first[i];
colour += 2 * first[i];
double T = 1, r = 0, g = 0;
while (count--) {
    double alpha = 1 - exp(-*density++);
    r += T * alpha * *colour++;
    g += T * alpha * *colour++;
    T *= 1 - alpha;
    if (T < 0.01) break;
}
pixel[2 * i] = r;
pixel[2 * i + 1] = g;
"""


def renderer(counts):
    f = kernel_of(
        "const int* first, const double* density, const double* colour, double* pixel, int rays",
        RENDERER,
    )
    first, rays = np.r_[0, np.cumsum(counts)].astype(np.int32), len(counts)
    args = {
        "first": first,
        "density": random(first[-1], 0.2, 1.0),
        "colour": random((first[-1], 2), 0, 1, seed=1),
        "pixel": np.zeros((rays, 2)),
        "rays": rays,
    }
    return f, args, {"pixel": random((rays, 2), seed=2)}


def peak_bytes(device, back, grid, block, args, seeds):
    """The most memory that a warm call holds, its results included."""
    args, seeds = tuple(device.put(args).values()), device.put(seeds)
    back(grid, block, args, seeds=seeds)
    if device.name == "gpu":
        cuda = pytest.importorskip("cupy").cuda
        pool = cuda.MemoryPool()
        with cuda.using_allocator(pool.malloc):
            back(grid, block, args, seeds=seeds)
        cuda.Device().synchronize()
        return pool.total_bytes()
    tracemalloc.start()
    try:
        back(grid, block, args, seeds=seeds)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.fault(22)
def test_volume_renderer(device):
    f, args, seeds = renderer([3, 0, 1, 20, 6, 0, 14])
    assert_matches_differences(device, f, 2, 4, args, ("density", "colour"), seeds)


def test_samples_behind_an_opaque_one_get_zero(device):
    f, args, seeds = renderer([5] * 7)
    args["density"][2::5] = 800  # T becomes exactly 0, so it cannot be undone by a division.
    grads = device.gradient(f, 2, 4, args, ("density", "colour"), seeds)
    density = args["density"].reshape(7, 5)
    weight = np.exp(density - density.cumsum(1)) * (1 - np.exp(-density))
    assert_close(grads["colour"].reshape(7, 5, 2), weight[..., None] * seeds["pixel"][:, None])
    assert np.isfinite(grads["density"]).all()
    assert not grads["density"].reshape(7, 5)[:, 2:].any()


def test_rays_that_end_early_need_no_memory_for_the_rest(device):
    f, args, seeds = renderer([2000] * 64)
    back = adlir.vjp(f, "density", "pixel")
    assert peak_bytes(device, back, 2, 32, args, seeds) < 1.25 * args["density"].nbytes


@pytest.mark.parametrize("wrt", "abcd")
@pytest.mark.fault(24)
def test_inputs_outside_wrt_get_no_memory_and_no_arithmetic(device, wrt):
    f = kernel_of(
        "const double* a, const double* b, const double* c, const double* d, double* out",
        "out[i] = a[i] * a[i] + 3 * b[i] + c[i] / d[i];",
    )
    args = {name: random(2**14, 1, 2, seed=k) for k, name in enumerate([*"abcd", "out"])}
    a, _, c, d, seed = args.values()
    wanted = {"a": 2 * a, "b": 3, "c": 1 / d, "d": -c / d**2}[wrt] * seed
    assert_close(device.gradient(f, 64, 256, args, wrt, {"out": seed})[wrt], wanted)
    back = adlir.vjp(f, wrt, "out")
    assert a.nbytes <= peak_bytes(device, back, 64, 256, args, {"out": seed}) < 1.5 * a.nbytes
    ptx = back.ptx(64, 256, tuple(args.values()))
    assert bool(re.search(r"\b(div|rcp)\.\S*f64", ptx)) == (wrt in "cd")


@pytest.mark.usefixtures("empty_cache")
def test_only_the_gradient_that_is_called_is_compiled(device, builds):
    f = kernel(wrap("const double* a, const double* b, double* out", "out[i] = a[i] * b[i];"))
    adlir.vjp(f, "b", "out")
    args = {"a": random(32), "b": random(32, seed=1), "out": np.zeros(32)}
    device.forward(f, 1, 32, args)
    device.gradient(f, 1, 32, args, "a", {"out": np.ones(32)})
    assert [job.derivative and job.derivative.wrt for job in builds] == [None, ("a",)]


def test_a_long_sum_needs_no_memory(device):
    f = kernel_of(
        "const double* x, double* out, int n", "for (int k = 0; k < n; ++k) out[i] += x[i];"
    )
    args, seeds = {"x": random(4), "out": np.zeros(4), "n": 100_000}, {"out": np.ones(4)}
    assert_close(device.gradient(f, 1, 4, args, "x", seeds)["x"], 100_000)
    assert peak_bytes(device, adlir.vjp(f, "x", "out"), 1, 4, args, seeds) < 2**16
