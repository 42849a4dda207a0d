"""The adjoints of reals that launches take by value. Those of many launches come back together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from adlir.launches.launcher import Launcher
from adlir.machine.pool import ALIGNMENT, Block, Pool
from adlir.runtime import dtypes

_MOST_BYTES = 2**14
_SHARE = 64
"""The buffer takes no more than one part in so many of the budget."""


class Sum(NamedTuple):
    """A real in some bytes that have come from the device."""

    data: np.ndarray
    scalar: str

    def __float__(self) -> float:
        found = np.frombuffer(self.data, dtypes.dtype_of(self.scalar), 1)
        return float((dtypes.from_bfloat16(found) if self.scalar == "bf16" else found)[0])


Found = dict[int, Sequence[Sum]]
"""By slot, an adjoint and its tangent."""


class Sums:
    def __init__(self, launchers: Sequence[Launcher], pool: Pool, planes: int) -> None:
        self._launchers = launchers
        self._pool = pool
        self._planes = planes
        self._block: Block | None = None
        self._top = 0
        self._pending: list[tuple[int, int, Mapping[int, int], int, int]] = []
        self._found: dict[int, Found] = {}

    def reserve(
        self, ticket: int, kernel: int, offsets: Mapping[int, int], nbytes: int
    ) -> tuple[int, int]:
        """The addresses of zeroed memory for a launch's sums, and for their tangents."""
        pool, nbytes = self._pool, nbytes + -nbytes % ALIGNMENT
        total = nbytes * self._planes
        if self._block and self._top + total > self._block.nbytes:
            self._read()
        if self._block is None:
            self._block = pool.new(max(total, min(_MOST_BYTES, pool.limit // _SHARE)))
            pool.transfers.fill(pool.address(self._block), 0, self._block.nbytes)
        address = pool.address(self._block) + self._top
        self._pending.append((ticket, kernel, offsets, self._top, nbytes))
        self._top += total
        return address, address + nbytes

    def pop(self, ticket: int) -> Found:
        if self._pending and self._pending[0][0] >= ticket:
            self._read()
        return self._found.pop(ticket, {})

    def _read(self) -> None:
        assert self._block
        data = np.empty(self._top, np.uint8)
        self._pool.transfers.download(data, self._pool.address(self._block))
        for ticket, kernel, offsets, start, nbytes in self._pending:
            slots = self._launchers[kernel].slots
            self._found[ticket] = {
                k: [
                    Sum(data[start + plane * nbytes + offset :][:8], slots[k].scalar)
                    for plane in range(self._planes)
                ]
                for k, offset in offsets.items()
            }
        self._block, self._top, self._pending = None, 0, []
