"""Makes a `Replay` of one call on the long path: of its arguments, its requests and its results."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from adlir.dialects.hosted import RETURN, is_region, split_plane
from adlir.dialects.protocol import ADJOINTS, FINISH, PRIMAL, START, TANGENTS, Opcode
from adlir.dialects.signature import SEED, TANGENT
from adlir.hosted.homes import Adopted, Plain
from adlir.hosted.replay import Replay, Results
from adlir.hosted.session import RESULTS, Outcome, Session
from adlir.hosted.warm import Ticket, array_of
from adlir.machine.recording import MOST_HOST_BYTES, Recorder
from adlir.machine.script import FIRST_GIVEN, Buffer, Register, Script
from adlir.machine.transfers import Transfers
from adlir.runtime import dtypes
from adlir.runtime.arrays import NUMPY

_SHARE = 2
"""A script's temporaries take at most so many times the device's usual limit for tapes."""
_SOURCES = {ADJOINTS: SEED, TANGENTS: TANGENT}


class Recording:
    """Call `begin` once the session has settled, then `end_requests`, and last `finish`."""

    def __init__(self, ticket: Ticket, session: Session, transfers: Transfers) -> None:
        self._state, self._session = ticket.state, session
        self._state.tries -= 1
        pairs = zip(ticket.slots, ticket.values, strict=True)
        self._arrays = {
            slot.name: array for slot, value in pairs if (array := array_of(slot, value))
        }
        names = [*self._arrays, *(slot.name for slot in ticket.slots if not slot.pointee)]
        self._registers = {name: Register(FIRST_GIVEN + k) for k, name in enumerate(names)}
        self._script = Script(len(names) + len(session.likes))
        self.recorder = Recorder(transfers, self._script)
        self.recorder.next_result = FIRST_GIVEN + len(names)
        self.recorder.emit(Opcode.REQUEST, START)
        self._twins: dict[tuple[str, int], np.ndarray] = {}
        """The script's own memory for what is on the host, by name and plane."""
        for plane, memory in session.arena.planes.items():
            self._script.declare(Buffer(memory.ctypes.data, memory.nbytes, plane))
        self._declare_arrays()

    def _declare_arrays(self) -> None:
        """Those at one address stay so. Any others must stay apart."""
        largest = sorted(self._arrays.items(), key=lambda item: item[1].nbytes)
        buffers = {a.address: Buffer(a.address, a.nbytes, self._registers[n]) for n, a in largest}
        gap = bool(self._session.request.hosted.compared)
        for buffer in buffers.values():
            self._script.declare(buffer)
        for a, b in combinations([buffer for buffer in buffers.values() if buffer.nbytes], 2):
            assert a.base and b.base
            spans = (Register(a.base), a.nbytes + gap, Register(b.base), b.nbytes + gap)
            self.recorder.emit(Opcode.APART, *spans)
            self.recorder.is_spoilt |= -b.nbytes - gap < b.start - a.start < a.nbytes + gap

    def begin(self) -> None:
        session, recorder, request = self._session, self.recorder, self._session.request
        homes = [home for home in session.homes.values() if not isinstance(home, Adopted)]
        recorder.is_spoilt |= len(set(homes)) < len(homes) or not all(
            isinstance(home, Plain)
            and home.like.library is NUMPY
            and home.nbytes <= MOST_HOST_BYTES
            for home in homes
        )
        if recorder.is_spoilt:
            return
        steering = session.execution.code.details["steering"]
        for name in steering["inputs"]:
            self._pin(name)
        for name in filter(self._arrays.__contains__, steering["addresses"]):
            if isinstance(session.homes[name], Plain):  # any other's is always the same
                address = np.array(self._arrays[name].address, np.uint64)
                self._expect(self._script.pointer(self._registers[name]), address)
        for name, home in session.homes.items():
            if isinstance(home, Plain):
                self._make_twins(name, home)
        if request.mode == "forward" and not request.signature.stored <= {RETURN}:
            recorder.commit()

    def _source(self, name: str) -> int:
        """The address of what the caller gives by this name."""
        register = self._registers[name]
        return register if name in self._arrays else self._script.pointer(register)

    def _pin(self, name: str) -> None:
        """An input that may steer the requests."""
        session = self._session
        if name in session.request.numbers and name in self._registers:
            found = np.array(session.request.numbers[name], np.uint64)
        elif name in self._arrays and isinstance(session.homes.get(name), Plain):
            found = np.asarray(self._arrays[name].owner)
        else:
            return
        self._expect(self._source(name), found)

    def _expect(self, address: int, found: np.ndarray) -> None:
        image = self.recorder.image(found)
        self.recorder.emit(Opcode.MATCH, address, image, found.nbytes, is_optional=True)

    def _make_twins(self, name: str, home: Plain) -> None:
        recorder, request = self.recorder, self._session.request
        for plane in self._session.arena.number_planes():
            source = name if plane == PRIMAL else _SOURCES.get(plane, "no ") + name
            is_shared = request.mode == "forward" or name not in request.written
            if plane == PRIMAL and name in self._arrays and is_shared:
                continue
            twin = self._twins[name, plane] = np.zeros(home.like.shape, home.like.dtype)
            if source in self._registers:
                layout = request.signature.buffer(name).pointee
                recorder.is_spoilt |= plane != PRIMAL and not (layout and layout.is_all_real)
                recorder.emit(Opcode.MOVE, recorder.host(twin), self._source(source), twin.nbytes)
            else:
                recorder.clear(twin)

    def end_requests(self) -> None:
        self.recorder.emit(Opcode.REQUEST, FINISH)

    def _argument(self, name: str, word: int) -> int:
        plane, stem = split_plane(name)
        if is_region(stem):
            return Register(plane)
        if name in self._session.request.numbers:
            return self._registers.get(name, word)
        if (twin := self._twins.get((stem, plane))) is not None:
            return twin.ctypes.data
        return self._registers[name] if isinstance(self._session.homes.get(name), Plain) else word

    def _value(self) -> Callable[[], Any]:
        """Reads the number that a replay has returned."""
        if not (scalar := self._session.request.signature.returned):
            return lambda: None
        cell = self._twins[RETURN, PRIMAL]
        return partial(dtypes.plain_number, cell, scalar) if scalar == "bf16" else cell.item

    def finish(self, outcome: Outcome) -> None:
        """A call that cannot be replayed is not recorded again."""
        session, recorder, stats = self._session, self.recorder, outcome.stats
        runner, likes, mode = session.runner, session.likes, session.request.mode
        tries, self._state.tries = self._state.tries, 0
        is_cramped = stats.recomputed_steps or stats.peak_host_bytes or stats.peak_disk_bytes
        layouts = (
            session.request.signature.buffer(n).pointee for n, _ in self._twins if n in likes
        )
        is_mixed = any(layout and not layout.is_all_real for layout in layouts)
        if recorder.is_spoilt or is_cramped or is_mixed or session.execution.has_slabs:
            return
        arguments = self._script.row([self._argument(*pair) for pair in session.arguments])
        program = self._script.finish(with_optional=recorder.is_committed)
        if program.workspace > _SHARE * runner.limit("memory"):
            return
        arrays = [
            (name, like.library.allocator(like.shape, like.dtype, runner.device))
            for name, like in likes.items()
            if like and isinstance(session.homes[name], Adopted)
        ]
        twins = [
            (n, twin) for (n, k), twin in self._twins.items() if n in likes and k == RESULTS[mode]
        ]
        results = Results([*likes], arrays, twins, self._value(), stats)
        given, code = len(self._registers) + len(arrays), session.execution.code
        self._state.replay = Replay(code, mode, runner, program, arguments, results, given)
        self._state.tries = tries
