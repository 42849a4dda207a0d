"""Makes a gradient's bits independent of the order in which threads run."""

from __future__ import annotations

from dataclasses import dataclass

from adlir.passes.converge import pin_active_masks
from adlir.passes.fix_order.countdowns import align_countdowns
from adlir.passes.fix_order.hazards import NAME, Hazards
from adlir.passes.fix_order.owners import elect_owners
from adlir.passes.fix_order.pointers import split_by_buffer
from adlir.passes.fix_order.sums import sum_in_integers
from adlir.passes.fix_order.turns import take_turns
from adlir.passes.simplify import simplify
from adlir.passes.support.launch import KernelPass, Launch


@dataclass(frozen=True)
class FixOrderPass(KernelPass):
    """Leave no atomic whose effect depends on which thread comes first.

    Before:  ad.accumulate %d, %dx[%i]
    After:   mem.atomic "add" (%d in fixed point), %sums[%i];  and a kernel that rounds %sums to %dx

    Integer additions commute, so that serves for all that the kernel only adds to. What it also
    reads is, in a kernel without races, one block's alone, whose threads take turns by rank. A
    rehearsal of the kernel finds out which elements are which, and who takes the adjoint of an
    element that many have stored to. Only tickets from global memory make blocks run one by one.

    The result is that of one order in which the kernel might have run, but for finer rounding.
    """

    name = NAME

    def run(self, launch: Launch) -> None:
        align_countdowns(launch)
        is_pinned = pin_active_masks(launch)
        split_by_buffer(launch)
        hazards = Hazards(launch)
        if hazards.is_serial:
            launch.limit_blocks("1")
        take_turns(launch, hazards.ordered)
        sums = hazards.sums() | elect_owners(launch, hazards.claims)
        sum_in_integers(launch, sums)
        if is_pinned or hazards.ordered or hazards.claims or sums:
            simplify(launch)
