"""The bits of reals that a kernel has stored as integers. No adjoint may come back to them.

As keys or hashes they do no harm. So they are only followed, and refused in the reverse sweep if
something has used them as reals after all.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from adlir.errors import AdlirError, Place
from adlir.launches.patterns import Slots
from adlir.launches.windows import Span
from adlir.machine.intervals import Intervals
from adlir.machine.launches import Access, Footprint
from adlir.machine.operations import Download
from adlir.machine.planes import State


def refusal(where: Place) -> AdlirError:
    cause = "cannot differentiate a copy of floating-point numbers that a kernel stored as integers"
    return AdlirError(cause, where, "declare the kernel's parameter as a pointer to what it holds")


class Bits:
    """The bytes that hold such bits. A launch marks only the windows that it wholly overwrites.

    In other windows they may lie among reals, or be an atomic maximum that just steadies a softmax.
    """

    def __init__(self) -> None:
        self._marks: Intervals[bool] = Intervals()

    def __bool__(self) -> bool:
        return bool(self._marks.starts)

    def within(self, start: int, end: int) -> list[Span]:
        return [(first, last) for first, last, _ in self._marks.within(start, end)]

    def replace(self, start: int, end: int, spans: Sequence[Span] = ()) -> None:
        self._marks.remove(start, end)
        for span in spans:
            self._marks.set(*span, True)

    def are_read_as_reals(self, footprint: Footprint, access: Access) -> bool:
        """A launch that also writes there may have taken the buffer for a workspace."""
        address, (period, fields) = footprint.words[access.slot], access.kind
        return (
            access.read is not None
            and not (access.written and access.written[0] <= address < access.written[1])
            and access.read[0] <= address < access.read[1]
            and any(address % period == at for at, _ in fields)
            and self._marks.meets(address, address + 1)
        )

    def launch(self, footprint: Footprint, influenced: Slots) -> None:
        for slot, _, _, _, written, is_overwritten, kind, _ in footprint.writers:
            assert written
            is_marked = is_overwritten and slot in influenced and not kind.fields
            self.replace(*written, [written] * is_marked)


class CopiedBits(Download):
    """Follows a copy of them in the log, and holds the range to which they have come."""

    __slots__ = ()

    def reverse(self, adjoints: State) -> None:
        for plane in adjoints:
            pool = plane.pool
            for first, last, (block, origin) in plane.pieces.within(self.start, self.end):
                if pool.transfers.recorder:
                    pool.transfers.recorder.is_spoilt = True
                data = np.empty(last - first, np.uint8)
                pool.transfers.download(data, pool.address(block, is_pinned=False) + first - origin)
                if data.any():
                    raise refusal(self.where)
