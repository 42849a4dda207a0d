"""What to compile, as plain data, so that the cache can answer without the compiler."""

from __future__ import annotations

from typing import Literal, NamedTuple

DEFAULT_GPU = "sm_90"
NO_CODE = "none"
"""A target that stops before the back end."""

Mode = Literal["vjp", "jvp", "hvp", "structure", "trace", "trace-second"]
"""A product with a derivative, or one of the ways to its sparsity pattern."""


class Derivative(NamedTuple):
    wrt: tuple[str, ...]
    of: tuple[str, ...]
    disabled: tuple[str, ...] = ()
    deterministic: bool = False
    into: tuple[str, ...] = ()
    primal: bool = False
    mode: Mode = "vjp"
    directions: int = 1
    loaded: tuple[str, ...] = ()
    """The parameters that are passed by value, and whose tangents are arrays."""
    in_place: tuple[str, ...] | None = None
    """For a launch in a host program: the names whose twins are updated where they are."""
    is_structural: bool = False
    """Whether the last differentiation takes every slope for one."""
    is_cramped: bool = False
    """Whether the whole tapes have been found not to fit."""
    after: tuple[tuple[str, str], ...] = ()
    """The name of a pass, and a pipeline of the user's that follows it."""


class Job(NamedTuple):
    """All that a variant depends on, besides its kernel and the assumptions that it checks."""

    target: str
    block: tuple[int, ...]
    derivative: Derivative | None = None
    same: tuple[tuple[str, ...], ...] = ()
    overlap: tuple[tuple[str, ...], ...] = ()
    aligned: bool = True
    registers: int = 0
    """A limit for each thread on a GPU, unless it is 0."""
    null: tuple[str, ...] = ()
    present: tuple[str, ...] = ()
    """Of the pointers that the kernel tests: those that are null, and those that are not."""
    shifted: tuple[str, ...] = ()
    """The pointers that are passed as a buffer and an offset, as `specialize` takes them."""
    is_survey: bool = False
    """Whether it only finds the footprints."""
    is_general: bool = False
    """Whether it is to serve any sizes, and so prove nothing that rests on them."""
    is_ordered: bool = False
    """Whether the kernel itself is to give the same bits on every run."""
    is_ours: bool = False
    """Whether the kernel is from our headers, and so leaves its tuning to the passes."""
