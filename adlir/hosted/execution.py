"""Runs a host function's machine code, serves what it asks for, and explains how it fails."""

from __future__ import annotations

import base64
import ctypes
from collections import defaultdict
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import numpy as np

from adlir.backends import native
from adlir.dialects.hosted import split_plane
from adlir.dialects.protocol import NEXT_SLAB, POLL, PREVIOUS_SLAB, Fault
from adlir.errors import AdlirError, Place
from adlir.hosted.arena import FIELD, FIRST_BLOCK, INLINE_TAPE, Arena, runtime_objects
from adlir.machine.addresses import FIRST_ADDRESS, LAST_ADDRESS
from adlir.runtime.arrays import CPU
from adlir.runtime.program import Program
from adlir.runtime.runner import KernelFault

if TYPE_CHECKING:
    from adlir.tape.stack import Stack

Handler = Callable[[], Any]

_FUNCTION = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)
_SERVER = ctypes.CFUNCTYPE(None, ctypes.c_int)
_SERVED, _BASE, _CURSOR = FIELD["is_served"], FIELD["base"], FIELD["cursor"]
_RELEASES = {
    "host": "malloc or new",
    "stack": "a declaration",
    "device": "cudaMalloc",
    "managed": "cudaMallocHost or cudaMallocManaged",
}
_REFUSALS = {
    Fault.TORN: "cannot differentiate a copy of only part of a floating-point number",
    Fault.PUNNED: "cannot differentiate a value that is stored as one type and loaded as another",
}


class Code:
    """A program's one function, loaded."""

    def __init__(self, program: Program) -> None:
        (details,) = program.data["kernels"].values()
        self.details: dict[str, Any] = details
        self.library = native.Library(*runtime_objects(), base64.b64decode(program.data["code"]))
        self.address = self.library.address(details["symbol"])
        self.function = _FUNCTION(self.address)
        self.places = [Place(*site[:3]) for site in details["sites"]]
        self.subjects: list[str] = [site[3] for site in details["sites"]]
        self.uses_device = any(
            kind in ("launch", "symbol") or self.subjects[site] in ("device", "managed")
            for site, kind, *_ in details["requests"]
        )

    @staticmethod
    def of(program: Program) -> Code:
        if CPU not in program.loaded:
            program.loaded.setdefault(CPU, Code(program))
        code: Code = program.loaded[CPU]
        return code

    def explain(
        self, fault: Fault, site: int, address: int, on_gpu: Sequence[str] = ()
    ) -> BaseException:
        if fault == Fault.RAISED:  # a second Ctrl-C cut short the handling of the first
            return KeyboardInterrupt()
        place, subject, hint = self.places[site], self.subjects[site], ""
        if fault in _REFUSALS:
            return AdlirError(_REFUSALS[fault], place)
        if fault == Fault.NO_MEMORY:
            return AdlirError(f"out of host memory for an allocation of {address} bytes", place)
        if fault == Fault.FAILED:
            cause = subject
        elif fault == Fault.BAD_RELEASE:
            cause = f"this frees memory that {_RELEASES[subject]} did not give, or frees it twice"
        elif fault == Fault.BAD_ADDRESS:
            cause = _describe(address)
        elif name := next((n for n in on_gpu if subject.endswith(n)), None):
            cause, hint = f"host code accesses '{name}', which is on a GPU", "pass a NumPy array"
        else:
            cause = f"host code accesses '{split_plane(subject)[1]}' out of bounds"
        return KernelFault(cause, place, hint)


class Server:
    """A C function that runs the handler of a site, and tells the call's `record` how that went.

    After a problem it serves no more.
    """

    def __init__(self, handlers: Mapping[int, Handler]) -> None:
        self._records: list[Any] = [None]
        self.problems: list[BaseException] = []
        self._loop = _serve(handlers, self._records, self.problems)
        next(self._loop)
        self._callback = _SERVER(self._loop.send)
        self.address = ctypes.c_void_p.from_buffer(self._callback).value or 0

    def attend(self, record: Any) -> None:
        self._records[0] = record

    def close(self) -> None:
        self._loop.close()


