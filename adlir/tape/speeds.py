"""What the lower layers cost. Each is measured once in a process."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextlib import closing
from time import perf_counter
from typing import NamedTuple

from adlir.tape.disk import Disk
from adlir.tape.links import Link
from adlir.tape.pool import ALIGNMENT, Memory, pageable
from adlir.tape.shelf import LARGEST_SLAB

_BOOKKEEPING = 2e-5
"""The seconds of Python in a spill and its fetch."""


class HostSpeed(NamedTuple):
    """Seconds."""

    a_trip: float
    a_byte: float
    """Out and back."""
    a_new_byte: float
    """To get a slab from the system."""


_HOSTS: dict[Hashable, HostSpeed] = {}
_DISKS: dict[Hashable, float] = {}


def _seconds(action: Callable[[], object]) -> float:
    start = perf_counter()
    action()
    return perf_counter() - start


def host_speed(link: Link, chunk: Memory) -> HostSpeed:
    """Only reads the chunk, and takes the way back to be as fast."""
    nbytes = min(1 << chunk.nbytes.bit_length() >> 1, LARGEST_SLAB)
    key = link.runner.device, nbytes
    if key not in _HOSTS:
        start = perf_counter()
        slab = link.slabs.make(nbytes)
        making = perf_counter() - start

        def copy(count: int) -> float:
            return _seconds(lambda: link.wait(link.copy(slab.address, chunk.address, count)))

        short, long = (min(copy(count) for _ in range(3)) for count in (ALIGNMENT, nbytes))
        a_byte = 2 * max(long - short, long / 8) / nbytes
        _HOSTS[key] = HostSpeed(2 * short + _BOOKKEEPING, a_byte, making / nbytes)
    return _HOSTS[key]


def disk_speed(link: Link, directory: str, nbytes: int) -> float:
    """The seconds for a byte to go out and back, in slabs of this size."""
    key = directory, nbytes
    if key not in _DISKS:
        slab = pageable(nbytes)
        slab.owner.fill(1)
        with closing(Disk(directory, nbytes, link)) as disk:

            def trip() -> None:
                disk.write(0, slab, nbytes).result()
                disk.read(0, slab).result()

            _DISKS[key] = min(_seconds(trip) for _ in range(2)) / nbytes
    return _DISKS[key]
