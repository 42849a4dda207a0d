"""Refuses, before the launch, a call whose arrays are sure to be too small."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from adlir.dialects import host
from adlir.passes.analysis.indices.forms import Forms
from adlir.passes.analysis.indices.proofs import Footprint
from adlir.passes.analysis.indices.ranges import Unbounded
from adlir.passes.analysis.memory import Memory, space_of
from adlir.passes.support.hosting import regions_of
from adlir.passes.support.launch import KernelPass, Launch
from adlir.passes.support.values import base_of

MAX_ACCESSES = 8
"""Of each buffer: the first few and the last few."""


@dataclass(frozen=True)
class CheckBoundsPass(KernelPass):
    """Have the host test the accesses whose whole range of addresses it can work out.

    Before:  if %i < %n { load %x[%i] }
    After:   the same, and  host.require "4 * min(%n, threads) <= size of x"

    A GPU checks no bounds, so a wrong size would overwrite other arrays. This never refuses a call
    that is valid, and does not catch every one that is not.
    """

    name = "check-bounds"

    def run(self, launch: Launch) -> None:
        forms, seen = Forms(launch), set[str]()
        regions = regions_of(launch)
        for root, accesses in Memory(launch.body).by_root.items():
            if space_of(root) != "global" or root in regions:
                continue
            for op in dict.fromkeys(accesses[: MAX_ACCESSES // 2] + accesses[-MAX_ACCESSES // 2 :]):
                if (condition := _stays_inside(forms, root, op)) and condition not in seen:
                    seen.add(condition)
                    cause = f"this launch would access '{launch.label(root)}' out of bounds"
                    value = launch.formula(condition)
                    launch.host.at(op).emit(host.RequireOp, [value], cause=cause)


def _stays_inside(forms: Forms, root: SSAValue, op: Operation) -> str | None:
    if base_of(op.operands[0]) is not root:
        return None
    footprint = Footprint(forms, root, [op])
    path = footprint.paths[op]
    try:
        path.ranges.require_fits(footprint.offsets[op].fits)
        if (touched := footprint.surely_touched()) is None:
            return None
    except Unbounded:
        return None
    size = forms.launch.name(forms.launch.size(forms.launch.passed_as(root)))
    premises = dict.fromkeys(["1", *touched.conditions, *path.ranges.conditions])
    return f"0 <= {touched.start} and {touched.end} <= {size} or not ({' and '.join(premises)})"
