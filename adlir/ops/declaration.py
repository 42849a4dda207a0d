"""Checks what `adlir.torch.op` and `adlir.jax.op` are given."""

from __future__ import annotations

from typing import Any

from adlir import options
from adlir.errors import AdlirError
from adlir.hosted.function import Function
from adlir.module import Kernel
from adlir.ops.functions import HostOperation
from adlir.ops.interface import Interface
from adlir.ops.kernels import KernelOperation
from adlir.ops.operation import Operation, Options
from adlir.tape.budget import as_budget
from adlir.variants import quoting


def declare(
    f: Any, outputs: Any, launch: dict[str, Any], args: Any, deterministic: Any, memory: Any
) -> Operation:
    """`launch` has the grid, the block and the shared memory, by their keywords."""
    options.require_function(f)
    as_budget(memory)
    settings = Options(options.flag("deterministic", deterministic), memory)
    with quoting(f._entry.source):
        if isinstance(f, Function):
            options.require_unset(f, **{what: given or None for what, given in launch.items()})
            return HostOperation(f, Interface(f._signature, outputs, args, {}), settings)
        assert isinstance(f, Kernel)
        if launch["grid"] is None or launch["block"] is None:
            raise AdlirError("the operation of a kernel needs a grid and a block", f._entry.place)
        return KernelOperation(f, Interface(f._entry.signature, outputs, args, launch), settings)
