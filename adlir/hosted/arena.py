"""The memory that host code reaches by address, and the record that compiled code works on."""

from __future__ import annotations

import ctypes
import mmap
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from adlir.backends import native
from adlir.dialects import protocol
from adlir.dialects.protocol import ADJOINTS, KINDS, PRIMAL, SECONDS, TAGS, TANGENTS
from adlir.errors import AdlirError
from adlir.runtime.cpu import runtime_object

FIELD = {name: k for k, name in enumerate(protocol.FIELDS)}
INLINE_TAPE = 2**14
"""A tape of so many bytes allocates nothing."""
FIRST_BLOCK = 2**16
"""Lower addresses are null, plus an offset."""
_PLANES = {
    "forward": (PRIMAL, TAGS),
    "jvp": (PRIMAL, TAGS, TANGENTS),
    "vjp": (PRIMAL, TAGS, ADJOINTS, KINDS),
    "hvp": (PRIMAL, TAGS, TANGENTS, ADJOINTS, SECONDS, KINDS),
}
_KEPT_BYTES, _KEPT_ARENAS = 2**23, 8
_HUGE_FROM, _MARGIN = 2**22, 2**12
_NO_RESERVE = 0x4000 if sys.platform == "linux" else 0
_WORD, _POINTER = ctypes.c_uint64, ctypes.c_void_p

_idle: dict[str, list[Arena]] = {mode: [] for mode in _PLANES}


def runtime_objects() -> tuple[bytes, bytes]:
    return runtime_object(), runtime_object(native.compile_host_runtime)


@cache
def _routines() -> tuple[Callable[..., int], Callable[..., int], native.Library]:
    library = native.Library(*runtime_objects())
    take = ctypes.CFUNCTYPE(_WORD, _POINTER, _WORD, ctypes.c_int)
    add = ctypes.CFUNCTYPE(ctypes.c_int, _POINTER, _WORD, *[_POINTER] * 3, _WORD)
    return take(library.address("adlir_host_take")), add(library.address("adlir_host_add")), library


@cache
def replayer() -> Callable[[int, Any], int]:
    """Takes an arena's address and a `Replay` of host_runtime/script.c, and gives the fault."""
    kind = ctypes.CFUNCTYPE(ctypes.c_int, _POINTER, _POINTER)
    return kind(_routines()[2].address("adlir_host_replay"))


def _reserve(nbytes: int) -> np.ndarray:
    """Address space. A page takes memory once it is touched."""
    memory = mmap.mmap(-1, nbytes, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE)
    with suppress(AttributeError, OSError, ValueError):
        memory.madvise(mmap.MADV_HUGEPAGE, _HUGE_FROM)
    return np.frombuffer(memory, np.uint8)


class Arena:
    """Serves one call at a time. Its planes together may be as large as the machine's memory."""

    def __init__(self, mode: str) -> None:
        self.mode = mode
        self.record: Any = (_WORD * (len(FIELD) + protocol.CLASSES))()
        self.address = ctypes.addressof(self.record)
        self.inline_tape = np.empty(INLINE_TAPE, np.uint8)
        self.planes: dict[int, np.ndarray] = {}
        self._bytes, self._empty = memoryview(self.record).cast("B"), bytes(self.record)

    def reserve(self) -> None:
        if self.planes:
            return
        planes = _PLANES[self.mode]
        nbytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // len(planes)
        while not self.planes:
            try:
                self.planes = {plane: _reserve(nbytes) for plane in planes}
            except (OSError, MemoryError):  # the process has a limit
                if (nbytes := nbytes // 4) < _HUGE_FROM:
                    raise AdlirError("out of memory for the host function's heap") from None
        for plane, memory in self.planes.items():
            self.record[plane] = memory.ctypes.data
        self.record[FIELD["top"]], self.record[FIELD["capacity"]] = FIRST_BLOCK, nbytes - _MARGIN
        self._empty = bytes(self.record)

    def number_planes(self) -> list[int]:
        return [plane for plane in _PLANES[self.mode] if plane < TAGS]

    def take(self, nbytes: int) -> int:
        """A block that host code cannot free."""
        self.reserve()
        if not (address := _routines()[0](self.address, nbytes, protocol.CALLERS)):
            raise MemoryError
        return address

    def bytes_at(self, plane: int, address: int, nbytes: int) -> np.ndarray:
        return self.planes[plane][address : address + nbytes]

    def add_adjoints(
        self, address: int, first: np.ndarray, second: np.ndarray | None, kinds: np.ndarray
    ) -> None:
        """Of the reals that `kinds` marks. The other bytes must be zero."""
        arrays = (None if part is None else part.ctypes.data for part in (first, second, kinds))
        _routines()[1](self.address, address, *arrays, kinds.size)

    def wipe(self) -> bool:
        """Makes it as new, unless a new one costs less."""
        if (top := self.record[FIELD["top"]]) > _KEPT_BYTES:
            return False
        for memory in self.planes.values() if top > FIRST_BLOCK else ():
            memory[FIRST_BLOCK : top + 16].fill(0)
        self._bytes[:] = self._empty
        return True


def take(mode: str) -> Arena:
    try:
        return _idle[mode].pop()
    except IndexError:
        return Arena(mode)


def give_back(arena: Arena) -> None:
    if len(idle := _idle[arena.mode]) < _KEPT_ARENAS and arena.wipe():
        idle.append(arena)
    else:
        arena.planes = {}  # now, since a traceback may hold on to the arena
