"""Removes the atomics on shadow memory that only one thread touches."""

from __future__ import annotations

from dataclasses import dataclass

from adlir.passes.atomic_to_plain.demotion import NAME, demote, demote_all
from adlir.passes.atomic_to_plain.merging import merge_across_loops
from adlir.passes.support.launch import KernelPass, Launch


@dataclass(frozen=True)
class AtomicToPlainPass(KernelPass):
    """Make accumulations plain where each address belongs to one thread.

    Before:  %dx = host.zeros;  ad.accumulate %d, %dx[%i]    and    %d = ad.take (copy of %dy)[%i]
    After:   %dx = host.alloc;  store %d, %dx[%i]            and    %d = load %dy[%i]

    Legal under the conditions on the launch that the proof ends in, which the host function then
    assumes. The first access to an address needs no load, and the last need not clear it. A buffer
    whose every element has such a first access needs no filling. In shared memory, an address may
    change hands at each barrier. Host code has one thread, and needs no proof.
    """

    name = NAME

    def run(self, launch: Launch) -> None:
        if launch.is_host:
            demote_all(launch)
            return
        # Seeds first: once they are only read, what comes from them can be computed anywhere.
        demote(launch, "seeds")
        merge_across_loops(launch, NAME)
        demote(launch, "others")
