"""The entries of the log, but for launches. Each can be run again, and reversed once."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np

from adlir.errors import Place
from adlir.launches.windows import Span
from adlir.machine.intervals import Intervals
from adlir.machine.kinds import Kind
from adlir.machine.planes import Piece, State, moved

Varied = Sequence[tuple[int, int, Kind]]
"""Ranges whose reals depend on `wrt`."""
Marks = Intervals[bool]


class Operation:
    """It overwrites the range from `start` to `end`, unless a subclass says otherwise."""

    __slots__ = ("dies", "end", "is_live", "start", "where")
    site: Hashable = None
    """The same for each turn of a loop. A step ends when one comes again."""
    needs: frozenset[int] = frozenset()
    """Not empty if its reverse reads values."""

    def __init__(self, where: Place, start: int = 0, end: int = 0) -> None:
        self.where = where
        self.start, self.end = start, end
        self.is_live = True
        """Whether anything may read what it writes."""
        self.dies: Sequence[Span] = ()
        """Ranges that nothing reads after it."""

    @property
    def reads(self) -> Sequence[Span]:
        return ()

    @property
    def writes(self) -> Sequence[tuple[int, int, bool]]:
        """Ranges, and whether each surely loses all that it held."""
        return ((self.start, self.end, True),)

    def run(self, state: State) -> None:
        raise NotImplementedError

    def reverse(self, adjoints: State) -> None:
        for plane in adjoints:
            plane.clear(self.start, self.end)

    def trace_use(self, useful: Marks) -> None:
        """From the addresses whose adjoints may not be zero after it, to those before it."""
        useful.remove(self.start, self.end)


class Fill(Operation):
    """Allocating and freeing are fills with zero, which take no memory and no time."""

    __slots__ = ("byte",)

    def __init__(self, where: Place, start: int, end: int, byte: int = 0) -> None:
        super().__init__(where, start, end)
        self.byte = byte

    def run(self, state: State) -> None:
        if self.byte:
            target = state[0].writable(self.start, self.end, is_kept=False)
            state[0].pool.transfers.fill(target, self.byte, self.end - self.start)
        for plane in state[bool(self.byte) :]:
            plane.clear(self.start, self.end)


class Copy(Operation):
    """The target shares the source's blocks."""

    __slots__ = ("source", "varied")

    def __init__(self, where: Place, target: int, source: int, nbytes: int, varied: Varied) -> None:
        super().__init__(where, target, target + nbytes)
        self.source = source
        self.varied = varied
        """In the source."""

    @property
    def reads(self) -> Sequence[Span]:
        return ((self.source, self.source + self.end - self.start),)

    def run(self, state: State) -> None:
        for plane in state:
            pieces = plane.shared(*self.reads[0])
            plane.put(self.start, self.end, moved(pieces, self.start - self.source))

    def reverse(self, adjoints: State) -> None:
        for plane in adjoints:
            pieces = moved(plane.taken(self.start, self.end), self.source - self.start)
            for start, end, kind in self.varied:
                plane.add(start, end, kind, pieces)

    def trace_use(self, useful: Marks) -> None:
        parts, distance = useful.within(self.start, self.end), self.source - self.start
        useful.remove(self.start, self.end)
        for start, end, _ in parts if self.varied else ():
            useful.set(start + distance, end + distance, True)


class Upload(Operation):
    """Data from the host, which stays in blocks of its own in case it is needed again."""

    __slots__ = ("pieces", "varied")

    def __init__(
        self, where: Place, span: Span, pieces: Sequence[Sequence[Piece]], varied: Varied = ()
    ) -> None:
        super().__init__(where, *span)
        self.pieces = pieces
        """For each plane."""
        self.varied = varied

    def run(self, state: State) -> None:
        for plane, pieces in zip(state, self.pieces, strict=True):
            plane.put(self.start, self.end, pieces)

    def reverse(self, adjoints: State) -> None:
        self.pieces = ()
        super().reverse(adjoints)


class SmallUpload(Upload):
    """Its data stays in the log, so that a source term in each step takes no room on the device."""

    __slots__ = ("data",)

    def __init__(
        self, where: Place, span: Span, data: Sequence[np.ndarray | None], varied: Varied
    ) -> None:
        super().__init__(where, span, (), varied)
        self.data = data
        """For each plane, and None for zeros."""

    def run(self, state: State) -> None:
        for plane, data in zip(state, self.data, strict=True):
            if data is None:
                plane.clear(self.start, self.end)
            else:
                plane.pool.transfers.upload(plane.writable(self.start, self.end, False), data)


class Adoption(Upload):
    """An array of the caller's. The adjoint that reaches this entry is its gradient."""

    __slots__ = ()

    def reverse(self, adjoints: State) -> None:
        pass


class Download(Operation):
    """The machine moves the data, and the adjoint. The entry holds their place in the log."""

    __slots__ = ("varied",)

    def __init__(self, where: Place, span: Span, varied: Varied) -> None:
        super().__init__(where, *span)
        self.varied = varied
        """Empty, unless host code may give it an adjoint."""

    @property
    def writes(self) -> Sequence[tuple[int, int, bool]]:
        return ()

    def run(self, state: State) -> None:
        pass

    def reverse(self, adjoints: State) -> None:
        pass

    def trace_use(self, useful: Marks) -> None:
        for start, end, _ in self.varied:
            useful.set(start, end, True)
