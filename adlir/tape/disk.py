"""The last layer: slabs in a file that has no name, written and read on threads."""

from __future__ import annotations

import os
import tempfile
import zlib
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from heapq import heappop, heappush
from typing import Any

from adlir.errors import AdlirError
from adlir.tape.links import Link
from adlir.tape.pool import Memory

THREADS = min(8, max(2, os.cpu_count() or 1))


class Disk:
    """The checksums stay in memory, so a slab that was lost or misplaced is noticed too."""

    def __init__(self, directory: str, slab_bytes: int, link: Link) -> None:
        self.directory = directory
        self.slab_bytes = slab_bytes
        self.link = link
        self.extent = 0
        """The slots that the file has."""
        self._free: list[int] = []
        self._written: dict[int, tuple[int, int]] = {}
        """The bytes and the checksum of each slot."""
        try:
            self.file = tempfile.TemporaryFile(buffering=0, prefix="adlir-", dir=directory)  # noqa: SIM115
        except OSError as problem:
            raise self._failure("create", problem) from None
        self._threads = ThreadPoolExecutor(THREADS, "adlir-tape", link.runner.enter)

    @property
    def used(self) -> int:
        return self.extent - len(self._free)

    def reserve(self) -> int:
        if self._free:
            return heappop(self._free)
        self.extent += 1
        return self.extent - 1

    def free(self, slot: int) -> None:
        heappush(self._free, slot)

    def write(self, slot: int, slab: Memory, nbytes: int) -> Future[None]:
        return self._start(self._write, slot, slab, slab.event, nbytes)

    def read(self, slot: int, slab: Memory) -> Future[None]:
        return self._start(self._read, slot, slab, slab.event)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        self.file.close()

    def _start(self, job: Callable[..., None], *arguments: Any) -> Future[None]:
        try:
            return self._threads.submit(job, *arguments)
        except RuntimeError as problem:
            cause = f"cannot start a thread for the tape's file: {problem}"
            raise AdlirError(cause, self.link.runner.place) from None

    def _write(self, slot: int, slab: Memory, event: Any, nbytes: int) -> None:
        self.link.wait(event)
        data, done = slab.view(nbytes), 0
        self._written[slot] = nbytes, zlib.crc32(data)
        try:
            while done < nbytes:
                count = os.pwrite(self.file.fileno(), data[done:], slot * self.slab_bytes + done)
                if not count:
                    raise OSError("the disk takes no more")
                done += count
        except OSError as problem:
            raise self._failure("write", problem) from None

    def _read(self, slot: int, slab: Memory, event: Any) -> None:
        self.link.wait(event)
        nbytes, checksum = self._written[slot]
        data, done = slab.view(nbytes), 0
        try:
            while done < nbytes:
                count = os.preadv(self.file.fileno(), [data[done:]], slot * self.slab_bytes + done)
                if not count:
                    raise OSError(f"a short read gave {done} of a slab's {nbytes} bytes")
                done += count
            if zlib.crc32(data) != checksum:
                raise OSError("a slab is damaged: its checksum has changed")
        except OSError as problem:
            raise self._failure("read", problem) from None

    def _failure(self, verb: str, problem: OSError) -> AdlirError:
        cause = (
            f"cannot {verb} the tape's file in '{self.directory}': {problem.strerror or problem}"
        )
        hint = "give the budget another directory" + (", or less disk" if verb == "write" else "")
        return AdlirError(cause, self.link.runner.place, hint)
