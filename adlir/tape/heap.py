"""The first layer: blocks of device memory, cut from a few large chunks."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import defaultdict

from adlir.tape.budget import Stats
from adlir.tape.links import Link
from adlir.tape.pool import ALIGNMENT, Memory, aligned

_FIRST_CHUNK = 2**25
_EXACT = 2**26
"""A budget up to this is not rounded to the system's pages."""
_SMALL = 4
"""A block is small beside one of so many times its size."""
_MOST = 0.95
"""Of the free memory, whatever the budget: results and code need some."""


class Heap:
    """A block that is given back waits for the next request of its size, and is merged with its
    neighbours only when some request finds no gap. The chunks together stay within the limit.
    """

    def __init__(self, budget: int | None, link: Link, stats: Stats) -> None:
        self.link = link
        self.stats = stats
        if budget is not None and budget <= _EXACT:
            limit = share = budget
        else:
            free = link.free_bytes()
            share = int(free * link.device_share)
            limit = share if budget is None else min(budget, int(free * _MOST))
        self.granule = ALIGNMENT if limit <= _EXACT else link.granule
        self.limit = limit - limit % self.granule
        self.taken = self._largest = 0
        self.chunks: list[Memory] = []
        # One chunk wastes least of a budget that was stated, and that the device can spare.
        self._first = self.limit if budget is not None and budget <= share else _FIRST_CHUNK
        self._sizes: dict[int, int] = {}
        self._spare: defaultdict[int, list[int]] = defaultdict(list)
        self._gaps: list[tuple[int, int]] = []
        """Sizes and addresses, sorted."""

    def budget_for(self, nbytes: int) -> int:
        return aligned(nbytes, ALIGNMENT if nbytes <= _EXACT else self.link.granule)

    def size_of(self, address: int) -> int:
        return self._sizes[address]

    def take(self, nbytes: int) -> int | None:
        size = (nbytes + ALIGNMENT - 1) & -ALIGNMENT or ALIGNMENT
        spare = self._spare.get(size)
        address = spare.pop() if spare else self._find(size)
        if address is not None:
            self._sizes[address] = size
            self.taken += size
            if self.taken > self.stats.peak_device_bytes:
                self.stats.peak_device_bytes = self.taken
        return address

    def give(self, address: int) -> None:
        size = self._sizes.pop(address)
        self.taken -= size
        self._spare[size].append(address)

    def close(self, keep: bool) -> None:
        self.link.release(self.chunks, keep)

    def _find(self, size: int) -> int | None:
        if self.taken + size > self.limit:
            return None
        if not self._fits(size):
            self._merge()
            if not self._fits(size) and not self._grow(size) and self._shed():
                self._grow(size)
            if not self._fits(size):
                return None
        gap, address = self._gaps.pop(bisect_left(self._gaps, (size, 0)))
        # Small blocks that last, such as uploads, would else cut up the room of the large ones.
        self._largest = max(self._largest, size)
        is_from_top = _SMALL * size <= self._largest
        if gap > size:
            insort(self._gaps, (gap - size, address if is_from_top else address + size))
        return address + gap - size if is_from_top else address

    def _fits(self, size: int) -> bool:
        return bool(self._gaps) and self._gaps[-1][0] >= size

    def _merge(self) -> None:
        free = [(address, size) for size, spare in self._spare.items() for address in spare]
        self._spare.clear()
        if not free:
            return
        starts = {chunk.address for chunk in self.chunks}
        gaps: list[tuple[int, int]] = []
        for address, size in sorted(free + [(address, size) for size, address in self._gaps]):
            if gaps and sum(gaps[-1]) == address and address not in starts:
                gaps[-1] = (gaps[-1][0] + size, gaps[-1][1])
            else:
                gaps.append((size, address))
        self._gaps = sorted(gaps)

    def _grow(self, size: int) -> bool:
        """Adds half as much again, in whole blocks of this size, or as much as there is."""
        held = sum(chunk.nbytes for chunk in self.chunks)
        left = self.limit - held
        wanted = min(max(held // 2 if held else self._first, _FIRST_CHUNK, size), left)
        while wanted >= size:
            nbytes = left if wanted == left else aligned(wanted - wanted % size, self.granule)
            try:
                self.chunks.append(self.link.chunk(nbytes))
            except MemoryError:
                wanted = max(wanted // 2, size) if wanted > size else 0
            else:
                insort(self._gaps, (nbytes, self.chunks[-1].address))
                return True
        if size <= left:  # the device has less than it seemed to
            self.limit = held + aligned(size, self.granule) - self.granule
        return False

    def _shed(self) -> bool:
        """Frees the chunks that hold no block, so that a larger one can take their place."""
        whole = {(chunk.nbytes, chunk.address) for chunk in self.chunks}.intersection(self._gaps)
        empty = [chunk for chunk in self.chunks if (chunk.nbytes, chunk.address) in whole]
        self.chunks = [chunk for chunk in self.chunks if chunk not in empty]
        self._gaps = [gap for gap in self._gaps if gap not in whole]
        self.link.release(empty, keep=False)
        return bool(whole)
