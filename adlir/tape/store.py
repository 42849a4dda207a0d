"""The memory of one call: device blocks, which can be spilled to the lower layers."""

from __future__ import annotations

import math
from collections import deque
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from adlir.errors import AdlirError
from adlir.runtime.runner import Runner
from adlir.tape.budget import Budget, Stats, as_budget
from adlir.tape.heap import Heap
from adlir.tape.links import link_for
from adlir.tape.pool import aligned
from adlir.tape.shelf import Page, Shelf
from adlir.tape.speeds import disk_speed, host_speed


@dataclass(eq=False)
class Spilled:
    """The contents of a block that has left the device."""

    nbytes: int
    pieces: list[tuple[Page, int, int]]
    """Of those still below: the page, the start in it, and the offset in the block."""
    address: int | None = None
    """The block to which it is coming back."""
    event: Any = None


class Store:
    """For one thread, inside a `with`, while the device is current.

    Blocks are ordered by `stream`: one can be given back as soon as its work is queued there.
    Nothing is allocated or measured before it is needed.
    """

    def __init__(self, budget: Budget | None, runner: Runner) -> None:
        self.budget = as_budget(budget)
        self.link = link_for(runner)
        self.stream = self.link.stream
        self.stats = Stats()
        self._leaving: deque[tuple[Any, int]] = deque()
        """Blocks that a spill may still be reading, each after the event of its end."""
        self._leaving_bytes = 0

    def __enter__(self) -> Store:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """After a failure nothing stays in a pool, and the failure is not hidden by another."""
        with suppress(*self.link.runner.errors if kind else ()), ExitStack() as closing:
            for layer in ("heap", "shelf"):
                if layer in vars(self):
                    closing.callback(getattr(self, layer).close, keep=not kind)
            self.link.drain()

    @cached_property
    def heap(self) -> Heap:
        if self.link.runner.is_capturing(self.stream):
            cause = "a host function that uses the device cannot be captured in a CUDA graph"
            raise AdlirError(cause, self.link.runner.place)
        return Heap(self.budget.device, self.link, self.stats)

    @cached_property
    def shelf(self) -> Shelf:
        return Shelf(self.budget, self.limit, self.link, self.stats)

    @property
    def limit(self) -> int:
        return self.heap.limit

    @property
    def room(self) -> int:
        """The device bytes not taken. Gaps between blocks may keep a `take` from using them all."""
        return self.heap.limit - self.heap.taken + self._leaving_bytes

    @property
    def lower_room(self) -> int:
        return self.shelf.free_pages * self.shelf.slab_bytes + self.shelf.tail

    def budget_for(self, nbytes: int) -> int:
        """The least `Budget.device` whose `limit` is this much."""
        return self.heap.budget_for(nbytes)

    def take(self, nbytes: int) -> int | None:
        """A block of any contents, aligned and rounded up to 256 bytes."""
        leaving = self._leaving
        while leaving and self.link.is_done(leaving[0][0]):
            self._reclaim()
        address = self.heap.take(nbytes)
        while address is None and leaving:
            self.link.hold_work(leaving[0][0])
            self._reclaim()
            address = self.heap.take(nbytes)
        return address

    def give(self, address: int) -> None:
        self.heap.give(address)

    def spill(self, address: int, nbytes: int) -> Spilled | None:
        """Takes over a block, unless there is no room below. Work that is queued later overlaps."""
        shelf, size = self.shelf, aligned(nbytes)
        if not shelf.provide(max(-((shelf.tail - size) // shelf.slab_bytes), 0)):
            return None
        self.link.follow_work()
        spilled, offset, event = Spilled(nbytes, []), 0, None
        while offset < size:
            page = shelf.pages[-1] if shelf.tail else shelf.open()
            slab, start = shelf.hold(page), page.top
            length = min(size - offset, shelf.slab_bytes - start)
            event = slab.event = self.link.copy(slab.address + start, address + offset, length)
            page.pieces[start] = start + length
            spilled.pieces.append((page, start, offset))
            shelf.park(page)
            offset += length
        self._leaving.append((event, address))
        self._leaving_bytes += self.heap.size_of(address)
        return spilled

    def prefetch(self, spilled: Spilled) -> bool:
        """Takes a block, if there is room, and starts to fill it. It does not wait for the disk."""
        if spilled.address is None:
            spilled.address = self.take(spilled.nbytes)
            if spilled.address is None:
                return False
            self.link.follow_work()
        while spilled.pieces and self.shelf.is_ready(spilled.pieces[-1][0]):
            self._bring(spilled)
        if spilled.pieces:
            self.shelf.read_ahead(spilled.pieces[-1][0])
        return True

    def fetch(self, spilled: Spilled) -> int | None:
        """A taken block with the contents, which are gone from below. None changes nothing."""
        if not self.prefetch(spilled):
            return None
        while spilled.pieces:
            self._bring(spilled)
        self.link.hold_work(spilled.event)
        return spilled.address

    def drop(self, spilled: Spilled) -> None:
        """In place of `fetch`."""
        while spilled.pieces:
            self._forget(spilled)
        if spilled.address is not None:
            self.link.hold_work(spilled.event)
            self.give(spilled.address)

    def spill_seconds(self, nbytes: int) -> float:
        """The time for the next so many bytes to go out and come back; infinite without a layer.

        Bytes beyond `lower_room` count as those of the last layer.
        """
        shelf = self.shelf
        if not self.heap.chunks and (address := self.take(1)) is not None:
            self.give(address)
        if not self.heap.chunks or not (shelf.host_slots or shelf.disk_slots):
            return math.inf
        try:
            speed = host_speed(self.link, self.heap.chunks[0])
            in_host = max(shelf.host_slots - len(shelf.pages), 0) * shelf.slab_bytes
            new = max(min(nbytes, in_host) - shelf.idle_bytes, 0)
            seconds = speed.a_trip + nbytes * speed.a_byte + new * speed.a_new_byte
            if shelf.disk_slots and nbytes > in_host:
                a_byte = disk_speed(self.link, shelf.directory, shelf.slab_bytes)
                seconds += (nbytes - in_host) * a_byte
        except MemoryError:
            return math.inf
        return seconds

    def _reclaim(self) -> None:
        _, address = self._leaving.popleft()
        self._leaving_bytes -= self.heap.size_of(address)
        self.heap.give(address)

    def _bring(self, spilled: Spilled) -> None:
        page, start, offset = spilled.pieces[-1]
        assert spilled.address is not None
        slab, length = self.shelf.load(page), page.pieces[start] - start
        spilled.event = self.link.copy(spilled.address + offset, slab.address + start, length)
        slab.event = spilled.event
        self._forget(spilled)

    def _forget(self, spilled: Spilled) -> None:
        page, start, _ = spilled.pieces.pop()
        del page.pieces[start]
        if not page.pieces:
            self.shelf.discard(page)
