"""Decide whether a set of gradients is right."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from workloads import Array, Gradients, Workload

REFERENCE = Path(__file__).resolve().parent / "reference.npz"


class Wrong(Exception):
    """The result differs from the reference, or breaks the calling contract."""


def stored(name: str, kind: str) -> dict[str, np.ndarray]:
    """The small workload's "gradient" or "output" arrays, as make_reference.py computed them."""
    prefix = f"{name}.{kind}."
    with np.load(REFERENCE) as arrays:
        return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}


def compare(got: Mapping[str, Array], expected: Mapping[str, Array], small: bool) -> float:
    """The worst error, each array's relative to its largest entry; raises if one is too large."""
    if set(got) != set(expected):
        raise Wrong(f"has {sorted(got)}, expected {sorted(expected)}")
    worst = 0.0
    for name, want in expected.items():
        have = got[name]
        if (have.shape, have.dtype) != (want.shape, want.dtype):
            raise Wrong(f"{name} is {have.dtype}{have.shape}, expected {want.dtype}{want.shape}")
        tolerance = 1e-4 if want.dtype == np.float32 else 1e-10
        if not small and want.size <= 1024:
            tolerance *= 10  # a parameter's gradient: a very long sum, in any order
        error = float(abs(have - want).max() / abs(want).max())
        if not error <= tolerance:
            raise Wrong(f"{name} is off by {error:.1e}")
        worst = max(worst, error)
    return worst


def verify(job: Callable[[], Gradients], w: Workload, expected: Gradients, small: bool) -> float:
    """Compare, and check that the results are fresh and that the inputs are left alone."""
    inputs = {**w.args, **{f"the seed of {name}": seed for name, seed in w.seeds.items()}}
    before = {name: array.copy() for name, array in inputs.items()}
    first = job()
    compare(first, expected, small)
    for name, gradient in first.items():
        if isinstance(gradient, np.generic):
            raise Wrong(f"{name} is a scalar, expected a 0-d array")
        gradient[...] = np.nan
    # A buffer that is kept and handed out again now overwrites the poison.
    second = job()
    for name, gradient in first.items():
        if not bool(np.isnan(gradient).all()):
            raise Wrong(f"{name} is not a fresh array")
    # The poisoned memory goes back to the pool, where a missing zero-fill will find it.
    for gradient in second.values():
        gradient[...] = np.nan
    del first, second, gradient
    error = compare(job(), expected, small)
    for name, array in inputs.items():
        if not bool((array == before[name]).all()):
            raise Wrong(f"{name} was modified")
    return error
