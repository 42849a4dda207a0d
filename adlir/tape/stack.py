"""The slabs of the scalar tape, which compiled host code fills and empties."""

from __future__ import annotations

from dataclasses import dataclass

from adlir.errors import AdlirError
from adlir.runtime.arrays import CPU
from adlir.tape.pool import PAGEABLE, Memory, aligned
from adlir.tape.shelf import Page, slab_for
from adlir.tape.store import Store

ALLOWANCE = 2**24
"""What the tape of a program with kernels has outside the budget, like the log of its launches."""
_ALLOWED_SLAB = 2**20


@dataclass
class _Slab:
    nbytes: int
    base: int = 0
    page: Page | None = None
    """If it lies below the first layer. Then `base` is right only while the page is held."""
    used: int = 0


class Stack:
    """Use it in a `with`, inside the store's. No frame has more than `frame` bytes.

    A slab stays where it is filled, unless it goes to disk. The current slab and the one that was
    current before stay in memory, so a tape that crosses one boundary to and fro moves nothing.
    """

    def __init__(self, store: Store, frame: int = 0, has_kernels: bool = False) -> None:
        self.store = store
        self.frame = aligned(frame)
        self.owns_first_layer = not has_kernels and store.link.runner.device == CPU
        self._slabs: list[_Slab] = []
        self._depth = 0
        """How many are in use. One more may follow them."""
        self._allowed: list[Memory] = []

    def __enter__(self) -> Stack:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if not kind:
            PAGEABLE.put(self._allowed)
        self._allowed = []

    def next(self, cursor: int) -> tuple[int, int]:
        """The current slab, if any, is full up to `cursor`. Gives the next one's base and end."""
        slabs = self._slabs
        if self._depth:
            slabs[self._depth - 1].used = cursor - slabs[self._depth - 1].base
        if self._depth == len(slabs):
            if self._depth > 1 and (page := slabs[-2].page):
                self.store.shelf.park(page)
            slabs.append(self._in_first_layer() or self._below())
        self._depth += 1
        slab = slabs[self._depth - 1]
        return slab.base, slab.base + slab.nbytes

    def previous(self) -> tuple[int, int, int] | None:
        """The current slab is empty. Gives the base, cursor and end of the one before, if any."""
        if self._depth < len(self._slabs):
            self._free(self._slabs.pop())
        self._depth -= 1
        if not self._depth:
            return None
        slab = self._slabs[self._depth - 1]
        if slab.page:
            slab.base = self.store.shelf.hold(slab.page).address
        return slab.base, slab.base + slab.used, slab.base + slab.nbytes

    def _in_first_layer(self) -> _Slab | None:
        if self.owns_first_layer:
            nbytes = max(slab_for(self.store.limit), self.frame)
            base = self.store.take(nbytes)
            return None if base is None else _Slab(nbytes, base)
        nbytes, index = max(_ALLOWED_SLAB, self.frame), len(self._slabs)
        if index == len(self._allowed) and index * nbytes < ALLOWANCE:
            try:
                self._allowed.append(PAGEABLE.get(nbytes))
            except MemoryError:
                return None
        return _Slab(nbytes, self._allowed[index].address) if index < len(self._allowed) else None

    def _below(self) -> _Slab:
        shelf = self.store.shelf
        if shelf.slab_bytes < self.frame or not shelf.provide(1):
            raise self._overflow()
        page = shelf.open()
        page.pieces[0] = shelf.slab_bytes
        slab = shelf.hold(page)
        self.store.link.wait(slab.event)
        return _Slab(shelf.slab_bytes, slab.address, page)

    def _free(self, slab: _Slab) -> None:
        if slab.page:
            self.store.shelf.discard(slab.page)
        elif self.owns_first_layer:
            self.store.give(slab.base)

    def _overflow(self) -> AdlirError:
        shelf, held = self.store.shelf, sum(slab.nbytes for slab in self._slabs)
        needed = held + max(shelf.slab_bytes, 32 * self.frame * (self.frame > shelf.slab_bytes))
        limit = "the free memory" if shelf.capacity < shelf.host_slots else "the budget"
        cause = f"the tape of the host code outgrows {limit}: it needs at least {needed} bytes"
        hint = "pass memory=adlir.Budget(host=BYTES, disk=BYTES) with more of either"
        return AdlirError(cause, self.store.link.runner.place, hint)
