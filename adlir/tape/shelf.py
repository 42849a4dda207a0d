"""The lower layers: pages of one size in host memory, the oldest of which move on to disk."""

from __future__ import annotations

import tempfile
from bisect import bisect_left, insort
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from operator import attrgetter

from adlir.errors import AdlirError
from adlir.tape.budget import Budget, Stats, free_host_bytes
from adlir.tape.disk import Disk
from adlir.tape.links import Link
from adlir.tape.pool import Memory

SMALLEST_SLAB, LARGEST_SLAB = 2**12, 2**23
STAGING = 8
"""The slabs that a disk needs in host memory, even if the host's budget has fewer."""
_WRITE_BEHIND, _READ_AHEAD = 16, 64
_age = attrgetter("number")


def slab_for(*layers: int) -> int:
    """A size of which each layer that exists holds sixteen or more, if it can."""
    size = min((nbytes // 16 for nbytes in layers if nbytes), default=0)
    return min(max(1 << size.bit_length() >> 1, SMALLEST_SLAB), LARGEST_SLAB)


@dataclass(eq=False)
class Page:
    """Its bytes are in a `slab`, in a `slot` of the disk, or in both."""

    number: int
    slab: Memory | None
    slot: int | None = None
    job: Future[None] | None = None
    """The write or read that may be under way."""
    pieces: dict[int, int] = field(default_factory=dict)
    """The start and end of each part in use, in rising order."""

    @property
    def top(self) -> int:
        return next(reversed(self.pieces.values()), 0)


class Shelf:
    """A page is held by its user, dirty, being written, away, or clean since it was read back."""

    def __init__(self, budget: Budget, device_bytes: int, link: Link, stats: Stats) -> None:
        self.link = link
        self.stats = stats
        self.directory = str(budget.directory or tempfile.gettempdir()) if budget.disk else ""
        host = int(free_host_bytes() * link.host_share) if budget.host is None else budget.host
        scale = max(host or device_bytes, device_bytes // 64, 1) if budget.disk else host
        self.slab_bytes = slab_for(scale, budget.disk)
        self.host_slots, self.disk_slots = host // self.slab_bytes, budget.disk // self.slab_bytes
        self.capacity = max(self.host_slots, STAGING if self.disk_slots else 0)
        self.reads_ahead = True
        self.pages: list[Page] = []
        self._numbers = count()
        self._slabs: list[Memory] = []
        self._free: list[Memory] = []
        self._dirty: dict[Page, None] = {}
        self._writing: dict[Page, None] = {}
        self._clean: dict[Page, None] = {}
        self._away: list[Page] = []

    @cached_property
    def disk(self) -> Disk:
        return Disk(self.directory, self.slab_bytes, self.link)

    @property
    def free_pages(self) -> int:
        # With a disk, one place stays empty, so that two pages can change layers.
        in_memory = min(self.host_slots, self.capacity - bool(self.disk_slots))
        return max(in_memory + self.disk_slots - len(self.pages), 0)

    @property
    def tail(self) -> int:
        """The bytes that can still be added to the newest page."""
        last = self.pages[-1] if self.pages else None
        is_open = last in self._dirty or last in self._clean
        return self.slab_bytes - last.top if last and is_open else 0

    @property
    def idle_bytes(self) -> int:
        """Of the slabs that need not be asked of the system."""
        return len(self._free) * self.slab_bytes + self.link.slabs.kept(self.slab_bytes)

    def provide(self, pages: int) -> bool:
        """Whether so many can be opened, in the memory that the system really gives."""
        while pages <= self.free_pages:
            if len(self._free) >= pages or not self._add_slab():
                return pages <= self.free_pages
        return False

    def open(self) -> Page:
        """A new page, which is held. Call `provide` first."""
        self.pages.append(Page(next(self._numbers), self._slab()))
        return self.pages[-1]

    def hold(self, page: Page) -> Memory:
        """Keeps the page in memory until `park`, to be changed."""
        slab = self.load(page)
        self._detach(page)
        return slab

    def park(self, page: Page) -> None:
        self._dirty[page] = None
        keep = min(self.host_slots, self.capacity - min(self.capacity // 2, _WRITE_BEHIND))
        while len(self._dirty) > max(keep, 1) and self._start_write():
            pass

    def is_ready(self, page: Page) -> bool:
        """Whether `load` would return at once."""
        return bool(page.slab) and not (page in self._clean and page.job and not page.job.done())

    def load(self, page: Page) -> Memory:
        """The page's bytes, to be read before the shelf is next used."""
        if not page.slab:
            self._start_read(page, self._slab())
        if page in self._clean:
            self.read_ahead(page)
            self._settle(page)
        assert page.slab
        return page.slab

    def discard(self, page: Page) -> None:
        if page.job and page.job.cancel():
            page.job = None
        self._detach(page)
        del self.pages[bisect_left(self.pages, page.number, key=_age)]
        if page.slab:
            self._free.append(page.slab)
            page.slab = None
        else:
            del self._away[bisect_left(self._away, page.number, key=_age)]
        self.read_ahead(page)

    def read_ahead(self, page: Page) -> None:
        """Fills free slabs with this page and those before it, which a reverse sweep wants next."""
        while self.reads_ahead and self._away and self._free and len(self._clean) < _READ_AHEAD:
            before = bisect_left(self._away, page.number + 1, key=_age)
            if not before:
                break
            self._start_read(self._away[before - 1], self._free.pop())

    def close(self, keep: bool) -> None:
        """The link must be drained."""
        if "disk" in vars(self):
            self.disk.close()
        if keep:
            self.link.slabs.put(self._slabs)
        for page in self.pages:
            page.slab = page.job = None
        self._slabs, self._free = [], []

    def _add_slab(self) -> bool:
        if len(self._slabs) >= self.capacity:
            return False
        try:
            self._slabs.append(self.link.slabs.get(self.slab_bytes))
        except MemoryError:
            self.capacity = len(self._slabs)
            if self.disk_slots and self.capacity < STAGING:
                cause = (
                    f"out of host memory: the disk needs {STAGING * self.slab_bytes} bytes of it"
                )
                raise AdlirError(cause, self.link.runner.place) from None
            return False
        self._free.append(self._slabs[-1])
        self.stats.peak_host_bytes = min(len(self._slabs), self.host_slots) * self.slab_bytes
        return True

    def _slab(self) -> Memory:
        while self._writing and (oldest := next(iter(self._writing))).job and oldest.job.done():
            self._evict(oldest)
        while not self._free and not self._add_slab():
            if self._clean:
                self._evict(min(self._clean, key=_age))
            else:
                if not self._writing:
                    self._start_write()  # for which `free_pages` leaves a slot
                self._evict(next(iter(self._writing)))
        return self._free.pop()

    def _start_write(self) -> bool:
        if not self.disk_slots or self.disk.used >= self.disk_slots:
            return False
        page = next(iter(self._dirty))
        assert page.slab
        del self._dirty[page]
        page.slot = self.disk.reserve()
        page.job = self.disk.write(page.slot, page.slab, page.top)
        self._writing[page] = None
        self.stats.peak_disk_bytes = self.disk.extent * self.slab_bytes
        return True

    def _start_read(self, page: Page, slab: Memory) -> None:
        assert page.slot is not None
        del self._away[bisect_left(self._away, page.number, key=_age)]
        page.slab, page.job = slab, self.disk.read(page.slot, slab)
        self._clean[page] = None

    def _settle(self, page: Page) -> None:
        if page.job:
            page.job.result()
            page.job = None

    def _evict(self, page: Page) -> None:
        self._settle(page)
        assert page.slab
        self._writing.pop(page, None)
        self._clean.pop(page, None)
        self._free.append(page.slab)
        page.slab = None
        insort(self._away, page, key=_age)

    def _detach(self, page: Page) -> None:
        """Takes a page out of the queues, and off the disk."""
        self._settle(page)
        for queue in (self._dirty, self._writing, self._clean):
            queue.pop(page, None)
        if page.slot is not None:
            self.disk.free(page.slot)
            page.slot = None
