"""Removes the barriers that order nothing, as some do once a loop has been swapped."""

from __future__ import annotations

from xdsl.dialects import gpu
from xdsl.ir import Operation, SSAValue

from adlir.dialects import ad, mem, simt
from adlir.passes.analysis.memory import Memory, space_of, writes
from adlir.passes.analysis.phases import meetings
from adlir.passes.support.launch import Launch
from adlir.passes.support.regions import erase
from adlir.passes.support.values import loops_around, walk

MAX_ACCESSES = 200


def drop_idle_barriers(launch: Launch) -> None:
    """Legal if all accesses that then meet are to different buffers, or all read, or all add."""
    ops, memory = walk(launch.body), Memory(launch.body)
    roots: dict[Operation, set[SSAValue]] = {
        op: {root for root in memory.targets(op.operands[0]) if space_of(root) != "local"}
        for op in ops
        if isinstance(op, mem.Access | mem.ClearOp) and not memory.is_constant(op)
    }
    if len(roots) > MAX_ACCESSES or any(type(op) is simt.FenceOp for op in ops):
        return

    def commute(first: Operation, second: Operation) -> bool:
        is_alike = type(first) is type(second) is ad.AccumulateOp
        return (
            is_alike
            or roots[first].isdisjoint(roots[second])
            or not any(map(writes, (first, second)))
        )

    for op in ops:
        if type(op) is gpu.BarrierOp and loops_around(op):
            pairs = meetings(launch.body, {*roots, op})
            earlier = {first for first, second in pairs if second is op} - {op}
            later = {second for first, second in pairs if first is op} - {op}
            if all(commute(first, second) for first in earlier for second in later):
                erase(op)