def _serve(
    handlers: Mapping[int, Handler], records: list[Any], problems: list[BaseException]
) -> Generator[None, int, None]:
    """A generator, since it resumes inside its `try`: ctypes would swallow a Ctrl-C that arrives at
    the start of a function."""
    try:
        while True:
            handlers[(yield)]()
            records[0][_SERVED] = 1
    except GeneratorExit:
        return
    except BaseException as problem:
        if records[0]:
            records[0][_SERVED] = 0
        problems.append(problem)
    yield


class Execution:
    """One run. `handlers` are by site, and find their operands in `words`."""

    def __init__(self, code: Code, arena: Arena, open_stack: Callable[[int], Stack]) -> None:
        self.code, self.arena, self.record = code, arena, arena.record
        self.words = (ctypes.c_uint64 * code.details["words"])()
        self.handlers: dict[int, Handler] = {}
        self.on_gpu: list[str] = []
        """The names of plain arrays that host code cannot reach."""
        self._open_stack = open_stack
        self._stack: Stack | None = None
        self._inline = arena.inline_tape.ctypes.data
        self._inline_cursor = 0
        self._cleanup = ExitStack()

    @property
    def has_slabs(self) -> bool:
        """Whether its tape has outgrown the inline one."""
        return self._stack is not None

    def run(self, arguments: Sequence[int]) -> None:
        record, code = self.record, self.code
        variables = np.empty(code.details["locals"], np.uint8)
        record[FIELD["locals"]] = variables.ctypes.data if variables.size else 0
        record[FIELD["words"]] = ctypes.addressof(self.words)
        record[_BASE : _BASE + 3] = self._inline, self._inline, self._inline + INLINE_TAPE
        self.handlers |= {POLL: int, NEXT_SLAB: self._next_slab, PREVIOUS_SLAB: self._previous_slab}
        server = Server(handlers := defaultdict(lambda: _stray, self.handlers))
        server.attend(record)
        record[FIELD["serve"]] = server.address
        try:
            with self._cleanup:
                if not server.problems:
                    code.function(
                        (ctypes.c_uint64 * len(arguments))(*arguments), self.arena.address
                    )
                if server.problems:
                    raise server.problems.pop()
        except AdlirError as refusal:
            if (site := record[FIELD["site"]]) < len(code.places):
                refusal.place = refusal.place or code.places[site]
            raise
        finally:
            server.close()
            self.handlers.clear()
            handlers.clear()
        if fault := record[FIELD["fault"]]:
            where = record[FIELD["site"]], record[FIELD["address"]]
            raise code.explain(Fault(fault), *where, self.on_gpu)

    def _next_slab(self) -> None:
        if self._stack is None:
            self._stack = self._cleanup.enter_context(self._open_stack(self.code.details["frame"]))
        if self.record[_BASE] == self._inline:
            self._inline_cursor = self.record[_CURSOR]
        base, end = self._stack.next(self.record[_CURSOR])
        self.record[_BASE : _BASE + 3] = base, base, end

    def _previous_slab(self) -> None:
        assert self._stack is not None
        inline = self._inline, self._inline_cursor, self._inline + INLINE_TAPE
        self.record[_BASE : _BASE + 3] = self._stack.previous() or inline


def _stray() -> None:
    """Serves a request that only an address which is not the host's has led to."""
    raise KernelFault(_describe(2**64 - 1))


def _describe(address: int) -> str:
    if FIRST_ADDRESS <= address < LAST_ADDRESS:
        return "host code accesses device memory"
    if address < FIRST_BLOCK:
        return "host code accesses memory through a null pointer"
    return "host code accesses memory out of bounds, or after it is freed"
