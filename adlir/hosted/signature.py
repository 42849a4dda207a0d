"""Checks a call against a host function's signature."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from adlir.adjoints import Adjoints
from adlir.dialects.hosted import RETURN, Hosted, is_region
from adlir.dialects.signature import Slot
from adlir.runtime import dtypes
from adlir.runtime.arguments import Call, Signature, Spread
from adlir.runtime.arrays import CPU, NUMPY, Array, as_array, place_name, to_numpy


class HostSignature(Signature):
    """Its arrays may be on the CPU and on one GPU. What it returns is in one more array."""

    noun = "function"

    def __init__(self, whole: Signature, hosted: Hosted) -> None:
        slots = [slot for slot in whole.slots if not is_region(slot.name)]
        self.stored = frozenset(slot.name for slot in slots if slot.name in whole.written)
        """The plain arrays that it writes. Of placed ones, `written` has all that it may."""
        written = self.stored | {found.slot for found in hosted.placements if found.is_written}
        super().__init__(slots, written, whole.place, whole.cells)
        result = next((slot.pointee for slot in slots if slot.name == RETURN), None)
        self.returned = result.only_scalar if result and not hosted.returns else None
        """The type of the number that it returns."""
        self.element = result if hosted.returns else None
        """That of the elements of the vector that it returns."""
        self.names = [name for name in self.declared if name != RETURN]

    def call(self, args: tuple[Any, ...] | Spread, length: int = 0) -> Call:
        """A vector that it returns counts as one of that `length`, though none is filled in."""
        if isinstance(args, Spread):
            return self.bind(1, 1, args, 0)
        if len(args) != len(self.names):
            count, names = len(self.names), ", ".join(self.names)
            raise self.error(f"the function takes {count} arguments ({names}), and got {len(args)}")
        if self.returned:
            args = (*args, np.zeros((), dtypes.dtype_of(self.returned)))
        elif self.element:
            args = (*args, dtypes.zeros(length, self.element))
        return self.bind(1, 1, Spread(self.settle(self.split(args)), args), 0)

    def settle(self, values: list[Any]) -> list[Any]:
        for name, k in self._kept.items():
            values[k] = self.cells[name].on(NUMPY, CPU, name in self.written)
        return values

    def array(
        self, what: str, slot: Slot, value: Any, first: Array | None, align: int = 0
    ) -> Array:
        """A vector of structs also takes a row for each."""
        if slot.shape and slot.pointee and getattr(value, "ndim", 1) == 2:
            rows = super().array(what, replace(slot, shape=(-1, -1)), value, None, align)
            if rows.shape[1] * rows.dtype.itemsize == slot.pointee.size:
                return rows
        return super().array(what, slot, value, None, align)

    def extent(self, slot: Slot, array: Array) -> int:
        """A vector's number of elements."""
        layout = self.buffer(slot.measured).pointee
        assert layout is not None
        return array.nbytes // layout.size

    def on_host(self, given: Any, is_seed: bool) -> Any:
        """Seeds or tangents, with those of what is no array brought to the host."""
        if not isinstance(given, Mapping):
            return given
        found = dict(given)
        for name, value in given.items():
            slots = self.parameters.get(name)
            is_number = name == RETURN and not self.element
            if slots and (is_number or not slots[0].pointee or slots[0].whole):
                found[name] = _as_numpy(value)
        if is_seed and self.returned and found.get(RETURN) is not None:
            what, kind = f"the seed of '{RETURN}'", dtypes.dtype_of(self.returned)
            bits = self.number(Slot(RETURN, self.returned), found[RETURN], what)
            found[RETURN] = np.array(bits % 256**kind.itemsize, f"u{kind.itemsize}").view(kind)
        return found


def _as_numpy(value: Any) -> Any:
    if isinstance(value, np.ndarray | float | Mapping):
        return value
    try:
        return to_numpy(as_array(value))
    except TypeError:
        return value


class HostAdjoints(Adjoints):
    signature: HostSignature

    def array(
        self, what: str, slot: Slot, given: Any, shape: tuple[int, ...], dtype: dtypes.DType
    ) -> Array:
        """The seed of a vector that is returned may have any length so far, and be anywhere."""
        if slot.name != RETURN or not (element := self.signature.element):
            return super().array(what, slot, given, shape, dtype)
        array = self.signature.array(what, slot, given, None, element.alignment)
        self.signature.require_reals(what, slot, array)
        return array

    def require_device(self, what: str, slot: Slot, array: Array) -> None:
        like = self.call.arrays.get(slot.name)
        if array.device != (device := like.device if like else CPU):
            places = place_name(array.device), place_name(device)
            raise self.signature.error(
                f"{what} is on {places[0]}, and '{slot.name}' on {places[1]}"
            )
