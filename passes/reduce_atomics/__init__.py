"""Sums what many threads add to one address before it reaches memory."""

from __future__ import annotations

from dataclasses import dataclass

from adlir.passes.reduce_atomics.across_blocks import sum_across_blocks
from adlir.passes.reduce_atomics.columns import sum_columns
from adlir.passes.reduce_atomics.crowded import sum_crowded_buffers
from adlir.passes.reduce_atomics.rotation import rotate_loops
from adlir.passes.reduce_atomics.runs import spread_runs
from adlir.passes.reduce_atomics.tiles import swap_loops_and_threads
from adlir.passes.reduce_atomics.within_warps import sum_over_loops, sum_over_warps
from adlir.passes.simplify import simplify
from adlir.passes.support.launch import KernelPass, Launch


@dataclass(frozen=True)
class ReduceAtomicsPass(KernelPass):
    """Replace many atomic additions to an address by few.

    Before:  ad.accumulate %d, %dscale
    After:   simt.blocks { %sum += %d };  if first thread { ad.accumulate block_sum(%sum), %dscale }

    Additions commute, so they may be merged and delayed for as long as nothing reads the address.
    That also keeps float32 sums accurate, which one long chain of additions does not. With
    `deterministic`, which terms are merged never depends on how threads are scheduled.
    """

    name = "reduce-atomics"

    deterministic: bool = False

    def run(self, launch: Launch) -> None:
        finished = rotate_loops(launch, only_dear=True, only_certain=self.deterministic)
        swap_loops_and_threads(launch)
        finished |= rotate_loops(launch, only_dear=False, only_certain=self.deterministic)
        finished |= sum_across_blocks(launch)
        sum_columns(launch, finished)
        sum_over_loops(launch)
        if not self.deterministic:
            sum_crowded_buffers(launch, finished)
        spread_runs(launch, finished)
        sum_over_warps(launch, finished, self.deterministic)
        simplify(launch)
