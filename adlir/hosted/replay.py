"""Runs a host function with its requests served from a script, and so with no Python between."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from adlir.dialects.protocol import POLL, Fault
from adlir.errors import AdlirError
from adlir.hosted import arena as arenas
from adlir.hosted.arena import FIELD, INLINE_TAPE
from adlir.hosted.execution import Code, Server
from adlir.hosted.session import Outcome
from adlir.machine.pool import LINE
from adlir.machine.script import STREAM, Program
from adlir.runtime.arrays import Allocator, cupy
from adlir.runtime.runner import Runner
from adlir.tape.budget import Stats


class Results(NamedTuple):
    """Where a call's results are, once the script has run."""

    names: Sequence[str]
    arrays: Sequence[tuple[str, Allocator]]
    """Those on the device. Their addresses follow the call's own words."""
    on_host: Sequence[tuple[str, np.ndarray]]
    value: Callable[[], Any]
    stats: Stats


class Replay:
    """It serves one call at a time. `arguments` is the register with the function's own."""

    def __init__(
        self,
        code: Code,
        mode: str,
        runner: Runner,
        program: Program,
        arguments: int,
        results: Results,
        given: int,
    ) -> None:
        self.runner, self.settings = runner, runner.settings()
        self._code, self._mode, self._program, self._results = code, mode, program, results
        self._pack = partial(
            struct.Struct(f"{2 + given}Q").pack_into, program.registers, 8 * STREAM
        )
        self._workspace = runner.library.scratch(program.workspace + LINE, runner.device)
        steps = (partial(step, program.registers) for step in program.steps)
        self._server = Server({POLL: int, **dict(enumerate(steps))})
        sizes = (8 * code.details["words"], code.details["locals"], INLINE_TAPE)
        self._memory = [np.empty(nbytes, np.uint8) for nbytes in sizes]
        words, variables, tape = (memory.ctypes.data for memory in self._memory)
        script, registers, moves = map(
            ctypes.addressof, (program.script, program.registers, program.relocations)
        )
        self._header = (ctypes.c_uint64 * 11)(  # a Replay of host_runtime/script.c
            *(script, registers, moves, moves + 8 * len(program.relocations), code.address),
            *(program.registers[arguments], words, variables, tape, tape + INLINE_TAPE),
            self._server.address,
        )
        self._enter = arenas.replayer()

    def __call__(self, words: list[int]) -> Outcome | None:
        """None if the call is not like the script after all. Nothing has changed then."""
        runner, results, server = self.runner, self._results, self._server
        previous, arena = runner.device, arenas.take(self._mode)
        try:
            previous, stream = runner.enter(), runner.stream()
            if stream and runner.is_capturing(stream):
                return None
            found: dict[str, Any] = dict.fromkeys(results.names)
            for name, allocate in results.arrays:
                found[name], address = allocate()
                words.append(address)
            _owner, address = self._workspace()
            self._pack(stream, address + -address % LINE, *words)
            arena.reserve()
            server.attend(arena.record)
            if fault := self._enter(arena.address, self._header):
                self._raise_if_final(Fault(fault), arena.record)
                return None
        except MemoryError:
            if arena.record[FIELD["is_committed"]]:
                raise AdlirError("out of memory", runner.place) from None
            return None
        except runner.errors as problem:
            raise runner.failure(problem) from None
        finally:
            arenas.give_back(arena)
            if previous != runner.device:
                runner.leave(previous)
        for name, cell in results.on_host:
            found[name] = cell.copy()
        return Outcome(results.value(), found, results.stats)

    def _raise_if_final(self, fault: Fault, record: Any) -> None:
        site, address = record[FIELD["site"]], record[FIELD["address"]]
        if self._server.problems:
            raise self._server.problems.pop()
        if fault == Fault.DRIVER_ERROR:
            raise cupy().cuda.driver.CUDADriverError(address)
        if not record[FIELD["is_committed"]] and fault != Fault.RAISED:
            return
        if fault != Fault.DIVERGED:
            raise self._code.explain(fault, site, address)
        cause = "this call asks the device for other work than an equal call did"
        raise AdlirError(cause, self.runner.place, "look for a variable that is never initialised")
