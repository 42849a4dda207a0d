"""The contents of device memory, or of their tangents or adjoints, as pieces of blocks."""

from __future__ import annotations

from collections.abc import Sequence

from adlir.machine.intervals import Intervals
from adlir.machine.kinds import Kind
from adlir.machine.pool import ALIGNMENT, LINE, Block, Pool

View = tuple[Block, int]
"""A block, and the virtual address of its first byte."""
Piece = tuple[int, int, View]


def moved(pieces: Sequence[Piece], distance: int) -> list[Piece]:
    return [(a + distance, b + distance, (block, at + distance)) for a, b, (block, at) in pieces]


class Plane:
    """An address with no piece holds zeros. Ranges are virtual, and results are real addresses.

    A kernel needs its range in one block. If it is in several, or is to be written but is frozen,
    then it is gathered into a new block, and stays there.
    """

    __slots__ = ("pieces", "pool")

    def __init__(self, pool: Pool, pieces: Sequence[Piece] = ()) -> None:
        self.pool = pool
        self.pieces: Intervals[View] = Intervals()
        for piece in pieces:
            self.pieces.set(*piece)

    def snapshot(self) -> Plane:
        for block, _ in self.pieces.values:
            block.is_frozen = True
        twin = Plane(self.pool)
        twin.pieces = self.pieces.copy()
        return twin

    def readable(self, start: int, end: int) -> int:
        view = self.pieces.around(start, end)
        if view is None or view[1] % ALIGNMENT:
            view = self._gather(start, end, True)
        return self.pool.address(view[0]) + start - view[1]

    def writable(self, start: int, end: int, is_kept: bool = True) -> int:
        """Unless the old contents are kept, the caller must write every byte."""
        view = self.pieces.around(start, end)
        if view is None or view[0].is_frozen or view[1] % ALIGNMENT:
            del view  # or it would keep the old block from serving as the new one
            block, origin = self._gather(start, end, is_kept)
            return block.address + start - origin
        block, origin = view
        if block.clones is not None:
            block.clones.remove(start - origin, end - origin)
        return self.pool.address(block) + start - origin

    def set_apart(self, start: int, end: int) -> None:
        """Gives a copy its own block, so that its real address is not that of its source."""
        view = self.pieces.around(start, end)
        if view is not None and view[1] != view[0].origin:
            self._gather(start, end, True)

    def saved(self, start: int, end: int) -> View:
        """The present contents, in one block that nothing will change."""
        view = self.pieces.around(start, end)
        if view is None or view[1] % ALIGNMENT:
            view = self._gather(start, end, True)
        return self._frozen(start, end, view)

    def shared(self, start: int, end: int) -> list[Piece]:
        """The present contents, as they lie, in blocks that nothing will change."""
        return [(a, b, self._frozen(a, b, view)) for a, b, view in self.pieces.within(start, end)]

    def taken(self, start: int, end: int) -> list[Piece]:
        """The present contents, which leave zeros behind."""
        is_cut = self._is_small_part(start, end)
        pieces = self.shared(start, end) if is_cut else self.pieces.within(start, end)
        self.clear(start, end)
        return pieces

    def clear(self, start: int, end: int) -> None:
        self.put(start, end, ())

    def put(self, start: int, end: int, pieces: Sequence[Piece]) -> None:
        """Replaces a range. A small one is written in place, so that its block stays whole."""
        if self._is_small_part(start, end):
            self._assemble(self.writable(start, end), start, end, pieces)
        else:
            self.pieces.remove(start, end)
            for piece in pieces:
                self.pieces.set(*piece)

    def add(self, start: int, end: int, kind: Kind, pieces: Sequence[Piece]) -> None:
        """Adds the reals of those parts of some pieces that lie in a range."""
        term = Plane(self.pool, pieces)
        if not (parts := term.pieces.within(start, end)):
            return
        if not self.pieces.meets(start, end):
            self.put(start, end, parts)
            return
        source, target = term.readable(start, end), self.writable(start, end)
        for reals in kind.reals(start, end, start):
            self.pool.transfers.add(target, source, reals)

    def copy_to(self, target: int, start: int, end: int) -> None:
        self._assemble(target, start, end, self.pieces.within(start, end))

    def _is_small_part(self, start: int, end: int) -> bool:
        view = self.pieces.around(start, end)
        return view is not None and 2 * (end - start) < view[0].nbytes and not view[0].is_frozen

    def _gather(self, start: int, end: int, is_kept: bool) -> View:
        if not is_kept:
            self.pieces.remove(start, end)
        origin = start - start % LINE
        block = self.pool.new(end - origin, start - origin)
        block.origin = origin
        if is_kept:
            self.copy_to(block.address + start - origin, start, end)
        self.pieces.set(start, end, view := (block, origin))
        return view

    def _assemble(self, target: int, start: int, end: int, pieces: Sequence[Piece]) -> None:
        transfers, reached = self.pool.transfers, start
        for first, last, (block, origin) in pieces:
            if first > reached:
                transfers.fill(target + reached - start, 0, first - reached)
            source = self.pool.address(block, is_pinned=False) + first - origin
            transfers.copy(target + first - start, source, last - first)
            reached = last
        if end > reached:
            transfers.fill(target + reached - start, 0, end - reached)

    def _frozen(self, start: int, end: int, view: View) -> View:
        """A small part gets a block of its own, and so keeps no large one from being reused."""
        block, origin = view
        if block.lease is None or 2 * (end - start) + LINE >= block.nbytes:
            block.is_frozen = True
            return view
        if block.clones is None:
            block.clones = Intervals()
        known = block.clones.around(start - origin, end - origin)
        if known and (clone := known[0]()) and not (origin + known[1]) % ALIGNMENT:
            return clone, origin + known[1]
        clone = self.pool.new(end - (at := start - start % LINE))
        self._assemble(clone.address + start - at, start, end, [(start, end, view)])
        clone.is_frozen, clone.origin = True, at
        assert clone.lease is not None
        block.clones.set(start - origin, end - origin, (clone.lease, at - origin))
        return clone, at


State = tuple[Plane, ...]
"""Values, and in forward mode then their tangents."""
