"""One call of an operation or of a derivative in a JAX program: its operands and its lowering."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import jax
import numpy as np

from adlir.ops.interface import Setup
from adlir.ops.operation import Given, Names, Operation, Task
from adlir.ops.xla import handler
from adlir.runtime import dtypes
from adlir.runtime.arrays import CPU, CUPY, NUMPY, Array, empty

_APART = 2**44
"""The distance between the addresses in a rehearsal."""


def own_type(dtype: Any) -> dtypes.DType:
    return dtypes.BFLOAT16 if dtype == jax.numpy.bfloat16 else np.dtype(dtype)


@dataclass(frozen=True)
class Call:
    """Its operands are the inputs in `arrays`, then the task's seeds, and then its tangents."""

    operation: Operation
    task: Task
    setup: Setup
    arrays: Names
    static: tuple[tuple[str, Any], ...]
    """The other inputs: integers and null pointers."""
    types: tuple[Any, ...]
    """Of the outputs."""

    def __repr__(self) -> str:
        return f"{self.task.mode} of {self.operation.entry.name}"

    def split(self, operands: Sequence[Any]) -> Given:
        rest, task = iter(operands), self.task
        parts = (self.arrays, task.seeded, task.moving)
        return Given(*(dict(zip(names, rest, strict=False)) for names in parts))

    @property
    def results(self) -> Names:
        is_forward = self.task.mode == "forward"
        return tuple(self.operation.interface.outputs) if is_forward else self.task.results

    @property
    def outputs(self) -> dict[str, tuple[tuple[int, ...], Any]]:
        """The shape and type of each."""
        kinds = zip(self.setup.shapes, self.types, strict=True)
        return dict(zip(self.operation.interface.outputs, kinds, strict=True))

    def lower(self, device: int, ctx: Any, *operands: Any) -> Any:
        buffers = [(a.shape, own_type(a.dtype)) for a in (*ctx.avals_in, *ctx.avals_out)]
        self._rehearse(device, buffers)
        which = (self.operation.entry.identity, self.operation.serial)
        key = (which, self.task, self.setup, self.arrays, self.static, buffers)
        site = handler.register(key, self._run, buffers)
        return jax.ffi.ffi_lowering(handler.TARGET)(ctx, *operands, site=site)

    def _rehearse(self, device: int, buffers: Sequence[handler.Buffer]) -> None:
        """So that a refusal is an `AdlirError` from the user's call, and no failure of XLA's."""
        library = NUMPY if device == CPU else CUPY
        outputs = [(shape, own_type(kind)) for shape, kind in self.outputs.values()]
        arrays = [
            Array(None, library, k * _APART, prod(s) * t.itemsize, s, t, device, True, True)
            for k, (s, t) in enumerate([*buffers, *outputs], 1)
        ]
        inputs, results = self._sort(arrays[: len(buffers)])
        values = dict(zip(self.outputs, arrays[len(buffers) :], strict=True))
        values = {**inputs.inputs, **{n: a for n, a in values.items() if n not in inputs.inputs}}
        self.operation.rehearse(self.task, self.setup, values, results)

    def _sort(self, arrays: Sequence[Any]) -> tuple[Given, dict[str, Any]]:
        given, names = self.split(arrays), self.results
        inputs = {**given.inputs, **dict(self.static)}
        return given._replace(inputs=inputs), dict(zip(names, arrays[-len(names) :], strict=True))

    def _run(self, arrays: list[Any]) -> None:
        given, results = self._sort(arrays)
        if self.task.mode == "forward":
            self.operation.run(self.setup, given.inputs, results)
            return
        like = (NUMPY if isinstance(arrays[0], np.ndarray) else CUPY).view(arrays[0])
        scratch = {
            name: empty(like, shape, own_type(kind))
            for name, (shape, kind) in self.outputs.items()
            if name not in given.inputs
        }
        self.operation.derive(self.task, self.setup, given, scratch, results)
