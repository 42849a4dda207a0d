"""The launch of a linear kernel in the log. It also runs on tangents, and back on adjoints."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import cast

from adlir.launches.linear import LinearShape
from adlir.launches.patterns import Slots
from adlir.machine.launches import Launch
from adlir.machine.planes import Plane, State
from adlir.machine.pool import Pool
from adlir.machine.sums import Sums


class LinearLaunch(Launch):
    """An input may be the very range that an output is."""

    __slots__ = ("terms",)
    terms: Sequence[tuple[Plane, Plane]]
    """Planes of adjoints, each with what `reverse` is still to add to it."""

    @property
    def shape(self) -> LinearShape:
        return cast(LinearShape, self.footprint.shape)

    def run(self, state: State) -> None:
        shape, values = self.shape, state[0]
        given, outputs = self._read(values, shape.given), set(shape.feeds.values())
        self._apply(
            values.pool, given | self._read(values, shape.feeds) | self._new(values, outputs)
        )
        for plane in state[1:]:
            inputs = self._read(plane, self.varied & shape.feeds.keys())
            influenced = shape.influenced(self.varied)
            if inputs:
                self._apply(plane.pool, given | inputs | self._new(plane, influenced))
            for access in self.footprint.writers:
                if access.slot not in influenced:
                    plane.clear(access.start, access.end)

    def reverse_from(self, useful: Slots, adjoints: State, sums: Sums, ticket: int) -> None:
        given, inputs = self._taped(0, adjoints), self.shape.influencing(useful) & self.varied
        self.terms = [(plane, Plane(plane.pool)) for plane in adjoints]
        for plane, term in self.terms:
            addresses = given | self._read(plane, useful) | self._new(term, inputs)
            self._apply(plane.pool, addresses, is_transposed=True)

    def reverse(self, adjoints: State) -> None:
        super().reverse(adjoints)
        for plane, term in getattr(self, "terms", ()):
            for access in self.footprint.accesses:
                if access.slot in self.shape.feeds:
                    plane.add(
                        access.start, access.end, access.kind, term.taken(access.start, access.end)
                    )
        self.terms = ()

    def _read(self, plane: Plane, slots: Collection[int]) -> dict[int, int]:
        found = (a for a in self.footprint.accesses if a.slot in slots)
        return {a.slot: plane.readable(a.start, a.end) for a in found}

    def _new(self, plane: Plane, slots: Collection[int]) -> dict[int, int]:
        found = (a for a in self.footprint.accesses if a.slot in slots)
        return {a.slot: plane.writable(a.start, a.end, is_kept=False) for a in found}

    def _apply(self, pool: Pool, addresses: dict[int, int], is_transposed: bool = False) -> None:
        for slot, nbytes in self.shape.zeros:
            addresses[slot] = pool.scratch(nbytes)
            pool.transfers.fill(addresses[slot], 0, nbytes)
        self.shape.run(self.footprint.words, addresses, pool.transfers, is_transposed)
