"""Runs kernels on either device from NumPy data, and differentiates them by finite differences."""

from functools import cache

import numpy as np

import adlir


@cache
def has_gpu():
    try:
        import cupy

        return cupy.cuda.runtime.getDeviceCount() > 0
    except Exception:
        return False


def kernel(source, name="k", options=()):
    return adlir.compile(source, options)[name]


def random(shape, low=-1.0, high=1.0, dtype=np.float64, seed=0):
    return np.random.default_rng(seed).uniform(low, high, shape).astype(dtype)


class Device:
    """Arguments are a dict by parameter name, in order. One array given twice stays one array."""

    def __init__(self, name):
        self.name = name

    def put(self, values):
        copies = {id(v): self._copy(v) for v in values.values() if isinstance(v, np.ndarray)}
        return {name: copies.get(id(v), v) for name, v in values.items()}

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
        moved = {
            k: x[()] if v is args[name] and (k == name or x.ndim) else v for k, v in args.items()
        }
        after = Device("cpu").forward(f, grid, block, moved, shared_mem)
        return sum(np.sum(seed * after[k]) for k, seed in seeds.items())

    return differences(loss, args[name])
