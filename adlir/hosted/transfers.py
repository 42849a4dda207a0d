"""Copies between the arena and the device, and their reverses."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from adlir.dialects.protocol import ADJOINTS, LIVE, PRIMAL, SECONDS, TAGS, TANGENTS
from adlir.errors import AdlirError, Place
from adlir.hosted import tags
from adlir.hosted.arena import Arena
from adlir.launches.windows import Span
from adlir.machine import bits
from adlir.machine.kinds import Reals
from adlir.machine.machine import Machine
from adlir.machine.sums import Sum


class Transfers:
    """Each takes the address in the arena first. Unless it `is_active`, it moves no derivative."""

    def __init__(self, arena: Arena, machine: Machine) -> None:
        self.arena, self.machine = arena, machine
        self._brought: dict[int, Sequence[Reals]] = {}
        """By ticket, the varied reals of the downloads that may be reversed."""
        self._bits: dict[int, tuple[Place, list[Span]]] = {}
        """Likewise, the offsets of those that a kernel stored as integers."""

    def _part(self, plane: int, address: int, nbytes: int) -> np.ndarray | None:
        return self.arena.bytes_at(plane, address, nbytes) if plane in self.arena.planes else None

    def upload(self, address: int, target: int, nbytes: int, where: Place, is_active: bool) -> int:
        at = self.arena.bytes_at
        if (reals := tags.find(at(TAGS, address, nbytes)) if is_active else ()) is None:
            cause = "cannot differentiate a copy of only part of a floating-point number"
            raise AdlirError(cause, where)
        tangent = self._part(TANGENTS, address, nbytes) if reals else None
        return self.machine.upload(target, at(PRIMAL, address, nbytes), reals, where, tangent)

    def download(
        self, address: int, source: int, nbytes: int, where: Place, is_active: bool
    ) -> int:
        at, tangent = self.arena.bytes_at, self._part(TANGENTS, address, nbytes)
        if tangent is not None:
            tangent[:] = 0
        data, marks = at(PRIMAL, address, nbytes), at(TAGS, address, nbytes)
        ticket = self.machine.download(
            data, source, where, is_active, tangent if is_active else None
        )
        marks[:] = LIVE
        if is_active and (reals := self.machine.reals_of(ticket)):
            tags.mark(marks, reals)
            if ADJOINTS in self.arena.planes:
                self._brought[ticket] = reals
        if is_active and (spans := self.machine.bits_in(source, nbytes)):
            self._bits[ticket] = where, [(start - source, end - source) for start, end in spans]
        return ticket

    def reverse_upload(self, address: int, nbytes: int, ticket: int) -> None:
        if found := self.machine.reverse_upload(ticket):
            kinds = tags.mark(np.zeros(nbytes, np.uint8), found[2])
            first, second = (self._only_reals(part, kinds) for part in found[:2])
            assert first is not None
            self._add(address, first, second, kinds)

    def reverse_download(self, address: int, nbytes: int, ticket: int) -> None:
        parts = [self._part(plane, address, nbytes) for plane in (ADJOINTS, SECONDS)]
        present = [part for part in parts if part is not None]
        if found := self._bits.pop(ticket, None):
            where, spans = found
            if any(part[start:end].any() for part in present for start, end in spans):
                raise bits.refusal(where)
        if (reals := self._brought.pop(ticket, None)) and any(map(self.machine.counts, present)):
            kinds = tags.mark(np.zeros(nbytes, np.uint8), reals)
            first, second = (self._only_reals(part, kinds) for part in parts)
            assert first is not None
            self.machine.reverse_download(ticket, first, reals, second)
        for part in present:
            part[:] = 0

    def note_adjoints(self, found: Sequence[Sum | float]) -> None:
        """Those of a launch's reals, as host code gets them."""

    def _only_reals(self, data: np.ndarray | None, kinds: np.ndarray) -> np.ndarray | None:
        return data if data is None or kinds.all() else data * (kinds != 0)

    def _add(
        self, address: int, first: np.ndarray, second: np.ndarray | None, kinds: np.ndarray
    ) -> None:
        self.arena.add_adjoints(address, first, second, kinds)
