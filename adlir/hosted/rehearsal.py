"""Records the requests of a call, and what they do to the arena, beside the machine's own work."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from adlir.dialects.protocol import ADJOINTS, PRIMAL, REALS, SECONDS, TAGS, TANGENTS, Opcode
from adlir.dialects.signature import GEOMETRY, is_real
from adlir.errors import Place
from adlir.hosted.arena import Arena
from adlir.hosted.execution import Execution, Handler
from adlir.hosted.transfers import Transfers
from adlir.launches.launcher import Launcher
from adlir.machine.addresses import FIRST_ADDRESS
from adlir.machine.machine import Machine
from adlir.machine.script import Register
from adlir.machine.sums import Sum

_OPERANDS = {"allocate": 1, "release": 1, "copy": 3, "fill": 3, "reverse_copy": 4}
_ANSWERED = ("allocate", "copy", "fill", "launch")


class Rehearsal(Transfers):
    """A request that comes with other words than these ends a replay. In a forward run that must
    be before the caller's arrays change, so what may steer later requests is tested as it arrives.
    """

    def __init__(self, arena: Arena, machine: Machine) -> None:
        super().__init__(arena, machine)
        assert machine.recorder is not None
        self._recorder, self._steers = machine.recorder, False

    def watch(self, execution: Execution, launchers: Sequence[Launcher]) -> None:
        """Wraps the handlers that the execution has."""
        details, recorder = execution.code.details, self._recorder
        known = {site: (kind, rest) for site, kind, *rest in details["requests"]}
        words, managed = execution.words, execution.code.subjects

        def wrapped(site: int, handler: Handler) -> Handler:
            kind, rest = known[site]
            slots = launchers[rest[0]].slots[: rest[1]] if kind == "launch" else []
            first, last = len(GEOMETRY), len(GEOMETRY) + len(slots)
            count = last if kind == "launch" else _OPERANDS.get(kind, 1)
            reals = [k for k, slot in enumerate(slots) if is_real(slot.scalar)]

            def take(position: int) -> Register:
                recorder.emit(Opcode.TAKE, position, register := recorder.script.register())
                return register

            def record() -> None:
                given = (words[first + k] for k, slot in enumerate(slots) if slot.pointee)
                recorder.is_spoilt |= kind == "symbol" or managed[site] == "managed"
                recorder.is_spoilt |= any(0 < address < FIRST_ADDRESS for address in given)
                if recorder.is_spoilt:
                    handler()
                    return
                recorder.emit(Opcode.REQUEST, site)
                for k in (k for k in range(count) if k - first not in reals):
                    recorder.emit(Opcode.SAME, k, words[k])
                if kind == "launch":
                    recorder.reals = {k: take(first + k) for k in reals}
                    along = rest[2] if rest[3] else ()
                    recorder.tangents = {k: take(last + j) for j, k in enumerate(along)}
                self._steers = site in details["steering"]["copies"]
                handler()
                if kind in _ANSWERED:
                    recorder.emit(Opcode.GIVE, 0, words[0])

            return record

        for site, handler in execution.handlers.items():
            execution.handlers[site] = wrapped(site, handler)

    def note_adjoints(self, found: Sequence[Sum | float]) -> None:
        recorder = self._recorder
        for k, value in enumerate(found):
            if isinstance(value, Sum):
                kind = REALS.index(value.scalar) + 1
                recorder.emit(Opcode.WIDEN, k, recorder.host(value.data), kind)
            else:
                recorder.emit(Opcode.GIVE, k, 0)

    def _expect(self, data: np.ndarray, is_optional: bool = False) -> None:
        r = self._recorder
        r.emit(Opcode.MATCH, r.host(data), r.image(data), data.nbytes, is_optional=is_optional)

    def upload(self, address: int, target: int, nbytes: int, where: Place, is_active: bool) -> int:
        if is_active:
            self._expect(self.arena.bytes_at(TAGS, address, nbytes))
        return super().upload(address, target, nbytes, where, is_active)

    def download(
        self, address: int, source: int, nbytes: int, where: Place, is_active: bool
    ) -> int:
        recorder, marks = self._recorder, self.arena.bytes_at(TAGS, address, nbytes)
        if (tangent := self._part(TANGENTS, address, nbytes)) is not None:
            recorder.clear(tangent)
        ticket = super().download(address, source, nbytes, where, is_active)
        recorder.emit(Opcode.MOVE, recorder.host(marks), recorder.image(marks), nbytes)
        if self._steers:
            recorder.is_spoilt |= recorder.is_committed
            self._expect(self.arena.bytes_at(PRIMAL, address, nbytes), is_optional=True)
        return ticket

    def reverse_download(self, address: int, nbytes: int, ticket: int) -> None:
        recorder, planes = self._recorder, (ADJOINTS, SECONDS)
        parts = [part for k in planes if (part := self._part(k, address, nbytes)) is not None]
        for part in parts:
            recorder.emit(Opcode.ANY, recorder.host(part), nbytes, int(part.any()))
        super().reverse_download(address, nbytes, ticket)
        for part in parts:
            recorder.clear(part)

    def _only_reals(self, data: np.ndarray | None, kinds: np.ndarray) -> np.ndarray | None:
        self._recorder.is_spoilt |= not kinds.all()
        return super()._only_reals(data, kinds)

    def _add(
        self, address: int, first: np.ndarray, second: np.ndarray | None, kinds: np.ndarray
    ) -> None:
        super()._add(address, first, second, kinds)
        arrays = (0 if a is None else self._recorder.host(a) for a in (first, second, kinds))
        self._recorder.emit(Opcode.ADD, address, *arrays, kinds.size)
