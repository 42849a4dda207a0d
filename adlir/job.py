"""What to compile, as plain data, so that the cache can answer without the compiler."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from adlir.errors import AdlirError

OPTIONAL_PASSES = (
    *("scalarize", "activity-analysis", "to-be-recorded"),
    *("atomic-to-plain", "scatter-to-gather", "reduce-atomics", "coarsen", "hoist-guards"),
)
DEFAULT_GPU = "sm_90"
NO_CODE = "none"
"""A target that stops before the back end."""


class Derivative(NamedTuple):
    wrt: tuple[str, ...]
    of: tuple[str, ...]
    disabled: tuple[str, ...] = ()


class Job(NamedTuple):
    """All that a variant depends on, besides its kernel and the assumptions that it checks."""

    target: str
    block: tuple[int, ...]
    derivative: Derivative | None = None
    same: tuple[tuple[str, ...], ...] = ()
    overlap: tuple[tuple[str, ...], ...] = ()
    aligned: bool = True


def disabled_passes(names: Iterable[str]) -> tuple[str, ...]:
    found = tuple(sorted(set(names)))
    for name in found:
        if name not in OPTIONAL_PASSES:
            hint = f"the optimising passes are: {', '.join(OPTIONAL_PASSES)}"
            raise AdlirError(f"'{name}' is not a pass that can be disabled", hint=hint)
    return found
