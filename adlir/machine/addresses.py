"""A host program's allocations on the device. Their addresses are virtual, and never reused."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, cast

from adlir.errors import AdlirError, Place
from adlir.launches.launcher import Launcher, Shape
from adlir.launches.windows import Pointer, Span
from adlir.machine.intervals import Intervals
from adlir.machine.kinds import kind_of
from adlir.machine.launches import Access, Footprint
from adlir.machine.pool import LINE
from adlir.runtime.arrays import Array

FIRST_ADDRESS, LAST_ADDRESS = 2**56, 2**62
"""Device addresses lie between these."""
_LARGEST = 2**44
_MARGIN = 2**28
"""A pointer this far outside an allocation still belongs to it."""
_MOST_KEPT = 2**14


class Allocation(NamedTuple):
    start: int
    end: int
    name: str
    array: Array | None
    """If it is the caller's."""


class Kernels:
    """Those of a host function, and the footprints of their launches in earlier calls.

    Calls that allocate alike get the same addresses. So `known` is a tree, with a branch for each
    allocation or release, and with footprints for leaves.
    """

    def __init__(self, launchers: Sequence[Launcher], is_structural: bool) -> None:
        self.launchers, self.is_structural = launchers, is_structural
        self.known: dict[Hashable, Any] = {}
        self.count = 0


class AddressSpace:
    def __init__(self, kernels: Kernels) -> None:
        self._kernels, self._known = kernels, kernels.known
        self._allocations: Intervals[Allocation] = Intervals()
        self._top = FIRST_ADDRESS
        self._bytes = 0
        self.peak = 0
        """The most bytes that the program has had allocated."""

    @property
    def adopted(self) -> list[Allocation]:
        return [found for found in self._allocations.values if found.array]

    def allocate(
        self, nbytes: int, where: Place, name: str = "", array: Array | None = None
    ) -> Allocation:
        """The caller's array keeps the alignment that it has."""
        if not 0 <= nbytes <= _LARGEST or self._top + nbytes + 4 * _MARGIN > LAST_ADDRESS:
            raise AdlirError(f"cannot allocate {nbytes} bytes on the device", where)
        start = self._top + _MARGIN + (array.address % LINE if array else 0)
        name = f"'{name}'" if array else f"the {nbytes} bytes allocated at {where}"
        made = Allocation(start, start + nbytes, name, array)
        bottom, self._top = self._top, made.end + -made.end % LINE + _MARGIN
        self._allocations.set(bottom, self._top, made)
        self._branch(("allocate", start, nbytes))
        self._bytes += 0 if array else nbytes
        self.peak = max(self.peak, self._bytes)
        return made

    def release(self, address: int, where: Place) -> Allocation:
        found = self.find(address, 0, where)
        if found.array or found.start != address:
            whose = "the caller's array" if found.array else "only a part of"
            raise AdlirError(f"this frees {whose} {found.name}", where)
        self._allocations.remove(*self._allocations_around(found))
        self._branch(("release", address))
        self._bytes -= found.end - found.start
        return found

    def find(self, address: int, nbytes: int, where: Place) -> Allocation:
        """The allocation that holds all of a range."""
        found = self._allocations.around(address, address + 1)
        if found is None:
            raise AdlirError(f"this uses {self._stray(address)}", where)
        if not found.start <= address <= address + nbytes <= found.end:
            first = address - found.start
            cause = f"this reaches bytes {first} to {first + nbytes} of {found.name}"
            raise AdlirError(f"{cause}, out of bounds of its {found.end - found.start}", where)
        return found

    def footprint(
        self, kernel: int, geometry: tuple[int, ...], words: Sequence[int], where: Place
    ) -> Footprint:
        found: Footprint | None = self._known.get(key := (kernel, *geometry, *words))
        if found is None:
            launcher = self._kernels.launchers[kernel]
            self._keep(key, found := self._measure(launcher, geometry, key[-len(words) :], where))
        return found

    def _branch(self, key: Hashable) -> None:
        if (branch := self._known.get(key)) is None:
            self._keep(key, branch := {})
        self._known = branch

    def _keep(self, key: Hashable, value: object) -> None:
        kernels = self._kernels
        if kernels.count >= _MOST_KEPT:
            kernels.known, kernels.count, self._known = {}, 0, {}
        self._known[key] = value
        kernels.count += 1

    def _measure(
        self, launcher: Launcher, geometry: tuple[int, ...], words: Sequence[int], where: Place
    ) -> Footprint:
        words = words if launcher.slots else ()
        around, bases = self._allocations.around, {}
        pointers: list[Pointer | None] = []
        for slot in launcher.pointers:
            if not (address := words[slot]):
                pointers.append(None)
            elif found := around(address, address + 1):
                bases[slot] = found.start
                pointers.append((found.start, found.end - found.start, address - found.start))
            else:  # harmless, unless the kernel uses it
                pointers.append((address, _LARGEST, 0))
        find = launcher.linear_shape if launcher.is_linear else launcher.shape
        try:
            shape, accesses = find(geometry, words, pointers), []
        except AdlirError as refusal:  # a library's kernel may serve many lines
            if refusal.place == launcher.entry.call:
                refusal.place = where
            raise
        for slot, _, start, end, read, written, is_overwritten, layout in shape.windows:
            if (base := bases.get(slot)) is None:
                name = launcher.slots[slot].name
                raise AdlirError(f"this launch's '{name}' is {self._stray(words[slot])}", where)
            if start < end:
                spans = _shifted(read, base), _shifted(written, base)
                kind = kind_of(layout, base + start)
                accesses.append(
                    Access(slot, base + start, base + end, *spans, is_overwritten, kind, base)
                )
        return Footprint(cast(Shape, shape), words, accesses)  # a linear one's launch knows better

    def _allocations_around(self, found: Allocation) -> Span:
        bottom = found.start - found.start % LINE - _MARGIN
        return bottom, found.end + -found.end % LINE + _MARGIN

    def _stray(self, address: int) -> str:
        if FIRST_ADDRESS <= address < self._top:
            return "device memory that has been freed"
        return "an address that is not in device memory"


def _shifted(span: Span | None, base: int) -> Span | None:
    return (base + span[0], base + span[1]) if span and span[0] < span[1] else None
