"""Host memory that is kept from call to call."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

ALIGNMENT = 256


def aligned(nbytes: int, unit: int = ALIGNMENT) -> int:
    return -(-nbytes // unit) * unit


class Memory:
    """Aligned bytes, which live as long as this does."""

    def __init__(self, owner: Any, address: int, nbytes: int) -> None:
        self.owner = owner
        self.address = address
        self.nbytes = nbytes
        self.event: Any = None
        """Follows the last copy that the device was told to make to or from here."""

    def view(self, nbytes: int) -> memoryview:
        return memoryview((ctypes.c_char * nbytes).from_address(self.address)).cast("B")


def pageable(nbytes: int) -> Memory:
    try:
        owner = np.empty(nbytes + ALIGNMENT, np.uint8)
    except ValueError:
        raise MemoryError from None
    return Memory(owner, aligned(owner.ctypes.data), nbytes)


class Pool:
    """Keeps at most `limit` bytes, of the sizes that came back last. Threads may share it."""

    def __init__(self, make: Callable[[int], Memory], limit: int) -> None:
        self.make = make
        self.limit = limit
        self._kept: dict[int, list[Memory]] = {}
        self._lock = threading.Lock()

    def kept(self, size: int | None = None) -> int:
        """The bytes at hand, in pieces of this size or of any."""
        with self._lock:
            return sum(n * len(kept) for n, kept in self._kept.items() if size in (n, None))

    def get(self, nbytes: int) -> Memory:
        """May raise MemoryError."""
        with self._lock:
            if self._kept.get(nbytes):
                return self._kept[nbytes].pop()
        try:
            return self.make(nbytes)
        except MemoryError:
            self.clear()
            return self.make(nbytes)

    def put(self, pieces: Iterable[Memory]) -> None:
        with self._lock:
            for piece in pieces:
                if piece.nbytes <= self.limit:
                    piece.event = None
                    self._kept[piece.nbytes] = self._kept.pop(piece.nbytes, [])
                    self._kept[piece.nbytes].append(piece)
            excess = sum(n * len(kept) for n, kept in self._kept.items()) - self.limit
            for size, kept in list(self._kept.items()):
                while kept and excess > 0:
                    excess -= kept.pop().nbytes
                if not kept:
                    del self._kept[size]

    def clear(self) -> None:
        with self._lock:
            self._kept.clear()


PAGEABLE = Pool(pageable, 2**28)
