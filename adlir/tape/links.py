"""What a store needs of a device: its memory, and copies beside its work."""

from __future__ import annotations

import ctypes
import sys
import weakref
from functools import cache, cached_property
from typing import Any

from adlir.runtime.arrays import CPU, TORCH, cupy
from adlir.runtime.runner import Runner
from adlir.tape.budget import free_host_bytes, total_host_bytes
from adlir.tape.pool import PAGEABLE, Memory, Pool

_OUT_OF_MEMORY = 2  # cudaErrorMemoryAllocation


class Link:
    """The CPU's. Its copies are done when they return, so its events are None."""

    slabs = PAGEABLE
    granule = 256
    """To which the system rounds a chunk."""
    device_share, host_share = 0.25, 0.25
    """Of the free memory, for a budget that does not say."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.stream = runner.stream()

    def free_bytes(self) -> int:
        return free_host_bytes()

    def chunk(self, nbytes: int) -> Memory:
        """Device memory, ready for the caller's stream. May raise MemoryError."""
        return PAGEABLE.get(nbytes)

    def release(self, chunks: list[Memory], keep: bool) -> None:
        """Empties the list. With `keep`, the memory stays in a pool for later calls."""
        if keep:
            PAGEABLE.put(chunks)
        chunks.clear()

    def follow_work(self) -> None:
        """Later copies wait for what the caller's stream has been given so far."""

    def copy(self, target: int, source: int, nbytes: int) -> Any:
        """Returns an event. Copies keep their order."""
        ctypes.memmove(target, source, nbytes)

    def hold_work(self, event: Any) -> None:
        """The caller's stream waits for a copy."""

    def is_done(self, event: Any) -> bool:
        return True

    def wait(self, event: Any) -> None:
        """This thread waits for a copy."""

    def drain(self) -> None:
        """This thread waits for all copies."""


def _pinned(nbytes: int) -> Memory:
    runtime = cupy().cuda.runtime
    try:
        address = runtime.hostAlloc(nbytes, runtime.hostAllocPortable)
    except runtime.CUDARuntimeError as problem:
        if problem.status != _OUT_OF_MEMORY:
            raise
        raise MemoryError from None
    memory = Memory(None, address, nbytes)
    weakref.finalize(memory, runtime.freeHost, address).atexit = False
    return memory


@cache
def _pool_stream(device: int, is_torch: bool) -> Any:
    if is_torch:
        return sys.modules["torch"].cuda.Stream(device)
    return cupy().cuda.Stream(non_blocking=True)


class CudaLink(Link):
    """Chunks come from the pool of the caller's arrays, which can reclaim them between calls.

    Such a pool keeps each stream's memory apart. Chunks belong to a stream of ours that does no
    work, so no array of the caller's splits one, and the next call finds it whole.
    """

    slabs = Pool(_pinned, total_host_bytes() // 8)
    granule = 2**21
    device_share, host_share = 0.8, 0.5

    def __init__(self, runner: Runner) -> None:
        super().__init__(runner)
        self.cuda, self.runtime = cupy().cuda, cupy().cuda.runtime
        self.torch = sys.modules["torch"] if runner.library is TORCH else None
        self._owner = _pool_stream(runner.device, bool(self.torch))
        self._owner_handle = self._owner.cuda_stream if self.torch else self._owner.ptr

    @cached_property
    def _copies(self) -> Any:
        return self.cuda.Stream(non_blocking=True)

    def free_bytes(self) -> int:
        if self.torch:
            cuda, device = self.torch.cuda, self.runner.device
            pooled = cuda.memory_reserved(device) - cuda.memory_allocated(device)
        else:
            pooled = cupy().get_default_memory_pool().free_bytes()
        return int(self.runtime.memGetInfo()[0] + pooled)

    def chunk(self, nbytes: int) -> Memory:
        if self.torch:
            with self.torch.cuda.stream(self._owner):
                owner, address = TORCH.scratch(nbytes, self.runner.device)()
        else:
            previous = self.cuda.get_current_stream()
            try:  # leaving a `with` would forget a stream that the caller chose by `use`
                self._owner.use()
                address = (owner := self.cuda.alloc(nbytes)).ptr
            finally:
                previous.use()
        self._order(self._owner_handle, self.stream)
        return Memory(owner, address, nbytes)

    def release(self, chunks: list[Memory], keep: bool) -> None:
        if not chunks:
            return
        try:
            self._order(self.stream, self._owner_handle)
        finally:
            chunks.clear()
        if not keep and self.torch:
            self.torch.cuda.empty_cache()
        elif not keep:
            cupy().get_default_memory_pool().free_all_blocks(self._owner)

    def _event(self, stream: int) -> Any:
        event = self.cuda.Event(disable_timing=True)
        self.runtime.eventRecord(event.ptr, stream)
        return event

    def _order(self, first: int, second: int) -> None:
        event = self._event(first)
        self.runtime.streamWaitEvent(second, event.ptr)

    def follow_work(self) -> None:
        self._order(self.stream, self._copies.ptr)

    def copy(self, target: int, source: int, nbytes: int) -> Any:
        stream = self._copies.ptr
        self.runtime.memcpyAsync(target, source, nbytes, self.runtime.memcpyDefault, stream)
        return self._event(stream)

    def hold_work(self, event: Any) -> None:
        if event is not None:
            self.runtime.streamWaitEvent(self.stream, event.ptr)

    def is_done(self, event: Any) -> bool:
        return event is None or bool(event.done)

    def wait(self, event: Any) -> None:
        if event is not None:
            event.synchronize()

    def drain(self) -> None:
        if "_copies" in vars(self):
            self._copies.synchronize()


def link_for(runner: Runner) -> Link:
    return Link(runner) if runner.device == CPU else CudaLink(runner)
