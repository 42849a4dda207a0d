"""Runs kernels on either device from NumPy data, and differentiates them by finite differences."""

import os
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import adlir

SQUARE = """\
__global__ void k(const double* x, double* out, int n) {
    int i = threadIdx.x + blockIdx.x * blockDim.x;
    if (i < n) out[i] = x[i] * x[i];
}
"""


@cache
def has_gpu():
    try:
        import cupy

        return cupy.cuda.runtime.getDeviceCount() > 0
    except Exception:
        return False


def kernel(source, name="k", options=()):
    return adlir.compile(source, options)[name]


def wrap(parameters, body, before=""):
    """The source of a kernel `k`, where `t` is the thread's index in its block and `i` overall."""
    indices = "int t = threadIdx.x, i = t + blockIdx.x * blockDim.x;"
    return f"{before}\n__global__ void k({parameters}) {{\n{indices}\n{body}\n}}\n"


def kernel_of(parameters, body, before=""):
    return kernel(wrap(parameters, body, before))


def marked_line(source):
    """The number of the line that has the comment `// here`."""
    return source[: source.index("// here")].count("\n") + 1


def refusal(cause, place=None):
    """Expects an AdlirError whose first line starts with `place` and has the pattern `cause`."""
    start = rf"\A{re.escape(place)}:(\d+:)? " if place else r"\A"
    return pytest.raises(adlir.AdlirError, match=rf"{start}.*({cause})")


def run_python(*arguments, **environment):
    """Another interpreter, which finds this adlir whether or not it is installed."""
    paths = [str(Path(adlir.__file__).parents[1]), os.environ.get("PYTHONPATH", "")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))} | environment
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


def assert_close(found, wanted, tolerance=None):
    """Up to rounding in the type of `found`, or to `tolerance`. A NaN is never close."""
    found = np.asarray(found)
    tolerance = tolerance or (2e-5 if found.dtype == np.float32 else 1e-11)
    np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance, equal_nan=False)


def random(shape, low=-1.0, high=1.0, dtype=np.float64, seed=0):
    return np.random.default_rng(seed).uniform(low, high, shape).astype(dtype)


class Device:
    """Arguments are a dict by parameter name, in order. One array given twice stays one array."""

    def __init__(self, name):
        self.name = name
        self.kind = "cpu" if name == "cpu" else "cuda"
        """As `adlir.load` calls it."""

    def put(self, values):
        copies = {id(v): self._copy(v) for v in values.values() if isinstance(v, np.ndarray)}
        return {
            name: self.put(v) if isinstance(v, dict) else copies.get(id(v), v)
            for name, v in values.items()
        }

    def _copy(self, array):
        if self.name == "cpu":
            return array.copy()
        import cupy

        copy = cupy.empty(array.shape, array.dtype)
        copy.set(array)
        return copy

    @staticmethod
    def get(values):
        return {
            name: v.get() if hasattr(v, "device") and hasattr(v, "get") else v
            for name, v in values.items()
        }

    def forward(self, f, grid, block, args, shared_mem=0):
        """The arguments as the kernel leaves them."""
        placed = self.put(args)
        f(grid, block, tuple(placed.values()), shared_mem=shared_mem)
        return self.get(placed)

    def gradient(self, f, grid, block, args, wrt, seeds, shared_mem=0, disable=None):
        """`of` is the names in `seeds`. Also checks that the call leaves its inputs alone."""
        placed, placed_seeds = self.put(args), self.put(seeds)
        back = adlir.vjp(f, wrt=wrt, of=tuple(seeds), disable=disable)
        grads = back(grid, block, tuple(placed.values()), seeds=placed_seeds, shared_mem=shared_mem)
        for before, after in ((args, placed), (seeds, placed_seeds)):
            for name, value in self.get(after).items():
                if isinstance(value, np.ndarray):
                    np.testing.assert_array_equal(value, before[name], f"{name} was changed")
        return self.get(grads)


def differences(loss, x, step=1e-6):
    """The gradient of a function of one float64 array, by central differences."""
    x = np.array(x, np.float64)
    gradient = np.zeros_like(x)
    for index in np.ndindex(x.shape):
        move = np.zeros_like(x)
        move[index] = step
        gradient[index] = (loss(x + move) - loss(x - move)) / (2 * step)
    return gradient


