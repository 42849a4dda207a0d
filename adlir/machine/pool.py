"""Blocks of device memory that last as long as something refers to them, in any layer."""

from __future__ import annotations

import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterable

from adlir.dialects.signature import VECTOR_BYTES
from adlir.machine.intervals import Intervals
from adlir.machine.transfers import Transfers
from adlir.tape.pool import ALIGNMENT as _GRAIN
from adlir.tape.pool import aligned
from adlir.tape.store import Spilled, Store

ALIGNMENT = VECTOR_BYTES
"""A kernel may count on the remainder of an address by this."""
LINE = 256
"""New blocks keep the remainder by this, so that accesses coalesce as the user laid them out."""
_PREFETCHED = 64
"""The most blocks that are on their way back at a time."""


class Block:
    """One with no lease is the caller's memory, at `address`."""

    __slots__ = ("__weakref__", "address", "clones", "is_frozen", "lease", "nbytes", "origin")

    def __init__(self, nbytes: int, address: int = 0) -> None:
        self.nbytes = nbytes
        self.address = address
        self.origin = 0
        """The virtual address that it was made for. A copy shares it at another."""
        self.is_frozen = False
        self.lease: Lease | None = None
        self.clones: Intervals[tuple[Lease, int]] | None = None
        """By offset: blocks that hold the same bytes, each with the offset at which it starts."""


class Lease(weakref.ref[Block]):
    """A block's memory. It outlasts the block, to be given back at the pool's next move.

    A finaliser would do that sooner, but would swallow a Ctrl-C that came while it ran.
    """

    __slots__ = ("address", "nbytes", "spilled")
    address: int
    nbytes: int
    spilled: Spilled | None


class Pool:
    def __init__(
        self, store: Store, transfers: Transfers, shortage: Callable[[int, int], Exception]
    ) -> None:
        """`shortage` makes the error, from the bytes that are held and those asked for."""
        self._shortage = shortage
        self.store = store
        self.transfers = transfers
        self.relieve: Callable[[], bool] = self.evict
        """Gives up something to make room, or says that nothing is left to give up."""
        self.pinned: dict[Lease, Block] = {}
        """Blocks whose addresses are in use. Clear it between operations."""
        self._resident: OrderedDict[Lease, None] = OrderedDict()
        """From the one that was used longest ago."""
        self._spilled: dict[Lease, None] = {}
        self._coming: dict[Lease, None] = {}
        self._ended: list[Lease] = []
        self._held = 0
        self._ceiling = 2**63

    @property
    def limit(self) -> int:
        """Less than the store's, once the device or the gaps between blocks have shown that."""
        return min(self.store.limit, self._ceiling)

    @property
    def held(self) -> int:
        """The bytes on the device."""
        if self._ended:
            self._collect()
        return self._held

    @property
    def has_spilled(self) -> bool:
        return bool(self._spilled)

    def new(self, nbytes: int, unused: int = 0) -> Block:
        """It is pinned, and so long at its `address`. Nothing touches its first `unused` bytes."""
        size = (nbytes + _GRAIN - 1) & -_GRAIN
        if self._ended:
            self._collect()
        if (address := self.store.take(size)) is None:
            address = self._with_room(size, self.store.take, size)
        if self.transfers.recorder:
            self.transfers.recorder.note_block(address, nbytes, unused)
        block = Block(nbytes, address)
        lease = block.lease = Lease(block, self._ended.append)
        lease.address, lease.nbytes, lease.spilled = address, size, None
        self._resident[lease], self.pinned[lease] = None, block
        self._held += size
        if self._held > self._ceiling:
            self._ceiling = self._held
        return block

    def scratch(self, nbytes: int) -> int:
        """Memory until the end of this operation."""
        return self.new(max(nbytes, 1)).address

    def address(self, block: Block, is_pinned: bool = True) -> int:
        """Of a block that is not pinned, it holds only until the pool's next move."""
        lease = block.lease
        if lease is None:
            return block.address
        if lease.spilled is None:
            self._resident.move_to_end(lease)
        else:
            self._fetch(lease)
        if is_pinned:
            self.pinned[lease] = block
        return lease.address

    def bytes_of(self, blocks: Iterable[Block]) -> int:
        """What these take on the device."""
        leases = {block.lease for block in blocks}
        return sum(lease.nbytes for lease in leases if lease and lease.spilled is None)

    def spill(self, block: Block) -> bool:
        lease = block.lease
        return bool(lease and lease in self._resident and self._spill(lease))

    def evict(self) -> bool:
        """Spills the block that was used longest ago, if a lower layer has room."""
        self._collect()
        lease = next((lease for lease in self._resident if lease not in self.pinned), None)
        if lease is None and self._coming:
            self._fetch(lease := next(reversed(self._coming)))
        return lease is not None and self._spill(lease)

    def prefetch(self, reserve: int) -> None:
        """Starts to bring back what was spilled last, as far as that leaves `reserve` free."""
        self._collect()
        for lease in list(self._coming)[:1]:  # the disk may have caught up with it
            assert lease.spilled
            self.store.prefetch(lease.spilled)
        while self._spilled and len(self._coming) < _PREFETCHED:
            lease = next(reversed(self._spilled))
            assert lease.spilled
            if self._held + lease.nbytes + reserve > self.limit:
                break
            if not self.store.prefetch(lease.spilled):
                break
            self._coming[lease] = self._spilled.pop(lease)
            self._held += lease.nbytes

    def _spill(self, lease: Lease) -> bool:
        lease.spilled = self.store.spill(lease.address, lease.nbytes)
        if lease.spilled is None:
            return False
        self._spilled[lease] = self._resident.pop(lease)
        self._held -= lease.nbytes
        return True

    def _fetch(self, lease: Lease) -> None:
        assert lease.spilled
        if lease in self._coming:
            lease.address = self._with_room(0, self.store.fetch, lease.spilled)
            self._resident[lease] = self._coming.pop(lease)
        else:
            lease.address = self._with_room(lease.nbytes, self.store.fetch, lease.spilled)
            self._resident[lease] = self._spilled.pop(lease)
            self._held += lease.nbytes
        lease.spilled = None

    def _with_room(self, nbytes: int, ask: Callable[..., int | None], what: object) -> int:
        while True:
            self._collect()
            if (address := ask(what)) is not None:
                self._ceiling = max(self._ceiling, self._held + nbytes)
                return address
            self._ceiling = self._held + aligned(nbytes) - 1
            if not self.relieve():
                raise self._shortage(self._held, aligned(nbytes))

    def _collect(self) -> None:
        while self._ended:
            lease = self._ended.pop()
            if lease.spilled is None:
                del self._resident[lease]
                self.store.give(lease.address)
                self._held -= lease.nbytes
                continue
            self.store.drop(lease.spilled)
            if lease in self._coming:
                del self._coming[lease]
                self._held -= lease.nbytes
            else:
                del self._spilled[lease]
