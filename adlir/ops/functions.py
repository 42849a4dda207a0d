"""The operation of a host function."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from adlir.dialects.hosted import RETURN
from adlir.dialects.signature import SCALAR_BYTES
from adlir.gradient import vjp
from adlir.hosted.function import Function
from adlir.ops.interface import Interface, Setup, Values
from adlir.ops.operation import Given, Operation, Options, Task, Uses
from adlir.products import hvp, jvp
from adlir.runtime import dtypes
from adlir.runtime.arrays import Array, as_array, assign, empty, to_numpy
from adlir.runtime.variables import Cell
from adlir.variants import quoting


class HostOperation(Operation):
    """Numbers, and the arrays that only host code uses, are copied to the host and back."""

    def __init__(self, f: Function, interface: Interface, settings: Options) -> None:
        cells = [*f._cells, *f._entry.signature.cells.values()]
        super().__init__(f._entry, interface, settings, cells)
        self._function = f
        self._slots = {slot.name: slot for slot in f._signature.slots}
        self._derivatives: dict[Task, Any] = {}

    def _for_host(self, name: str, value: Any) -> Any:
        slot = self._slots[name]
        if value is None or isinstance(value, int | float):
            return value
        if not slot.pointee or (name == RETURN and self._function._signature.returned):
            return dtypes.plain_number(to_numpy(as_array(value)), slot.scalar)
        placement = self._function._hosted.placement(name)
        is_needed = name != RETURN and (placement is None or placement.is_dereferenced)
        return to_numpy(array) if is_needed and (array := as_array(value)).device >= 0 else value

    def _moved(self, values: Values) -> dict[str, Any]:
        return {name: self._for_host(name, value) for name, value in values.items()}

    def _uses(self, setup: Setup, values: Values) -> Uses:
        return Uses((RETURN,), tuple(name for name in self.interface.outputs if name != RETURN))

    def _forward(self, setup: Setup, values: Values, is_ordered: bool) -> None:
        for kernel in self._function._kernels if is_ordered else ():
            if kernel.size["atomics"] and not kernel.call:
                cause = f"'{kernel.name}' has atomics, so this function's bits may not repeat"
                raise self.error(cause, "make an operation of the kernel itself")
        moved = self._moved({name: v for name, v in values.items() if name != RETURN})
        with self._keeping_variables():
            found = moved | {RETURN: self._function(*self.interface.arguments(setup, moved))}
        for name in self.interface.outputs:
            self._deliver(name, found[name], values[name])

    @cached_property
    def _initial(self) -> list[tuple[Cell, Any, int]]:
        return [(cell, cell.get(), cell.version) for cell in self._cells]

    @contextmanager
    def _keeping_variables(self) -> Iterator[None]:
        """What the function copies to a symbol must not reach its derivative, or its next call."""
        initial = self._initial
        try:
            yield
        finally:
            for cell, value, version in initial:
                if cell.version != version:
                    cell.set(value)
                    cell.version = version

    def _deliver(self, name: str, found: Any, target: Any) -> Any:
        if found is not target:
            like = as_array(target)
            if isinstance(found, int | float):
                is_bits = dtypes.is_bfloat16(like.dtype)
                found = dtypes.to_bfloat16(found) if is_bits else np.array(found, like.dtype)
            if (source := as_array(found)).nbytes != like.nbytes:
                cause = f"'{name}' has the shape {source.shape}, and outputs gives {like.shape}"
                raise self.error(cause)
            assign(like, source)
        return target

    def _derivative(self, task: Task, setup: Setup, given: Given, results: Values | None) -> Values:
        values = self._moved({name: v for name, v in given.inputs.items() if name != RETURN})
        named = {"seeds": self._moved(given.seeds)} if task.seeded else {}
        if task.mode != "vjp":
            named["tangents"] = self._by_parameter(self._moved(given.tangents))
        found = self._derivative_for(task)(*self.interface.arguments(setup, values), **named)
        arrays = {}
        for name in task.results:
            part, like = self._part(name, found), as_array(given.inputs[name])
            kinds = [(a.library, a.device, a.shape) for a in (as_array(part), like)]
            if results is None and kinds[0] == kinds[1]:
                arrays[name] = part
                continue
            target = results[name] if results else empty(like, like.shape, like.dtype)
            arrays[name] = self._deliver(name, part, target)
        return arrays

    def _by_parameter(self, tangents: Values) -> dict[str, Any]:
        """The numbers in a struct have one tangent together."""
        found: dict[str, Any] = {}
        for name, tangent in tangents.items():
            if (slot := self._slots[name]).whole and not slot.pointee:
                members = self._function._signature.parameters[slot.parameter]
                found.setdefault(slot.parameter, {m.path: 0.0 for m in members})[slot.path] = (
                    tangent
                )
            else:
                found[name] = tangent
        return found

    def _part(self, name: str, found: Values) -> Any:
        if not (slot := self._slots[name]).whole or slot.pointee:
            return found[name]
        data = found[slot.parameter].tobytes()[slot.offset :][: SCALAR_BYTES[slot.scalar]]
        return np.frombuffer(data, dtypes.dtype_of(slot.scalar))

    def _derivative_for(self, task: Task) -> Any:
        if task not in self._derivatives:
            f, (deterministic, memory) = self._function, self.options
            wrt = [self._slots[name].gradient for name in self._inputs_of(task)]
            found: Any
            if task.mode == "jvp":
                found = jvp(f, wrt, task.of)
            else:
                found = (vjp if task.mode == "vjp" else hvp)(f, wrt, task.of, memory=memory)
            found._derivative = found._derivative._replace(deterministic=deterministic)
            self._derivatives[task] = found
        return self._derivatives[task]

    def rehearse(
        self, task: Task, setup: Setup, arrays: Mapping[str, Any], results: Values
    ) -> None:
        values = {
            name: 0.0 if isinstance(value, Array) and not self._slots[name].pointee else value
            for name, value in arrays.items()
        }
        with quoting(self.entry.source):
            self._function._signature.call(tuple(self.interface.arguments(setup, values)))
