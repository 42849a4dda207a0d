"""Checks a call against a kernel's signature."""

from __future__ import annotations

import operator
import struct
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from adlir.dialects.signature import ANY, SCALAR_BYTES, Layout, Slot, is_real, layout_of
from adlir.errors import AdlirError, Place
from adlir.runtime import dtypes
from adlir.runtime.arrays import Array, as_array, place_name
from adlir.runtime.structs import Bits, Struct, decode

if TYPE_CHECKING:
    from adlir.runtime.variables import Cell

MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_BLOCK = (1024, 1024, 64)
MAX_THREADS = 1024
MAX_SHARED = 227 * 1024

Groups = tuple[tuple[str, ...], ...]


@dataclass
class Call:
    geometry: tuple[int, ...]
    """The grid, the block and the dynamic shared memory."""
    values: dict[str, Array | int | None]
    """For each slot an array, None for null, a signed integer, or the bits of a real."""
    arrays: dict[str, Array]
    given: dict[str, Any]
    """For each parameter, what the caller passed."""

    @property
    def first(self) -> Array | None:
        """The array that decides the device, the stream and the kind of scratch memory."""
        return next(iter(self.arrays.values()), None)

    def aliases(self, changing: Collection[str]) -> tuple[Groups, Groups]:
        """The names bound to one array, and those that overlap in part, where one is `changing`."""
        spans = sorted(
            (a.address, a.address + a.nbytes, name) for name, a in self.arrays.items() if a.nbytes
        )
        runs: list[list[tuple[int, int, str]]] = []
        reach = 0
        for span in spans:
            if span[0] >= reach:
                runs.append([])
            runs[-1].append(span)
            reach = max(reach, span[1])
        same: list[tuple[str, ...]] = []
        partial: list[tuple[str, ...]] = []
        for run in runs:
            names = {name for *_, name in run}
            if len(run) > 1 and not names.isdisjoint(changing):
                ordered = tuple(name for name in self.arrays if name in names)
                (same if len({span[:2] for span in run}) == 1 else partial).append(ordered)
        return tuple(sorted(same)), tuple(sorted(partial))


@dataclass
class Spread:
    """Stands for `args`, with a value for each slot."""

    values: Sequence[Any]
    args: Sequence[Any]


