"""A launch in the log: its run, its tape and its reverse."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from adlir.errors import Place
from adlir.launches.derivatives import Adjoint, Second
from adlir.launches.launcher import Shape
from adlir.launches.patterns import Slots
from adlir.launches.windows import Span
from adlir.machine.kinds import Kind
from adlir.machine.operations import Marks, Operation
from adlir.machine.planes import Piece, State, View
from adlir.machine.pool import Block
from adlir.machine.sums import Sums

NONE: Slots = frozenset()


class Access(NamedTuple):
    """A window, at its virtual addresses."""

    slot: int
    start: int
    end: int
    read: Span | None
    written: Span | None
    is_overwritten: bool
    kind: Kind
    base: int
    """The address of its allocation."""


class Footprint:
    """What is alike in all launches with the same kernel, geometry and words."""

    __slots__ = ("accesses", "measured", "reads", "shape", "words", "writers", "writes")

    def __init__(self, shape: Shape, words: Sequence[int], accesses: list[Access]) -> None:
        self.shape = shape
        self.words = words
        self.accesses = accesses
        self.writers = [access for access in accesses if access.written]
        self.measured = [(a.start, a.end) for a in accesses if a.slot in shape.measured]
        self.reads = [access.read for access in accesses if access.read]
        self.writes = [(*a.written, a.is_overwritten) for a in accesses if a.written]


class Launch(Operation):
    __slots__ = (
        *("footprint", "is_logged", "kept", "needs", "site", "tangents", "tape", "useful"),
        "varied",
    )

    def __init__(
        self,
        where: Place,
        site: Hashable,
        footprint: Footprint,
        varied: Slots,
        tangents: Mapping[int, int] | None,
        is_logged: bool,
    ) -> None:
        self.where, self.is_live, self.dies = where, True, ()
        self.site, self.is_logged = site, is_logged
        self.footprint = footprint
        self.varied = varied
        """Before it. A window that is overwritten is not among them."""
        self.tangents = tangents
        self.useful = self.needs = NONE
        self.tape: list[dict[int, View]] | None = None
        """For each plane, the windows that it needs."""
        self.kept: list[list[list[Piece]]] | None = None
        """What it wrote, if a second run might write something else."""

    @property
    def reads(self) -> Sequence[Span]:
        return self.footprint.reads

    @property
    def writes(self) -> Sequence[tuple[int, int, bool]]:
        return self.footprint.writes

    @property
    def needed(self) -> list[Span]:
        return [(a.start, a.end) for a in self.footprint.accesses if a.slot in self.needs]

    @property
    def taped_blocks(self) -> Iterator[Block]:
        return (block for views in self.tape or () for block, _ in views.values())

    def expect_use(self, useful: Slots) -> None:
        """Only these written windows may have an adjoint."""
        self.useful = useful
        self.needs = self.footprint.shape.needs(self.varied, useful) if useful else NONE

    def trace_use(self, useful: Marks) -> None:
        footprint = self.footprint
        found = [
            a.slot
            for a in footprint.writers
            if a.slot in self.useful and a.written and useful.meets(*a.written)
        ]
        if len(found) < len(self.useful):
            self.expect_use(frozenset(found))
        for start, end, is_overwritten in footprint.writes:
            if is_overwritten:
                useful.remove(start, end)
        if found:
            reached = footprint.shape.influencing(self.useful) & self.varied
            for access in footprint.accesses:
                if access.slot in reached:
                    useful.set(access.start, access.end, True)

    def record(self, state: State) -> None:
        for span in self.footprint.measured:
            state[0].set_apart(*span)
        tape, wanted = [], self.needs
        for plane in state:
            views: dict[int, View] = {}
            tape.append(views)
            for slot, start, end, _, _, _, _, _ in self.footprint.accesses:
                if slot in wanted:
                    views[slot] = plane.saved(start, end)
            wanted &= self.varied
        self.tape = tape

    def run(self, state: State) -> None:
        footprint, values = self.footprint, state[0]
        if self.kept is not None:
            for plane, contents in zip(state, self.kept, strict=True):
                for (start, end, _), pieces in zip(footprint.writes, contents, strict=True):
                    plane.put(start, end, pieces)
            return
        for span in footprint.measured:
            values.set_apart(*span)
        words, pool = list(footprint.words), values.pool
        for slot, start, end, _, written, is_overwritten, _, _ in footprint.accesses:
            if written:
                words[slot] = values.writable(start, end, not is_overwritten)
            else:
                words[slot] = values.readable(start, end)
        if len(state) == 1:
            footprint.shape.forward(words, pool.transfers)
        else:
            self._run_with_tangents(words, state)
        if footprint.shape.unrepeatable and self.is_logged:
            self.kept = [[plane.shared(a, b) for a, b, _ in self.writes] for plane in state]

    def _run_with_tangents(self, words: list[int], state: State) -> None:
        footprint, plane = self.footprint, state[1]
        pool = plane.pool
        for start, end, is_overwritten in footprint.writes:
            if is_overwritten:
                plane.clear(start, end)
        if not self.varied:
            footprint.shape.forward(words, pool.transfers)
            return
        run, tangents = footprint.shape.tangent(self.varied), dict(self.tangents or ())
        for access in footprint.accesses:
            if access.slot in run.windows:
                find = plane.writable if access.written else plane.readable
                tangents[access.slot] = find(access.start, access.end)
        run(words, tangents, pool.transfers, pool.scratch)

    def seeded(self, adjoints: State) -> Slots:
        """The windows that have an adjoint where they are written."""
        found, useful = [], self.useful
        for slot, _, _, _, written, _, _, _ in self.footprint.writers:
            for plane in adjoints if slot in useful else ():
                if written and plane.pieces.meets(*written):
                    found.append(slot)
                    break
        return useful if len(found) == len(useful) else frozenset(found)

    def reverse_from(self, useful: Slots, adjoints: State, sums: Sums, ticket: int) -> None:
        """It has its tape, if it `needs` one for these windows."""
        if len(adjoints) == 1:
            self._reverse(useful, adjoints, sums, ticket)
        else:
            self._reverse_with_tangents(useful, adjoints, sums, ticket)

    def reverse(self, adjoints: State) -> None:
        """What is left to do after `reverse_from`, and all there is if nothing is seeded."""
        self.tape = self.kept = None
        for access in self.footprint.writers:
            if access.slot not in self.varied and access.written:
                for plane in adjoints:
                    plane.clear(*access.written)

    def _taped(self, number: int, adjoints: State) -> dict[int, int]:
        views, pool = self.tape[number] if self.tape else {}, adjoints[0].pool
        return {
            a.slot: pool.address(view[0]) + a.start - view[1]
            for a in self.footprint.accesses
            if (view := views.get(a.slot))
        }

    def _reverse(self, useful: Slots, adjoints: State, sums: Sums, ticket: int) -> None:
        accesses, plane = self.footprint.accesses, adjoints[0]
        varied, meets = self.varied, plane.pieces.meets
        zero = frozenset([a[0] for a in accesses if a[0] in varied and not meets(a[1], a[2])])
        run, pool = self.footprint.shape.adjoint(varied, useful, zero), plane.pool
        words, addresses = list(self.footprint.words), {}
        views = self.tape[0] if self.tape else {}
        for slot, start, end, _, _, _, _, _ in accesses:
            if view := views.get(slot):
                words[slot] = pool.address(view[0]) + start - view[1]
            if slot in run.unchanged:
                addresses[slot] = plane.readable(start, end)
            elif slot in run.windows:
                addresses[slot] = plane.writable(start, end, slot not in zero)
        run(words, addresses, self._sums(run, sums, ticket)[0], pool.transfers, pool.scratch)
        for slot, (start, end) in run.cleared:
            base = next(access.base for access in accesses if access.slot == slot)
            plane.clear(base + start, base + end)

    def _reverse_with_tangents(
        self, useful: Slots, adjoints: State, sums: Sums, ticket: int
    ) -> None:
        run, pool = self.footprint.shape.second(self.varied, useful), adjoints[0].pool
        taped = self._taped(0, adjoints)
        words = [taped.get(slot, word) for slot, word in enumerate(self.footprint.words)]
        tangents = {**(self.tangents or {}), **self._taped(1, adjoints)}
        windows = [access for access in self.footprint.accesses if access.slot in run.windows]
        first, second = ({a.slot: p.writable(a.start, a.end) for a in windows} for p in adjoints)
        totals = self._sums(run, sums, ticket)
        run(words, tangents, (first, second), totals, pool.transfers, pool.scratch)

    def _sums(self, run: Adjoint | Second, sums: Sums, ticket: int) -> tuple[int, int]:
        if not run.scalars:
            return 0, 0
        assert isinstance(self.site, tuple)
        return sums.reserve(ticket, self.site[0], run.scalars, run.sums)
