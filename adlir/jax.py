"""Kernels and host functions as differentiable JAX operations."""

from __future__ import annotations

from typing import Any

from adlir.errors import AdlirError
from adlir.hosted.function import Function
from adlir.module import Kernel
from adlir.ops.declaration import declare
from adlir.tape.budget import Budget

try:
    from adlir.ops.xla.function import JaxOperation
except ImportError as problem:
    raise AdlirError(
        f"adlir.jax needs JAX: {problem}", hint="install adlir's 'jax' extra"
    ) from None

__all__ = ["op"]


def op(
    f: Kernel | Function,
    outputs: Any = None,
    grid: Any = None,
    block: Any = None,
    *,
    shared_mem: Any = 0,
    args: Any = None,
    deterministic: bool = False,
    memory: Budget | None = None,
) -> Any:
    """A function from the other parameters of `f` to arrays, which JAX can transform.

    The options are those of `adlir.torch.op`. Integer inputs are static.
    """
    launch = {"grid": grid, "block": block, "shared_mem": shared_mem}
    return JaxOperation(declare(f, outputs, launch, args, deterministic, memory))
