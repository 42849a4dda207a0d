"""Turns the scattered additions of stencils and windows into one store for each element."""

from __future__ import annotations

from dataclasses import dataclass

from adlir.passes.scatter_to_gather.in_global import gather_in_global
from adlir.passes.scatter_to_gather.in_shared import gather_in_shared
from adlir.passes.scatter_to_gather.positions import NAME
from adlir.passes.support.launch import KernelPass, Launch


@dataclass(frozen=True)
class ScatterToGatherPass(KernelPass):
    """Have each thread work out what its neighbours would add to its own element.

    Before:  for %j in 0..%r { ad.accumulate f(%i, %j), %dx[%i + %j] }
    After:   store (sum over %j of f(%i - %j, %j)), %dx[%i]

    Legal where nothing reads the buffer meanwhile, and each address is the thread's position plus a
    shift that is the same for all threads, up to one rule at the borders. A term is computed again
    from memory that does not change, and from values that its thread leaves for the purpose.
    """

    name = NAME

    def run(self, launch: Launch) -> None:
        if launch.block_shape is not None and not launch.blocks:
            gather_in_shared(launch)
            gather_in_global(launch)