def kernel_differences(f, grid, block, args, name, seeds, shared_mem=0):
    """The gradient for one argument of a float64 kernel, from forward runs on the CPU."""

    def loss(x):
        names = [k for k, v in args.items() if v is args[name] and (k == name or x.ndim)]
        moved = args | dict.fromkeys(names, x[()])
        after = Device("cpu").forward(f, grid, block, moved, shared_mem)
        return sum(np.sum(seed * after[k]) for k, seed in seeds.items())

    return differences(loss, args[name])


def assert_matches_differences(device, f, grid, block, args, wrt, seeds, **options):
    grads = device.gradient(f, grid, block, args, wrt, seeds, **options)
    for name in wrt:
        wanted = kernel_differences(f, grid, block, args, name, seeds, options.get("shared_mem", 0))
        assert np.any(wanted), f"the outputs do not depend on {name}"
        assert_close(grads[name], wanted, 1e-6)


def assert_directional(device, f, grid, block, args, wrt, seeds, **options):
    """Like `assert_matches_differences`, along one random direction of each input."""
    for name, gradient in device.gradient(f, grid, block, args, wrt, seeds, **options).items():
        direction, losses = random(gradient.shape, seed=5), []
        for step in (1e-6, -1e-6):
            moved = args | {name: args[name] + step * direction}
            after = Device("cpu").forward(f, grid, block, moved)
            losses.append(sum(np.vdot(seed, after[k]) for k, seed in seeds.items()))
        assert_close(np.vdot(gradient, direction), (losses[0] - losses[1]) / 2e-6, 1e-6)


def assert_squares(device, f, n=5):
    """`f` has the parameters of SQUARE, and its gradient."""
    x, seed = random(n), random(n, seed=1)
    args = {"x": x, "out": np.zeros(n), "n": n}
    assert_close(device.gradient(f, -(-n // 32), 32, args, "x", {"out": seed})["x"], 2 * x * seed)


def assert_host_derivatives(f, args, wrt, of, device=None, on_device=(), second=True):
    """`vjp`, `jvp` and `hvp` of a float64 host function, along a direction of all of `wrt`.

    `args` is a dict by name. Those in `on_device` go to `device`, with their derivatives.
    """

    def put(values):
        there = {name: v for name, v in values.items() if name in on_device}
        here = {name: v for name, v in values.items() if name not in on_device}
        placed = Device("cpu").put(here) | (device or Device("cpu")).put(there)
        return {name: placed[name] for name in values}

    def like(names, seed):
        shapes = {name: np.shape(args.get(name, 0.0)) for name in names}
        return {n: random(shape, seed=seed + k)[()] for k, (n, shape) in enumerate(shapes.items())}

    def moved(step):
        return put(args | {name: args[name] + step * direction[name] for name in wrt})

    def outputs(step):
        returned = f(*(placed := moved(step)).values())
        return Device.get(placed) | {"return": returned}

    def gradients(step):
        return Device.get(back(*moved(step).values(), seeds=put(seeds)))

    def slopes(function, names):
        up, down = function(1e-6), function(-1e-6)
        return {name: (up[name] - down[name]) / 2e-6 for name in names}

    direction, seeds, back = like(wrt, 10), like(of, 20), adlir.vjp(f, wrt, of)
    wanted, placed = slopes(outputs, of), put(args)
    total = sum(np.vdot(seeds[name], wanted[name]) for name in of)
    assert total, "the outputs do not depend on the inputs"
    grads = Device.get(back(*placed.values(), seeds=put(seeds)))
    assert_close(sum(np.vdot(grads[name], direction[name]) for name in wrt), total, 1e-6)
    found = Device.get(adlir.jvp(f, wrt, of)(*placed.values(), tangents=put(direction)))
    if second:
        product = adlir.hvp(f, wrt, of)(*placed.values(), seeds=put(seeds), tangents=put(direction))
        for name, slope in slopes(gradients, wrt).items():
            assert_close(Device.get(product)[name], slope, 1e-6)
    for name in of:
        assert_close(found[name], wanted[name], 1e-6)
    for name, value in Device.get(placed).items():
        np.testing.assert_array_equal(value, args[name], f"{name} was changed")
