"""Kernels and host functions as differentiable PyTorch operations."""

from __future__ import annotations

from typing import Any

from adlir.errors import AdlirError
from adlir.hosted.function import Function
from adlir.module import Kernel
from adlir.ops.declaration import declare
from adlir.tape.budget import Budget

try:
    from adlir.ops.pytorch.function import define
except ImportError as problem:
    raise AdlirError(
        f"adlir.torch needs PyTorch: {problem}", hint="install adlir's 'torch' extra"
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
    """A `torch.library.custom_op` from the other parameters of `f` to fresh tensors.

    `outputs` maps each pointer that `f` writes to a shape, or to the name of the input whose shape
    it has. `args` fixes parameters that a call is not to pass. Any of their values, and `grid`,
    `block` and `shared_mem`, may be a function whose parameters name inputs.
    """
    launch = {"grid": grid, "block": block, "shared_mem": shared_mem}
    return define(declare(f, outputs, launch, args, deterministic, memory))