class Signature:
    noun = "kernel"

    def __init__(
        self,
        slots: Sequence[Slot],
        written: Collection[str],
        place: Place,
        cells: Mapping[str, Cell] | None = None,
    ) -> None:
        self.slots = slots
        self.written = frozenset(written)
        self.place = place
        self.parameters = {
            name: list(group) for name, group in groupby(slots, lambda s: s.parameter)
        }
        """With the variables."""
        self.cells = cells or {}
        self.declared = [name for name in self.parameters if name not in self.cells]
        self.structs = {name: Struct(self, group, name) for name, group in self.parameters.items()}
        self._pointers = [k for k, slot in enumerate(slots) if slot.pointee]
        self._kept = {
            slot.name: k
            for k, slot in enumerate(slots)
            if slot.name in self.cells and slot.pointee and not self.cells[slot.name].has_pointers
        }
        """The slots of the variables that are kept in arrays."""

    def error(self, cause: str, hint: str = "") -> AdlirError:
        return AdlirError(cause, self.place, hint)

    def buffer(self, name: str) -> Slot:
        """A pointer to a derivative of this name."""
        if found := next((s for s in self.slots if s.name == name and s.pointee), None):
            return found
        members = [slot for slot in self.parameters[name] if not slot.pointee]
        size = members[0].whole or SCALAR_BYTES[members[0].scalar]
        layout = Layout.from_scalars(size, ((slot.offset, slot.scalar) for slot in members))
        return Slot(name, "ptr", layout, layout.alignment)

    def refuse_overlap(self, groups: Sequence[tuple[str, ...]]) -> None:
        for group in groups:
            names = " and ".join(map(repr, group))
            cause = f"{names} overlap in part, and the {self.noun} writes there"
            raise self.error(cause, "pass the very same array, or separate ones")

    def same(self, call: Call, changing: Collection[str]) -> Groups:
        """The names that are bound to one array, where that matters to a derivative."""
        same, overlap = call.aliases(changing)
        self.refuse_overlap(overlap)
        for group in same:
            if len({call.arrays[name].dtype for name in group}) > 1:
                raise self.error(
                    f"{' and '.join(map(repr, group))} view one array as different types"
                )
        return same

    def extended(self, further: Sequence[Slot]) -> Signature:
        """With more parameters, which have no say in where a call runs."""
        found = Signature([*self.slots, *further], self.written, self.place, self.cells)
        found._pointers = self._pointers
        return found

    def split(self, args: Any) -> list[Any]:
        """A value for each slot. A variable that is kept in an array has None."""
        if not isinstance(args, tuple | list):
            raise self.error(f"the arguments must be a tuple, not {type(args).__name__}")
        if len(args) != len(self.declared):
            count, names = len(self.declared), ", ".join(self.declared)
            raise self.error(f"the kernel takes {count} arguments ({names}), and got {len(args)}")
        values, given = list[Any](), iter(args)
        for name, slots in self.parameters.items():
            if name in self.cells:
                values += [None] if name in self._kept else self.cells[name].members(slots)
            elif len(slots) == 1 and not slots[0].whole:
                values.append(next(given))
            else:
                values += self.structs[name].members(next(given))
        return values

    def spread(self, args: Any) -> Spread:
        return args if type(args) is Spread else Spread(self.settle(self.split(args)), args)

    def settle(self, values: list[Any]) -> list[Any]:
        """Puts in the variables' arrays, on the device of the others."""
        if self._kept:
            library, device = self.cells[next(iter(self._kept))].origin
            with suppress(TypeError, StopIteration):
                first = as_array(next(values[k] for k in self._pointers if values[k] is not None))
                library, device = first.library, first.device
            for name, k in self._kept.items():
                values[k] = self.cells[name].on(library, device, name in self.written)
        return values

    def bind(self, grid: Any, block: Any, args: Any, shared_mem: Any) -> Call:
        geometry, spread = self.geometry(grid, block, shared_mem), self.spread(args)
        call = Call(geometry, {}, {}, dict(zip(self.declared, spread.args, strict=True)))
        for slot, value in zip(self.slots, spread.values, strict=True):
            if slot.axis >= 0:
                call.values[slot.name] = self.extent(slot, call.arrays[slot.measured])
            elif not slot.pointee:
                call.values[slot.name] = self.number(slot, value)
            elif value is None and slot.shape is None:
                call.values[slot.name] = None
            else:
                array = self.array(f"'{slot.name}'", slot, value, call.first)
                call.values[slot.name] = call.arrays[slot.name] = array
        return call

    def extent(self, slot: Slot, array: Array) -> int:
        bits = 8 * SCALAR_BYTES[slot.scalar] - (slot.scalar[0] == "i")
        if max(prod(array.shape), array.shape[slot.axis]) >> bits:
            cause = f"'{slot.measured}' has too many elements for its accessor's index type"
            raise self.error(cause, "use PackedTensorAccessor64")
        return self.number(slot, array.shape[slot.axis])

    def geometry(self, grid: Any, block: Any, shared_mem: Any) -> tuple[int, ...]:
        extents = self.extents("grid", grid, MAX_GRID) + self.extents("block", block, MAX_BLOCK)
        if prod(extents[3:]) > MAX_THREADS:
            raise self.error(
                f"the block has {prod(extents[3:])} threads, and the limit is {MAX_THREADS}"
            )
        if not isinstance(shared_mem, int | np.integer) or not 0 <= shared_mem <= MAX_SHARED:
            raise self.error(f"shared_mem must be from 0 to {MAX_SHARED} bytes, not {shared_mem!r}")
        return (*extents, int(shared_mem))

    def extents(self, what: str, given: Any, limits: tuple[int, ...]) -> tuple[int, ...]:
        try:
            found = tuple(
                map(operator.index, given if isinstance(given, tuple | list) else [given])
            )
        except TypeError:
            found = ()
        if not 1 <= len(found) <= 3:
            raise self.error(f"the {what} must be one to three integers, not {given!r}")
        if not all(1 <= n <= limit for n, limit in zip(found, limits, strict=False)):
            raise self.error(f"the {what} is {found}, and must lie between (1, 1, 1) and {limits}")
        return (*found, 1, 1)[:3]

    def array(
        self, what: str, slot: Slot, value: Any, first: Array | None, align: int = 0
    ) -> Array:
        """`align`, if given, is enough where the slot asks for more."""
        try:
            array = value if type(value) is Array else as_array(value)
        except TypeError as problem:
            raise self.error(f"{what} must be an array, but {problem}") from None
        layout = slot.pointee
        assert layout is not None
        layout = Layout.of("u8") if ANY in slot.also else layout
        any_sign = slot.shape is not None
        if not (dtypes.holds(array.dtype, layout, any_sign) or _may_hold(slot, array)):
            found = dtypes.name_of(array.dtype)
            raise self.error(f"{what} holds {found}, and must hold {dtypes.describe(layout)}")
        if not array.is_contiguous:
            raise self.error(f"{what} is not contiguous in C order", "pass a contiguous copy")
        if array.nbytes % layout.size:
            raise self.error(
                f"{what} has {array.nbytes} bytes, which is no multiple of {layout.size}"
            )
        align = min(slot.align, align or slot.align)
        if array.address % align and array.nbytes:
            raise self.error(f"{what} is not aligned to {align} bytes", "pass a copy")
        if slot.shape is not None and not _fits(array.shape, slot.shape):
            wanted = f"{len(slot.shape)} axes" if set(slot.shape) == {-1} else slot.shape
            raise self.error(f"{what} has the shape {array.shape}, and must have {wanted}")
        if first and array.device != first.device:
            places = [place_name(a.device) for a in (array, first)]
            raise self.error(f"{what} is on {places[0]}, and the first array on {places[1]}")
        return array

    def require_reals(self, what: str, slot: Slot, array: Array) -> None:
        """For a derivative, an array must have floats where the kernel sees them."""
        layout = slot.pointee
        assert layout is not None
        if not slot.also or dtypes.holds(array.dtype, layout, True):
            return
        found = set(dtypes.leaves(array.dtype))
        wanted = {(at, dtypes.dtype_of(s)) for at, s in layout.scalars() if is_real(s)}
        reals = {kind for _, kind in found if kind.kind not in "iub" or dtypes.is_bfloat16(kind)}
        is_repeated = ANY in slot.also or not array.dtype.names
        if not (reals == {kind for _, kind in wanted} if is_repeated else found >= wanted):
            cause = f"{what} holds {dtypes.name_of(array.dtype)}, and the {self.noun} uses it as"
            raise self.error(
                f"{cause} {dtypes.describe(layout)}", "for a derivative, pass a view of that type"
            )

    def number(self, slot: Slot, value: Any, what: str = "") -> int:
        scalar, size, what = slot.scalar, SCALAR_BYTES[slot.scalar], what or f"'{slot.name}'"
        if type(value) is Bits:
            return int.from_bytes(value.data, "little")
        value = dtypes.plain_number(value, scalar)
        if not isinstance(value, int | float) or (isinstance(value, float) and not is_real(scalar)):
            kind = "a number" if is_real(scalar) else "an integer"
            raise self.error(f"{what} must be {kind}, not {type(value).__name__}")
        try:
            if scalar == "bf16":
                return int(dtypes.to_bfloat16(float(value)))
            if is_real(scalar):
                packed = struct.pack({"f64": "<d", "f16": "<e"}.get(scalar, "<f"), value)
                return int.from_bytes(packed, "little")
            if scalar == "bool" and value not in (0, 1):
                raise OverflowError
            packed = int(value).to_bytes(size, "little", signed=scalar[0] == "i")
            return int.from_bytes(packed, "little", signed=True)
        except (OverflowError, struct.error):
            raise self.error(f"{what} is out of range for {dtypes.dtype_of(scalar)}") from None

    def members(self, slots: list[Slot], given: Any) -> list[Any]:
        """The value of each of these slots of a struct that is passed by value."""
        name = slots[0].parameter
        if (
            name in self.cells
            and isinstance(given, np.ndarray)
            and (cell := self.cells[name]).shape
        ):
            layout = layout_of(cell.variable.element)
            if given.shape != cell.shape or not dtypes.holds(given.dtype, layout, True):
                found, wanted = (f"{a.dtype}{list(a.shape)}" for a in (given, cell))
                raise self.error(f"an array for '{name}' is {found}, and must be {wanted}")
            return [decode(slot, given.tobytes()) for slot in slots]
        return Struct(self, slots, name).members(given)

    def member(self, slot: Slot, given: Any) -> Any:
        return self.structs[slot.parameter].member(slot.path, given)


def _may_hold(slot: Slot, array: Array) -> bool:
    """Whether an array is of one of the other types that a union or a cast allows."""
    assert slot.pointee is not None
    if array.dtype.hasobject or not slot.also:
        return False
    if ANY in slot.also:
        return True
    if array.dtype.names:
        return dtypes.is_overlay(array.dtype, slot.pointee)
    return array.dtype in map(dtypes.dtype_of, slot.also)


def _fits(shape: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    return len(shape) == len(wanted) and all(
        w in (n, -1) for n, w in zip(shape, wanted, strict=True)
    )
