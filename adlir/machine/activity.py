"""Which bytes on the device depend on `wrt`, as the program goes on, and as what type."""

from __future__ import annotations

from adlir.errors import AdlirError, Place
from adlir.launches.launcher import Launcher
from adlir.launches.patterns import Slots
from adlir.machine.bits import Bits
from adlir.machine.intervals import Intervals
from adlir.machine.kinds import Kind
from adlir.machine.launches import NONE, Access, Footprint
from adlir.machine.operations import Varied


class Activity:
    def __init__(self) -> None:
        self._varied: Intervals[Kind] = Intervals()
        self._sets: dict[Slots, Slots] = {}
        self.bits = Bits()

    def within(self, start: int, end: int, where: Place) -> Varied:
        """For a transfer, which must not take part of a number."""
        found = self._varied.within(start, end)
        if found and (found[0][2].cuts(found[0][0]) or found[-1][2].cuts(found[-1][1])):
            cause = "this takes part of the bytes of a floating-point number that has a derivative"
            raise AdlirError(cause, where, "copy and set whole numbers")
        return found

    def replace(self, start: int, end: int, varied: Varied, where: Place) -> None:
        self.within(start, end, where)
        self._varied.remove(start, end)
        self.bits.replace(start, end)
        for first, last, kind in varied:
            self._varied.set(first, last, kind)

    def launch(
        self, launcher: Launcher, footprint: Footprint, reals: Slots, where: Place
    ) -> tuple[Slots, Slots]:
        """The slots that are varied before a launch, and the outputs that may need a reverse."""
        known, found, has_bits = self._varied, [], bool(self.bits)
        for access in footprint.accesses:
            slot, start, end, _, _, is_overwritten, kind, _ = access
            if not is_overwritten and (
                known.around(start, end) == kind
                or (known.meets(start, end) and self._is_varied(launcher, access, where))
                or (has_bits and self.bits.are_read_as_reals(footprint, access))
            ):
                found.append(slot)
        varied = self._shared(reals.union(found))
        influenced = footprint.shape.influenced(varied) if varied else NONE
        outputs = []
        for slot, _, _, _, written, is_overwritten, kind, _ in footprint.writers:
            assert written
            if slot in influenced and kind.fields:
                known.set(*written, kind)
            elif is_overwritten:
                known.remove(*written)
            has_bits |= slot in influenced and not kind.fields
            if slot in influenced or slot in varied:
                outputs.append(slot)
        if has_bits:
            self.bits.launch(footprint, influenced)
        return varied, self._shared(frozenset(outputs))

    def _shared(self, slots: Slots) -> Slots:
        """So that the log holds few of them, and each is hashed once."""
        return self._sets.setdefault(slots, slots)

    def _is_varied(self, launcher: Launcher, access: Access, where: Place) -> bool:
        found = self._varied.within(access.start, access.end)
        for start, end, kind in found:
            if kind != access.kind and not access.kind.holds(kind, start, end):
                name, held = launcher.slots[access.slot].name, kind.fields[0][1]
                raise AdlirError(
                    f"through '{name}', this launch may use the bytes of {held} numbers "
                    "that have derivatives as another type",
                    where,
                    "give each type an allocation of its own, or clear the memory in between",
                )
        return bool(found)
