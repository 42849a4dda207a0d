"""Turns a stencil's scattered additions into one store for each element."""

from __future__ import annotations

from dataclasses import dataclass

from adlir.passes.scatter_to_gather.rewrite import Gatherer
from adlir.passes.scatter_to_gather.stencil import NAME, Stencil, Unsuited
from adlir.passes.simplify import simplify
from adlir.passes.support.launch import KernelPass, Launch, remark


@dataclass(frozen=True)
class ScatterToGatherPass(KernelPass):
    """Have each thread work out what its neighbours would add to its own element.

    Before:  ad.accumulate f(%i), %dx[%i];  ad.accumulate g(%i), %dx[%i + 1]
    After:   store f(%i) + g(%i - 1), %dx[%i]

    Legal where threads only read memory that never changes and never wait, so that any of them can
    stand in for another, and where the addresses are the thread's position plus small constants.
    """

    name = NAME

    def run(self, launch: Launch) -> None:
        try:
            stencil = Stencil.find(launch)
        except Unsuited as reason:
            remark(launch.kernel, NAME, f"additions are not gathered: {reason}")
            return
        if stencil:
            Gatherer(launch, stencil).apply()
            simplify(launch)
